"""The colour model: a mean albedo and its main variations, from photos of well-fitted heads."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial import cKDTree

from blender_facefit.core.fit.terms.appearance import BlurredPhoto
from blender_facefit.core.fit.terms.reprojection import Points
from blender_facefit.core.fit.visibility import VisibilityBuffer
from blender_facefit.core.geometry.mesh import spread_evenly, unit
from blender_facefit.core.imaging.lighting import LUMINANCE, harmonics
from blender_facefit.core.model.morphable import MorphableModel, Segment
from blender_facefit.core.values.observation import Observation

POINTS, MODES = 2400, 20
WIDEST = 0.5  # a log ratio to the usual pattern; past it lies hair, not skin


def colour_points(model: MorphableModel) -> Points:
    face = np.flatnonzero(model.regions["face"] > 0.9)
    density = np.where(np.isin(model.segments[face], [Segment.EYES, Segment.MOUTH]), 2, 1)
    chosen = face[spread_evenly(model.mean[face], POINTS, density)[0]]
    return Points(np.repeat(chosen[:, None], 3, axis=1), np.full((POINTS, 3), 1 / 3))


def albedo(points: Points, views: Sequence[tuple[Observation, VisibilityBuffer]]) -> np.ndarray:
    """(N, 3) one person's colours with each photo's shading divided out; NaN where no photo shows them."""
    total, weight = np.zeros((len(points), 3)), np.zeros((len(points), 1))
    for observation, visibility in views:
        positions, normals = points.at(visibility.vertices), unit(points.at(visibility.normals))
        colours = BlurredPhoto(observation, visibility).colours(visibility.camera.project(positions))
        facing = visibility.clear_view(positions, normals)
        brightness, bands, trust = colours @ LUMINANCE, harmonics(normals), 1.0 * (facing > 0.3)
        for _ in range(4):
            shading = bands @ np.linalg.lstsq(bands * trust[:, None], brightness * trust, rcond=None)[0]
            trust = (facing > 0.3) / np.hypot(1, (brightness - shading) / (0.1 * np.median(brightness)))
        shading = (shading / np.median(shading[facing > 0.3])).clip(0.4)
        total, weight = total + colours * (facing**4 / shading)[:, None], weight + facing[:, None] ** 4
    return total / np.where(weight > 1e-3, weight, np.nan)


def colour_model(positions: np.ndarray, albedos: np.ndarray) -> np.ndarray:
    """(1 + MODES, N, 3) the mean, then the modes, from (people, N, 3). Each face also counts as its mirror image."""
    albedos = np.concatenate([albedos, albedos[:, cKDTree(positions).query(positions * [-1, 1, 1])[1]]])
    tones = np.nanmedian(albedos, axis=1, keepdims=True)
    patterns = np.log(albedos.clip(1e-3) / tones)
    usual = np.median(np.nan_to_num(patterns), axis=0)
    # At the rim of the face most photos show hair or shadow.
    usual *= np.clip((positions[:, 2:] - 0.045) / 0.025, 0, 1) * np.clip((0.055 - positions[:, 1:2]) / 0.015, 0, 1)
    # Overall brightness is the lighting's to explain.
    tones = tones * (tones @ LUMINANCE).mean() / (tones @ LUMINANCE)[..., None]
    albedos = tones * np.exp(usual + np.nan_to_num(patterns - usual).clip(-WIDEST, WIDEST))
    mean = albedos.mean(0)
    _, sizes, modes = np.linalg.svd((albedos - mean).reshape(len(albedos), -1), full_matrices=False)
    return np.concatenate([mean[None], (sizes[:, None] * modes)[:MODES].reshape(MODES, -1, 3) / np.sqrt(len(albedos))])

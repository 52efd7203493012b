"""Carves the folds that a person's smile makes into their smile keys.

This is shape from shading by "dark is deep" (Langer and Zucker, 1994). The folds run around the mouth, so a line filter
in that direction tells them from freckles and stubble. What the photos at rest show too stays in the texture.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from scipy.spatial import cKDTree

from ...geometry.camera import Camera, pixels_per_metre
from ...geometry.mesh import smoothstep, unit, vertex_normals
from ...imaging.picture import Picture, sample
from ...model.morphable import MorphableModel, Part
from ...values.landmarks import INNER_LIPS, NOSE_BASE, NOSE_WINGS, OUTER_LIPS
from ...values.observation import Label, Observation

ELLIPSE = np.array([1, 0.6, 0])  # The folds follow the contours of this quadratic form about the mouth.
FROM_LIPS_M, TO_LIPS_M, FROM_NOSE_M = (0.003, 0.008), (0.036, 0.026), (0.002, 0.006)
BESIDE_MIDDLE_M, ABOVE_NOSE_M = (0.012, 0.02), (0.018, 0.008)
ALONG_M, ALONG_WEIGHTS = 0.0018 * np.arange(-3, 4), np.array([1, 3, 5, 6, 5, 3, 1]) / 24
ACROSS_M, ACROSS_WEIGHTS = 0.0015 * np.arange(-3, 4), np.array([2, 2, -2, -4, -2, 2, 2]) / 8
PIXEL_M, BLUR_PIXELS, DARK_LEVEL = 0.0007, 1.2, 8
DEPTH_M, DEEPEST_M = 0.011, 0.0018  # the depth for each unit of log brightness, and its soft limit
FACING, SMILING = (0.3, 0.7), (0.15, 0.5)  # the cosines of the view, and the smile's weights, over which a photo counts
DOUBT = 0.1  # the weight of having no fold, against the 1 of a photo


@lru_cache(maxsize=2)
def _zone(model: MorphableModel) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices where a smile may fold the skin, and their weights."""
    marks, (x, y, z) = model.landmarks.at(model.mean, model.triangles), model.mean.T
    lips, nose = (cKDTree(marks[rows]).query(model.mean)[0] for rows in (OUTER_LIPS, NOSE_WINGS))
    weights = smoothstep(*FROM_LIPS_M, lips) * smoothstep(*TO_LIPS_M, lips) * smoothstep(*FROM_NOSE_M, nose)
    weights *= smoothstep(*BESIDE_MIDDLE_M, np.abs(x)) * smoothstep(*ABOVE_NOSE_M, y - marks[NOSE_BASE, 1])
    weights *= (model.parts == Part.SKIN) * (z < marks[NOSE_WINGS, 2].mean() + FROM_NOSE_M[0])
    return np.flatnonzero(weights), weights[weights > 0]


def _valleys(model: MorphableModel, posed: np.ndarray, seen: Observation, camera: Camera) -> np.ndarray:
    """Return (2, N) for the zone: how much darker the photo is than to either side of the fold, and its weight."""
    rows, centre = _zone(model)[0], model.landmarks.at(posed, model.triangles)[INNER_LIPS].mean(0)
    normals = vertex_normals(posed, model.triangles)[rows]
    along = unit(np.cross(normals, (posed[rows] - centre) * ELLIPSE))
    steps = ALONG_M[:, None, None, None] * along + ACROSS_M[:, None, None] * np.cross(along, normals)
    picture = Picture(seen.crop, 1 / (PIXEL_M * pixels_per_metre(camera)))
    pixels = camera.project((posed[rows] + steps).reshape(-1, 3))
    logs = cv2.GaussianBlur(np.log(picture.pixels[..., 1] + np.float32(DARK_LEVEL)), (0, 0), BLUR_PIXELS)
    skin = sample(seen.crop.shows(Label.SKIN), (pixels - seen.crop.origin) * seen.crop.scale) / 255
    darker = np.einsum(
        "a,b,abn->n", ALONG_WEIGHTS, ACROSS_WEIGHTS, picture.sample(logs, pixels).reshape(steps.shape[:3])
    )
    facing = smoothstep(*FACING, (normals * unit(camera.position - posed[rows])).sum(1))
    return np.array([darker, facing * skin.reshape(-1, len(rows)).mean(0) ** 4])


def smile_folds(model: MorphableModel, views: Sequence[tuple[Observation, Camera, np.ndarray, float]]) -> np.ndarray:
    """Return the (V, 3) folds of a full smile. Each view is a photo, its camera, the head as posed in it, and the
    weight of the smile keys."""
    (rows, zone), folds = _zone(model), np.zeros_like(model.mean)
    darker, weights = np.array([_valleys(model, posed, seen, camera) for seen, camera, posed, _ in views]).swapaxes(
        0, 1
    )
    smiles = np.array([smile for *_, smile in views])[:, None]
    smiling, resting = (weights * share for share in (smoothstep(*SMILING, smiles), smoothstep(*SMILING[::-1], smiles)))
    at_rest = (resting * darker).sum(0) / (resting.sum(0) + DOUBT)
    depths = DEPTH_M * (smiling * (darker - at_rest)).sum(0) / ((smiling * smiles).sum(0) + DOUBT)
    normals = vertex_normals(views[int(smiles.argmax())][2], model.triangles)[rows]
    folds[rows] = -(zone * DEEPEST_M * np.tanh(depths / DEEPEST_M))[:, None] * normals
    return folds

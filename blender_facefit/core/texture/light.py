"""Delighting: estimates each photo's lighting and removes it.

The lighting is a set of non-negative directional lights, with the shadows that the head casts on itself. Unlike
spherical harmonics, this explains the shadows under the chin and the nose, and extrapolates well beyond the face.
"""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np
from scipy.optimize import nnls

from ..geometry.mesh import smoothstep
from ..geometry.smoothing import FAR_M, NEAR_M
from ..imaging.colour import GAMMA, logarithm, unpainted
from ..imaging.kernels import times
from ..imaging.lighting import LUMINANCE
from ..imaging.shadows import LAMPS
from ..values.observation import Label
from .layer import Layer
from .surface import Surface

SAMPLES, REWEIGHTINGS = 3000, 5
PLAIN_SKIN = 0.3  # the weight of other skin, relative to the cheeks and forehead
LAMP_RIDGE, TINT_RIDGE = 0.005, np.array([1e-6, 0.01, 0.1, 0.2])
OUTLIER = 0.3  # the scale of the Cauchy loss, in log linear light
SHADING_RANGE = (0.22, 2.2)
# These fractions of the fitted shading are removed. The face's hollows are never quite where the mesh has them, and
# hair stands off the skin, so the mesh's normals say less about its lighting.
FOLD_SHADING, HAIR_SHADING = 0.85, 0.35
HEADROOM = 0.1  # Nothing is brightened to more than this log brightness above the skin tone.
SHADED, SHADOW = 1.5, (-0.1, -0.6)  # Stray light rises by this much over this range of log shading.


def _lamps(design: np.ndarray, light: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit the lights' intensities by reweighted NNLS. Also return each sample's robust weight."""
    kept, shading = np.ones(SAMPLES), np.sqrt(light)
    evenness = LAMP_RIDGE * (np.eye(LAMPS) - 1 / LAMPS) / LAMPS**1.5 + 1e-9 * np.eye(LAMPS)
    for _ in range(REWEIGHTINGS):
        weighted = design * (kept / (shading + 0.1) ** 2 / SAMPLES)[:, None]
        root = np.linalg.cholesky(weighted.T @ design + evenness)
        lamps = nnls(root.T, np.linalg.solve(root, weighted.T @ light), maxiter=50 * LAMPS)[0]
        shading = design @ lamps + 1e-3
        kept = 1 / (1 + (np.log(light / shading) / OUTLIER) ** 2)
    return lamps, kept


def fit_shading(
    surface: Surface, transfer: np.ndarray, logs: np.ndarray, trust: np.ndarray, tone: np.ndarray
) -> np.ndarray:
    """Return (V, 3), the log gain that the lighting has applied to skin of this tone."""
    weights = surface.areas * trust * (surface.bare + PLAIN_SKIN * surface.plain) * unpainted(logs, tone)
    if np.count_nonzero(weights) < LAMPS:
        return np.zeros_like(logs)
    rows = np.searchsorted(np.cumsum(weights), (np.arange(SAMPLES) + 0.5) / SAMPLES * weights.sum())
    relative = logs[rows] - tone
    lamps, kept = _lamps(transfer[rows].astype(float), np.exp(GAMMA * (relative @ LUMINANCE)))
    # Lights of different colours are modelled as a tint that is linear in the normal.
    basis = np.c_[np.ones(len(logs)), surface.rounded_normals]
    weighted = basis[rows] * kept[:, None] / kept.sum()
    tints = relative - (relative @ LUMINANCE)[:, None]
    tint = basis @ np.linalg.solve(weighted.T @ basis[rows] + np.diag(TINT_RIDGE), weighted.T @ tints)
    return (np.log((transfer @ lamps).clip(*SHADING_RANGE))[:, None] / GAMMA + tint).astype(np.float32)


def remove_shading(surface: Surface, layer: Layer, logs: np.ndarray, trust: np.ndarray, tone: np.ndarray) -> Layer:
    """Divide out the lighting that best explains the photo's bare skin, given as (V, 3) `logs` of this `tone`."""
    atlas, transfer = surface.atlas, surface.transfer_when(layer.shot.vertices)
    shading = surface.blur(fit_shading(surface, transfer, logs, trust, tone), NEAR_M)
    hollows = (surface.blur(shading, FAR_M) - shading).clip(0)
    shading += np.maximum((1 - FOLD_SHADING) * surface.model.regions["face"], surface.near_lips)[:, None] * hollows
    hair = cv2.blur(layer.share(Label.HAIR, Label.BEARD, Label.BROWS), (5, 5))
    gain = times(atlas.spread(-shading), 1 - (1 - HAIR_SHADING) * hair)
    # Brightening is capped: a pixel that is already bright was not in shadow, whatever the fitted lights predict.
    room = (tone @ LUMINANCE + HEADROOM - logarithm(cv2.blur(layer.seen @ LUMINANCE, (3, 3)))).clip(0)
    gain -= cv2.merge([(gain @ LUMINANCE - room).clip(0)] * 3)
    # Shadowed pixels are noisy, and show the colour of whatever bounces light into them.
    lit = shading @ LUMINANCE
    return replace(
        layer.brightened(gain),
        quality=layer.quality * atlas.spread(np.exp(lit.clip(None, 0) / 2)),
        stray_light=layer.stray_light + SHADED * atlas.shares(smoothstep(*SHADOW, lit) * (1 - surface.features)),
    )

"""Fits each photo's light, and takes it out.

The light is a set of distant lamps, none of them negative, with the shadows that the head casts on itself. Unlike
spherical harmonics, that explains the shade under the chin and the nose, and stays sane beyond the face.
"""

from __future__ import annotations

import cv2
import numpy as np
from scipy.optimize import nnls

from ..geometry.mesh import smoothstep
from ..imaging.lighting import LUMINANCE
from ..values.landmarks import NOSE_BASE
from .colour import GAMMA, like_skin, median, typical_skin
from .layer import Layer
from .shadows import LAMPS
from .smoothing import FAR_M, NEAR_M
from .surface import Surface

SAMPLES = 3000
LAMP_RIDGE = 0.02
TINT_RIDGE = np.array([1e-6, 0.01, 0.1, 0.2])
# log(red / green) and log(green / blue) of skin, dark or light, in white light
SKIN_HUE, SKIN_HUE_SPREAD = np.array([0.27, 0.16]), np.array([0.13, 0.12])
SHADING_RANGE = (0.22, 2.2)


def skin_tone(surface: Surface, logs: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """(3,) the log colour of well-lit bare skin."""
    return typical_skin(logs, surface.areas * trust * (surface.bare + 0.01 * surface.plain))


def common_tone(tones: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The person's skin tone from each photo's. A photo counts for less the less its tone is like any skin's, as
    under coloured light or in black and white."""
    hues = -np.diff(tones, axis=1)
    weights = (weights + 1e-12) / (1 + (((hues - SKIN_HUE) / SKIN_HUE_SPREAD) ** 2).sum(1)) ** 2
    apart = np.linalg.norm(tones - median(tones, weights), axis=1)
    return np.average(tones, axis=0, weights=weights / (1 + (apart / 0.5) ** 2)).astype(np.float32)


def fit_shading(surface: Surface, logs: np.ndarray, trust: np.ndarray, tone: np.ndarray) -> np.ndarray:
    """(V, 3) the log gain that the light has put on skin of this tone."""
    weights = surface.areas * trust * (surface.bare + 0.3 * surface.plain) * like_skin(logs, tone, 1.2)
    if np.count_nonzero(weights) < LAMPS:
        return np.zeros_like(logs)
    rows = np.searchsorted(np.cumsum(weights), (np.arange(SAMPLES) + 0.5) / SAMPLES * weights.sum())
    design, relative = surface.transfer[rows].astype(float), logs[rows] - tone
    light = np.exp(GAMMA * (relative @ LUMINANCE))
    kept, shading = np.ones(SAMPLES), np.sqrt(light)
    evenness = LAMP_RIDGE * (np.eye(LAMPS) - 1 / LAMPS) / LAMPS
    for _ in range(5):
        weighted = design * (kept / (shading + 0.1) ** 2 / SAMPLES)[:, None]
        root = np.linalg.cholesky(weighted.T @ design + evenness / LAMPS**0.5 + 1e-9 * np.eye(LAMPS))
        lamps = nnls(root.T, np.linalg.solve(root, weighted.T @ light), maxiter=50 * LAMPS)[0]
        shading = design @ lamps + 1e-3
        kept = 1 / (1 + (np.log(light / shading) / 0.3) ** 2)
    # Lamps of different colours: a tint that varies with the normal.
    basis = np.c_[np.ones(len(logs)), surface.rounded_normals]
    weighted = basis[rows] * kept[:, None] / kept.sum()
    tints = relative - (relative @ LUMINANCE)[:, None]
    tint = basis @ np.linalg.solve(weighted.T @ basis[rows] + np.diag(TINT_RIDGE), weighted.T @ tints)
    return (np.log((surface.transfer @ lamps).clip(*SHADING_RANGE))[:, None] / GAMMA + tint).astype(np.float32)


def remove_highlights(surface: Surface, layer: Layer, tone: np.ndarray) -> None:
    """A highlight adds white to skin that is still there beneath it (Shafer's dichromatic model). White hair has no
    skin colour in it, and is left alone."""
    atlas, skin = surface.atlas, np.exp(GAMMA * tone).astype(np.float32)
    burnt = smoothstep(0.88, 0.97, np.minimum.reduce(cv2.split(layer.seen))) * (layer.trust > 0)
    layer.trust *= 1 - cv2.GaussianBlur(cv2.dilate(burnt, np.ones((5, 5))), (0, 0), 1.5).clip(0, 1)
    colours = cv2.pow(cv2.GaussianBlur(layer.seen * layer.gain, (0, 0), 0.7).clip(0.02), GAMMA)
    excess = (colours @ LUMINANCE - skin @ LUMINANCE).clip(0)
    tint = skin - skin.mean()
    beneath = (colours @ tint + 1e-5) / (tint @ tint + 1e-5)
    logs, trust = layer.at_vertices(surface)
    bald = smoothstep(0.5, 0.8, surface.average(like_skin(logs, tone, 0.2)[:, None], trust, FAR_M)[:, 0])
    hairless = surface.bare * smoothstep(0, 0.01, surface.vertices[:, 1] - surface.marks[NOSE_BASE, 1]) * bald
    gate = np.maximum(smoothstep(0.4, 0.8, cv2.GaussianBlur(beneath, (0, 0), 3)), atlas.shares(hairless))
    gate *= atlas.shares(np.maximum(1 - surface.model.regions["scalp"], bald))
    white = np.minimum((colours - beneath[..., None] * skin) @ LUMINANCE, excess).clip(0)
    left = (colours - 0.85 * white[..., None]).clip(1e-4)
    left *= ((skin @ LUMINANCE * 1.15 / (left @ LUMINANCE)).clip(0, 1) ** 0.5)[..., None]
    layer.gain *= np.exp(np.log(left / colours) * (gate / GAMMA)[..., None])


def dull_hair(surface: Surface, layer: Layer, tone: np.ndarray) -> None:
    """Pull the sheen on hair, or on a bald crown, towards the colour of the rest."""
    logs, trust = layer.at_vertices(surface)
    scalp, light = surface.model.regions["scalp"], logs @ LUMINANCE
    crown = surface.areas * surface.crown * trust
    if crown.sum() < 1e-4:
        return
    usual = median(light[:, None], crown)[0]
    skin = float(tone @ LUMINANCE)
    ceiling = usual + 0.1 + max(skin - usual, 0) * like_skin(logs, tone, 0.6)
    excess = 0.45 * (light - ceiling).clip(0) + 0.45 * (light - max(usual + 0.1, skin)).clip(0)
    excess = surface.average((excess * scalp)[:, None], trust, NEAR_M)
    layer.gain *= np.exp(-surface.atlas.spread(excess))


def even_out(surface: Surface, logs: np.ndarray, trust: np.ndarray, tone: np.ndarray) -> np.ndarray:
    """(V, 3) log gains against the light that the lamps missed. Over a hand's breadth, skin is the same on both
    sides of a face, and the neck is much like the cheeks."""
    mirror, gains = surface.model.mirror, np.zeros_like(logs)
    skin = trust * like_skin(logs, tone) * (surface.plain + 0.3 * surface.model.regions["scalp"])
    below = surface.model.regions["neck"] * smoothstep(0.005, 0.03, surface.from_face)
    for _ in range(3):
        lopsided = (logs + gains)[mirror] - (logs + gains)
        alike = 1 / (1 + (lopsided**2).sum(1) / 0.3**2)
        gains += surface.average(lopsided / 2, np.minimum(skin, skin[mirror]) * alike, FAR_M)
    strength = 0.25 + 0.5 * np.maximum(below, surface.model.regions["ears"])
    dull = ((tone - logs - gains) @ LUMINANCE * strength)[:, None]
    return surface.blur(gains + surface.average(dull, skin, FAR_M, 0.1), NEAR_M)

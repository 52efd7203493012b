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
from ..imaging.colour import BLACK, GAMMA, median, unpainted
from ..imaging.kernels import log, minus, times
from ..imaging.lighting import LUMINANCE
from ..imaging.picture import sample
from ..imaging.shadows import LAMPS
from ..values.observation import Label
from .belonging import distance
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
DEEP_SHADOW = (-0.42, -0.58)  # The neck loses its trust over this range of log shading.
BURNT, BRIGHT_SKIN, RED_BURNT = (0.88, 0.97), 0.7, (0.94, 0.99)  # The first two test the lowest channel, the last red.
HIGHLIGHT_REMOVED, BRIGHTEST_SKIN = 0.7, 1.6  # BRIGHTEST_SKIN is a factor on the skin tone's linear luminance.
HAIR_SHEEN, SHEEN_REMOVED = 0.1, 0.5  # Sheen is log brightness this far above the median; the fraction removed.
UNLIKE_SIDES = 0.3  # A larger difference in log colour between the face's two sides is not due to lighting.
EVENED_FACE, EVENED_BEYOND = 0.25, 0.75  # the fractions of low-frequency variation that are removed
THINGS_SHADE_M = (0.035, 0.015)  # distances from an occluder, such as a hat or a hand
CAST_SHADOW, SHADOW_REMOVED = 0.18, 0.7  # Shadow is log brightness this far below the skin tone; the fraction removed.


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


def relight(surface: Surface, layer: Layer, own_tone: np.ndarray, tone: np.ndarray, keep_light: bool) -> Layer:
    """Bring the layer's skin to the common `tone`, and remove its shading unless `keep_light` is set."""
    atlas, regions = surface.atlas, surface.model.regions
    transfer = surface.transfer_when(layer.shot.vertices)
    shading = surface.blur(fit_shading(surface, transfer, *layer.at_vertices(surface, layer.bare), own_tone), NEAR_M)
    hollows = (surface.blur(shading, FAR_M) - shading).clip(0)
    shading += np.maximum((1 - FOLD_SHADING) * regions["face"], surface.near_lips)[:, None] * hollows
    hair = cv2.blur(layer.share(Label.HAIR, Label.BEARD), (5, 5))
    removed = times(atlas.spread(shading), (1 - (1 - HAIR_SHADING) * hair) * (not keep_light))
    # Shadowed pixels are noisy, so their quality is lowered. Deep shadow on the neck is left out altogether.
    lit = shading @ LUMINANCE
    layer = replace(layer, quality=layer.quality * atlas.spread(np.exp(lit.clip(None, 0) / 2)))
    layer = layer.doubted(1 - atlas.shares(regions["neck"] * smoothstep(*DEEP_SHADOW, lit)) * (1 - hair))
    # Brightening is capped: a pixel that is already bright was not in shadow, whatever the fitted lights predict.
    room = (own_tone @ LUMINANCE + HEADROOM - cv2.blur(layer.logs @ LUMINANCE, (3, 3))).clip(0)
    removed += cv2.merge([(-removed @ LUMINANCE - room).clip(0)] * 3)
    return layer.brightened(-minus(removed, tone - own_tone))


def remove_highlights(layer: Layer, tone: np.ndarray) -> Layer:
    """Subtract specular highlights, which add white to the diffuse colour (Shafer's dichromatic model)."""
    skin, bare = np.exp(GAMMA * tone).astype(np.float32), layer.share(Label.SKIN, Label.EARS, Label.NECK, Label.LIPS)
    colours = cv2.pow(cv2.GaussianBlur(layer.seen * layer.gain, (0, 0), 0.7).clip(BLACK), GAMMA)
    excess, tint = (colours @ LUMINANCE - skin @ LUMINANCE).clip(0), skin - skin.mean()
    beneath = (colours @ tint + 1e-5) / (tint @ tint + 1e-5)
    # Paint and white stubble are bright too, but have no skin colour in them.
    gate = bare * smoothstep(0.2, 0.6, cv2.GaussianBlur(beneath, (0, 0), 3)) * smoothstep(4, 2.5, beneath)
    white = np.minimum(colours @ LUMINANCE - beneath * (skin @ LUMINANCE), excess).clip(0)
    left = (colours - cv2.merge([HIGHLIGHT_REMOVED * white] * 3)).clip(1e-4)
    left = times(left, np.sqrt((skin @ LUMINANCE * BRIGHTEST_SKIN / (left @ LUMINANCE)).clip(0, 1)))
    # Where red clips, the hue is lost. Where all channels clip, the pixel is dropped, unless all the skin is bright.
    red, weakest = layer.seen[..., 0], np.minimum.reduce(cv2.split(layer.seen))
    left += times(left @ np.outer(LUMINANCE, skin / (skin @ LUMINANCE)) - left, smoothstep(*RED_BURNT, red) / 2)
    if np.average(weakest, weights=bare * layer.trust + 1e-9) < BRIGHT_SKIN:
        burnt = smoothstep(*BURNT, weakest) * bare * (layer.trust > 0)
        layer = layer.doubted(1 - cv2.GaussianBlur(cv2.dilate(burnt, np.ones((5, 5))), (0, 0), 1.5).clip(0, 1))
    return layer.brightened(times(log(left / colours), gate / GAMMA))


def dull_hair(surface: Surface, layer: Layer) -> Layer:
    """Darken the sheen on hair towards the hair's median brightness."""
    hair = layer.share(Label.HAIR)
    logs, trust = layer.at_vertices(surface, hair)
    light = (logs @ LUMINANCE)[:, None]
    excess = surface.average((light - median(light, surface.areas * trust) - HAIR_SHEEN).clip(0), trust, NEAR_M)
    return layer.brightened(cv2.merge([-SHEEN_REMOVED * surface.atlas.spread(excess[:, 0]) * hair] * 3))


def even_out(surface: Surface, logs: np.ndarray, trust: np.ndarray, tone: np.ndarray, shaded: np.ndarray) -> np.ndarray:
    """Return (V, 3) log gains that remove the shading that the fitted lights missed. At the scale of a hand, bare skin
    is the same on both sides of a face, and the neck is much like the cheeks. Where skin is `shaded` by an occluder,
    all of its darkening from the skin tone is taken for shadow."""
    mirror, regions, gains = surface.model.mirror, surface.model.regions, np.zeros_like(logs)
    skin = trust * unpainted(logs, tone) * (surface.plain + regions["scalp"])
    for _ in range(5):
        lopsided = (logs + gains)[mirror] - (logs + gains)
        alike = 1 / (1 + (lopsided**2).sum(1) / UNLIKE_SIDES**2)
        gains += surface.average(lopsided / 2, np.minimum(skin, skin[mirror]) * alike, FAR_M)
    beyond = np.maximum(regions["neck"] * surface.off_face, regions["ears"])
    strength = EVENED_FACE + (EVENED_BEYOND - EVENED_FACE) * beyond
    gains += surface.average((tone - logs - gains) * strength[:, None], skin, FAR_M, 0.1)
    # The shadow of a brim, or of the nose in the sun, has too sharp an edge for the lights and the steps above.
    lacking = surface.average(tone - logs - gains, skin, NEAR_M, 0.05)
    depth, natural = (lacking @ LUMINANCE)[:, None], CAST_SHADOW * (1 - shaded[:, None])
    removed = SHADOW_REMOVED + (1 - SHADOW_REMOVED) * shaded[:, None]
    return surface.blur(gains, NEAR_M) + removed * lacking * (depth - natural).clip(0) / depth.clip(1e-3)


def shaded_by_things(layer: Layer) -> np.ndarray:
    return sample(smoothstep(*THINGS_SHADE_M, distance(layer.shot.shows(Label.THING))), layer.pixels)

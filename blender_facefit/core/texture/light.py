"""Fits each photo's light, and takes it out.

The light is a set of distant lamps, none of them negative, with the shadows that the head casts on itself. Unlike
spherical harmonics, that explains the shade under the chin and the nose, and stays sane beyond the face.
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
PLAIN_SKIN = 0.3  # its weight against that of the cheeks and forehead
LAMP_RIDGE, TINT_RIDGE = 0.005, np.array([1e-6, 0.01, 0.1, 0.2])
OUTLIER = 0.3  # in log light
SHADING_RANGE = (0.22, 2.2)
# Shares of the fitted shading that are taken out. The face's hollows are never quite where the head has them; and hair
# stands off the skin, whose normals say less about its light.
FOLD_SHADING, HAIR_SHADING = 0.85, 0.35
HEADROOM = 0.1  # log brightness above the skin's tone, past which nothing is brightened
DEEP_SHADOW = (-0.42, -0.58)  # log shading over which the neck is given up
BURNT, BRIGHT_SKIN, RED_BURNT = (0.88, 0.97), 0.7, (0.94, 0.99)  # the weakest channel's level, twice; and red's
HIGHLIGHT_REMOVED, BRIGHTEST_SKIN = 0.7, 1.6  # the second as a share of the tone's light
HAIR_SHEEN, SHEEN_REMOVED = 0.1, 0.5  # hair's log brightness above its median that is sheen; the share taken out
UNLIKE_SIDES = 0.3  # a difference in log colour between the two sides that is no longer light
EVENED_FACE, EVENED_BEYOND = 0.25, 0.75  # shares of broad unevenness that are taken out
THINGS_SHADE_M = (0.035, 0.015)  # from a hat or a hand
CAST_SHADOW, SHADOW_REMOVED = 0.18, 0.7  # skin's log brightness under its tone that is shadow; the share taken out


def _lamps(design: np.ndarray, light: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lamps' strengths, and each sample's robust weight."""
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
    """(V, 3) the log gain that the light has put on skin of this tone."""
    weights = surface.areas * trust * (surface.bare + PLAIN_SKIN * surface.plain) * unpainted(logs, tone)
    if np.count_nonzero(weights) < LAMPS:
        return np.zeros_like(logs)
    rows = np.searchsorted(np.cumsum(weights), (np.arange(SAMPLES) + 0.5) / SAMPLES * weights.sum())
    relative = logs[rows] - tone
    lamps, kept = _lamps(transfer[rows].astype(float), np.exp(GAMMA * (relative @ LUMINANCE)))
    # Lamps of different colours: a tint that varies with the normal.
    basis = np.c_[np.ones(len(logs)), surface.rounded_normals]
    weighted = basis[rows] * kept[:, None] / kept.sum()
    tints = relative - (relative @ LUMINANCE)[:, None]
    tint = basis @ np.linalg.solve(weighted.T @ basis[rows] + np.diag(TINT_RIDGE), weighted.T @ tints)
    return (np.log((transfer @ lamps).clip(*SHADING_RANGE))[:, None] / GAMMA + tint).astype(np.float32)


def relight(surface: Surface, layer: Layer, own_tone: np.ndarray, tone: np.ndarray, keep_light: bool) -> Layer:
    """Bring the layer's skin to the common `tone`, with no shading."""
    atlas, regions = surface.atlas, surface.model.regions
    transfer = surface.transfer_when(layer.shot.vertices)
    shading = surface.blur(fit_shading(surface, transfer, *layer.at_vertices(surface, layer.bare), own_tone), NEAR_M)
    hollows = (surface.blur(shading, FAR_M) - shading).clip(0)
    shading += np.maximum((1 - FOLD_SHADING) * regions["face"], surface.near_lips)[:, None] * hollows
    hair = cv2.blur(layer.share(Label.HAIR, Label.BEARD), (5, 5))
    removed = times(atlas.spread(shading), (1 - (1 - HAIR_SHADING) * hair) * (not keep_light))
    # What lay in shadow is noisy, and deep shadow on the neck is left out altogether.
    lit = shading @ LUMINANCE
    layer = replace(layer, quality=layer.quality * atlas.spread(np.exp(lit.clip(None, 0) / 2)))
    layer = layer.doubted(1 - atlas.shares(regions["neck"] * smoothstep(*DEEP_SHADOW, lit)) * (1 - hair))
    # What is bright where the head has a hollow was not in shade, whatever the lamps say.
    room = (own_tone @ LUMINANCE + HEADROOM - cv2.blur(layer.logs @ LUMINANCE, (3, 3))).clip(0)
    removed += cv2.merge([(-removed @ LUMINANCE - room).clip(0)] * 3)
    return layer.brightened(-minus(removed, tone - own_tone))


def remove_highlights(layer: Layer, tone: np.ndarray) -> Layer:
    """A highlight adds white to skin that is still there beneath it (Shafer's dichromatic model)."""
    skin, bare = np.exp(GAMMA * tone).astype(np.float32), layer.share(Label.SKIN, Label.EARS, Label.NECK, Label.LIPS)
    colours = cv2.pow(cv2.GaussianBlur(layer.seen * layer.gain, (0, 0), 0.7).clip(BLACK), GAMMA)
    excess, tint = (colours @ LUMINANCE - skin @ LUMINANCE).clip(0), skin - skin.mean()
    beneath = (colours @ tint + 1e-5) / (tint @ tint + 1e-5)
    # Paint and white stubble are bright too, but have no skin colour in them.
    gate = bare * smoothstep(0.2, 0.6, cv2.GaussianBlur(beneath, (0, 0), 3)) * smoothstep(4, 2.5, beneath)
    white = np.minimum(colours @ LUMINANCE - beneath * (skin @ LUMINANCE), excess).clip(0)
    left = (colours - cv2.merge([HIGHLIGHT_REMOVED * white] * 3)).clip(1e-4)
    left = times(left, np.sqrt((skin @ LUMINANCE * BRIGHTEST_SKIN / (left @ LUMINANCE)).clip(0, 1)))
    # Where red has burnt out, the hue is lost. Where all has, nothing is left, unless all the skin is so bright.
    red, weakest = layer.seen[..., 0], np.minimum.reduce(cv2.split(layer.seen))
    left += times(left @ np.outer(LUMINANCE, skin / (skin @ LUMINANCE)) - left, smoothstep(*RED_BURNT, red) / 2)
    if np.average(weakest, weights=bare * layer.trust + 1e-9) < BRIGHT_SKIN:
        burnt = smoothstep(*BURNT, weakest) * bare * (layer.trust > 0)
        layer = layer.doubted(1 - cv2.GaussianBlur(cv2.dilate(burnt, np.ones((5, 5))), (0, 0), 1.5).clip(0, 1))
    return layer.brightened(times(log(left / colours), gate / GAMMA))


def dull_hair(surface: Surface, layer: Layer) -> Layer:
    """Pull the sheen on hair towards the colour of the rest."""
    hair = layer.share(Label.HAIR)
    logs, trust = layer.at_vertices(surface, hair)
    light = (logs @ LUMINANCE)[:, None]
    excess = surface.average((light - median(light, surface.areas * trust) - HAIR_SHEEN).clip(0), trust, NEAR_M)
    return layer.brightened(cv2.merge([-SHEEN_REMOVED * surface.atlas.spread(excess[:, 0]) * hair] * 3))


def even_out(surface: Surface, logs: np.ndarray, trust: np.ndarray, tone: np.ndarray, shaded: np.ndarray) -> np.ndarray:
    """(V, 3) log gains against the light that the lamps missed, from the bare skin's colours. Over a hand's breadth,
    skin is the same on both sides of a face, and the neck is much like the cheeks. Where it is `shaded` by a thing,
    all that it lacks of the tone is shadow."""
    mirror, regions, gains = surface.model.mirror, surface.model.regions, np.zeros_like(logs)
    skin = trust * unpainted(logs, tone) * (surface.plain + regions["scalp"])
    for _ in range(5):
        lopsided = (logs + gains)[mirror] - (logs + gains)
        alike = 1 / (1 + (lopsided**2).sum(1) / UNLIKE_SIDES**2)
        gains += surface.average(lopsided / 2, np.minimum(skin, skin[mirror]) * alike, FAR_M)
    beyond = np.maximum(regions["neck"] * surface.off_face, regions["ears"])
    strength = EVENED_FACE + (EVENED_BEYOND - EVENED_FACE) * beyond
    gains += surface.average((tone - logs - gains) * strength[:, None], skin, FAR_M, 0.1)
    # The shadow of a brim, or of the nose in the sun, has an edge that lamps and the steps above are too smooth for.
    lacking = surface.average(tone - logs - gains, skin, NEAR_M, 0.05)
    depth, natural = (lacking @ LUMINANCE)[:, None], CAST_SHADOW * (1 - shaded[:, None])
    removed = SHADOW_REMOVED + (1 - SHADOW_REMOVED) * shaded[:, None]
    return surface.blur(gains, NEAR_M) + removed * lacking * (depth - natural).clip(0) / depth.clip(1e-3)


def shaded_by_things(layer: Layer) -> np.ndarray:
    return sample(smoothstep(*THINGS_SHADE_M, distance(layer.shot.shows(Label.THING))), layer.pixels)

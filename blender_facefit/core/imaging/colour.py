"""Colour functions for the texture and the hair. Values are sRGB from 0 to 1, treated as a pure gamma curve.

A gain on linear light is then a gain on the values, so the full-size photos never need converting.
"""

from __future__ import annotations

import cv2
import numpy as np

from ..geometry.mesh import smoothstep
from .kernels import log
from .lighting import LUMINANCE

GAMMA = 2.2
SHEEN = 0.018  # the fraction of the light that skin reflects specularly everywhere
DARKEST_SHARE = 0.6  # This fraction of the darkest colours is specular reflection.
WELL_LIT = (0.45, 0.85)  # quantiles of the skin's brightness
# A hue comes to count as skin over these ranges: of red minus blue, relative to the skin tone's, and of green.
TOO_COLD, TOO_WARM, TOO_GREEN = (-0.65, -0.4), (1.5, 1), (0.16, 0.1)
BLACK = 0.02  # keeps logarithms finite, and noise in the shadows small


def logarithm(colours: np.ndarray) -> np.ndarray:
    return log(np.maximum(colours, np.float32(BLACK)))


def median(values: np.ndarray, weights: np.ndarray, share: float = 0.5) -> np.ndarray:
    """The weighted median, or another quantile, of each column of (N, C) values."""
    values, weights = (values[weights > 0], weights[weights > 0]) if weights.any() else (values, weights + 1)
    order = np.argsort(values, axis=0)
    totals = np.cumsum(weights[order], axis=0)
    rows = (totals < share * totals[-1]).sum(0)
    return np.take_along_axis(values, order, 0)[rows, np.arange(values.shape[1])]


def typical_skin(logs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(3,) the log colour of skin that is well lit but not shining, from weighted (N, 3) samples."""
    light = logs @ LUMINANCE
    low, high = (median(light[:, None], weights, share)[0] for share in WELL_LIT)
    return median(logs, weights * (light >= low) * (light <= high))


def without_veil(colours: np.ndarray, veil: float, most: float) -> np.ndarray:
    """Subtract the white specular light `veil`, but no more than the fraction `most` of the weakest channel."""
    light = colours**GAMMA
    return (light - min(veil, most * float(light.min()))) ** (1 / GAMMA)


def unpainted(logs: np.ndarray, tone: np.ndarray) -> np.ndarray:
    """Return a soft mask of the log colours that have the skin's hue. Face paint would mislead the lighting fit."""
    warmth = abs(float(tone[0] - tone[2])) + 0.08
    axes = np.array([[1 / warmth, 0, -1 / warmth], [-0.5, 1, -0.5]], np.float32)
    warm, green = np.moveaxis((logs - tone.astype(np.float32)) @ axes.T, -1, 0)
    return smoothstep(*TOO_COLD, warm) * smoothstep(*TOO_WARM, warm) * smoothstep(*TOO_GREEN, np.abs(green))


def without_sheen(colour: np.ndarray) -> np.ndarray:
    """Subtract from a uint8 map the specular light that a renderer adds again. It greys brows, beards and dark skin."""
    light = (np.arange(256) / 255) ** GAMMA
    left = light - SHEEN * (1 - np.exp(-light * DARKEST_SHARE / SHEEN))
    return cv2.LUT(colour, np.ceil(255 * left ** (1 / GAMMA) - 0.4).astype(np.uint8))

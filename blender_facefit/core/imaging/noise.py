"""Value noise, which gives grain to synthesised parts of the textures."""

from __future__ import annotations

import cv2
import numpy as np

NOISE_SIDE = 256
NOISE = np.random.default_rng(0).standard_normal((NOISE_SIDE, NOISE_SIDE)).astype(np.float32)
# Two adjacent Z slices are stored as two channels, so one look-up gives both. Padding avoids OpenCV's slow wrap mode.
LAYERS = np.pad(np.dstack([NOISE, np.roll(NOISE, (-17, -37), (0, 1))]), ((0, 2), (0, 2), (0, 0)), "wrap")


def noise(points: np.ndarray) -> np.ndarray:
    """Return solid noise at (h, w, 3) points, one unit in scale and of variance near 1. It ignores UV seams."""
    x, y, z = cv2.split(points)
    layer = np.floor(z)
    x, y = x + 37 * layer, y + 17 * layer
    x, y = x - NOISE_SIDE * np.floor(x / NOISE_SIDE), y - NOISE_SIDE * np.floor(y / NOISE_SIDE)
    below, above = cv2.split(cv2.remap(LAYERS, x, y, cv2.INTER_LINEAR))
    return 1.8 * (below + (z - layer) * (above - below))

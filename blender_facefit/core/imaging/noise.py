"""Grain for what is made up."""

from __future__ import annotations

import cv2
import numpy as np

NOISE_SIDE = 256
NOISE = np.random.default_rng(0).standard_normal((NOISE_SIDE, NOISE_SIDE)).astype(np.float32)


def noise(points: np.ndarray) -> np.ndarray:
    """Solid noise at (h, w, 3) points, with features one unit wide and a deviation near 1. It knows no seams."""
    x, y, z = cv2.split(points)
    layer = np.floor(z)
    x, y = x + 37 * layer, y + 17 * layer
    x, y = x - NOISE_SIDE * np.floor(x / NOISE_SIDE), y - NOISE_SIDE * np.floor(y / NOISE_SIDE)
    below, above = (
        cv2.remap(NOISE, x + 37 * step, y + 17 * step, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP) for step in (0, 1)
    )
    return 1.8 * (below + (z - layer) * (above - below))

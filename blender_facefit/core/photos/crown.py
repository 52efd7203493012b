"""Tells a bald crown from hair. The segmentation net relies on position, and often labels a bare scalp as hair."""

from __future__ import annotations

import cv2
import numpy as np

from ..geometry.mesh import smoothstep
from ..imaging.picture import LOGARITHM
from ..values.observation import Label

# These sizes are in pixels of the net's input, which are about 0.8 mm each.
FINE, PATCH, BESIDE, CLEAR_OF_EDGES = 1.5, 5, 41, 7
# A patch comes to count as skin over these ranges, set by eye on portraits of bald, blond and white-haired people.
OTHER_HUE = (0.11, 0.06)  # the distance from the forehead's hue, in log colour
DARKER = (-0.65, -0.45)  # in log brightness
ROUGHER = (2.4, 1.6)  # times the forehead's fine contrast
SMOOTHEST = 0.003  # Noise and JPEG blocks give about this much contrast.
COLOURLESS = 0.03  # Lips no redder than this mean a grey or toned photo, where white hair would pass for skin.
HUES = np.array([[1, -1, 0], [0, 0.7, -0.7], [1 / 3, 1 / 3, 1 / 3]], np.float32)


def bald(pixels: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return a soft mask of the pixels whose surroundings are as smooth as the forehead and have its colour."""
    hair, skin = labels == Label.HAIR, labels == Label.SKIN
    inner = cv2.erode((hair | skin).view(np.uint8), np.ones((CLEAR_OF_EDGES,) * 2)) > 0
    brows = np.nonzero((labels == Label.BROWS) | (labels == Label.EYES))[0]
    forehead = inner & skin & (cv2.dilate(hair.view(np.uint8), np.ones((2 * BESIDE,) * 2)) > 0)
    forehead[round(np.median(brows)) if len(brows) else 0 :] = False
    if forehead.sum() < BESIDE**2 / 4:
        return np.zeros(labels.shape, np.float32)
    logs = cv2.transform(cv2.LUT(pixels, LOGARITHM), HUES)
    if not (lips := labels == Label.LIPS).any() or np.median(logs[lips, 0]) < np.median(logs[forehead, 0]) + COLOURLESS:
        return np.zeros(labels.shape, np.float32)
    values = np.dstack([logs, np.abs(logs[..., 2] - cv2.GaussianBlur(logs[..., 2], (0, 0), FINE))])
    weights = inner.astype(np.float32)
    around = cv2.GaussianBlur(values * weights[..., None], (0, 0), PATCH)
    around /= cv2.GaussianBlur(weights, (0, 0), PATCH)[..., None] + 1e-6
    usual = np.median(around[forehead], 0)
    hue, light = cv2.magnitude(*(around[..., axis] - usual[axis] for axis in (0, 1))), around[..., 2] - usual[2]
    smooth = smoothstep(*ROUGHER, around[..., 3] / max(usual[3], SMOOTHEST))
    return smoothstep(*OTHER_HUE, hue) * smoothstep(*DARKER, light) * smooth

"""Computes a face embedding: 128 numbers that are close for photos of the same person."""

from __future__ import annotations

import numpy as np

from ..imaging.resample import Window, look
from ..nets import dlib_resnet
from ..nets.landmarker import Face

# dlib's alignment: the corners of the eyes and the base of the nose, and where they lie in a chip.
ANCHORS = [263, 362, 33, 133, 2]
TEMPLATE = np.array([[0.8596, 0.2135], [0.6461, 0.2290], [0.1206, 0.2137], [0.3341, 0.2291], [0.4901, 0.6278]])
ANCHORS_IN_CHIP = (TEMPLATE + 0.25) / 1.5


def describe(pixels: np.ndarray, face: Face) -> np.ndarray:
    # The scale comes from distances in 3D, so that a turned face is not enlarged to fill the frontal template.
    anchors, upright = face.points[ANCHORS], face.window
    side = float(np.linalg.norm(anchors - anchors.mean(0)) / np.linalg.norm(ANCHORS_IN_CHIP - ANCHORS_IN_CHIP.mean(0)))
    window = Window(anchors[:, :2].mean(0), side, upright.roll).varied(*(0.5 - ANCHORS_IN_CHIP.mean(0)))
    return dlib_resnet.describe_chip(look(pixels, window, dlib_resnet.SIDE))

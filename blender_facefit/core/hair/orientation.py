"""The direction of the strands in one photo, from the structure tensor of its brightness."""

from __future__ import annotations

import cv2
import numpy as np

from ..geometry.camera import Camera, pixels_per_metre
from ..imaging.picture import LOGARITHM, Picture, sample
from ..values.observation import Crop, Label

PIXEL_M, STRIDE = 0.0007, 3  # The tensor is averaged over blocks of STRIDE pixels before it is smoothed.
GRAIN_M = (0.0005, 0.003)  # Strands and locks are the detail between these two blurs.
LOCK_M, WAVE_M = 0.003, 0.012  # the two scales over which directions are pooled
CLEAR_OF_EDGES_M = 0.003
NOISE = 3e-4  # the squared gradient, in Sobel units of log brightness, that a featureless photo has


class Orientation:
    """`coherence` holds the mean agreement of the directions within a lock and within a wave, from 0 to 1. `area` is
    that of the hair which they were measured on, in square metres."""

    def __init__(self, crop: Crop, camera: Camera, label: Label) -> None:
        picture = Picture(crop, 1 / (PIXEL_M * pixels_per_metre(camera)))
        self.camera = camera.cropped(crop.origin, picture.scale / STRIDE)
        pixel_m = 1 / (STRIDE * pixels_per_metre(self.camera))
        side = 2 * round(CLEAR_OF_EDGES_M / pixel_m) + 1
        hair = cv2.erode(picture.share(label), np.ones((side, side)))
        light = cv2.LUT(cv2.cvtColor(picture.pixels, cv2.COLOR_RGB2GRAY), LOGARITHM)
        fine, broad = (cv2.GaussianBlur(light, (0, 0), max(blur / pixel_m, 0.6)) for blur in GRAIN_M)
        x, y = (cv2.Sobel(fine - broad, -1, *order) * hair for order in ((1, 0), (0, 1)))
        # The doubled angle is turned from across the strands to along them.
        tensor = np.dstack([y * y - x * x, -2 * x * y, x * x + y * y, hair])
        tensor = cv2.copyMakeBorder(tensor, 0, -len(hair) % STRIDE, 0, -hair.shape[1] % STRIDE, cv2.BORDER_CONSTANT)
        tensor = cv2.resize(tensor, None, fx=1 / STRIDE, fy=1 / STRIDE, interpolation=cv2.INTER_AREA)
        locks, weights = cv2.GaussianBlur(tensor, (0, 0), LOCK_M / pixel_m / STRIDE), tensor[..., 3]
        self._lines = locks[..., :2] * weights[..., None] / (locks[..., 2:3] + NOISE)
        weights = weights * locks[..., 2] / (locks[..., 2] + NOISE)  # Hair that shows no grain says nothing.
        waves = cv2.GaussianBlur(np.dstack([self._lines, weights]), (0, 0), WAVE_M / pixel_m / STRIDE)
        sizes = np.hypot(*cv2.split(self._lines)), np.hypot(waves[..., 0], waves[..., 1]) / (waves[..., 2] + 1e-6)
        self.coherence = np.array([sizes[0].sum(), (sizes[1] * weights).sum()]) / (weights.sum() + 1e-6)
        self.area = float(weights.sum()) * (STRIDE * pixel_m) ** 2

    def lines(self, pixels: np.ndarray) -> np.ndarray:
        """Return the strands' doubled angle at this camera's pixels, as complex numbers whose size is the coherence."""
        return sample(self._lines, pixels, cv2.BORDER_CONSTANT) @ [1, 1j]

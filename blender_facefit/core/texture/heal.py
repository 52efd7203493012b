"""Inpaints glasses in a photo. Frames are thin, so the pixels beside them predict well what lies behind."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from ..imaging.kernels import disc
from ..values.observation import Crop, Label

BEHIND_GLASSES = (Label.SKIN, Label.BROWS, Label.HAIR, Label.EARS, Label.BEARD)
FRINGE_M = 0.0009  # A frame's blur and colour fringes reach this far past its segmentation.
GRAIN_M, STRONGEST_GRAIN = 0.0006, 0.06  # the size of the skin's grain, and its largest relative amplitude
GRAIN_SOURCES_M = (0.008, 0.014, -0.008, 0.022)  # Grain is copied from these distances below a hole.
RELAXATIONS = 12


def _continued(image: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Fill the unknown pixels by membrane (Laplace) interpolation, solved coarse to fine."""
    if min(known.shape) < 4:
        return np.broadcast_to((image * known[..., None]).sum((0, 1)) / (known.sum() + 1e-6), image.shape).copy()
    weights = cv2.pyrDown(known)
    coarse = _continued(
        cv2.pyrDown(image * known[..., None]) / (weights[..., None] + 1e-9), (2 * weights).clip(0, 1) ** 2
    )
    filled = cv2.resize(coarse, known.shape[::-1])
    for _ in range(RELAXATIONS):
        filled = cv2.blendLinear(image, cv2.blur(filled, (3, 3)), known, 1 - known)
    return filled


def without_glasses(crop: Crop, pixels_per_metre: float) -> tuple[Crop, np.ndarray]:
    """Return the crop with skin, brows and hair inpainted over the frames, and the uint8 mask of inpainted pixels."""
    gap = cv2.dilate(crop.shows(Label.GLASSES), disc(2 * round(FRINGE_M * pixels_per_metre)))
    if not gap.any():
        return crop, gap
    left, top, width, height = cv2.boundingRect(gap)
    margin = round(max(GRAIN_SOURCES_M) * pixels_per_metre)
    box = np.s_[max(top - margin, 0) : top + height + margin, max(left - margin, 0) : left + width + margin]
    pixels, labels, hole = crop.pixels.copy(), crop.labels.copy(), gap[box] > 0
    photo, frames = pixels[box].astype(np.float32), labels[box] == Label.GLASSES
    filled = _continued(photo, (np.isin(labels[box], BEHIND_GLASSES) & ~hole).astype(np.float32))

    grain = (photo + 8) / (cv2.GaussianBlur(photo, (0, 0), max(GRAIN_M * pixels_per_metre, 0.8)) + 8)
    clean, wanting = cv2.erode(((labels[box] == Label.SKIN) & ~hole).view(np.uint8), np.ones((5, 5))) > 0, hole.copy()
    for shift in np.round(np.array(GRAIN_SOURCES_M) * -pixels_per_metre).astype(int):
        taken = wanting & np.roll(clean, shift, 0)
        filled[taken] *= np.roll(grain, shift, 0)[taken].clip(1 - STRONGEST_GRAIN, 1 + STRONGEST_GRAIN)
        wanting &= ~taken
    pixels[box][hole] = filled[hole].clip(0, 255)
    if not frames.all():
        nearest = cv2.distanceTransformWithLabels(
            frames.view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
        )[1]
        labels[box] = labels[box][~frames][nearest - 1]
    return replace(crop, pixels=pixels, labels=labels), gap

"""Finds photos that are the same picture, saved again, scaled or converted: a copy would count twice in the fit."""

from __future__ import annotations

from collections.abc import Mapping

import cv2
import numpy as np

from ..imaging.resample import shrink
from ..values.job import Photo

SIDE = 32
# These are RMS differences in 8-bit levels. The head's window shifts with the landmarks, so its limit is looser.
SAME_FRAME, SAME_HEAD = 1.5, 4.0


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """(SIDE²,) grey levels."""
    grey = shrink(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), 8 * SIDE)
    return cv2.resize(grey.astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_AREA).ravel()


def fingerprint(frame: np.ndarray, head: np.ndarray) -> np.ndarray:
    """Return (2, SIDE²): the upright frame's and head's thumbnails, each divided by its tolerance for a copy."""
    return np.array([frame / SAME_FRAME, head / SAME_HEAD])


def originals(found: Mapping[int, tuple[Photo, tuple[int, int], np.ndarray]]) -> dict[int, int]:
    """Map each copy to the photo that is kept: the one that the user has edited, else the largest, else the first. Each
    photo comes with its size and its fingerprint."""
    order = sorted(found, key=lambda index: (not is_worked_on(found[index][0]), -max(found[index][1]), index))
    marks = np.reshape([found[index][2] for index in order], (-1, 2, SIDE**2))
    uses = np.array([2 * found[index][0].for_shape + found[index][0].for_texture for index in order])
    kept, copies = np.zeros(len(order), bool), {}
    for place, index in enumerate(order):
        squares = ((marks[:place] - marks[place]) ** 2).mean(2).max(1)
        alike = np.flatnonzero(kept[:place] & (uses[:place] == uses[place]) & (squares < 1))
        kept[place] = is_worked_on(found[index][0]) or not len(alike)
        if not kept[place]:
            copies[index] = order[alike[0]]
    return copies


def is_worked_on(photo: Photo) -> bool:
    return bool(photo.pins or photo.disabled_landmarks) or photo.mask is not None or photo.unmask is not None

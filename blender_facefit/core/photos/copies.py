"""Finds photos that are the same picture, saved again, scaled or converted: a copy would count twice in the fit."""

from __future__ import annotations

from collections.abc import Mapping

import cv2
import numpy as np

from ..imaging.resample import shrink
from ..values.observation import Observation

SIDE = 32
# RMS differences in levels of 255. The head's window shifts a little with the landmarks, so it gets more room.
SAME_FRAME, SAME_HEAD = 1.5, 4.0


def fingerprint(frame: np.ndarray, head: np.ndarray) -> np.ndarray:
    """(2, SIDE²): each upright image as a grey thumbnail, in units of the difference that a copy may have."""
    grey = (cv2.cvtColor(shrink(image, 8 * SIDE), cv2.COLOR_RGB2GRAY) for image in (frame, head))
    thumbnails = [cv2.resize(image.astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_AREA) for image in grey]
    return np.reshape(thumbnails, (2, -1)) / np.array([[SAME_FRAME], [SAME_HEAD]], np.float32)


def originals(found: Mapping[int, tuple[Observation, np.ndarray]]) -> dict[int, int]:
    """For each copy, the photo that stays: the one that the user has worked on, or else the largest, or the first."""

    def precedence(index: int) -> tuple[bool, int, int]:
        seen = found[index][0]
        return not _is_worked_on(seen), -max(seen.size), index

    kept: list[int] = []
    copies = {}
    for index in sorted(found, key=precedence):
        seen, mark = found[index]
        use = seen.photo.for_shape, seen.photo.for_texture
        alike = (
            other
            for other in kept
            if use == (found[other][0].photo.for_shape, found[other][0].photo.for_texture)
            and ((mark - found[other][1]) ** 2).mean(1).max() < 1
        )
        if _is_worked_on(seen) or (original := next(alike, None)) is None:
            kept.append(index)
        else:
            copies[index] = original
    return copies


def _is_worked_on(seen: Observation) -> bool:
    return (
        bool(seen.photo.pins or seen.photo.disabled_landmarks)
        or seen.photo.mask is not None
        or seen.photo.unmask is not None
    )

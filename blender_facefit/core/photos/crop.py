"""The part of a photo that later stages keep, with its masks."""

from __future__ import annotations

import math

import cv2
import numpy as np

from ..imaging.resample import Window
from ..nets.net import run_tflite
from ..system import assets
from ..values.observation import Crop
from .decode import Decoded

PERSON_NET_SIZE = 256


def head_window(face: Window, ears: np.ndarray) -> Window:
    """A square that holds the hair, the neck and the back of the skull, from the point between the ears."""
    # The further the head is turned, the further the ears lie from the middle of the face, and the skull beyond them.
    turn = min(abs(float((ears - face.centre) @ face.axes[0])) / face.side, 0.3)
    return Window(ears, face.side * (1.6 + 2 * turn))


def crop_head(image: Decoded, head: Window | None, ignored: np.ndarray | None, max_side: int) -> Crop:
    """The square around the head, or the whole photo if there is none. `ignored` is the artist's mask."""
    size = np.array(image.size)
    low, high = np.zeros(2, int), size
    if head is not None:
        reach = head.side / 2
        low = np.clip(np.floor(head.centre - reach), 0, size - 1).astype(int)
        high = np.clip(np.ceil(head.centre + reach), low + 1, size).astype(int)
    scale = min(1.0, max_side / float((high - low).max()))

    def cut(whole: np.ndarray) -> np.ndarray:
        # Given as a factor, the scale is exact on both axes; given as a size, it would be rounded on each.
        part = whole[low[1] : high[1], low[0] : high[0]]
        if min(part.shape[:2]) * scale < 1:  # a sliver would shrink to nothing
            part = np.repeat(part, math.ceil(1 / scale), axis=int(np.argmin(part.shape[:2])))
        return cv2.resize(part, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)

    pixels = cut(image.pixels)
    usable = np.ones(pixels.shape[:2], bool)
    if image.opaque is not None:
        usable &= cut(image.opaque * np.uint8(255)) == 255
    if ignored is not None:
        rows, columns = (
            ((low[axis] + (np.arange(count) + 0.5) / scale) / size[axis] * cells).astype(int).clip(0, cells - 1)
            for axis, count, cells in zip((1, 0), usable.shape, ignored.shape)
        )
        usable &= ~ignored[np.ix_(rows, columns)]
    return Crop(pixels, low.astype(float), scale, person_mask(pixels), usable)


def person_mask(pixels: np.ndarray) -> np.ndarray:
    """uint8 of the same size: 255 on a person."""
    small = cv2.resize(pixels, (PERSON_NET_SIZE,) * 2, interpolation=cv2.INTER_AREA)
    (chance,) = run_tflite(assets.PERSON, small, ("activation_10",))
    mask = np.round(chance * 255).astype(np.uint8).reshape(PERSON_NET_SIZE, PERSON_NET_SIZE)
    return cv2.resize(mask, pixels.shape[1::-1], interpolation=cv2.INTER_LINEAR)

"""The part of a photo that later stages keep, with its segmentation."""

from __future__ import annotations

import math
from dataclasses import replace

import cv2
import numpy as np

from ..imaging.resample import Window
from ..values.observation import Crop, Label
from .decode import Decoded
from .labels import label_pixels

WIDER, WIDE_SIDE, LEAST_CUT = 1.5, 1200, 0.08  # the wide crop's scale and side; the least hair share of a cut edge


def head_window(face: Window, ears: np.ndarray) -> Window:
    """Return a square, centred between the ears, that holds the hair, the neck and the back of the skull."""
    # The further the head is turned, the further the ears lie from the middle of the face, and the skull beyond them.
    turn = min(abs(float((ears - face.centre) @ face.axes[0])) / face.side, 0.3)
    return Window(ears, face.side * (1.6 + 2 * turn))


def _bounds(size: np.ndarray, head: Window) -> tuple[np.ndarray, np.ndarray]:
    low = np.clip(np.floor(head.centre - head.side / 2), 0, size - 1).astype(int)
    return low, np.clip(np.ceil(head.centre + head.side / 2), low + 1, size).astype(int)


def cut_head(pixels: np.ndarray, head: Window) -> np.ndarray:
    (left, top), (right, bottom) = _bounds(np.array(pixels.shape[1::-1]), head)
    return pixels[top:bottom, left:right]


def crop_head(
    image: Decoded, head: Window | None, ignored: np.ndarray | None, kept: np.ndarray | None, max_side: int
) -> Crop:
    """Crop and segment the head, or the whole photo if `head` is None. `ignored` and `kept` are the artist's masks."""
    size = np.array(image.size)
    low, high = (np.zeros(2, int), size) if head is None else _bounds(size, head)
    scale = min(1.0, max_side / float((high - low).max()))

    def cut(whole: np.ndarray) -> np.ndarray:
        # Given as a factor, the scale is exact on both axes; given as a size, it would be rounded on each.
        part = whole[low[1] : high[1], low[0] : high[0]]
        if min(part.shape[:2]) * scale < 1:  # a sliver would shrink to nothing
            part = np.repeat(part, math.ceil(1 / scale), axis=int(np.argmin(part.shape[:2])))
        return cv2.resize(part, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)

    pixels = cut(image.pixels)

    def on_crop(mask: np.ndarray) -> np.ndarray:
        rows, columns = (
            ((low[axis] + (np.arange(count) + 0.5) / scale) / size[axis] * cells).astype(int).clip(0, cells - 1)
            for axis, count, cells in zip((1, 0), pixels.shape, mask.shape)
        )
        return mask[np.ix_(rows, columns)]

    labels, person = label_pixels(pixels, None if kept is None else on_crop(kept))
    if image.opaque is not None:
        labels[cut(image.opaque * np.uint8(255)) < 255] = Label.THING
    if ignored is not None:
        labels[on_crop(ignored)] = Label.THING
    return Crop(pixels, low.astype(float), scale, labels, person)


def crop_hair(
    image: Decoded, head: Window, crop: Crop, ignored: np.ndarray | None, kept: np.ndarray | None
) -> Crop | None:
    """Return a wider crop if hair runs off the top or a side of `crop` and the photo continues there, else None."""
    hair, end = crop.labels == Label.HAIR, crop.origin[0] + (crop.size[0] + 1) / crop.scale
    edges = (hair[0], crop.origin[1] > 0), (hair[:, 0], crop.origin[0] > 0), (hair[:, -1], end < image.size[0])
    if not any(goes_on and edge.mean() > LEAST_CUT for edge, goes_on in edges):
        return None
    wide = crop_head(image, Window(head.centre, head.side * WIDER), ignored, kept, WIDE_SIDE)
    # The first crop's labels are finer, so they are kept, except near its edges, where the net lacked context.
    zoom, (width, height) = wide.scale / crop.scale, crop.size
    inner = np.full_like(crop.labels, len(Label))
    within = np.s_[height // 8 : -height // 8, width // 8 : -width // 8]
    inner[within] = crop.labels[within]
    placing = np.c_[zoom * np.eye(2), (crop.origin - wide.origin) * wide.scale + (zoom - 1) / 2]
    inner = cv2.warpAffine(inner, placing, wide.size, flags=cv2.INTER_NEAREST, borderValue=(len(Label),))
    return replace(wide, labels=np.where(inner < len(Label), inner, wide.labels))

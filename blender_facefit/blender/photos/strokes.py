"""Brush strokes on a photo. The project changes only at `commit`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..project import Entry, schema, stored
from . import masks

ERASER_MARGIN = 2  # in cells of the automatic mask, since a fit finds its edge more finely than it is stored


def near_line(points: np.ndarray, start: Sequence[float], end: Sequence[float], radius: float) -> np.ndarray:
    """Return which of the (..., 2) points a round brush touches between `start` and `end`."""
    offsets, way = points - np.asarray(start), np.subtract(end, start)
    along = (offsets @ way / max(way @ way, 1e-12)).clip(0, 1)
    return ((offsets - along[..., None] * way) ** 2).sum(-1) <= radius**2


class MaskStroke:
    """Painting adds to the artist's mask. Erasing removes from it, and also overrules the automatic mask."""

    def __init__(self, entry: Entry, *, ignore: bool) -> None:
        self._size, self._ignore = np.array(entry.size), ignore
        own, box = (stored.mask(entry), stored.unmask(entry)), masks.whole(entry)
        # A script's mask may be too coarse to paint on, or finer than the brush would start with.
        shape = max([masks.brush_shape(entry.size), *(mask.shape for mask in own if mask is not None)], key=math.prod)
        self.mask, self.unmask = (masks.resampled(mask, box, shape, box) for mask in own)
        self._erasable = masks.automatic(entry, shape, ERASER_MARGIN) | self.unmask

    def paint(self, start: Sequence[float], end: Sequence[float], radius: float) -> None:
        cells = np.array(self.mask.shape[::-1])
        cell = self._size / cells
        radius = max(radius, cell.max())
        left, top = ((np.minimum(start, end) - radius) / cell).clip(0, cells).astype(int)
        right, bottom = ((np.maximum(start, end) + radius) / cell + 1).clip(0, cells).astype(int)
        centres = (np.stack(np.meshgrid(np.arange(left, right), np.arange(top, bottom)), -1) + 0.5) * cell
        part, touched = np.s_[top:bottom, left:right], near_line(centres, start, end, radius)
        self.mask[part][touched] = self._ignore
        self.unmask[part][touched] = False if self._ignore else self._erasable[part][touched]

    def commit(self, entry: Entry) -> None:
        stored.set_mask(entry, self.mask)
        stored.set_unmask(entry, self.unmask)


class LandmarkStroke:
    def __init__(self, entry: Entry, *, ignore: bool) -> None:
        self._points, self._ignore = schema.read_landmarks(entry.fit).found, ignore
        self.disabled = set(stored.disabled_landmarks(entry))

    def paint(self, start: Sequence[float], end: Sequence[float], radius: float) -> None:
        touched = set(np.flatnonzero(near_line(self._points, start, end, radius)).tolist())
        self.disabled = self.disabled | touched if self._ignore else self.disabled - touched

    def commit(self, entry: Entry) -> None:
        stored.set_disabled_landmarks(entry, self.disabled)

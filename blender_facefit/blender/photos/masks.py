"""A photo's occluder mask: the automatic mask, minus what the artist has erased, plus what they have painted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core.values.results import Hidden
from ..project import Entry, schema, stored

MASK_SIDE = 1536
Box = Sequence[float]  # left, top, right and bottom, in the photo's pixels


def whole(entry: Entry) -> Box:
    return (0, 0, *entry.size)


def brush_shape(photo_size: Sequence[int]) -> tuple[int, int]:
    """Return the rows and columns of a new mask for the brush."""
    size = np.array(photo_size)
    columns, rows = np.ceil(size * min(1, MASK_SIDE / size.max())).astype(int).tolist()
    return rows, columns


def resampled(mask: np.ndarray | None, box: Box, shape: Sequence[int], onto: Box) -> np.ndarray:
    """Resample a mask that covers `box` to one of `shape` that covers `onto`. It is False outside `box`."""
    if mask is None:
        return np.zeros(shape, bool)

    def cells(axis: int, count: int, known: int) -> np.ndarray:
        centres = onto[axis] + (np.arange(count) + 0.5) / count * (onto[axis + 2] - onto[axis])
        return np.floor((centres - box[axis]) / (box[axis + 2] - box[axis]) * known).astype(int).clip(-1, known) + 1

    return np.pad(mask, 1)[cells(1, shape[0], mask.shape[0])][:, cells(0, shape[1], mask.shape[1])]


def automatic(entry: Entry, shape: Sequence[int], margin: int = 0) -> np.ndarray:
    """Return the automatic mask over the whole photo, erased parts included, dilated by `margin` of its own cells."""
    if not entry.hidden:
        return np.zeros(shape, bool)
    found = schema.read_hidden(entry.hidden)
    return resampled(_widened(found.mask, margin), found.box, shape, whole(entry))


def still_automatic(entry: Entry, unmask: np.ndarray | None) -> Hidden | None:
    """The automatic mask without what is erased, at the resolution of the eraser if that was used."""
    if not entry.hidden:
        return None
    if unmask is None:
        return schema.read_hidden(entry.hidden)
    return Hidden(automatic(entry, unmask.shape) & ~unmask, (0, 0, entry.size[0], entry.size[1]))


def remember(entry: Entry, hidden: Hidden | None) -> None:
    """Store the automatic mask from a job's result. Where the artist has painted or erased, the result only repeats
    their strokes, so the earlier mask is kept there and shows again if they remove the strokes."""
    earlier = schema.read_hidden(entry.hidden) if entry.hidden else None
    if hidden is None and earlier:
        hidden = replace(earlier, mask=np.zeros_like(earlier.mask))
    if hidden is None:
        return
    shape, box = hidden.mask.shape, hidden.box
    painted, erased = (resampled(own, whole(entry), shape, box) for own in (stored.mask(entry), stored.unmask(entry)))
    before = resampled(earlier.mask, earlier.box, shape, box) if earlier else False
    mask = np.where(_widened(painted, 1) | erased, before, hidden.mask)
    entry.hidden = schema.write_hidden(replace(hidden, mask=mask)) if mask.any() else ""


def _widened(mask: np.ndarray, cells: int) -> np.ndarray:
    for _ in range(cells):
        padded = np.pad(mask, 1)
        rows = padded[:-2] | padded[1:-1] | padded[2:]
        mask = rows[:, :-2] | rows[:, 1:-1] | rows[:, 2:]
    return mask

"""What is left out of a photo: the automatic mask, less what the artist has erased of it, plus what they painted."""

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
    """The rows and columns of a mask that the brush starts."""
    size = np.array(photo_size)
    columns, rows = np.ceil(size * min(1, MASK_SIDE / size.max())).astype(int).tolist()
    return rows, columns


def resampled(mask: np.ndarray | None, box: Box, shape: Sequence[int], onto: Box) -> np.ndarray:
    """A new mask of this shape over the box `onto`. It is False outside the old one."""
    if mask is None:
        return np.zeros(shape, bool)

    def cells(axis: int, count: int, known: int) -> np.ndarray:
        centres = onto[axis] + (np.arange(count) + 0.5) / count * (onto[axis + 2] - onto[axis])
        return np.floor((centres - box[axis]) / (box[axis + 2] - box[axis]) * known).astype(int).clip(-1, known) + 1

    return np.pad(mask, 1)[cells(1, shape[0], mask.shape[0])][:, cells(0, shape[1], mask.shape[1])]


def automatic(entry: Entry, shape: Sequence[int], margin: int = 0) -> np.ndarray:
    """Over the whole photo, erased parts included. `margin` widens it by so many of its own coarse cells."""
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
    """Take the automatic mask from a job's answer. Where the artist has painted or erased, that answer only repeats
    their word, so the earlier one stays: it shows again if they take their strokes back."""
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

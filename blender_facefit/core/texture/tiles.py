"""The full-size maps, made a tile at a time so that memory stays small at any size."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from ..system.parallel import each
from ..system.progress import Step, quietly
from .atlas import GRID

TILE_CELLS = 64
MARGIN_CELLS = 3


@dataclass(frozen=True)
class Tile:
    """A square of the atlas with a margin around it, so that neighbouring tiles agree after filtering."""

    row: int
    column: int
    zoom: int  # texels per side of an atlas cell

    def _span(self, start: int, zoom: int) -> slice:
        return slice(max(start - MARGIN_CELLS, 0) * zoom, min(start + TILE_CELLS + MARGIN_CELLS, GRID) * zoom)

    def cut(self, image: np.ndarray) -> np.ndarray:
        """Cut this tile out of a map, which may be at the atlas's resolution or at full size."""
        zoom = len(image) // GRID
        return image[self._span(self.row, zoom), self._span(self.column, zoom)]

    def enlarge(self, cells: np.ndarray, how: int = cv2.INTER_LINEAR) -> np.ndarray:
        return cv2.resize(self.cut(cells), None, fx=self.zoom, fy=self.zoom, interpolation=how)


def by_tiles(paint: Callable[[Tile], np.ndarray], zoom: int, channels: int, progress: Step = quietly) -> np.ndarray:
    """Assemble a uint8 image from `paint`, which gives each tile's (h, w, channels) values from 0 to 255."""
    image, side = np.empty((GRID * zoom, GRID * zoom, channels), np.uint8), TILE_CELLS * zoom

    def place(tile: Tile) -> None:
        top, left = (min(start, MARGIN_CELLS) * zoom for start in (tile.row, tile.column))
        values = paint(tile)[top : top + side, left : left + side]
        image[tile.row * zoom :, tile.column * zoom :][:side, :side] = cv2.convertScaleAbs(np.maximum(values, 0))

    starts = range(0, GRID, TILE_CELLS)
    each(place, [Tile(row, column, zoom) for row in starts for column in starts], progress)
    return image

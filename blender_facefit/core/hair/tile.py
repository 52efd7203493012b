"""One layer's square of the hair's texture."""

from __future__ import annotations

import cv2
import numpy as np

from ..imaging.picture import sample
from .rays import COLUMNS, ROWS

# Each piece's layers take three quarters of a square of the texture, and leave the last to the next piece.
TILES = np.array([(0, 0), (1, 0), (0, 1)])
MARGIN = 0.01  # a fraction of a tile, on each side


def tiles_of(piece: int) -> tuple[np.ndarray, float]:
    """Return the (layers, 2) top left corners of a piece's tiles and their side, as fractions of the texture's side."""
    side = 0.5 ** (piece + 1)
    return 1 - 2 * side + side * TILES, side


def uvs_of(cells: np.ndarray, piece: int, layer: int) -> np.ndarray:
    """Return the UVs, with v up, of (..., 2) columns and rows in one layer of a piece."""
    starts, side = tiles_of(piece)
    return (starts[layer] + side * (MARGIN + (1 - 2 * MARGIN) * cells / [COLUMNS, ROWS - 1])) * [1, -1] + [0, 1]


class Tile:
    def __init__(self, side: int) -> None:
        shares = ((np.arange(side) + 0.5) / side - MARGIN) / (1 - 2 * MARGIN)
        cells = np.meshgrid(shares * COLUMNS, (shares * (ROWS - 1)).clip(0, ROWS - 1))
        self.side, self._cells = side, np.dstack(cells).astype(np.float32) + 0.5
        self.scale = side * (1 - 2 * MARGIN) / np.array([COLUMNS, ROWS - 1])  # the texels in a column and in a row

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Resample one of a sheet's (ROWS, COLUMNS) maps to the tile's texels."""
        return sample(values.astype(np.float32), self._cells, cv2.BORDER_WRAP)

    def texels(self, cells: np.ndarray) -> np.ndarray:
        """Convert (..., 2) columns and rows to OpenCV's pixel coordinates."""
        return cells * self.scale + (MARGIN * self.side - 0.5)

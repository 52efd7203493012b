"""One layer's square of the hair's texture."""

from __future__ import annotations

import cv2
import numpy as np

from ..imaging.picture import sample
from .rays import COLUMNS, ROWS
from .sheet import MARGIN


class Tile:
    def __init__(self, side: int) -> None:
        shares = ((np.arange(side) + 0.5) / side - MARGIN) / (1 - 2 * MARGIN)
        cells = np.meshgrid(shares * COLUMNS, (shares * (ROWS - 1)).clip(0, ROWS - 1))
        self.side, self._cells = side, np.dstack(cells).astype(np.float32) + 0.5

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Resample one of a sheet's (ROWS, COLUMNS) maps to the tile's texels."""
        return sample(values.astype(np.float32), self._cells, cv2.BORDER_WRAP)

    def steps(self, points: np.ndarray, along: np.ndarray) -> np.ndarray:
        """Convert the direction `along` to texels per metre. It has no sign, so its doubled angle is interpolated."""
        axes = np.stack([(np.roll(points, -1, 1) - np.roll(points, 1, 1)) / 2, np.gradient(points, axis=0)], -2)
        cells = np.linalg.solve(axes @ np.swapaxes(axes, -1, -2) + 1e-7 * np.eye(2), axes @ along[..., None])[..., 0]
        doubled = (cells * self.side * (1 - 2 * MARGIN) / [COLUMNS, ROWS - 1] @ [1, 1j]) ** 2
        x, y = cv2.split(self.spread(np.dstack([doubled.real, doubled.imag])))
        sizes, angles = cv2.cartToPolar(x, y)
        return cv2.merge(cv2.polarToCart(np.sqrt(sizes), angles / 2))

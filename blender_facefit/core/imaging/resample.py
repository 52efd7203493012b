"""Square, rotated windows on an image, which give the nets their input. An image's top left corner is (0, 0)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

HALVED_FROM = 2.8  # Larger reductions are halved first: past a ratio of 3, a three-tap blur cannot cover a pixel.


@dataclass(frozen=True)
class Window:
    centre: np.ndarray  # (2,) pixels
    side: float  # pixels
    roll: float = 0.0  # radians from the image's x axis to the window's, clockwise

    @property
    def axes(self) -> np.ndarray:
        """The window's x and y directions, as rows."""
        cos, sin = np.cos(self.roll), np.sin(self.roll)
        return np.array([[cos, sin], [-sin, cos]])

    def to_image(self, points: np.ndarray) -> np.ndarray:
        """Image pixels of points given from 0 to 1 across the window."""
        return self.centre + (points - 0.5) * self.side @ self.axes

    def varied(self, right: float = 0.0, down: float = 0.0, scale: float = 1.0, turn: float = 0.0) -> Window:
        """Return the window shifted by fractions of its side, scaled, and rotated by `turn` radians."""
        return Window(self.to_image(np.array([0.5 + right, 0.5 + down])), self.side * scale, self.roll + turn)


def reduced(image: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Downsample with an approximate box filter. OpenCV's own INTER_AREA is fast only when it halves the size."""
    width, height = map(int, size)
    cut, ratio = np.array(image.shape[1::-1], float), min(image.shape[1] / width, image.shape[0] / height)
    while ratio > HALVED_FROM:
        image, cut, ratio = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), cut / 2, ratio / 2
    if (side := (ratio**2 - 1) / 24) > 0.01:  # With linear interpolation, these three taps have the box's variance.
        image = cv2.GaussianBlur(image, (3, 3), (2 * np.log((1 - 2 * side) / side)) ** -0.5)
    # Given as factors, the scales hold even where halving has rounded the size.
    smaller = cv2.resize(image, None, fx=width / cut[0], fy=height / cut[1])
    return smaller if smaller.shape[:2] == (height, width) else cv2.resize(image, (width, height))


def look(pixels: np.ndarray, window: Window, size: int, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
    """The window's content as a (size, size) image, each pixel the mean of the area that it covers."""
    reach = window.side / 2 * np.abs(window.axes[0]).sum() + window.side / size + 2
    bounds = np.array(pixels.shape[1::-1])
    low = np.clip(np.floor(window.centre - reach), 0, bounds - 1).astype(int)
    high = np.clip(np.ceil(window.centre + reach), low + 1, bounds).astype(int)
    part = pixels[low[1] : high[1], low[0] : high[0]]

    # Warping only samples points, so it is done at twice the size from an image no finer than that, then halved.
    fine = 2 * size
    step = window.side / fine
    if step > 1:
        part = reduced(part, np.maximum(np.round((high - low) / step), 1))
    scale = np.array(part.shape[1::-1]) / (high - low)
    first = (window.to_image(np.full(2, 0.5 / fine)) - low) * scale - 0.5
    to_part = np.column_stack([window.axes.T * step * scale[:, None], first])
    warped = cv2.warpAffine(
        part, to_part, (fine, fine), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=border
    )
    return cv2.resize(warped, (size, size), interpolation=cv2.INTER_AREA)


def shrink(pixels: np.ndarray, max_side: int) -> np.ndarray:
    """The image with its long side at most `max_side`."""
    scale = max_side / max(pixels.shape[:2])
    if scale >= 1:
        return pixels
    size = max(round(pixels.shape[1] * scale), 1), max(round(pixels.shape[0] * scale), 1)
    return reduced(pixels, size)

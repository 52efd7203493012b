"""A photo's crop, ready to be sampled at any point and at any blur."""

from __future__ import annotations

from collections.abc import Iterable

import cv2
import numpy as np

from ..values.observation import Crop, Label
from .resample import reduced

WIDEST = 32000  # OpenCV cannot remap a wider image.
LOG_OFFSET = 12  # keeps noise down in the dark
LOGARITHM = np.log(np.arange(256, dtype=np.float32) + LOG_OFFSET)  # a look-up table by uint8 level
CHROMA_GAIN = 3  # Shading changes the brightness of skin and lips, and hardly their hue.


def matte(red: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Subtract linear green or blue from red. Skin is reddish and its highlights are white, so this cancels them."""
    return (red - 0.9 * other).clip(0.1 * red)


def sample(image: np.ndarray, pixels: np.ndarray, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
    """Bilinear values at (h, w, 2) or (N, 2) pixel coordinates."""
    if pixels.ndim == 3:
        grid = (pixels - 0.5).astype(np.float32, copy=False)
        return cv2.remap(image, grid, None, cv2.INTER_LINEAR, borderMode=border)  # type: ignore[call-overload]
    rows = (sample(image, pixels[None, start : start + WIDEST], border)[0] for start in range(0, len(pixels), WIDEST))
    return np.concatenate([np.zeros((0, *image.shape[2:]), image.dtype), *rows])


def shade_and_hues(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Return a uint8 image's log brightness and two log hues at these (..., 2) pixels."""
    red, green, blue = LOGARITHM[sample(image, pixels.reshape(-1, 2))].T
    return np.c_[green, CHROMA_GAIN * (red - green), CHROMA_GAIN * (green - blue) / 2].reshape(*pixels.shape[:-1], 3)


def _placed(pixels: np.ndarray, origin: np.ndarray, scales: Iterable[float]) -> np.ndarray:
    """`(pixels - origin) * scales`, an axis at a time: numpy is slow where the last axis is short."""
    return np.stack([(pixels[..., axis] - float(origin[axis])) * float(scale) for axis, scale in enumerate(scales)], -1)


class Picture:
    """The crop at one resolution. All coordinates are the photo's own."""

    def __init__(self, crop: Crop, scale: float) -> None:
        """`scale` is the wanted number of pixels per photo pixel. The crop is never enlarged."""
        shrink = min(1.0, scale / crop.scale)
        size = np.maximum(np.round(np.array(crop.size) * shrink).astype(int), 1)
        self.crop, self.scale, self._scales = crop, crop.scale * shrink, crop.scale * size / crop.size
        self.pixels = reduced(crop.pixels, size)

    def place(self, pixels: np.ndarray) -> np.ndarray:
        return _placed(pixels, self.crop.origin, self._scales)

    def sample(self, image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """Sample an image of this picture's size at the photo's pixel coordinates."""
        return sample(image, self.place(pixels))

    def share(self, *labels: Label) -> np.ndarray:
        """Return an image of this picture's size with the fraction of each pixel that has one of these labels."""
        return reduced(self.crop.shows(*labels), self.pixels.shape[1::-1]) / np.float32(255)

    def usable(self, pixels: np.ndarray) -> np.ndarray:
        """Return False for pixels that are outside the photo or behind an occluder."""
        place = _placed(pixels, self.crop.origin, [self.crop.scale] * 2)
        return sample(self.crop.usable.view(np.uint8), place, cv2.BORDER_CONSTANT) > 0

    def person(self, pixels: np.ndarray) -> np.ndarray:
        return sample(self.crop.person, _placed(pixels, self.crop.origin, [self.crop.scale] * 2)) / np.float32(255)

"""A photo file as upright sRGB pixels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps

from ..errors import FaceFitError
from ..job import Photo
from .resample import shrink


@dataclass(frozen=True)
class Decoded:
    pixels: np.ndarray  # (h, w, 3) uint8 sRGB, upright
    size: tuple[int, int]  # width and height of the upright photo, before any shrinking
    opaque: np.ndarray | None = None  # (h, w) bool, if the file has transparency
    focal_mm: float | None = None  # 35 mm equivalent, from EXIF


def read_photo(photo: Photo, max_side: int | None = None) -> Decoded:
    """Raises FaceFitError, with the cause, for a file that cannot be read."""
    try:
        with Image.open(photo.path) as image:
            pixels = np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
    except OSError as error:
        raise FaceFitError(f"cannot be read: {error}") from error
    return Decoded(shrink(pixels, max_side) if max_side else pixels, (pixels.shape[1], pixels.shape[0]))

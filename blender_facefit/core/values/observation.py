"""What was found in one photo. Needs numpy alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .job import Photo, Pin


@dataclass(frozen=True)
class Crop:
    """The part of the upright photo around the head. Its pixel coordinates are (photo pixel - origin) * scale."""

    pixels: np.ndarray  # (h, w, 3) uint8 sRGB
    origin: np.ndarray  # (2,)
    scale: float  # at most 1
    person: np.ndarray  # (h, w) uint8: 255 on a person, 0 on the background
    usable: np.ndarray  # (h, w) bool: False under the artist's mask, and where the photo is transparent

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]


@dataclass(frozen=True)
class Observation:
    """Its pixels are those of the photo once the head in it is upright. Only `photo` and `faces` keep the file's."""

    photo: Photo
    size: tuple[int, int]  # width and height of the upright photo
    crop: Crop
    # (478, 3): photo pixels, and the net's depth in pixels (larger is further). None where the landmarker found no
    # face: the photo may still be a profile, or be placed by pins.
    landmarks: np.ndarray | None
    pins: tuple[Pin, ...] = ()
    exif_focal_mm: float | None = None  # 35 mm equivalent
    faces: tuple[tuple[float, float, float, float], ...] = ()  # left, top, right, bottom of every face in the photo
    quarter_turns: int = 0  # by which `np.rot90` turned the photo upright


@dataclass(frozen=True)
class Skipped:
    photo: Photo
    reason: str
    faces: tuple[tuple[float, float, float, float], ...] = ()

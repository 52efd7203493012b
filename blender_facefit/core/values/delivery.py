"""Results with their images already encoded, so that Blender has only to store the bytes. Needs numpy alone."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from .job import Photo
from .results import Result

THUMBNAIL_SIDE = 128
BACKDROP = 128  # the grey level that takes the place of whatever is not the person


@dataclass(frozen=True)
class StandIn:
    """A photo's stand-in inside Blender: upright sRGB, of a modest size, with none of the file's metadata."""

    photo: Photo  # with the digest of the file as it was read
    size: tuple[int, int] = (0, 0)  # of the upright photo itself
    jpeg: bytes = b""
    thumbnail: bytes = b""  # THUMBNAIL_SIDE squared RGBA pixels, bottom row first
    problem: str = ""  # why it could not be read


@dataclass(frozen=True)
class Delivery:
    result: Result  # with its textures and preview removed
    maps: dict[str, bytes]  # a PNG for each field of `Textures`; empty for the shape alone
    cutouts: dict[int, StandIn] = field(default_factory=dict)  # by photo: these show the person alone


@dataclass(frozen=True)
class ChangedPhotos:
    """The answer to a job whose photos' files no longer have the contents that the project knows."""

    indices: tuple[int, ...]


@dataclass(frozen=True)
class Registration:
    """The transform from a picture's pixels to those of a cropped or resized version of it."""

    origin: np.ndarray  # (2,) the new version's top left corner, in the old pixels
    scale: float

    @property
    def is_identity(self) -> bool:
        return self.scale == 1 and not self.origin.any()

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        return (pixels - self.origin) * self.scale


@dataclass(frozen=True)
class UvLayout:
    """The corners of a head's triangles in two UV maps, each (T, 3, 2) with V up."""

    source: np.ndarray  # the model's
    target: np.ndarray  # the artist's

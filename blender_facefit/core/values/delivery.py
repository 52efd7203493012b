"""Results with their images already encoded, so that Blender has only to store the bytes. Needs numpy alone."""

from __future__ import annotations

from dataclasses import dataclass

from .job import Photo
from .results import Result


@dataclass(frozen=True)
class StandIn:
    """A photo's stand-in inside Blender: upright sRGB, of a modest size, with none of the file's metadata."""

    photo: Photo
    size: tuple[int, int] = (0, 0)  # of the upright photo itself
    jpeg: bytes = b""
    thumbnail: bytes = b""  # THUMBNAIL_SIDE squared RGBA pixels, bottom row first
    problem: str = ""  # why it could not be read


@dataclass(frozen=True)
class Delivery:
    result: Result  # without its textures and preview
    maps: dict[str, bytes]  # a PNG for each field of `Textures`; empty for the shape alone
    stand_ins: tuple[StandIn, ...] = ()  # by photo


THUMBNAIL_SIDE = 128

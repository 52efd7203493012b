"""What was found in one photo. Needs numpy alone."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import numpy as np

from .job import Photo, Pin

# Two of the reasons for which a photo is skipped.
NO_FACE = "no face found"
NOT_NEEDED = "not needed: other photos show this view as well or better"


class Label(IntEnum):
    """What a pixel shows."""

    BACKGROUND = 0
    SKIN = 1  # of the face, and of a bald crown. Make-up and paint count as skin.
    LIPS = 2
    EYES = 3
    TEETH = 4  # and all else between parted lips
    BROWS = 5
    BEARD = 6
    HAIR = 7
    EARS = 8
    NECK = 9
    CLOTHES = 10
    GLASSES = 11  # frames, with their shadows and the glare on the lenses
    THING = 12  # any other occluder: a hat, a scarf, a hand, a microphone, dark lenses


def among(labels: np.ndarray, wanted: Iterable[Label]) -> np.ndarray:
    """Return `np.isin(labels, wanted)`, in a tenth of its time."""
    found = np.zeros(labels.shape, bool)
    for label in wanted:
        found |= labels == np.uint8(label)
    return found


@dataclass(frozen=True)
class Crop:
    """The part of the upright photo around the head. Its pixel coordinates are (photo pixel - origin) * scale."""

    pixels: np.ndarray  # (h, w, 3) uint8 sRGB
    origin: np.ndarray  # (2,)
    scale: float  # at most 1
    labels: np.ndarray  # (h, w) Label. THING too under the artist's mask, and where the photo is transparent.
    person: np.ndarray  # (h, w) uint8: 255 on a person, 0 on the background, with a soft edge

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    def shows(self, *labels: Label) -> np.ndarray:
        """Return an (h, w) uint8 mask that is 255 where the crop has one of these labels."""
        return among(self.labels, labels) * np.uint8(255)

    @cached_property
    def usable(self) -> np.ndarray:
        """An (h, w) bool mask that is False under glasses and other occluders."""
        return self.labels < Label.GLASSES


@dataclass(frozen=True)
class Observation:
    """What was found in one photo, in pixels of the photo turned upright. Only `photo` and `faces` use the file's."""

    photo: Photo
    size: tuple[int, int]  # width and height of the upright photo
    crop: Crop = field(compare=False)
    # (478, 3): photo pixels, and the net's depth in pixels (larger is further). None where the landmarker found no
    # face: the photo may still be a profile, or be placed by pins.
    landmarks: np.ndarray | None
    pins: tuple[Pin, ...] = ()
    exif_focal_mm: float | None = None  # 35 mm equivalent
    faces: tuple[tuple[float, float, float, float], ...] = ()  # left, top, right, bottom of every face in the photo
    quarter_turns: int = 0  # by which `np.rot90` turned the photo upright
    mirrored: bool = False  # whether it was then flipped, being a mirror image of the other photos
    outer_pins: tuple[Pin, ...] = ()  # the pins off the face, once they are taken out of `pins`
    wide: Crop | None = field(default=None, compare=False)  # a coarser crop, where the first cuts the hair off
    source: Hashable = None  # identifies the crops' content, so that a memo need not compare their pixels

    @property
    def hair_crop(self) -> Crop:
        return self.wide or self.crop


@dataclass(frozen=True)
class Skipped:
    photo: Photo
    reason: str
    faces: tuple[tuple[float, float, float, float], ...] = ()

"""The focal length that a photo's EXIF data gives, where it can be believed."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

from PIL.ExifTags import Base

from ..geometry.camera import FULL_FRAME_DIAGONAL_MM

CAMERA_SHAPES = (1, 4 / 3, 3 / 2, 16 / 9)
SHAPE_TOLERANCE = 0.015
MM_PER_UNIT = {2: 25.4, 3: 10, 4: 1}
PLAUSIBLE_MM = (10, 1200)


def focal_mm(tags: Mapping[int, Any], size: tuple[int, int]) -> float | None:
    """The 35 mm equivalent. Editors keep the tags when they crop, and then these describe a wider view than is left."""

    def number(tag: int) -> float:
        value = tags.get(tag)
        return float(value) if isinstance(value, Real) and float(value) > 0 else math.nan

    recorded = number(Base.ExifImageWidth), number(Base.ExifImageHeight)
    known = math.isfinite(sum(recorded))
    shapes = [max(recorded) / min(recorded)] if known else CAMERA_SHAPES
    if not all(
        any(math.isclose(max(size) / min(size), shape, rel_tol=SHAPE_TOLERANCE) for shape in expected)
        for expected in (shapes, CAMERA_SHAPES)
    ):
        return None
    focal = number(Base.FocalLengthIn35mmFilm)
    if math.isnan(focal):  # Canon gives the sensor's pixel pitch instead
        pitch = MM_PER_UNIT.get(tags.get(Base.FocalPlaneResolutionUnit, 2), math.nan) / number(
            Base.FocalPlaneXResolution
        )
        focal = number(Base.FocalLength) * FULL_FRAME_DIAGONAL_MM / (pitch * math.hypot(*recorded))
    return focal if PLAUSIBLE_MM[0] <= focal <= PLAUSIBLE_MM[1] else None

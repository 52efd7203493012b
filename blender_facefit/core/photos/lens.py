"""Reads a photo's focal length from its EXIF data, where that is reliable."""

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
# These are sensor diagonals as Canon's tags give them, which include a border of a few percent.
LARGE_SENSORS_MM = ((26.5, 28.2), (42.5, 45))  # APS-C and full frame
OTHER_SENSORS_MM = ((7, 8.1), (8.8, 9.6), (15.5, 16.5), (23, 24), (33, 35))  # compacts, and APS-H


def focal_mm(tags: Mapping[int, Any], size: tuple[int, int]) -> float | None:
    """Return the 35 mm equivalent, or None if the photo looks cropped: editors keep the tags of the wider view."""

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
        diagonal = _diagonal_in_fractions(tags) or _if_made(pitch * math.hypot(*recorded), LARGE_SENSORS_MM)
        focal = number(Base.FocalLength) * FULL_FRAME_DIAGONAL_MM / (diagonal or math.nan)
    return focal if PLAUSIBLE_MM[0] <= focal <= PLAUSIBLE_MM[1] else None


def _diagonal_in_fractions(tags: Mapping[int, Any]) -> float | None:
    """Canon stores the resolution as (1000 × pixels) / (sensor side in 1/1000 inch), so the side survives resizing."""
    sides: list[Any] = [tags.get(Base.FocalPlaneXResolution), tags.get(Base.FocalPlaneYResolution)]
    fractions = [side for side in sides if getattr(side, "numerator", 1) % 1000 == 0]
    if len(fractions) < 2 or tags.get(Base.FocalPlaneResolutionUnit, 2) != 2:
        return None
    wide, high = (fraction.denominator * MM_PER_UNIT[2] / 1000 for fraction in fractions)
    return _if_made(math.hypot(wide, high), LARGE_SENSORS_MM + OTHER_SENSORS_MM) if high < wide < 1.6 * high else None


def _if_made(diagonal_mm: float, sensors: tuple[tuple[float, float], ...]) -> float | None:
    """Return the diagonal if a real sensor has it. A resized photo pairs its new size with the old pixel pitch."""
    return diagonal_mm if any(low <= diagonal_mm <= high for low, high in sensors) else None

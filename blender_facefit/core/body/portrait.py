"""Chooses the photo that the body's sliders are guessed from. Needs numpy alone."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from ..geometry.camera import view_direction
from ..values.job import Photo
from ..values.results import PhotoFit


def frontal_photo(fitted: Iterable[tuple[Photo, PhotoFit | None]]) -> Photo | None:
    """Return the most frontal photo, with `face` on the person so that nobody beside them is taken instead."""
    usable = [(photo, fit) for photo, fit in fitted if fit]
    if not usable:
        return None
    photo, fit = max(usable, key=lambda pair: view_direction(pair[1].pose.camera)[2])
    return replace(photo, face=tuple(fit.landmarks.mean(0).tolist()), pins=())

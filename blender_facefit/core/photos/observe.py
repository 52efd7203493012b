"""Photos in, observations out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing

from ..errors import FaceFitError
from ..job import Photo
from ..observation import Observation, Skipped
from .crop import crop_head, head_window
from .decode import read_photo
from .detector import Detector
from .landmarker import locate, refine


def observe(
    photos: Sequence[Photo],
    landmarker: str,
    *,
    crop_side: int,
    progress: Callable[[float, str], None] = lambda fraction, message: None,
) -> list[Observation | Skipped]:
    """What each photo shows of the person, or why it cannot be used, in the same order."""
    results = []
    with closing(Detector()) as detector:
        for index, photo in enumerate(photos):
            progress(index / len(photos), f"Finding the face in {photo.path.name}")
            results.append(_observe(photo, detector, landmarker, crop_side))
    return results


def _observe(photo: Photo, detector: Detector, landmarker: str, crop_side: int) -> Observation | Skipped:
    try:
        image = read_photo(photo)
    except FaceFitError as error:
        return Skipped(photo, str(error))
    detections = detector.detect(image.pixels)
    for detection in detections:
        if face := locate(image.pixels, detection.window, landmarker):
            crop = crop_head(
                image, head_window(face.window, face.points[[234, 454], :2].mean(0)), photo.mask, crop_side
            )
            return Observation(photo, image.size, crop, refine(image.pixels, face, landmarker), image.focal_mm)
    crop = crop_head(
        image, head_window(detections[0].window, detections[0].ears) if detections else None, photo.mask, crop_side
    )
    if photo.pins or (crop.person > 127).mean() > 0.05:
        return Observation(photo, image.size, crop, None, image.focal_mm)
    return Skipped(photo, "no face found")

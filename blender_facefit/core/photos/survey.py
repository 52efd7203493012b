"""A quick look at every photo, before the costly nets run: which face is the person's, and which photos matter."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..nets.detector import Detector
from ..values.errors import FaceFitError
from ..values.job import Photo
from ..values.observation import NO_FACE, NOT_NEEDED
from . import copies, descriptor, identity, search, views
from .crop import cut_head
from .decode import Decoded
from .turning import turn_box, turn_image, turn_points, turn_size

# Photos differ in light and noise where a video's frames hardly do, so more than one of a pose is worth having.
POSE_STEPS_DEG = (views.POSE_STEP_DEG, views.POSE_STEP_DEG / 2, 0)


@dataclass(frozen=True)
class PhotoSurvey:
    """What the quick nets make of one photo. The lists are by candidate."""

    size: tuple[int, int]  # as the user sees it
    search: search.Search
    boxes: tuple[tuple[float, float, float, float], ...]  # in pixels of the photo as the user sees it
    descriptors: list[np.ndarray]
    prominences: list[float]
    ratings: list[views.Rating | None]
    fingerprints: dict[int | None, np.ndarray]  # None is for the photo with no face chosen

    def covers(self, pixel: tuple[float, float]) -> bool:
        """Return whether a face was found at this pixel."""
        point = turn_points(np.array(pixel, float), self.size, self.search.turns)
        return any(candidate.covers(point) for candidate in self.search.candidates)


def wanted_pixel(photo: Photo) -> tuple[float, float] | None:
    """Where the user says that the face is."""
    return (
        tuple(np.mean([pin.pixel for pin in photo.pins], axis=0)) if photo.face is None and photo.pins else photo.face
    )


def survey_photo(image: Decoded, detector: Detector, wanted: tuple[float, float] | None, *, rated: bool) -> PhotoSurvey:
    """Detect and describe a photo's faces. `rated` also rates them, which only a choice among many photos needs."""
    found = search.search(image.pixels, detector, None if wanted is None else np.array(wanted, float))
    upright = turn_image(image.pixels, found.turns)
    frame, boxes = copies.thumbnail(upright), []
    fingerprints: dict[int | None, np.ndarray] = {None: copies.fingerprint(frame, frame)}
    for number, candidate in enumerate(found.candidates):
        head = copies.thumbnail(cut_head(upright, candidate.head))
        fingerprints[number] = copies.fingerprint(frame, head)
        boxes.append(tuple(turn_box(candidate.box, turn_size(image.size, found.turns), -found.turns).ravel().tolist()))
    descriptors = [descriptor.describe(upright, candidate.face) for candidate in found.candidates]
    ratings = [views.rate(upright, candidate) if rated else None for candidate in found.candidates]
    prominences = views.prominences(upright, found.candidates)
    return PhotoSurvey(image.size, found, tuple(boxes), descriptors, prominences, ratings, fingerprints)


def choose_faces(photos: Sequence[Photo], surveys: Mapping[int, PhotoSurvey]) -> dict[int, int | str | None]:
    """By photo: which of its candidates is the person, None if none is, or why the photo is left out.

    Raises FaceFitError if the photos leave open who the person is."""
    first = {index: _first_choice(photos[index], seen) for index, seen in surveys.items()}
    faces, numbers, places = [], [], []
    for index, seen in surveys.items():
        photo = photos[index]
        if not (photo.for_shape or photo.for_texture):
            continue
        for number, candidate in enumerate(seen.search.candidates):
            picked = photo.face is not None and number == first[index]
            if not photo.pins or number == first[index]:
                described = seen.descriptors[number], seen.prominences[number], candidate.is_recognisable
                faces.append(identity.DescribedFace(index, *described, picked))
                numbers.append(number)
                places.append((photo, seen.boxes[number]))
    people = identity.people(faces, silent=find_copies(photos, surveys, first).keys())
    if len(people) > 1:
        raise FaceFitError(_question([places[person[0]] for person in people]))
    verdicts = {
        index: verdict if isinstance(verdict, str) else numbers[verdict]
        for index, verdict in identity.verdicts(faces, people[0] if people else []).items()
        if not photos[index].pins
    }
    return {**first, **verdicts}


def find_copies(
    photos: Sequence[Photo], surveys: Mapping[int, PhotoSurvey], faces: Mapping[int, int | None]
) -> dict[int, str]:
    """Return the photos in `faces` that duplicate another, each with the reason to show the user."""
    found = {key: (photos[key], surveys[key].size, surveys[key].fingerprints[face]) for key, face in faces.items()}
    return {key: f"the same picture as {photos[first].path.name}" for key, first in copies.originals(found).items()}


def surplus(
    photos: Sequence[Photo], surveys: Mapping[int, PhotoSurvey], faces: Mapping[int, int | None], needed: Container[int]
) -> dict[int, str]:
    """Return the photos in `faces` that would add only time, each with the reason for leaving it out.

    The `needed` photos, and those that the user has worked on, are kept in addition to the chosen ones, so that a pin
    never changes which others are used.
    """
    if len(faces) <= views.MOST_VIEWS:
        return {}
    reasons = find_copies(photos, surveys, {index: face for index, face in faces.items() if face is not None})
    by_use = defaultdict(list)
    for index in sorted(faces.keys() - reasons.keys()):
        by_use[photos[index].for_shape, photos[index].for_texture].append(index)
    for group in (group for group in by_use.values() if len(group) > views.MOST_VIEWS):
        rated = {
            key: rating for key in group if (face := faces[key]) is not None and (rating := surveys[key].ratings[face])
        }
        kept = [list(rated)[place] for place in views.spread(list(rated.values()), POSE_STEPS_DEG)]
        # Only the segmentation can tell whether the others are profiles, so they get what room is left.
        kept += [index for index in group if index not in rated][: views.MOST_VIEWS - len(kept)]
        reasons |= {index: NO_FACE if faces[index] is None else NOT_NEEDED for index in group if index not in kept}
    return {
        index: reason
        for index, reason in reasons.items()
        if not (index in needed or photos[index].face or copies.is_worked_on(photos[index]))
    }


def _first_choice(photo: Photo, seen: PhotoSurvey) -> int | None:
    candidates, wanted = seen.search.candidates, wanted_pixel(photo)
    if not candidates:
        return None
    if wanted is None:
        return 0
    point = turn_points(np.array(wanted, float), seen.size, seen.search.turns)
    distances = [np.linalg.norm(point - candidate.window.centre) for candidate in candidates]
    nearest = int(np.argmin(distances))
    pinned_elsewhere = photo.face is None and distances[nearest] > candidates[nearest].window.side
    return None if pinned_elsewhere else nearest


def _question(places: Sequence[tuple[Photo, Sequence[float]]]) -> str:
    lines = [
        f"The photos show {len(places)} people equally often. Pick the one you mean: "
        "in the panel with Look Through > Face, or on the command line with one of these."
    ]
    for photo, (left, top, right, bottom) in places:
        name = f"{photo.path}{'' if photo.frame is None else f'#{photo.frame}'}"
        lines.append(f'  --face "{name}" {(left + right) / 2:.0f} {(top + bottom) / 2:.0f}')
    return "\n".join(lines)

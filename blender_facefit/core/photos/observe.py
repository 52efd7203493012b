"""Photos in, observations out."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from threading import Lock, Semaphore

import numpy as np

from ..nets.detector import Detector
from ..nets.landmarker import locate, refine
from ..system.parallel import each
from ..values.errors import FaceFitError
from ..values.job import Photo
from ..values.observation import Label, Observation, Skipped
from . import copies, descriptor, identity, search
from .crop import crop_hair, crop_head
from .decode import Decoded, pixel_count, read_photo
from .search import Candidate, Search
from .turning import turn_box, turn_image, turn_points, turn_size

MAX_PHOTOS = 500
PIXELS_AT_ONCE = 100_000_000  # of whole photos in memory
FACE_SHARE = 0.003  # with this much of it on the skin of a face, a photo with no detected face may still be a profile
NO_FACE = "no face found"


@dataclass(frozen=True)
class _Reading:
    """One photo, observed with one of its faces taken as the person's."""

    observation: Observation
    fingerprint: np.ndarray
    search: Search
    chosen: int | None  # which candidate
    descriptors: list[np.ndarray]  # of each candidate


def observe(
    photos: Sequence[Photo],
    landmarker: str,
    *,
    crop_side: int,
    progress: Callable[[float, str], None] = lambda fraction, message: None,
) -> list[Observation | Skipped]:
    """What each photo shows of the person, or why it cannot be used, in the same order.

    Raises FaceFitError if the photos leave open who the person is.
    """
    check_count(len(photos))
    memory = Semaphore(max(1, PIXELS_AT_ONCE // max([1, *map(pixel_count, photos)])))
    reporting, done = Lock(), itertools.count(1)

    def read(photo: Photo, earlier: _Reading | None = None) -> _Reading | Skipped:
        with memory:
            try:
                image = read_photo(photo)
            except FaceFitError as error:
                return Skipped(photo, str(error))
            return _read(photo, image, detector, landmarker, crop_side, earlier)

    def read_first(photo: Photo) -> _Reading | Skipped:
        reading = read(photo)
        with reporting:
            progress(next(done) / len(photos), "Finding faces")
        return reading

    def settle(index: int) -> _Reading | Skipped:
        reading, verdict = readings[index], verdicts.get(index)
        if isinstance(reading, Skipped) or verdict is None or verdict == reading.chosen:
            return reading
        if isinstance(verdict, str):
            return Skipped(photos[index], verdict, reading.observation.faces)
        return read(photos[index], replace(reading, chosen=verdict))

    with closing(Detector()) as detector:
        readings = each(read_first, photos)
        verdicts = _identify(readings)
        return _without_copies(each(settle, range(len(photos))))


def check_count(count: int) -> None:
    if count > MAX_PHOTOS:
        raise FaceFitError(f"{count} photos are over the limit of {MAX_PHOTOS}. A few dozen good ones are plenty.")


def _read(
    photo: Photo, image: Decoded, detector: Detector, landmarker: str, crop_side: int, earlier: _Reading | None
) -> _Reading | Skipped:
    wanted = np.mean([pin.pixel for pin in photo.pins], axis=0) if photo.face is None and photo.pins else photo.face
    point = None if wanted is None else np.array(wanted, float)
    found = earlier.search if earlier else search.search(image.pixels, detector, point)
    turns, size = found.turns, image.size
    opaque = None if image.opaque is None else turn_image(image.opaque, turns)
    upright = Decoded(turn_image(image.pixels, turns), turn_size(size, turns), opaque)
    if earlier:
        chosen, descriptors = earlier.chosen, earlier.descriptors
    else:
        chosen = _first_choice(photo, found.candidates, None if point is None else turn_points(point, size, turns))
        descriptors = [descriptor.describe(upright.pixels, candidate.face) for candidate in found.candidates]

    candidate = None if chosen is None else found.candidates[chosen]
    ignored, kept = (None if mask is None else turn_image(mask, turns) for mask in (photo.mask, photo.unmask))
    crop = crop_head(upright, candidate.head if candidate else None, ignored, kept, crop_side)
    landmarks = _landmarks(upright.pixels, candidate, landmarker) if candidate else None
    if landmarks is None and not photo.pins and not _shows_a_face(crop.labels):
        return Skipped(photo, NO_FACE)

    wide = crop_hair(upright, candidate.head, crop, ignored, kept) if candidate else None
    boxes = (turn_box(other.box, upright.size, -turns).ravel().tolist() for other in found.candidates)
    pins = tuple(replace(pin, pixel=tuple(turn_points(np.array(pin.pixel), size, turns))) for pin in photo.pins)
    observation = Observation(
        photo, upright.size, crop, landmarks, pins, image.focal_mm, tuple(map(tuple, boxes)), turns, wide=wide
    )
    return _Reading(observation, copies.fingerprint(upright.pixels, crop.pixels), found, chosen, descriptors)


def _shows_a_face(labels: np.ndarray) -> bool:
    """Skin alone is not enough: the net takes a plain wall for it."""
    features = np.isin(labels, (Label.EYES, Label.BROWS, Label.LIPS, Label.EARS))
    return bool((labels == Label.SKIN).mean() >= FACE_SHARE and features.any())


def _first_choice(photo: Photo, candidates: Sequence[Candidate], point: np.ndarray | None) -> int | None:
    if not candidates:
        return None
    if point is None:
        return 0
    distances = [np.linalg.norm(point - candidate.window.centre) for candidate in candidates]
    nearest = int(np.argmin(distances))
    pinned_elsewhere = photo.face is None and distances[nearest] > candidates[nearest].window.side
    return None if pinned_elsewhere else nearest


def _landmarks(pixels: np.ndarray, candidate: Candidate, landmarker: str) -> np.ndarray | None:
    face = candidate.face if landmarker == search.NET else locate(pixels, candidate.detection.window, landmarker)
    return refine(pixels, face, landmarker) if face and face.presence > 0 else None


def _identify(readings: Sequence[_Reading | Skipped]) -> dict[int, int | str]:
    """By photo: which of its candidates is the person, or why it is left out. Photos with no entry stay as they are."""
    usable = {index: reading for index, reading in enumerate(readings) if isinstance(reading, _Reading)}
    faces, numbers, places = [], [], []
    repeated = _copies(readings)
    for index, reading in usable.items():
        photo = reading.observation.photo
        if not (photo.for_shape or photo.for_texture):
            continue
        for number, candidate in enumerate(reading.search.candidates):
            picked = photo.face is not None and number == reading.chosen
            if not photo.pins or number == reading.chosen:
                side = candidate.window.side
                faces.append(identity.Seen(index, reading.descriptors[number], side, candidate.is_recognisable, picked))
                numbers.append(number)
                places.append((photo, reading.observation.faces[number]))
    people = identity.people(faces, silent=repeated.keys())
    if len(people) > 1:
        raise FaceFitError(_question([places[person[0]] for person in people]))
    return {
        index: verdict if isinstance(verdict, str) else numbers[verdict]
        for index, verdict in identity.verdicts(faces, people[0] if people else []).items()
        if not usable[index].observation.photo.pins
    }


def _question(places: Sequence[tuple[Photo, Sequence[float]]]) -> str:
    lines = [
        f"The photos show {len(places)} people equally often. Pick the one you mean: "
        "in the panel with Look Through > Face, or on the command line with one of these."
    ]
    for photo, (left, top, right, bottom) in places:
        name = f"{photo.path}{'' if photo.frame is None else f'#{photo.frame}'}"
        lines.append(f'  --face "{name}" {(left + right) / 2:.0f} {(top + bottom) / 2:.0f}')
    return "\n".join(lines)


def _copies(readings: Sequence[_Reading | Skipped]) -> dict[int, int]:
    usable = ((index, reading) for index, reading in enumerate(readings) if isinstance(reading, _Reading))
    return copies.originals({index: (reading.observation, reading.fingerprint) for index, reading in usable})


def _without_copies(readings: Sequence[_Reading | Skipped]) -> list[Observation | Skipped]:
    results = [reading.observation if isinstance(reading, _Reading) else reading for reading in readings]
    for index, original in _copies(readings).items():
        copy = results[index]
        results[index] = Skipped(copy.photo, f"the same picture as {results[original].photo.path.name}", copy.faces)
    return results

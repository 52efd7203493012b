"""Photos in, observations out."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from threading import Semaphore

import numpy as np

from ..nets import dlib_resnet, parts
from ..nets.detector import Detector
from ..nets.landmarker import locate, refine
from ..system.memo import Memo
from ..system.parallel import each
from ..system.progress import Step, part, quietly
from ..values.errors import FaceFitError
from ..values.job import Photo
from ..values.observation import NO_FACE, Label, Observation, Skipped
from . import search, survey, views
from .crop import crop_hair, crop_head
from .decode import Decoded, pixel_count, read_photo
from .search import Candidate
from .turning import turn_image, turn_points, turn_size

MAX_PHOTOS = 500
PIXELS_AT_ONCE = 100_000_000  # the most pixels of whole photos that are held in memory at once
CROP_PIXELS = 8e7  # all the photos' crops together
FACE_SHARE = 0.003  # A photo with no detected face may still be a profile if this share of it is facial skin.
SURVEY_SHARE = 0.15  # the survey's time per photo, relative to a full observation's


class _Files:
    """Decodes the photos, so many at a time as fit in memory. If all of them fit, each is decoded only once."""

    def __init__(self, photos: Sequence[Photo]) -> None:
        at_once = max(1, PIXELS_AT_ONCE // max([1, *map(pixel_count, photos)]))
        self._photos, self._room = photos, Semaphore(at_once)
        self._all_fit = len(photos) <= min(at_once, views.MOST_VIEWS)
        self._kept: dict[int, Decoded] = {}

    @contextmanager
    def read(self, index: int, *, keep: bool = False) -> Iterator[Decoded]:
        with self._room:
            image = self._kept.pop(index, None) or read_photo(self._photos[index])
            if keep and self._all_fit:
                self._kept[index] = image
            yield image


def observe(
    photos: Sequence[Photo],
    landmarker: str,
    *,
    crop_side: int,
    needed: Container[int] | None = None,
    memo: Memo | None = None,
    progress: Step = quietly,
) -> list[Observation | Skipped]:
    """What each photo shows of the person, or why it cannot be used, in the same order.

    Of many photos, only the `needed` ones and the views that matter are observed; with None, all are. What a `memo`
    has from an earlier call is not worked out again. Raises FaceFitError if the photos leave open who the person is.
    """
    check_count(len(photos))
    files, memo, needed = _Files(photos), memo or Memo(), range(len(photos)) if needed is None else needed
    closely = min(len(photos), views.MOST_VIEWS)
    many = closely < len(photos)
    first_part = SURVEY_SHARE * len(photos) / (SURVEY_SHARE * len(photos) + closely or 1)

    def surveyed(index: int) -> survey.PhotoSurvey | str:
        def afresh(wanted: tuple[float, float] | None) -> survey.PhotoSurvey:
            with files.read(index, keep=True) as image:
                return survey.survey_photo(image, detector, wanted, rated=many)

        version, wanted = (_version(photos[index]), many), survey.wanted_pixel(photos[index])
        try:
            seen = memo.get((version, None), partial(afresh, None))
            return (
                seen if wanted is None or seen.covers(wanted) else memo.get((version, wanted), partial(afresh, wanted))
            )
        except FaceFitError as error:
            return str(error)

    def look_closer(index: int) -> Observation | str:
        def afresh() -> Observation:
            with files.read(index) as image:
                return _observe(photo, image, found.turns, candidate, landmarker, side)

        photo, found, face = photos[index], surveys[index].search, faces[index]
        candidate = None if face is None else found.candidates[face]
        masks = tuple(None if mask is None else (mask.shape, mask.tobytes()) for mask in (photo.mask, photo.unmask))
        place = candidate and candidate.face.points.tobytes()
        source = _version(photo), found.turns, place, masks, landmarker, side
        seen = memo.get(source, afresh)
        if seen.landmarks is None and not photo.pins and not _shows_a_face(seen.crop.labels):
            return NO_FACE
        pixels = (turn_points(np.array(pin.pixel), surveys[index].size, found.turns) for pin in photo.pins)
        pins = tuple(replace(pin, pixel=tuple(pixel)) for pin, pixel in zip(photo.pins, pixels))
        return replace(seen, photo=photo, pins=pins, faces=surveys[index].boxes, source=source)

    with closing(Detector()) as detector:
        looks = each(surveyed, range(len(photos)), part(progress, 0, first_part))
    surveys = {index: seen for index, seen in enumerate(looks) if not isinstance(seen, str)}
    dlib_resnet.release()
    verdicts = survey.choose_faces(photos, surveys)
    faces = {index: face for index, face in verdicts.items() if not isinstance(face, str)}
    spare = survey.surplus(photos, surveys, faces, needed)
    wanted = [index for index in faces if index not in spare]
    side = int(min(crop_side, np.sqrt(CROP_PIXELS / max(len(wanted), 1))))
    closer = each(look_closer, wanted, part(progress, first_part, 1))
    memo.sweep()
    parts.release()

    observed = {index: seen for index, seen in zip(wanted, closer) if isinstance(seen, Observation)}
    copies = survey.find_copies(photos, surveys, {index: faces[index] for index in observed})
    # A photo's outcome is that of the last step that it reached.
    outcomes = {**dict(enumerate(looks)), **verdicts, **spare, **dict(zip(wanted, closer)), **copies}
    return [
        Skipped(photo, reason, surveys[index].boxes if index in surveys else ())
        if isinstance(reason := outcomes[index], str)
        else observed[index]
        for index, photo in enumerate(photos)
    ]


def check_count(count: int) -> None:
    if count > MAX_PHOTOS:
        raise FaceFitError(f"{count} photos are over the limit of {MAX_PHOTOS}. A few dozen good ones are plenty.")


def _version(photo: Photo) -> Hashable:
    """Return a cache key that changes whenever the photo's pixels do."""
    try:
        status = photo.path.stat()
    except OSError:  # Reading the photo will report the error.
        return photo.path
    return photo.path, photo.frame, photo.digest, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _observe(
    photo: Photo, image: Decoded, turns: int, candidate: Candidate | None, landmarker: str, crop_side: int
) -> Observation:
    """Build the photo's observation, leaving its pins and face boxes for the caller to add."""
    opaque, ignored, kept = (
        None if mask is None else turn_image(mask, turns) for mask in (image.opaque, photo.mask, photo.unmask)
    )
    upright = Decoded(turn_image(image.pixels, turns), turn_size(image.size, turns), opaque)
    crop = crop_head(upright, candidate.head if candidate else None, ignored, kept, crop_side)
    landmarks = _landmarks(upright.pixels, candidate, landmarker) if candidate else None
    wide = crop_hair(upright, candidate.head, crop, ignored, kept) if candidate else None
    return Observation(
        photo, upright.size, crop, landmarks, exif_focal_mm=image.focal_mm, quarter_turns=turns, wide=wide
    )


def _shows_a_face(labels: np.ndarray) -> bool:
    """Return whether the labels show skin and a facial feature. The net can take a plain wall for skin."""
    features = np.isin(labels, (Label.EYES, Label.BROWS, Label.LIPS, Label.EARS))
    return bool((labels == Label.SKIN).mean() >= FACE_SHARE and features.any())


def _landmarks(pixels: np.ndarray, candidate: Candidate, landmarker: str) -> np.ndarray | None:
    face = candidate.face if landmarker == search.NET else locate(pixels, candidate.detection.window, landmarker)
    return refine(pixels, face, landmarker) if face and face.presence > 0 else None

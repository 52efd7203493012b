"""Finds one person in a video, and keeps to them from frame to frame."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ..imaging.resample import Window, look
from ..nets.detector import Detector
from ..nets.landmarker import Face, read_centred, read_face, with_irises
from ..photos import identity, search
from ..photos.descriptor import describe
from ..photos.frames import UNKNOWN_LENGTH_STEP_S
from ..photos.turning import turn_points, turn_size
from ..photos.video import Video
from ..system.parallel import each
from ..values.errors import FaceFitError
from ..values.take import Likeness
from .openings import eyes_showing, mouth_showing

VIEW_PX, FACE_PX = 1920, 288
MOMENTS, BATCH = 24, 4  # how many frames are surveyed before tracking, and how many at once
CHECK_EVERY, SEARCH_EVERY = 10, 8  # frames between checks of who it is, and between full searches while they are lost
MOVED = 0.03  # The landmarker runs again if the window has moved by more than this share of its side.
MOUTH_WINDOW = (0, 0.09, 0.8)  # lower and closer: there the net reads the lips with a third less error
NEARBY = 3  # window sides in which a lost face is looked for on every frame
PLACES = ("on the left", "in the middle", "on the right")


@dataclass(frozen=True)
class FrameObservation:
    """The person in one frame."""

    landmarks: np.ndarray  # (478, 3) the net's
    closer: np.ndarray  # landmarks from a window around the mouth; only their lip gap is reliable
    window: Window
    grey: np.ndarray  # the window's content
    eyes_showing: np.ndarray
    mouth_showing: float

    @staticmethod
    def of(pixels: np.ndarray, face: Face, landmarker: str) -> FrameObservation:
        window = face.window
        grey = look(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), window, FACE_PX)
        landmarks = with_irises(pixels, face.points, window.roll, [()])
        closer = read_face(pixels, window.varied(*MOUTH_WINDOW), landmarker).points
        return FrameObservation(
            landmarks, closer, window, grey, eyes_showing(pixels, landmarks), mouth_showing(pixels, closer)
        )


@dataclass(frozen=True)
class Survey:
    size: tuple[int, int]  # of the frames as they are tracked
    observations: Sequence[FrameObservation]  # spread over the video
    descriptors: np.ndarray  # (N, 128) one for each observation
    choice: str  # says which of several people was chosen; empty if the video shows only one


def survey(path: Path, detector: Detector, landmarker: str, likenesses: Sequence[Likeness]) -> Survey:
    """Sample the video for the person in `likenesses`, or if they are absent, for whoever it shows most."""

    def sight(moment: tuple[int, np.ndarray]) -> list[tuple[identity.DescribedFace, FrameObservation]]:
        frame, pixels = moment
        faces = [face for face in _faces(pixels, detector, landmarker) if _is_recognisable(face)]
        return [
            (
                identity.DescribedFace(frame, describe(pixels, f), f.window.side, True),
                FrameObservation.of(pixels, f, landmarker),
            )
            for f in faces
        ]

    found, size = [], (0, 0)
    with closing(Video(path)) as video:
        for batch in _moments(video):
            found += [sighting for sightings in each(sight, batch) for sighting in sightings]
            size = batch[0][1].shape[1], batch[0][1].shape[0]
    if not found:
        raise FaceFitError(f"{path.name} shows no face from the front or half turned")
    known = [_described(likeness, landmarker) for likeness in likenesses]
    recognised = [pair for pair in found if _is_among(pair[0].descriptor, known)]
    familiar = recognised or found
    faces = [seen for seen, _ in familiar]
    person = max(identity.people(faces), key=lambda group: sum(faces[index].side for index in group))
    observations, descriptors = [familiar[i][1] for i in person], np.array([faces[i].descriptor for i in person])
    # One odd frame of the person can pass for a stranger, so it takes two.
    if sum(not _is_among(seen.descriptor, descriptors) for seen, _ in found) < 2:
        return Survey(size, observations, descriptors, "")
    who = "the one in the head's photos" if recognised else "the one who is seen most"
    place = PLACES[int(np.clip(len(PLACES) * observations[0].window.centre[0] / size[0], 0, len(PLACES) - 1))]
    return Survey(
        size, observations, descriptors, f"{path.name} shows several people: the take is of {who}, at first {place}"
    )


class FaceTracker:
    def __init__(self, surveyed: Survey, detector: Detector, landmarker: str) -> None:
        self._known, self._detector, self._landmarker = surveyed.descriptors, detector, landmarker
        self._window, self._unchecked, self._lost = surveyed.observations[0].window, 0, 1

    def __call__(self, pixels: np.ndarray) -> Face | None:
        """The person's face in the next frame."""
        face = (None if self._lost else self._kept(pixels)) or self._found_again(pixels)
        self._lost = 0 if face else self._lost + 1
        self._window = face.window if face else self._window
        return face

    def _kept(self, pixels: np.ndarray) -> Face | None:
        old = self._window
        face = read_face(pixels, old, self._landmarker)
        new, self._unchecked = face.window, self._unchecked + 1
        if max(math.dist(new.centre, old.centre), abs(new.side - old.side) / 2) > MOVED * old.side:
            face, self._unchecked = read_face(pixels, new, self._landmarker), CHECK_EVERY  # This may be a cut.
        if self._unchecked >= CHECK_EVERY and _is_recognisable(face):
            return face if self._is_the_person(pixels, face) else None
        return face if face.presence > 0 else None

    def _found_again(self, pixels: np.ndarray) -> Face | None:
        if self._lost % SEARCH_EVERY == 1:
            faces = _faces(pixels, self._detector, self._landmarker)
        else:
            near = self._detector.detect(pixels, Window(self._window.centre, NEARBY * self._window.side))
            faces = [read_centred(pixels, detection.window, self._landmarker) for detection in near]
        return next((face for face in faces if face.presence > 0 and self._is_the_person(pixels, face)), None)

    def _is_the_person(self, pixels: np.ndarray, face: Face) -> bool:
        self._unchecked = 0
        return _is_among(describe(pixels, face), self._known)


def _moments(video: Video) -> Iterator[list[tuple[int, np.ndarray]]]:
    step = max(video.length / MOMENTS, 1) if video.length else UNKNOWN_LENGTH_STEP_S * video.rate
    for first in range(0, MOMENTS, BATCH):
        read = (video.read(int((first + moment) * step), VIEW_PX, true_colour=False) for moment in range(BATCH))
        if batch := [frame for frame in read if frame]:
            yield batch


def _faces(pixels: np.ndarray, detector: Detector, landmarker: str) -> list[Face]:
    found, size = search.search(pixels, detector, zooms=1), (pixels.shape[1], pixels.shape[0])
    windows = [candidate.window for candidate in found.candidates if candidate.face.presence > 0]
    centres = [turn_points(window.centre, turn_size(size, found.turns), -found.turns) for window in windows]
    return [
        read_centred(pixels, Window(centre, window.side, window.roll + found.turns * np.pi / 2), landmarker)
        for centre, window in zip(centres, windows)
    ]


def _described(likeness: Likeness, landmarker: str) -> np.ndarray:
    pixels = np.asarray(Image.open(io.BytesIO(likeness.jpeg)).convert("RGB"))
    return describe(pixels, read_centred(pixels, Face(likeness.landmarks * pixels.shape[1::-1], 0).window, landmarker))


def _is_recognisable(face: Face) -> bool:
    return face.presence > 0 and abs(face.yaw_deg) < search.PROFILE_DEG


def _is_among(descriptor: np.ndarray, known: Sequence[np.ndarray] | np.ndarray) -> bool:
    return any(np.linalg.norm(descriptor - other) < identity.SAME_PERSON for other in known)

"""Chooses a video's frames: sharp ones of one person, spread over the poses.

Each frame is judged by itself and the person is known by their face, so cuts, crops and zooms do no harm.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..nets.detector import Detector
from ..system.parallel import each
from . import descriptor, identity, search, views
from .turning import turn_image
from .video import Video

FEW_FRAMES, APART = 5, 0.08  # a video with fewer poses gives this many frames, this share of its length apart
SAMPLES = 80  # moments that are looked at, spread over the video
BURST = 3  # frames at each moment, of which the sharpest stands for it
BATCH = 8
UNKNOWN_LENGTH_STEP_S = 0.5
VIEW_PX = 1600
OPEN = 0.85  # An eye counts as open above this share of its median height.


@dataclass(frozen=True)
class _FrameFace:
    frame: int
    seen: identity.DescribedFace
    rating: views.Rating


def choose_frames(path: Path, progress: Callable[[float], None]) -> list[int]:
    """Return the chosen frame numbers in ascending order, or none if the video shows no face."""
    rated: list[_FrameFace] = []
    with closing(Video(path)) as video, closing(Detector()) as detector:
        moments = _moments(video)
        while batch := list(itertools.islice(moments, BATCH)):
            rated += itertools.chain(*each(lambda moment: _faces_in(*moment, detector), batch))
            progress(min(batch[-1][0] / video.length, 1) if video.length else 0)
    faces = [one.seen for one in rated]
    # People who tie each get their frames, so that the user is asked who is meant.
    people = identity.people(faces)[:2]
    frames = [
        _spread([rated[face] for face in identity.verdicts(faces, person).values() if not isinstance(face, str)])
        for person in people or [[]]
    ]
    return sorted({frame for group in zip(*frames) for frame in group})


def _moments(video: Video) -> Iterator[tuple[int, np.ndarray]]:
    step = max(video.length / SAMPLES, 1) if video.length else UNKNOWN_LENGTH_STEP_S * video.rate
    last = -1
    for sample in range(SAMPLES if video.length else 10 * SAMPLES):
        burst: list[tuple[int, np.ndarray]] = []
        while len(burst) < min(BURST, int(step)):
            if not (found := video.read(max(int(sample * step), last + 1), VIEW_PX, true_colour=False)):
                break
            last = found[0]
            burst.append(found)
        if not burst:
            return
        yield max(burst, key=lambda found: views.sharpness(found[1]))


def _faces_in(frame: int, pixels: np.ndarray, detector: Detector) -> list[_FrameFace]:
    found = search.search(pixels, detector, zooms=1)
    pixels, rated = turn_image(pixels, found.turns), []
    for candidate in found.candidates:
        if rating := views.rate(pixels, candidate):
            described = descriptor.describe(pixels, candidate.face)
            seen = identity.DescribedFace(frame, described, candidate.window.side, candidate.is_recognisable)
            rated.append(_FrameFace(frame, seen, rating))
    return rated


def _spread(rated: list[_FrameFace]) -> list[int]:
    """Return the best frame of each pose: the frontal one first, then each the furthest from those before it."""
    if not rated:
        return []
    ratings = [one.rating for one in rated]
    chosen, span = (
        [rated[index].frame for index in views.spread(ratings)],
        np.ptp([one.frame for one in rated]),
    )
    # Several moments of one pose average out the expression and the noise of each.
    least_eyes = OPEN * np.median([rating.eyes for rating in ratings])
    for one in (rated[index] for index in views.sharp_ones(ratings) if ratings[index].eyes >= least_eyes):
        if len(chosen) < FEW_FRAMES and min(abs(one.frame - frame) for frame in chosen) > APART * span:
            chosen.append(one.frame)
    return chosen

"""Chooses a video's frames: sharp ones of one person, spread over the poses.

Each frame is judged by itself and the person is known by their face, so cuts, crops and zooms do no harm.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ..imaging.resample import look
from ..nets.detector import Detector
from ..nets.landmarker import EYELIDS, Face
from ..system.parallel import each
from . import descriptor, identity, search
from .turning import turn_image
from .video import Video

MAX_FRAMES = 15
FEW_FRAMES, APART = 5, 0.08  # a video with fewer poses gives this many frames, this share of its length apart
SAMPLES = 80  # moments that are looked at, spread over the video
BURST = 3  # frames at each moment, of which the sharpest stands for it
BATCH = 8
UNKNOWN_LENGTH_STEP_S = 0.5
VIEW_PX = 1600
CHIP_PX = 256
POSE_STEP_DEG = 13  # chosen frames differ by at least this
SIDE_DEG = 35  # the least that the net reads for a profile
BLURRED = 0.4  # of the quality that a good frame of this video has
OPEN = 0.93  # of the usual height of the eyes: the net hardly shuts them in a blink


@dataclass(frozen=True)
class _Sighting:
    frame: int
    seen: identity.Seen
    pose: np.ndarray  # yaw and pitch in degrees
    quality: float
    eyes: float  # their height, as a share of their width


def choose_frames(path: Path, progress: Callable[[float], None]) -> list[int]:
    """Frame numbers in rising order; none if the video shows no face."""
    sightings: list[_Sighting] = []
    with closing(Video(path)) as video, closing(Detector()) as detector:
        moments = _moments(video)
        while batch := list(itertools.islice(moments, BATCH)):
            sightings += itertools.chain(*each(lambda moment: _sight(*moment, detector), batch))
            progress(min(batch[-1][0] / video.length, 1) if video.length else 0)
    faces = [sighting.seen for sighting in sightings]
    # People who tie each get their frames, so that the user is asked who is meant.
    people = identity.people(faces)[:2]
    frames = [
        _spread([sightings[face] for face in identity.verdicts(faces, person).values() if not isinstance(face, str)])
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
        yield max(burst, key=lambda found: _sharpness(found[1]))


def _sight(frame: int, pixels: np.ndarray, detector: Detector) -> list[_Sighting]:
    found = search.search(pixels, detector, zooms=1)
    pixels, sightings = turn_image(pixels, found.turns), []
    for candidate in found.candidates:
        face, window = candidate.face, candidate.window
        if not candidate.is_clear and (abs(face.yaw_deg) < SIDE_DEG or candidate.detection.score < search.SURE_SCORE):
            continue  # neither a face nor a profile
        seen = identity.Seen(frame, descriptor.describe(pixels, face), window.side, candidate.is_recognisable)
        in_frame = ((face.points[:, :2] > 0) & (face.points[:, :2] < pixels.shape[1::-1])).all(1).mean()
        sharpness = _sharpness(look(pixels, window.varied(scale=0.6), CHIP_PX))
        sightings.append(_Sighting(frame, seen, _pose(face), sharpness * in_frame**8 * _calm(face), _eyes(face)))
    return sightings


def _sharpness(pixels: np.ndarray) -> float:
    """Fine detail against coarse, in the direction with less of it: a shake blurs only along its path."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    fine = min(cv2.norm(cv2.Sobel(grey, cv2.CV_16S, *order, ksize=3)) for order in ((2, 0), (0, 2)))
    return fine / (np.sqrt(grey.size) * (float(cv2.meanStdDev(grey)[1].item()) + 10))


def _pose(face: Face) -> np.ndarray:
    # The net's yaw stops at 45 to 60 degrees. From there to a true profile it is the net's confidence that falls.
    beyond = np.interp(face.presence, [5, 18], [35, 0]) * np.interp(abs(face.yaw_deg), [30, SIDE_DEG], [0, 1])
    yaw = np.sign(face.yaw_deg) * min(abs(face.yaw_deg) + beyond, 80)
    down = face.points[152] - face.points[10]
    return np.array([yaw, np.degrees(np.arctan2(down[2], np.hypot(*down[:2])))])


def _calm(face: Face) -> float:
    """1 for open eyes and a closed mouth, and less for a blink or a word."""
    lips = _gap(face, 13, 14) / _gap(face, 78, 308)
    return float(np.interp(_eyes(face), [0.1, 0.2], [0.6, 1]) * np.interp(lips, [0.05, 0.3], [1, 0.6]))


def _eyes(face: Face) -> float:
    return max(_gap(face, lids[4], lids[12]) / _gap(face, lids[0], lids[8]) for lids in EYELIDS)


def _gap(face: Face, one: int, other: int) -> float:
    return float(np.linalg.norm(face.points[one] - face.points[other]))


def _spread(sightings: list[_Sighting]) -> list[int]:
    """The best frame of each pose. They come frontal one first, then each the furthest from those before."""
    if not sightings:
        return []
    good = np.percentile([sighting.quality for sighting in sightings], 75)
    best: list[_Sighting] = []
    ranked = sorted((one for one in sightings if one.quality >= BLURRED * good), key=lambda one: -one.quality)
    for sighting in ranked:
        if all(np.linalg.norm(sighting.pose - other.pose) >= POSE_STEP_DEG for other in best):
            best.append(sighting)
    poses = np.array([sighting.pose for sighting in best])
    order = [int(np.linalg.norm(poses, axis=1).argmin())]
    while len(order) < min(MAX_FRAMES, len(best)):
        order.append(int(np.linalg.norm(poses[:, None] - poses[order], axis=2).min(1).argmax()))
    # Several moments of one pose average out the expression and the noise of each.
    chosen, span = [best[index].frame for index in order], np.ptp([sighting.frame for sighting in sightings])
    usual_eyes = np.median([sighting.eyes for sighting in sightings])
    for sighting in ranked:
        apart = min(abs(sighting.frame - frame) for frame in chosen) > APART * span
        if len(chosen) < FEW_FRAMES and apart and sighting.eyes >= OPEN * usual_eyes:
            chosen.append(sighting.frame)
    return chosen

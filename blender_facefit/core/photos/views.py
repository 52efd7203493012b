"""Selects a few of many views of a face: sharp ones with a neutral expression, spread over the head poses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ..imaging.resample import look
from ..nets.landmarker import EYELIDS, Face, with_irises
from .search import SURE_SCORE, Candidate

MOST_VIEWS = 15
CHIP_PX, FOCUS_CHIP_PX = 256, 96
IN_FOCUS = 0.6  # Faces differ in sharpness down to this share of the sharpest, though all are in focus.
POSE_STEP_DEG = 13  # Views that differ by less than this count as one pose.
SIDE_DEG = 35  # the smallest yaw that the landmark net reports for a profile
BLURRED = 0.4  # A view is blurred below this fraction of the views' upper-quartile quality.


@dataclass(frozen=True)
class Rating:
    pose: np.ndarray  # yaw and pitch in degrees
    quality: float
    eyes: float  # the eyes' height divided by their width


def rate(pixels: np.ndarray, candidate: Candidate) -> Rating | None:
    """Rate the view, or return None if it shows neither a clear face nor a profile."""
    face = candidate.face
    if not candidate.is_clear and (abs(face.yaw_deg) < SIDE_DEG or candidate.detection.score < SURE_SCORE):
        return None
    chip = look(pixels, candidate.window.varied(scale=0.6), CHIP_PX)
    # The face mesh net alone reports shut eyes as open, so the iris net refines them.
    face = replace(face, points=with_irises(pixels, face.points, face.window.roll, [()]))
    return Rating(_pose(face), sharpness(chip) * _in_frame(pixels, candidate.face) ** 8 * _calm(face), _eyes(face))


def _in_frame(pixels: np.ndarray, face: Face) -> float:
    return float(((face.points[:, :2] > 0) & (face.points[:, :2] < pixels.shape[1::-1])).all(1).mean())


def prominences(pixels: np.ndarray, candidates: Sequence[Candidate]) -> list[float]:
    """Return the widths of one photo's faces, lessened for those that are cut by the frame or far out of focus."""
    if len(candidates) < 2:
        return [candidate.window.side for candidate in candidates]
    focus = np.array([sharpness(look(pixels, each.window.varied(scale=0.5), FOCUS_CHIP_PX)) for each in candidates])
    shares = (focus / (IN_FOCUS * focus.max() + 1e-9)).clip(0, 1)
    return [each.window.side * _in_frame(pixels, each.face) ** 2 * float(by) for each, by in zip(candidates, shares)]


def sharpness(pixels: np.ndarray) -> float:
    """Return fine over coarse contrast, along the axis with less detail, since motion blur has a direction."""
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
    """Return 1 for open eyes and a closed mouth, and less during a blink or speech."""
    lips = _gap(face, 13, 14) / _gap(face, 78, 308)
    return float(np.interp(_eyes(face), [0.1, 0.2], [0.6, 1]) * np.interp(lips, [0.05, 0.3], [1, 0.6]))


def _eyes(face: Face) -> float:
    return max(_gap(face, lids[4], lids[12]) / _gap(face, lids[0], lids[8]) for lids in EYELIDS)


def _gap(face: Face, one: int, other: int) -> float:
    return float(np.linalg.norm(face.points[one] - face.points[other]))


def sharp_ones(ratings: Sequence[Rating]) -> list[int]:
    """Return the indices of the views that are not blurred, best first."""
    qualities = np.array([rating.quality for rating in ratings])
    least = BLURRED * np.percentile(qualities, 75)
    return [int(index) for index in np.argsort(-qualities, kind="stable") if qualities[index] >= least]


def spread(ratings: Sequence[Rating], steps_deg: Sequence[float] = (POSE_STEP_DEG,)) -> list[int]:
    """Return up to MOST_VIEWS indices: the best view of each pose, frontal first and then in farthest-point order.
    While there is room, each later step adds the best views that lie at least that angle from all those chosen."""
    if not ratings:
        return []
    poses, sharp = np.array([rating.pose for rating in ratings]), sharp_ones(ratings)
    apart = np.linalg.norm(poses[:, None] - poses, axis=2)
    best: list[int] = []
    for number, step in enumerate(steps_deg):
        for index in sharp:
            if index not in best and (apart[index, best] >= step).all() and not (number and len(best) >= MOST_VIEWS):
                best.append(index)
    order = [best.pop(int(np.linalg.norm(poses[best], axis=1).argmin()))]
    while best and len(order) < MOST_VIEWS:
        order.append(best.pop(int(apart[np.ix_(best, order)].min(1).argmax())))
    return order

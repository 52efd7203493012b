"""Takes poses and fits between the photo as the user sees it, and the upright, unmirrored one that is fitted."""

from __future__ import annotations

from ..model.morphable import MorphableModel
from ..photos.turning import turn_fit, turn_pose, turn_size
from ..values.observation import Observation
from ..values.results import PhotoFit, Pose
from .mirrored import mirror_fit, mirror_pose


def file_size(seen: Observation) -> tuple[int, int]:
    return turn_size(seen.size, seen.quarter_turns)


def pose_from_file(model: MorphableModel, seen: Observation, pose: Pose) -> Pose:
    pose = turn_pose(pose, file_size(seen), seen.quarter_turns)
    return mirror_pose(model, pose, seen.size) if seen.mirrored else pose


def pose_onto_file(model: MorphableModel, seen: Observation, pose: Pose) -> Pose:
    return turn_pose(mirror_pose(model, pose, seen.size) if seen.mirrored else pose, seen.size, -seen.quarter_turns)


def fit_onto_file(model: MorphableModel, seen: Observation, fit: PhotoFit) -> PhotoFit:
    return turn_fit(mirror_fit(model, fit) if seen.mirrored else fit, -seen.quarter_turns)

"""Converts between the photo as the user sees it, and the upright, unmirrored one that is fitted."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..model.morphable import MorphableModel
from ..photos.labels import hidden_in
from ..photos.turning import turn_fit, turn_pose, turn_size
from ..values.job import Settings
from ..values.observation import NO_FACE, NOT_NEEDED, Observation, Skipped
from ..values.results import Head, Merged, PhotoFit, Pose, Result
from .mirrored import mirror_fit, mirror_pose

NOT_WANTED = "switched off for both shape and texture"


def file_size(seen: Observation) -> tuple[int, int]:
    return turn_size(seen.size, seen.quarter_turns)


def poses_from_files(
    model: MorphableModel, observations: Sequence[Observation | None], poses: Mapping[int, Pose]
) -> dict[int, Pose]:
    def upright(seen: Observation, pose: Pose) -> Pose:
        pose = turn_pose(pose, file_size(seen), seen.quarter_turns)
        return mirror_pose(model, pose, seen.size) if seen.mirrored else pose

    return {key: upright(seen, pose) for key, pose in poses.items() if (seen := observations[key])}


def pose_onto_file(model: MorphableModel, seen: Observation, pose: Pose) -> Pose:
    return turn_pose(mirror_pose(model, pose, seen.size) if seen.mirrored else pose, seen.size, -seen.quarter_turns)


def fit_onto_file(model: MorphableModel, seen: Observation, fit: PhotoFit) -> PhotoFit:
    return turn_fit(mirror_fit(model, fit) if seen.mirrored else fit, -seen.quarter_turns)


def in_files_terms(
    model: MorphableModel,
    found: Sequence[Observation | Skipped],
    observations: Sequence[Observation | None],
    fits: Sequence[PhotoFit | None],
    merged: Merged,
    settings: Settings,
    head: Head,
) -> Result:
    """Build a job's result, with its poses and fits converted back to the photos as the user sees them."""
    poses = tuple(
        pose_onto_file(model, seen, pose) if pose and seen else None for pose, seen in zip(head.poses, observations)
    )
    reasons, advice = tuple(map(_reason, found, poses)), head.advice
    if NOT_NEEDED in reasons:
        advice += (f"{reasons.count(None)} of the {len(found)} photos were enough: the sharpest ones of each pose.",)
    return Result(
        settings,
        tuple(seen.photo for seen in found),
        tuple(file_size(seen) if seen else None for seen in observations),
        reasons,
        tuple(fit_onto_file(model, seen, fit) if fit and seen else None for fit, seen in zip(fits, observations)),
        merged,
        replace(head, poses=poses, advice=advice),
        hidden=tuple(hidden_in(seen) if isinstance(seen, Observation) else None for seen in found),
        faces=tuple(seen.faces for seen in found),
    )


def _reason(seen: Observation | Skipped, pose: Pose | None) -> str | None:
    if isinstance(seen, Skipped):
        return seen.reason
    if not (seen.photo.for_shape or seen.photo.for_texture):
        return NOT_WANTED
    return None if pose else NO_FACE


def nothing_usable(found: Sequence[Observation | Skipped]) -> str:
    lines = [f"  {seen.photo.path.name}: {_reason(seen, None)}" for seen in found]
    return "\n".join(["No photo can be used: at least one has to show the face from the front or half turned.", *lines])

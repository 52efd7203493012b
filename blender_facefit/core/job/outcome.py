"""A job's result, in the terms of the user's files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..fit.framing import file_size, fit_onto_file, pose_onto_file
from ..model.morphable import MorphableModel
from ..photos.labels import hidden_in
from ..values.job import Settings
from ..values.observation import NO_FACE, NOT_NEEDED, Observation, Skipped
from ..values.results import Head, Hidden, Merged, PhotoFit, Pose, Result

NOT_WANTED = "switched off for both shape and texture"


def hidden_of(as_read: Sequence[Observation | None]) -> tuple[Hidden | None, ...]:
    return tuple(hidden_in(seen) if seen else None for seen in as_read)


def result_of(
    model: MorphableModel,
    settings: Settings,
    found: Sequence[Observation | Skipped],
    observations: Sequence[Observation | None],
    fits: Sequence[PhotoFit | None],
    merged: Merged,
    head: Head,
    hidden: tuple[Hidden | None, ...],
) -> Result:
    """In the terms of the photos' files."""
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
        hidden=hidden,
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

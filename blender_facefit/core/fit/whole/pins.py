"""Pins on the ears, skull and neck. They move the skin around them after all else is fitted, and nothing more."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...model.morphable import MorphableModel
from ...values.observation import Observation
from ...values.results import Head
from ..drag import PINS_TO_PLACE, PinnedView, PinSolver, are_outer


def set_aside(model: MorphableModel, seen: Observation) -> Observation:
    """Move the outer pins to `outer_pins`, out of the face's fit, unless they are needed to place the photo."""
    if seen.landmarks is None and len(seen.pins) >= PINS_TO_PLACE:
        return seen
    outer = are_outer(model, seen.pins)
    return replace(
        seen,
        pins=tuple(pin for pin, flag in zip(seen.pins, outer) if not flag),
        outer_pins=tuple(pin for pin, flag in zip(seen.pins, outer) if flag),
    )


def meet_pins(model: MorphableModel, head: Head, observations: Mapping[int, Observation]) -> Head:
    views = {
        key: PinnedView(pose, pins)
        for key, seen in observations.items()
        if (pose := head.poses[key]) and (pins := seen.pins + seen.outer_pins)
    }
    if not any(are_outer(model, view.pins).any() for view in views.values()):
        return head
    vertices, poses = PinSolver(model, head.vertices, views).solve()
    moved = tuple(poses.get(key, pose) for key, pose in enumerate(head.poses))
    return replace(head, vertices=vertices.astype(np.float32), poses=moved)

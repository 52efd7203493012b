"""One head fitted to all the photos at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..job import Settings
from ..model.morphable import MorphableModel
from ..observation import Observation
from ..results import Head, Merged, Pose
from .landmarks import landmark_term, measure_offsets, pin_terms
from .priors import ShapePrior, ties, view_prior
from .sight import Sight
from .solver import Term, solve
from .space import ShapeSpace, fixed_space, identity_space
from .state import State


@dataclass(frozen=True)
class View:
    observation: Observation
    pose: Pose | None  # where to start
    kept: np.ndarray  # (4,) bool: whether the merge kept each Segment


def _fit(space: ShapeSpace, views: Sequence[View | None], merged: Merged, settings: Settings) -> Head:
    used = [view for view in views if view and view.pose and view.observation.landmarks is not None]
    state = State.start(space, np.zeros(0), tuple(view.pose for view in used if view.pose))
    for _ in range(3):
        terms: list[Term] = [ShapePrior(np.ones(space.size)), *ties(state, [v.observation for v in used], False, False)]
        for index, view in enumerate(used):
            seen = measure_offsets(state, index, view.observation, Sight(state, index))
            terms += [view_prior(state, index, view.observation), landmark_term(index, seen, settings.landmarker, 1)]
            terms += pin_terms(state, index, view.observation)
        state = solve(state, terms)
    poses = {id(view): pose for view, pose in zip(used, state.poses)}
    return Head(state.neutral, merged.colours, tuple(poses.get(id(view)) for view in views), np.ones(len(space.mean)))


def line_up(model: MorphableModel, views: Sequence[View | None], merged: Merged, settings: Settings) -> Head:
    return _fit(fixed_space(model, merged.vertices), views, merged, settings)


def refine(
    model: MorphableModel, views: Sequence[View | None], merged: Merged, settings: Settings, progress: Callable[[float, str], None]
) -> Head:
    return _fit(identity_space(model), views, merged, settings)

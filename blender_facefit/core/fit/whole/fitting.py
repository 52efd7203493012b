"""The fit of the ears, skull and neck. Its per-view deformation is the neck's lean, not an expression."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from ...geometry.camera import pixels_per_metre, profile_share, spread_views, view_direction
from ...model import rig
from ...model.morphable import MorphableModel
from ...solve.solver import Term, solve
from ...solve.space import ShapeSpace
from ...solve.state import State, gaussian_prior, linearised
from ...system.parallel import each
from ...system.progress import Step, quietly
from ...values.observation import Observation
from ...values.results import Head
from ..finish.confidence import confidence_outside
from ..terms.priors import shape_prior
from ..terms.reprojection import Observation2D, Points, Reprojection
from ..terms.silhouette import Outline
from ..visibility import VisibilityBuffer
from .borders import Borders
from .ears import Ears
from .modes import modes_of

# Each round has a search distance in metres, a step for the ear's log size, and the robust loss's tolerance.
ROUNDS = ((0.035, 0.07, 8), (0.018, 0, 3), (0.008, 0.025, 1.5), (0.005, 0, 1))
EAR_REACH_M = 0.026
FAR_EAR = -0.2  # the sine of the yaw past which the head hides its far ear
BORDER_WEIGHT, EAR_WEIGHT = 0.3, 0.3  # They are under 1, because neighbours along a border err alike.
LEAN_RAD = 0.08  # the standard deviation of the neck's lean between photos
OWN_LEAN_RAD = 0.06  # a sideways lean up to this is how the person holds their head, and stays in the neck at rest
# How far each landmark may leave its pixel; together they hold the face to about a tenth of that. A profile's turn is
# held by little but its outline, so ears may fix it.
STILL_M, TURNING_M, MIDDLE_M, ANCHOR_STEP = 0.001, 0.012, 0.004, 4


def _anchors(state: State, view: int, seen: Observation) -> Reprojection:
    model, camera = state.space.model, state.cameras[view]
    points = Points(model.triangles[model.landmarks.triangles], model.landmarks.weights)
    places = points.at(state.neutral)
    middle = np.abs(places[:, 0] - np.median(places[:, 0])) < MIDDLE_M
    rows = middle | (np.arange(len(places)) % ANCHOR_STEP == 0)
    slack = np.where(middle[rows] | bool(seen.pins), STILL_M, STILL_M * (TURNING_M / STILL_M) ** profile_share(camera))
    directions = np.eye(2) / (slack * pixels_per_metre(camera))[:, None, None]
    return Reprojection((Observation2D(view, points[rows], camera.project(places[rows]), directions),))


def fit_whole(
    model: MorphableModel,
    head: Head,
    observations: Mapping[int, Observation],
    stiffness: float,
    progress: Step = quietly,
) -> Head:
    """Fit the ears, skull and neck. `observations` are those that shape the head, by photo index."""
    modes, poses = modes_of(model), {key: pose for key in observations if (pose := head.poses[key])}
    if not (modes.shape.size and poses):
        return head
    keys = spread_views({key: pose.camera for key, pose in poses.items()})
    expressions = np.array([poses[key].expression for key in keys], np.float32)
    moves = np.tensordot(expressions, rig.shape_keys(model, head.vertices), 1)
    space = ShapeSpace(model, head.vertices + modes.mean, modes.shape, modes.leans)
    state = State.start(space, [poses[key].camera for key in keys], [np.zeros(len(modes.leans))] * len(keys))
    views = range(len(keys))
    priors: list[Term[State]] = [shape_prior(state, stiffness)]
    priors += [gaussian_prior(state, state.deformation_block(view), np.eye(2) / LEAN_RAD) for view in views]
    priors += [linearised(state, _anchors(state, view, observations[keys[view]])) for view in views]
    searches: dict[int, tuple[Borders, Ears]] = {}
    ears: dict[int, list[Outline | None]] = {}

    def gather(now: State, reach: float, step: float, tolerance: float, view: int) -> list[Term[State]]:
        visibility, crop = VisibilityBuffer(now, view), observations[keys[view]].crop
        if view not in searches:
            searches[view] = Borders(crop, visibility), Ears(crop, visibility)
        if step:
            sides = [side for side in (1, -1) if side * view_direction(visibility.camera)[0] > FAR_EAR]
            ears[view] = [
                searches[view][1].find(view, visibility, side, min(reach, EAR_REACH_M), step) for side in sides
            ]
        border = searches[view][0].find(view, visibility, modes.freedom, reach, moves[view])
        found = (border, BORDER_WEIGHT), *((ear, EAR_WEIGHT) for ear in ears[view])
        return [linearised(now, outline.term(weight, tolerance)) for outline, weight in found if outline]

    terms = priors
    for number, (reach, step, tolerance) in enumerate(ROUNDS):
        progress(number / len(ROUNDS))
        by_view = each(partial(gather, state, reach, step, tolerance), views)
        terms = [*priors, *(term for own in by_view for term in own)]
        state = solve(state, terms, held=state.intrinsics)

    own, cameras = np.clip(state.deformations[0, 0], -OWN_LEAN_RAD, OWN_LEAN_RAD), dict(zip(keys, state.cameras))
    return replace(
        head,
        vertices=(state.neutral + own * modes.leans[0]).astype(np.float32),
        poses=tuple(
            replace(pose, camera=cameras.get(key, pose.camera)) if pose else None for key, pose in enumerate(head.poses)
        ),
        confidence=np.maximum(head.confidence, confidence_outside(state, terms, modes.freedom)),
    )

"""The fit itself. It is the one solver's, with the neck's lean in the place of each photo's expression."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from ...geometry.camera import Camera, is_profile, pixels_per_metre, view_direction
from ...geometry.mesh import spread_evenly
from ...model import rig
from ...model.morphable import MorphableModel
from ...solve.solver import Held, Term, solve
from ...solve.space import ShapeSpace
from ...solve.state import CAMERA_SIZE, ZOOM, State
from ...system.parallel import each
from ...system.progress import Step, quietly
from ...values.observation import Observation
from ...values.results import Head, Pose
from ..finish.confidence import confidence_outside
from ..terms.priors import ShapePrior, ViewPrior
from ..terms.reprojection import Observation2D, Points, Reprojection
from ..terms.silhouette import Outline
from ..visibility import VisibilityBuffer
from .borders import Borders
from .ears import Ears
from .modes import modes_of

MOST_VIEWS = 10
# How far off a border or an ear may be, the step in an ear's size, and the tolerance of the robust loss.
ROUNDS = ((0.035, 0.07, 8), (0.018, 0, 3), (0.008, 0.025, 1.5), (0.005, 0, 1))
STEPS, EAR_REACH_M = 2, 0.026
BORDER_WEIGHT, EAR_WEIGHT = 0.3, 0.3  # neighbours along a border err alike
LEAN_RAD = 0.08  # of the neck, from photo to photo
OWN_LEAN_RAD = 0.06  # a sideways lean up to this is how the person holds their head, and stays in the neck at rest
# How far each landmark may leave its pixel; together they hold the face to about a tenth of that. A profile's turn is
# held by little but its outline, so ears may fix it.
STILL_M, TURNING_M, MIDDLE_M, ANCHOR_STEP = 0.001, 0.012, 0.004, 4
LENS = Held(view=slice(ZOOM.start, CAMERA_SIZE))


def _anchors(state: State, view: int, seen: Observation) -> Reprojection:
    model, camera = state.space.model, state.poses[view].camera
    points = Points(model.triangles[model.landmarks.triangles], model.landmarks.weights)
    places = points.at(state.neutral)
    middle = np.abs(places[:, 0] - np.median(places[:, 0])) < MIDDLE_M
    rows = middle | (np.arange(len(places)) % ANCHOR_STEP == 0)
    slack = np.where(middle[rows] | (not is_profile(camera)) | bool(seen.pins), STILL_M, TURNING_M)
    directions = np.eye(2) / (slack * pixels_per_metre(camera))[:, None, None]
    return Reprojection((Observation2D(view, points[rows], camera.project(places[rows]), directions),))


def spread_views(cameras: Mapping[int, Camera]) -> list[int]:
    """The keys of the most frontal camera, and then of those that add the most unlike directions."""
    keys, directions = list(cameras), np.array([view_direction(camera) for camera in cameras.values()])
    return list(dict.fromkeys(keys[row] for row in spread_evenly(directions, min(MOST_VIEWS, len(keys)))[0]))


def fit_whole(
    model: MorphableModel,
    head: Head,
    observations: Mapping[int, Observation],
    stiffness: float,
    progress: Step = quietly,
) -> Head:
    """`observations` are those that shape the head, by photo."""
    modes, poses = modes_of(model), {key: pose for key in observations if (pose := head.poses[key])}
    if not (modes.shape.size and poses):
        return head
    keys = spread_views({key: pose.camera for key, pose in poses.items()})
    expressions = np.array([poses[key].expression for key in keys], np.float32)
    moves = np.tensordot(expressions, rig.shape_keys(model, head.vertices), 1)
    space = ShapeSpace(model, head.vertices, modes.shape, modes.leans)
    state = State.start(space, np.zeros(0), tuple(Pose(poses[key].camera, np.zeros(2)) for key in keys))
    views = range(len(keys))
    leaning = np.eye(len(state.common))[-2:] / LEAN_RAD
    priors: list[Term] = [ShapePrior(np.full(space.size, np.sqrt(stiffness)))]
    priors += [ViewPrior(view, leaning, 0 * state.common) for view in views]
    priors += [_anchors(state, view, observations[keys[view]]) for view in views]
    searches: dict[int, tuple[Borders, Ears]] = {}
    ears: dict[int, Outline | None] = {}

    def gather(now: State, reach: float, step: float, view: int) -> list[tuple[Outline | None, float]]:
        visibility, crop = VisibilityBuffer(now, view), observations[keys[view]].crop
        if view not in searches:
            searches[view] = Borders(crop, visibility), Ears(crop, visibility)
        if step:
            ears[view] = searches[view][1].find(view, visibility, min(reach, EAR_REACH_M), step)
        border = searches[view][0].find(view, visibility, modes.freedom, reach, moves[view])
        return [(border, BORDER_WEIGHT), (ears[view], EAR_WEIGHT)]

    terms = priors
    for number, (reach, step, tolerance) in enumerate(ROUNDS):
        progress(number / len(ROUNDS))
        found = [pair for pairs in each(partial(gather, state, reach, step), views) for pair in pairs]
        for _ in range(STEPS):
            terms = [*priors, *(outline.term(state, weight, tolerance) for outline, weight in found if outline)]
            state = solve(state, terms, held=LENS)

    lean = state.poses[0].expression[0]
    own = np.clip(lean, -OWN_LEAN_RAD, OWN_LEAN_RAD)
    cameras = {key: pose.camera for key, pose in zip(keys, state.poses)}
    return replace(
        head,
        vertices=(state.neutral + own * modes.leans[0]).astype(np.float32),
        poses=tuple(
            replace(pose, camera=cameras.get(key, pose.camera)) if pose else None for key, pose in enumerate(head.poses)
        ),
        confidence=np.maximum(head.confidence, confidence_outside(state, terms, modes.freedom)),
    )

"""One head fitted to all the photos at once, coarse to fine."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..camera import is_profile
from ..job import Settings
from ..model.morphable import MorphableModel
from ..model.rig import close_lips
from ..parallel import each
from ..results import Head, Merged, Pose
from .advice import advice, confidence
from .profile import place
from .rounds import DEBUG, Plan, View, run_round
from .scale import eye_distance, life_size
from .solver import Term
from .space import ShapeSpace, detail_space, fixed_space, identity_space
from .state import State

# Profiles join after the first two rounds, when the head is close enough to search for.
PLANS = eval(os.environ.get("ROUNDS", """(
    Plan(),
    Plan(0.5, 1.7, 8, 0.005, 4),
    Plan(0.3, 2, 6, 0.004, 2),
    Plan(0.3, 2, 5, 0.003, 1.5, True),
    Plan(0.3, 2.5, 4, 0.002, 1, True),
)"""))
BEFORE_PROFILES = 2
LINING_UP = (Plan(), Plan(outline_m=0.004, tolerance=4))

Progress = Callable[[float, str], None]


def _starts_posed(view: View) -> bool:
    return view.pose is not None and (bool(view.observation.photo.pins) or not is_profile(view.pose.camera))


def fit_views(
    space: ShapeSpace,
    shape: np.ndarray,
    views: dict[int, View],
    settings: Settings,
    plans: Sequence[Plan],
    progress: Progress = lambda fraction, message: None,
) -> tuple[State, dict[int, View], list[Term]]:
    """The last state; the views that it holds, in its order; and the last round's terms."""
    used = {key: view for key, view in views.items() if _starts_posed(view)}
    used = used or {key: view for key, view in views.items() if view.pose}
    state = State.start(space, shape, tuple(view.pose for view in used.values() if view.pose))
    terms: list[Term] = []
    for number, plan in enumerate(plans):
        progress(number / len(plans), "Refining the head against all the photos")
        if number == min(BEFORE_PROFILES, len(plans) - 1):
            rest = [key for key in views if key not in used]
            for key, view in zip(rest, each(lambda key, head=state: place(head, views[key]), rest)):  # type: ignore[misc]
                if view and view.pose:
                    used[key], state = view, replace(state, poses=(*state.poses, view.pose))
        if plan.detail and state.space is identity_space(space.model):
            state = replace(State.start(detail_space(space.model), state.shape, state.poses), common=state.common)
        state, terms = run_round(state, list(used.values()), settings, plan)
    return state, used, terms


def _nearest_identity(model: MorphableModel, vertices: np.ndarray) -> np.ndarray:
    modes = model.identity[:, ::7].reshape(len(model.identity), -1).astype(float)
    return np.linalg.solve(modes @ modes.T + 1e-6 * np.eye(len(modes)), modes @ (vertices - model.mean)[::7].ravel())


def _poses_on(model: MorphableModel, vertices: np.ndarray, views: dict[int, View], settings: Settings) -> dict[int, Pose]:
    state, used, _ = fit_views(fixed_space(model, vertices), np.zeros(0), views, settings, LINING_UP)
    return dict(zip(used, state.poses))


def _finish(
    model: MorphableModel,
    vertices: np.ndarray,
    poses: dict[int, Pose],
    sureness: np.ndarray,
    views: Sequence[View | None],
    merged: Merged,
    settings: Settings,
) -> Head:
    shaping = {key: view for key, view in enumerate(views) if view and key in poses and view.observation.photo.for_shape}
    if settings.eye_distance_mm:
        scale = settings.eye_distance_mm / 1000 / eye_distance(model, vertices)
    else:
        cameras = [(view.observation, poses[key].camera) for key, view in shaping.items()]
        scale = life_size(model, vertices, cameras, settings.landmarker)
    scaled = {
        key: replace(pose, camera=replace(pose.camera, translation=scale * pose.camera.translation))
        for key, pose in poses.items()
    }
    return Head(
        close_lips(model, (scale * vertices).astype(np.float32)),
        merged.colours,
        tuple(scaled.get(key) for key in range(len(views))),
        sureness,
        advice(model, [poses[key] for key in shaping]),
    )


def line_up(model: MorphableModel, views: Sequence[View | None], merged: Merged, settings: Settings) -> Head:
    """The merged head as it is, with a camera and an expression for each photo."""
    given = {key: view for key, view in enumerate(views) if view}
    poses = _poses_on(model, merged.vertices, given, settings)
    posed = {key: replace(view, pose=poses[key]) for key, view in given.items() if key in poses and (merged.weights[key] > 0).any()}
    shape = _nearest_identity(model, merged.vertices)
    state, _, terms = fit_views(identity_space(model), shape, posed, settings, [Plan(steps=1)])
    return _finish(model, merged.vertices, poses, confidence(state, terms), views, merged, settings)


def refine(
    model: MorphableModel, views: Sequence[View | None], merged: Merged, settings: Settings, progress: Progress
) -> Head:
    """The `full` method starts from the merged head, and `joint` from the mean."""
    given = {key: view for key, view in enumerate(views) if view}
    shaping = {key: view for key, view in given.items() if view.observation.photo.for_shape}
    shape = _nearest_identity(model, merged.vertices) if settings.method == "full" else np.zeros(0)
    state, used, terms = fit_views(identity_space(model), shape, shaping, settings, PLANS, progress)
    poses = dict(zip(used, state.poses))
    if others := {key: view for key, view in given.items() if key not in shaping}:
        guide, view = next(iter(used.items()))  # profiles need one posed view beside them
        poses = _poses_on(model, state.neutral, {guide: replace(view, pose=poses[guide]), **others}, settings) | poses
    return _finish(model, state.neutral, poses, confidence(state, terms), views, merged, settings)

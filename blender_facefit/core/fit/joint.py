"""One head fitted to all the photos at once, coarse to fine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..geometry.camera import Camera, focal_in_mm
from ..geometry.mesh import similarity
from ..merge.ranking import default_thresholds
from ..model.morphable import MorphableModel, Segment
from ..model.openings import close_lips, seat_teeth
from ..solve.solver import Term
from ..solve.space import ShapeSpace, fixed_space, identity_space
from ..solve.state import State
from ..system.parallel import each
from ..system.progress import Step, part, quietly
from ..values.job import Settings
from ..values.results import Head, Merged, Pose
from .detail import detail_space
from .finish.advice import advice, filled_in
from .finish.blendshapes import BlendshapeSolver
from .finish.confidence import confidence
from .finish.lids import fit_lids
from .finish.rest import unsmirk
from .finish.scale import eye_distance, life_size
from .hair import bare_skin
from .markings import markings_of
from .profile import place
from .rounds import Evidence, Plan, View, run_round
from .terms.smile import all_smiling, relaxed

# Profiles join after the first two rounds, when the head is close enough to search for. The first matches have to
# reach far: no landmark holds the forehead or the cheeks, which can start far off.
PLANS = (
    Plan(landmarks=0.2),
    Plan(landmarks=0.1, outline_m=0.005, tolerance=4, zoom=1.7, reach=12, shading=True, steps=4),
    Plan(landmarks=0.06, outline_m=0.004, tolerance=2, zoom=2, reach=9, shading=True, steps=4),
    Plan(landmarks=0.06, outline_m=0.003, tolerance=1.5, zoom=2, reach=6, shading=True, detail=True, steps=4),
    Plan(landmarks=0.06, outline_m=0.002, tolerance=1, zoom=2.5, reach=4, shading=True, detail=True, steps=3),
)
BEFORE_PROFILES = 2
LINING_UP = (Plan(landmarks=0.2), Plan(landmarks=0.2, outline_m=0.004, tolerance=4))
MEASURING = (Plan(landmarks=0.2, steps=1),)  # only to learn how sure a merged head is
FAILED_SEGMENTS = 2  # with so many over their thresholds, the whole fit is taken to be bad
VERTEX_STEP = 7  # every seventh vertex is enough to find a head's coefficients


class Fitted(NamedTuple):
    state: State
    views: dict[int, View]  # those that the state holds, in its order
    terms: list[Term]  # of the last round
    bare: np.ndarray  # (V,) 0 under hair
    evidence: Evidence  # of the last round


def _with_closed_lips(state: State) -> State:
    """The modes leave the lips a little ajar. Closing them before the last round lets the rest of the mouth adapt."""
    space = state.space
    return replace(
        state, space=replace(space, mean=space.mean + close_lips(space.model, state.neutral) - state.neutral)
    )


def fit_views(
    space: ShapeSpace,
    shape: np.ndarray,
    views: dict[int, View],
    settings: Settings,
    plans: Sequence[Plan],
    progress: Step = quietly,
) -> Fitted:
    used = {key: view for key, view in views.items() if view.pose and not view.doubtful}
    used = used or {key: view for key, view in views.items() if view.pose}
    state = State.start(space, shape, tuple(view.pose for view in used.values() if view.pose))
    bare = np.ones(len(space.mean))
    for number, plan in enumerate(plans):
        step = part(progress, number / len(plans), (number + 1) / len(plans))
        if number == 1:  # the first round is by landmarks alone
            bare = bare_skin(state, [view.observation.crop for view in used.values()])
        rest = [key for key in views if key not in used]
        if rest and number == min(BEFORE_PROFILES, len(plans) - 1):
            known = markings_of(state, [view.observation for view in used.values()])
            sizes = (view.observation.size for view in used.values())
            lenses = {size: focal_in_mm(pose.camera.focal, size) for size, pose in zip(sizes, state.poses)}
            placed = each(partial(place, state, known, bare, lenses), [views[key] for key in rest], part(step, 0, 0.3))
            for key, view in zip(rest, placed):
                if view and view.pose:
                    used[key], state = view, replace(state, poses=(*state.poses, view.pose))
            if used.keys() & rest:  # they need the wide search that the others have had
                wide = plans[number - 1]
                state = run_round(state, list(used.values()), settings, wide, bare, part(step, 0.3, 0.6))[0]
            step = part(step, 0.6, 1)
        if plan.detail and state.space is identity_space(space.model):
            state = replace(State.start(detail_space(space.model), state.shape, state.poses), common=state.common)
        if plan.detail and number == len(plans) - 1:
            state = _with_closed_lips(state)
        state, terms, evidence = run_round(state, list(used.values()), settings, plan, bare, step)
    return Fitted(state, used, terms, bare, evidence)


def _nearest_identity(model: MorphableModel, vertices: np.ndarray) -> np.ndarray:
    modes = model.identity[:, ::VERTEX_STEP].reshape(len(model.identity), -1).astype(float)
    return np.linalg.solve(
        modes @ modes.T + 1e-6 * np.eye(len(modes)), modes @ (vertices - model.mean)[::VERTEX_STEP].ravel()
    )


def _poses_on(
    model: MorphableModel, vertices: np.ndarray, views: dict[int, View], settings: Settings, progress: Step = quietly
) -> dict[int, Pose]:
    state, used, *_ = fit_views(fixed_space(model, vertices), np.zeros(0), views, settings, LINING_UP, progress)
    return dict(zip(used, state.poses))


def _restarted(model: MorphableModel, views: dict[int, View], merged: Merged, settings: Settings) -> dict[int, View]:
    """A fit that failed its rating has a wrong lens, turn and expression too, and they would bend the head before the
    pixels could correct them. Such a photo starts from the good photos' values, lined up on the merged head."""
    failed = merged.quality["normal"][:, : len(Segment)] > default_thresholds(model)
    posed = {key: (view, view.pose) for key, view in views.items() if view.pose and not view.doubtful}
    bad = {
        key
        for key, (view, _) in posed.items()
        if (failed[key] & ~view.kept).sum() >= FAILED_SEGMENTS and not view.observation.pins
    }
    good = [pair for key, pair in posed.items() if key not in bad]
    if not (bad and good):
        return views
    expression = np.median([pose.expression for _, pose in good], axis=0)
    lens = np.median([pose.camera.focal / np.hypot(*view.observation.size) for view, pose in good])
    starts = {key: view for key, (view, _) in posed.items()}
    for key in bad:
        seen, camera = views[key].observation, posed[key][1].camera
        if not (seen.exif_focal_mm or seen.photo.focal_mm):
            zoom = lens * np.hypot(*seen.size) / camera.focal
            camera = replace(camera, focal=zoom * camera.focal, translation=camera.translation * [1, 1, zoom])
        starts[key] = replace(views[key], pose=Pose(camera, expression))
    poses = _poses_on(model, merged.vertices, starts, settings)
    return views | {key: replace(views[key], pose=poses[key]) for key in bad}


def enlarged(pose: Pose, scale: float) -> Pose:
    """For a head that is so many times as large."""
    return replace(pose, camera=replace(pose.camera, translation=scale * pose.camera.translation))


def _laid_on(
    model: MorphableModel, merged: Merged, vertices: np.ndarray, poses: dict[int, Pose]
) -> tuple[np.ndarray, dict[int, Pose]]:
    """The head at the merged face's size and place, with cameras that see it as before. Pixels say nothing of either,
    and a smaller head makes every detail and pin cheaper under the prior, so the joint fit drifts."""
    face = model.regions["face"] > 0.5
    scale, rotation, shift = similarity(vertices[face].astype(float), merged.vertices[face].astype(float))

    def following(camera: Camera) -> Camera:
        turned = camera.rotation @ rotation.T
        return replace(camera, rotation=turned, translation=scale * camera.translation - turned @ shift)

    moved = {key: replace(pose, camera=following(pose.camera)) for key, pose in poses.items()}
    return scale * vertices @ rotation.T + shift, moved


def _finish(
    model: MorphableModel,
    vertices: np.ndarray,
    poses: dict[int, Pose],
    sureness: np.ndarray,
    views: Sequence[View | None],
    merged: Merged,
    settings: Settings,
) -> Head:
    shaping = {
        key: view for key, view in enumerate(views) if view and key in poses and view.observation.photo.for_shape
    }
    if settings.eye_distance_mm:
        scale = settings.eye_distance_mm / 1000 / eye_distance(model, vertices)
    else:
        cameras = [(view.observation, poses[key].camera) for key, view in shaping.items()]
        scale = life_size(model, vertices, cameras, settings.landmarker)
    scaled = {key: enlarged(pose, scale) for key, pose in poses.items()}
    neutral = seat_teeth(model, close_lips(model, (scale * vertices).astype(np.float32)))
    blendshapes = BlendshapeSolver(model, neutral)
    posed = {
        key: (view.observation, blendshapes(view.observation, scaled[key]))
        for key, view in enumerate(views)
        if view and key in scaled
    }
    views_of_shape = [posed[key] for key in shaping]
    filled = filled_in(model, neutral, views_of_shape)
    return Head(
        neutral,
        merged.colours,
        tuple(posed[key][1] if key in posed else None for key in range(len(views))),
        sureness,
        advice(model, filled, views_of_shape),
        filled,
    )


def line_up(
    model: MorphableModel, views: Sequence[View | None], merged: Merged, settings: Settings, progress: Step
) -> Head:
    """The merged head as it is, with a camera and an expression for each photo."""
    given = {key: view for key, view in enumerate(views) if view}
    poses = _poses_on(model, merged.vertices, given, settings, progress)
    posed = {
        key: replace(view, pose=poses[key], doubtful=False)
        for key, view in given.items()
        if key in poses and (merged.weights[key] > 0).any()
    }
    shape = _nearest_identity(model, merged.vertices)
    state, _, terms, *_ = fit_views(identity_space(model), shape, posed, settings, MEASURING)
    return _finish(model, merged.vertices, poses, confidence(state, terms), views, merged, settings)


def refine(
    model: MorphableModel,
    views: Sequence[View | None],
    merged: Merged,
    settings: Settings,
    progress: Step,
    plans: Sequence[Plan] = PLANS,
) -> Fitted:
    """The `full` method starts from the merged head, and `joint` from the mean."""
    shaping = {key: view for key, view in enumerate(views) if view and view.observation.photo.for_shape}
    shape = np.zeros(0)
    if settings.method == "full":
        shape, shaping = _nearest_identity(model, merged.vertices), _restarted(model, shaping, merged, settings)
    return fit_views(identity_space(model), shape, shaping, settings, plans, progress)


def head_of(
    fitted: Fitted, sureness: np.ndarray, views: Sequence[View | None], merged: Merged, settings: Settings
) -> Head:
    """The refined head at rest and at life size, lined up on the photos that had no say in it too."""
    state, used, model = fitted.state, fitted.views, fitted.state.space.model
    smiling = all_smiling(view.observation for view in used.values())
    unsmiling = relaxed(state, smiling)
    if unsmiling is not None:  # the expressions then take up what the shape gave away
        at_rest = State.start(fixed_space(model, state.space.vertices(unsmiling)), np.zeros(0), state.poses)
        state = run_round(at_rest, list(used.values()), settings, LINING_UP[-1], fitted.bare)[0]
    poses = dict(zip(used, state.poses))
    if others := {key: view for key, view in enumerate(views) if view and not view.observation.photo.for_shape}:
        guide, view = next(iter(used.items()))  # profiles need one posed view beside them
        poses = (
            _poses_on(
                model, state.neutral, {guide: replace(view, pose=poses[guide], doubtful=False), **others}, settings
            )
            | poses
        )
    vertices = fit_lids(model, state.neutral, [(view.observation, poses[key]) for key, view in used.items()])
    if not any(view.observation.pins for view in used.values()):  # pins hold the pose as it is
        vertices = unsmirk(model, vertices, smiling)
    return _finish(model, *_laid_on(model, merged, vertices, poses), sureness, views, merged, settings)

"""One head fitted to all the photos at once, coarse to fine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..geometry.camera import is_steep, pixels_per_metre
from ..merge.ranking import default_thresholds
from ..model import rig
from ..model.morphable import MorphableModel, Segment
from ..model.openings import close_lips
from ..solve.space import ShapeSpace, fixed_space, identity_space
from ..solve.state import State
from ..system.parallel import each
from ..system.progress import Step, part, quietly
from ..values.job import Settings
from ..values.observation import Observation
from ..values.results import Merged, ModelPose, PhotoFit, Pose
from .detail import detail_space
from .hair import bare_skin
from .lens import lens_blocks, with_shared_lenses
from .markings import markings_of
from .profile import place, shows_one_eye
from .rounds import Fitted, Plan, View, buffers_of, run_round
from .single import is_doubtful
from .terms.landmarks import pins_are_far

# The first matches have to reach far, because no landmark holds the forehead or the cheeks.
PLANS = (
    Plan(landmarks=0.2),
    Plan(landmarks=0.1, outline_m=0.005, tolerance=6, zoom=1.3, reach=12, shading=True),
    Plan(landmarks=0.06, outline_m=0.004, tolerance=2, zoom=1.7, reach=10, shading=True, detail=True),
    Plan(landmarks=0.06, outline_m=0.003, tolerance=1.5, zoom=2, reach=6, shading=True, detail=True),
    Plan(landmarks=0.06, outline_m=0.002, tolerance=1, zoom=2.5, reach=4, shading=True, detail=True),
)
BEFORE_PROFILES = 2  # After so many rounds, the head is close enough to be searched for in a profile.
LINING_UP = (Plan(landmarks=0.2), Plan(landmarks=0.2, outline_m=0.004, tolerance=4))
FAILED_SEGMENTS = 2  # With so many segments over their thresholds, a photo's whole fit is taken to be bad.
VERTEX_STEP = 7  # Every seventh vertex is enough to find a head's coefficients.


def views_of(
    model: MorphableModel,
    observations: Sequence[Observation | None],
    fits: Sequence[PhotoFit | None],
    merged: Merged,
    settings: Settings,
    start_poses: Mapping[int, Pose],
) -> dict[int, View]:
    """Build each photo's view. It starts from the photo's fit, or the artist's pose if pinned and not well fitted."""
    views, face = {}, model.regions["face"]
    for key, (seen, fit) in enumerate(zip(observations, fits)):
        if not (seen and (seen.photo.for_shape or seen.photo.for_texture)):
            continue
        pose, doubtful = None, False
        if seen.pins and key in start_poses and (not fit or is_doubtful(fit)):
            pose = rig.model_pose(model, start_poses[key])
        elif fit:
            pose = replace(fit.pose, camera=fit.pose.camera.following(model.shape(fit.identity), model.mean, face))
            if not seen.pins:
                doubtful = is_steep(fit.pose.camera) or (is_doubtful(fit) and shows_one_eye(seen.crop))
                seen = seen if fit.landmarks_used.any() else replace(seen, landmarks=None)
        views[key] = View(seen, pose, (merged.ranks[key] >= 0) | (settings.method == "joint"), doubtful)
    return views


def _start(
    space: ShapeSpace,
    shape: np.ndarray,
    smile: np.ndarray,
    views: Sequence[View],
    poses: Sequence[ModelPose],
    same_camera: bool,
) -> State:
    observations = [view.observation for view in views]
    lenses = lens_blocks(observations, [pixels_per_metre(pose.camera) for pose in poses], same_camera)
    cameras = with_shared_lenses([pose.camera for pose in poses], observations, lenses)
    return State.start(space, cameras, [pose.expression for pose in poses], shape, lenses, smile)


def _with_closed_lips(space: ShapeSpace, neutral: np.ndarray) -> ShapeSpace:
    """The modes leave the lips a little ajar. Closing them before the last round lets the rest of the mouth adapt."""
    return replace(space, mean=space.mean + close_lips(space.model, neutral) - neutral)


def fit_views(
    space: ShapeSpace,
    shape: np.ndarray,
    views: Mapping[int, View],
    settings: Settings,
    plans: Sequence[Plan],
    progress: Step = quietly,
) -> Fitted:
    """Run one round per plan. Views with a missing or doubtful pose join after the profile search places them."""
    used = {key: view for key, view in views.items() if view.pose and not view.doubtful}
    used = used or {key: view for key, view in views.items() if view.pose}
    poses = [view.pose for view in used.values() if view.pose]
    state = _start(space, shape, np.zeros(0), [*used.values()], poses, settings.same_camera)
    bare = np.ones(len(space.mean))
    for number, plan in enumerate(plans):
        step, poses = part(progress, number / len(plans), (number + 1) / len(plans)), state.poses
        observations, rest = [view.observation for view in used.values()], [key for key in views if key not in used]
        buffers = buffers_of(state)
        if number == 1:  # The first round goes by landmarks alone.
            bare = bare_skin(buffers, [seen.crop for seen in observations])
        if rest and number == min(BEFORE_PROFILES, len(plans) - 1):
            search = partial(place, state, observations, markings_of(buffers, observations), bare)
            for key, view in zip(rest, each(search, [views[key] for key in rest], part(step, 0, 0.4))):
                if view and view.pose:
                    used[key], poses = view, [*poses, view.pose]
            step = part(step, 0.4, 1)
        if plan.detail:
            space = detail_space(space.model)
            space = _with_closed_lips(space, state.neutral) if number == len(plans) - 1 else space
        state = _start(space, state.shape, state.smile, [*used.values()], poses, settings.same_camera)
        state, evidence = run_round(state, [*used.values()], settings, plan, bare, buffers, step)
    return Fitted(state, used, evidence, bare)


def line_up(
    model: MorphableModel, vertices: np.ndarray, views: Mapping[int, View], settings: Settings, progress: Step = quietly
) -> Fitted:
    """Fit a camera and an expression for each view, with the head's shape held fixed."""
    return fit_views(fixed_space(model, vertices), np.zeros(0), views, settings, LINING_UP, progress)


def nearest_identity(model: MorphableModel, vertices: np.ndarray) -> np.ndarray:
    modes = model.identity[:, ::VERTEX_STEP].reshape(len(model.identity), -1).astype(float)
    offsets = (vertices - model.mean)[::VERTEX_STEP].ravel()
    return np.linalg.solve(modes @ modes.T + 1e-6 * np.eye(len(modes)), modes @ offsets)


def _restarted(
    model: MorphableModel, shape: np.ndarray, views: dict[int, View], merged: Merged, settings: Settings
) -> dict[int, View]:
    """Restart the photos whose fits failed their rating from the good photos' median expression, aligned to the merged
    shape. Their wrong pose and expression would otherwise distort the head before the pixels corrected them."""
    failed = merged.quality["normal"][:, : len(Segment)] > default_thresholds(model)
    posed = {key: view.pose for key, view in views.items() if view.pose and not view.doubtful}
    failing = [key for key in posed if (failed[key] & ~views[key].kept).sum() >= FAILED_SEGMENTS]
    bad = [key for key in failing if not views[key].observation.pins]
    good = [key for key in posed if key not in bad]
    if not (bad and good):
        return views
    expression = np.median([posed[key].expression for key in good], axis=0)
    # In such a photo a segment passes by luck, so it keeps only those that the artist has forced in.
    views = views | {key: replace(views[key], kept=views[key].kept & failed[key]) for key in bad}
    starts = {key: replace(views[key], pose=replace(posed[key], expression=expression)) for key in bad}
    poses = line_up(model, identity_space(model).vertices(shape), starts, settings).poses
    return views | {key: replace(views[key], pose=poses[key]) for key in bad}


def _with_guiding_pins(
    model: MorphableModel, shape: np.ndarray, views: dict[int, View], settings: Settings
) -> dict[int, View]:
    """Keep pins only in photos that their landmarks do not place, where they guide the correspondence search. The other
    pins are met afterwards by `refit.with_pins`, so that they move only the face."""
    pinned = {
        key: view for key, view in views.items() if view.observation.pins and view.observation.landmarks is not None
    }
    unpinned = {key: view.pinned(()) for key, view in pinned.items() if view.pose and not is_steep(view.pose.camera)}
    if not unpinned:
        return views
    rough = fit_views(identity_space(model), shape, unpinned, settings, PLANS[:1])
    far = {key for index, key in enumerate(rough.views) if pins_are_far(rough.state, index, views[key].observation)}
    return views | {key: view for key, view in unpinned.items() if key not in far}


def refine(
    model: MorphableModel,
    views: Mapping[int, View],
    merged: Merged,
    settings: Settings,
    progress: Step = quietly,
    plans: Sequence[Plan] = PLANS,
) -> Fitted:
    """Run the joint fit. The `full` method starts from the merged head, and `joint` from the mean."""
    shape, shaping = np.zeros(0), {key: view for key, view in views.items() if view.observation.photo.for_shape}
    if settings.method == "full":
        shape = nearest_identity(model, merged.vertices)
        shaping = _restarted(model, shape, shaping, merged, settings)
    shaping = _with_guiding_pins(model, shape, shaping, settings)
    return fit_views(identity_space(model), shape, shaping, settings, plans, progress)

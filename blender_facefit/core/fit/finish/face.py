"""The face at rest and at life size, with a camera and shape-key weights for each photo."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...model.morphable import MorphableModel
from ...model.openings import close_lips, seat_teeth
from ...solve.space import fixed_space, identity_space, likely_scale
from ...solve.state import State
from ...system.progress import Step, quietly
from ...values.job import Settings
from ...values.results import Head, Merged, ModelPose
from ..joint import LINING_UP, fit_views, line_up, nearest_identity
from ..refit import with_pins
from ..rounds import Fitted, View, run_round
from ..terms.smile import all_smiling, relaxed
from .advice import advice, filled_in
from .blendshapes import BlendshapeSolver
from .confidence import confidence
from .lids import fit_lids
from .rest import unsmirk
from .scale import eye_distance, life_size


def merged_face(
    model: MorphableModel, views: Mapping[int, View], merged: Merged, settings: Settings, progress: Step = quietly
) -> Head:
    """Finish the merged head without refining its shape, and align it to every photo."""
    face = model.regions["face"]
    starts = {key: view.carried(model.mean, merged.vertices, face) for key, view in views.items()}
    lined_up = line_up(model, merged.vertices, starts, settings, progress)
    poses, shape = lined_up.poses, nearest_identity(model, merged.vertices)
    # One round of landmark fitting gives the covariance for the merged head's confidence.
    merging = {key: replace(views[key], pose=poses[key], doubtful=False) for key in poses if merged.weights[key].any()}
    merging = {key: view.carried(merged.vertices, model.mean, face) for key, view in merging.items()}
    measured = fit_views(identity_space(model), shape, merging, settings, LINING_UP[:1])
    shaping = [(seen, poses[key].camera) for key in poses if (seen := views[key].observation).photo.for_shape]
    scale = life_size(model, merged.vertices, shaping, settings.landmarker, 1)
    return _finish(model, merged.vertices, scale, poses, confidence(measured, settings), views, merged, settings)


def refined_face(
    fitted: Fitted, views: Mapping[int, View], merged: Merged, settings: Settings, sureness: np.ndarray
) -> Head:
    """Finish the joint fit: meet the pins of `views`, and also align the photos that did not shape the head."""
    model, free = fitted.state.space.model, fitted.state
    used = {key: view.pinned(views[key].observation.pins) for key, view in fitted.views.items()}
    observations = [view.observation for view in used.values()]
    expected = likely_scale(model, free.shape)
    scale = life_size(model, free.neutral, list(zip(observations, free.cameras)), settings.landmarker, expected)
    state, smiling = with_pins(fitted, dict(zip(used, observations)), settings), all_smiling(observations)
    if (unsmiling := relaxed(state, smiling)) is not None:  # The expressions then take up what the shape gave away.
        at_rest = State.posed(fixed_space(model, state.space.vertices(unsmiling)), state.poses, lenses=state.lenses)
        state = run_round(at_rest, [*used.values()], settings, LINING_UP[-1], fitted.bare)[0]
    poses = dict(zip(used, state.poses))
    if others := {key: view for key, view in views.items() if not view.observation.photo.for_shape}:
        guide, view = next(iter(used.items()))  # Profiles need one posed view beside them.
        others[guide] = replace(view, pose=poses[guide], doubtful=False)
        poses = line_up(model, state.neutral, others, settings).poses | poses
    vertices = fit_lids(model, state.neutral, list(zip(observations, state.cameras)))
    if not any(seen.pins for seen in observations):  # Pins hold the mouth where it is.
        vertices = unsmirk(model, vertices, smiling)
    return _finish(model, vertices, scale, poses, sureness, views, merged, settings)


def _finish(
    model: MorphableModel,
    vertices: np.ndarray,
    scale: float,
    poses: Mapping[int, ModelPose],
    sureness: np.ndarray,
    views: Mapping[int, View],
    merged: Merged,
    settings: Settings,
) -> Head:
    if settings.eye_distance_mm:
        scale = settings.eye_distance_mm / 1000 / eye_distance(model, vertices)
    neutral = seat_teeth(model, close_lips(model, (scale * vertices).astype(np.float32)))
    blendshapes = BlendshapeSolver(model, neutral)
    posed = {}
    for key, pose in sorted(poses.items()):
        camera = replace(pose.camera, translation=scale * pose.camera.translation)
        posed[key] = blendshapes(views[key].observation, replace(pose, camera=camera))
    shaping = [(seen, posed[key]) for key in posed if (seen := views[key].observation).photo.for_shape]
    filled, by_photo = filled_in(model, neutral, shaping), tuple(map(posed.get, range(len(merged.ranks))))
    return Head(neutral, merged.colours, by_photo, sureness, advice(model, filled, shaping), filled)

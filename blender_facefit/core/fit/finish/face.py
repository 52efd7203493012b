"""The face at rest and at life size, with a camera and shape-key weights for each photo."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...model.morphable import MorphableModel
from ...model.openings import close_lips
from ...model.teeth import seat_teeth
from ...solve.space import identity_space, likely_scale
from ...solve.state import State
from ...system.progress import Step, quietly
from ...values.job import Settings
from ...values.observation import Observation
from ...values.results import Head, Merged, ModelPose
from ..joint import LINING_UP, fit_views, line_up, nearest_identity
from ..refit import with_pins
from ..rounds import Fitted, View
from .advice import advice, filled_in
from .bite import fit_bite
from .blendshapes import BlendshapeSolver
from .confidence import confidence
from .folds import smile_folds
from .lids import fit_lids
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
    smile = _own_smile(lined_up.state, [view.observation for view in lined_up.views.values()])
    return _finish(model, merged.vertices, smile, scale, poses, confidence(measured, settings), views, merged, settings)


def refined_face(
    fitted: Fitted, views: Mapping[int, View], merged: Merged, settings: Settings, sureness: np.ndarray
) -> Head:
    """Finish the joint fit: meet the pins of `views`, and also align the photos that did not shape the head."""
    model, free = fitted.state.space.model, fitted.state
    used = {key: view.pinned(views[key].observation.pins) for key, view in fitted.views.items()}
    observations = [view.observation for view in used.values()]
    expected = likely_scale(model, free.shape)
    scale = life_size(model, free.neutral, list(zip(observations, free.cameras)), settings.landmarker, expected)
    state = with_pins(fitted, dict(zip(used, observations)), settings)
    poses = dict(zip(used, state.poses))
    if others := {key: view for key, view in views.items() if not view.observation.photo.for_shape}:
        guide, view = next(iter(used.items()))  # Profiles need one posed view beside them.
        others[guide] = replace(view, pose=poses[guide], doubtful=False)
        poses = line_up(model, state.neutral, others, settings).poses | poses
    vertices = fit_lids(state, [*used.values()])
    return _finish(model, vertices, _own_smile(state, observations), scale, poses, sureness, views, merged, settings)


def _own_smile(state: State, observations: Sequence[Observation]) -> np.ndarray | None:
    """Return the person's (V, 3) correction to the smile keys, or None if no photo shows them smiling."""
    if not state.smile_size:
        return None
    model = state.space.model
    smiles = state.deformations[:, model.smile_keys].mean(1)
    return state.own_smile + smile_folds(model, list(zip(observations, state.cameras, state.meshes, smiles)))


def _finish(
    model: MorphableModel,
    vertices: np.ndarray,
    smile: np.ndarray | None,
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
    smile = None if smile is None else np.float32(scale) * smile
    blendshapes = BlendshapeSolver(model, neutral, smile, settings.landmarker)
    posed = {}
    for key, pose in sorted(poses.items()):
        camera = replace(pose.camera, translation=scale * pose.camera.translation)
        posed[key] = blendshapes(views[key].observation, replace(pose, camera=camera))
    shaping = [(seen, posed[key]) for key in posed if (seen := views[key].observation).photo.for_shape]
    neutral = seat_teeth(model, neutral, fit_bite(model, neutral, shaping))
    filled, by_photo = filled_in(model, neutral, shaping), tuple(map(posed.get, range(len(merged.ranks))))
    return Head(neutral, merged.colours, by_photo, sureness, advice(model, filled, shaping), filled, smile=smile)

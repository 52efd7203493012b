"""The incremental refit: pins are met by solving a fit's evidence again, since gathering it is most of a fit's time."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from ..geometry.camera import Camera
from ..model.morphable import MorphableModel
from ..solve.solver import Jacobian, solve
from ..solve.state import LinearTerm, State
from ..values.job import Settings
from ..values.observation import Observation
from ..values.results import Hair, Head
from .reach import ANCHOR_M, reach_of
from .rounds import Fitted, objective
from .terms.landmarks import pins_are_far

ROOTS = 8  # A vertex of the hair follows the mean move of so many of the head's vertices.


def _anchors(state: State) -> LinearTerm:
    space, rows = state.space, reach_of(state.space.model).anchors
    moves = space.basis.reshape(-1, 3, space.size)[rows].reshape(-1, space.size).astype(float)
    return LinearTerm(Jacobian(moves / ANCHOR_M, (state.shape_block,)).squared(None), state.values)


def with_pins(fitted: Fitted, observations: Mapping[int, Observation], settings: Settings) -> State:
    """Solve the fit again with the pins. It always starts from the same fit, so the order of drags is irrelevant."""
    state, pinned = fitted.state, [observations[key] for key in fitted.views]
    if not any(seen.pins for seen in pinned):
        return state
    return solve(state, [*objective(state, fitted.evidence, pinned, settings), _anchors(state)])


def can_refit(fitted: Fitted, observations: Mapping[int, Observation]) -> bool:
    """Return whether the fit's correspondences still hold under the pins of `observations`, the shaping photos."""
    if any(seen.pins and key not in fitted.views for key, seen in observations.items()):
        return False
    for index, (key, view) in enumerate(fitted.views.items()):
        now = observations[key]
        before, after = ({(pin.triangle, pin.weights) for pin in seen.pins} for seen in (view.observation, now))
        # Correspondences found while a pin deformed the head would keep that deformation after the pin's removal.
        if before - after or pins_are_far(fitted.state, index, now):
            return False
    return True


def with_outer_parts(
    model: MorphableModel, face: Head, last_face: Head, last_whole: Head, observations: Mapping[int, Observation]
) -> Head:
    """Give a new face the last fit's ears, skull and neck, and that fit's corrections to the unpinned cameras."""
    poses = list(face.poses)
    for key, seen in observations.items():
        pose, before, after = poses[key], last_face.poses[key], last_whole.poses[key]
        if pose and before and after and not seen.pins:
            poses[key] = replace(pose, camera=_moved(pose.camera, before.camera, after.camera))
    vertices = last_whole.vertices + (1 - reach_of(model).outer[:, None]) * (face.vertices - last_face.vertices)
    return replace(face, vertices=vertices.astype(np.float32), poses=tuple(poses), confidence=last_whole.confidence)


def _moved(camera: Camera, before: Camera, after: Camera) -> Camera:
    rotation = after.rotation @ before.rotation.T @ camera.rotation
    return replace(camera, rotation=rotation, translation=camera.translation + after.translation - before.translation)


def hair_on(last: Head, vertices: np.ndarray) -> Hair | None:
    """The last head's hair, moved with the skin under it."""
    if (hair := last.hair) is None:
        return None
    roots = cKDTree(last.vertices).query(hair.vertices, ROOTS)[1]
    return replace(hair, vertices=hair.vertices + (vertices - last.vertices)[roots].mean(1))

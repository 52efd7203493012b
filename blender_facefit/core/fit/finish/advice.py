"""How sure the head is, and which photos would make it surer."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...geometry.camera import pixels_per_metre, yaw_degrees
from ...geometry.mesh import smoothstep, vertex_normals
from ...model.morphable import Part
from ...values.results import Pose
from ..reach import reach_of
from ..solve.solver import NormalEquations, Term
from ..solve.state import State

MEASURED_M, GUESSED_M = 0.0003, 0.0022  # standard deviations at which the confidence is 1 and 0
TURNED_DEG, PROFILE_DEG = 20, 70
PLAIN_SMILE = 0.5
SMALL_PIXELS_PER_M = 1200  # about 75 pixels between the eyes


def confidence(state: State, terms: Sequence[Term]) -> np.ndarray:
    """(V,) from how far the evidence leaves each vertex free to move along its normal, once the head's place and size
    are taken out."""
    model, size = state.space.model, state.space.size
    normals = vertex_normals(state.neutral, model.triangles).astype(np.float32)
    heights = np.einsum("vc,vcn->vn", normals, state.space.basis.reshape(len(normals), 3, size))
    points = state.neutral.astype(np.float32)
    rigid = np.c_[normals, np.cross(points, normals), (points * normals).sum(1)]
    weighted = rigid.T * (state.space.areas * reach_of(model).measured).astype(np.float32)
    heights -= rigid @ np.linalg.solve(weighted @ rigid, weighted @ heights)
    covariance = NormalEquations(state, terms).shared_covariance()[:size, :size].astype(np.float32)
    deviation = np.sqrt(np.einsum("vn,vn->v", heights @ covariance, heights).clip(0))
    hidden = np.isin(model.parts, [Part.TEETH, Part.TONGUE, Part.MOUTH, Part.SOCKET])
    # Past the face nothing is measured: what certainty the model gives there comes from its having few modes.
    measured = np.maximum(reach_of(model).measured, np.isin(model.parts, [Part.EYE_LEFT, Part.EYE_RIGHT])) * ~hidden
    return (measured * smoothstep(GUESSED_M, MEASURED_M, deviation)).astype(np.float32)


def advice(poses: Sequence[Pose], least_smile: float) -> tuple[str, ...]:
    yaws = np.array([yaw_degrees(pose.camera) for pose in poses])
    lines = []
    if np.abs(yaws).max() < TURNED_DEG:
        lines.append("No side view: the depth of the nose is a guess. Add a photo half turned to each side.")
    else:
        lines += [
            f"No photo shows the {side} cheek: add one with the head half turned that way."
            for side, sign in (("left", 1), ("right", -1))
            if (sign * yaws).max() < TURNED_DEG
        ]
        if np.abs(yaws).max() < PROFILE_DEG:
            lines.append("A true profile photo would make the nose, lips and chin more exact.")
    if np.abs(yaws).min() > TURNED_DEG:
        lines.append("No photo from the front: the width of the face is uncertain.")
    if least_smile > PLAIN_SMILE:
        lines.append("Every photo is smiling: one with a relaxed face would make the mouth and cheeks more exact.")
    if max(pixels_per_metre(pose.camera) for pose in poses) < SMALL_PIXELS_PER_M:
        lines.append("The face is small in every photo: closer or larger ones would show more of its shape.")
    return tuple(lines)

"""How sure the head is."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...geometry.mesh import smoothstep, vertex_normals
from ...model.morphable import Part
from ...solve.solver import NormalEquations, Term
from ...solve.state import State
from ..reach import reach_of

MEASURED_M, GUESSED_M = 0.0003, 0.0022  # standard deviations at which the confidence is 1 and 0
BORDER_BIAS_M = 0.0008  # the error that all of a border in the segmentation shares


def _heights(state: State) -> tuple[np.ndarray, np.ndarray]:
    """(V, 3) normals, and (V, N) how far each mode moves the vertices along them."""
    normals = vertex_normals(state.neutral, state.space.model.triangles).astype(np.float32)
    return normals, np.einsum("vc,vcn->vn", normals, state.space.basis.reshape(len(normals), 3, state.space.size))


def _deviation(state: State, terms: Sequence[Term], heights: np.ndarray) -> np.ndarray:
    size = state.space.size
    covariance = NormalEquations(state, terms).shared_covariance()[:size, :size].astype(np.float32)
    return np.sqrt(np.einsum("vn,vn->v", heights @ covariance, heights).clip(0))


def confidence(state: State, terms: Sequence[Term]) -> np.ndarray:
    """(V,) for the face, from how far the evidence leaves each vertex free to move along its normal, once the head's
    place and size are taken out."""
    model, (normals, heights) = state.space.model, _heights(state)
    points = state.neutral.astype(np.float32)
    rigid = np.c_[normals, np.cross(points, normals), (points * normals).sum(1)]
    weighted = rigid.T * (state.space.areas * reach_of(model).measured).astype(np.float32)
    heights -= rigid @ np.linalg.solve(weighted @ rigid, weighted @ heights)
    hidden = np.isin(model.parts, [Part.TEETH, Part.TONGUE, Part.MOUTH, Part.SOCKET])
    # Past the face this fit measures nothing: what certainty the model gives there comes from its having few modes.
    measured = np.maximum(reach_of(model).measured, np.isin(model.parts, [Part.EYE_LEFT, Part.EYE_RIGHT])) * ~hidden
    return (measured * smoothstep(GUESSED_M, MEASURED_M, _deviation(state, terms, heights))).astype(np.float32)


def confidence_outside(state: State, terms: Sequence[Term], freedom: np.ndarray) -> np.ndarray:
    """(V,) for the ears, skull and neck. Beside the face they are held and not measured, so the deviation is scaled up
    by their `freedom`."""
    deviation = _deviation(state, terms, _heights(state)[1]) / freedom.clip(1e-3)
    return ((freedom > 0) * smoothstep(GUESSED_M, MEASURED_M, np.hypot(deviation, BORDER_BIAS_M))).astype(np.float32)

"""How sure the head is."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...geometry.mesh import smoothstep, vertex_normals
from ...model.morphable import Part
from ..reach import reach_of
from ..solve.solver import NormalEquations, Term
from ..solve.state import State

MEASURED_M, GUESSED_M = 0.0003, 0.0022  # standard deviations at which the confidence is 1 and 0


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

"""Per-vertex confidence, from the posterior covariance of the fit."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...geometry.mesh import smoothstep, vertex_normals
from ...model.morphable import Part
from ...solve.solver import NormalEquations, Term, evaluate
from ...solve.state import State
from ...values.job import Settings
from ..reach import reach_of
from ..rounds import Fitted, objective

MEASURED_M, GUESSED_M = 0.0003, 0.0022  # standard deviations at which the confidence is 1 and 0
BORDER_BIAS_M = 0.0008  # the error shared by all points on one segmentation border


def _deviation(state: State, terms: Sequence[Term[State]], wanted: np.ndarray) -> np.ndarray:
    """(V,) the posterior standard deviation of the `wanted` vertices along their normals, and 0 for the others."""
    space, deviation = state.space, np.zeros(len(wanted))
    normals = vertex_normals(state.neutral, space.model.triangles).astype(np.float32)
    heights = (normals[:, None] @ space.basis.reshape(len(normals), 3, space.size))[wanted, 0]
    covariance = NormalEquations(state, terms, evaluate(state, terms)).covariance(space.size).astype(np.float32)
    deviation[wanted] = np.sqrt(np.einsum("vn,vn->v", heights @ covariance, heights).clip(0))
    return deviation


def confidence(fitted: Fitted, settings: Settings) -> np.ndarray:
    """Return the face's (V,) confidence, from each vertex's posterior standard deviation along its normal."""
    state, model = fitted.state, fitted.state.space.model
    terms = objective(state, fitted.evidence, [view.observation for view in fitted.views.values()], settings)
    hidden = np.isin(model.parts, [Part.TEETH, Part.TONGUE, Part.MOUTH, Part.SOCKET])
    # This fit measures nothing beyond the face. Low variance there only reflects the model's small number of modes.
    measured = np.maximum(reach_of(model).measured, np.isin(model.parts, [Part.EYE_LEFT, Part.EYE_RIGHT])) * ~hidden
    return (measured * smoothstep(GUESSED_M, MEASURED_M, _deviation(state, terms, measured > 0))).astype(np.float32)


def confidence_outside(state: State, terms: Sequence[Term[State]], freedom: np.ndarray) -> np.ndarray:
    """Return the (V,) confidence of the ears, skull and neck. Near the face they are constrained rather than measured,
    so the deviation is divided by their `freedom`."""
    deviation = _deviation(state, terms, freedom > 0) / freedom.clip(1e-3)
    return ((freedom > 0) * smoothstep(GUESSED_M, MEASURED_M, np.hypot(deviation, BORDER_BIAS_M))).astype(np.float32)

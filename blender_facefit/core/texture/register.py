"""Warps the head's projection so that the lids and lips in the photo land on those of the mesh."""

from __future__ import annotations

import numpy as np

from ..geometry.mesh import smoothstep
from ..values.landmarks import EYE_RINGS, INNER_LIPS
from .shot import PIXEL_M, Shot
from .surface import Surface

EDGES = np.r_[EYE_RINGS.ravel(), INNER_LIPS]  # The outer lip edge is left out to keep the lips' own thickness.
EDGE_REACH_M = 0.005
EDGE_NOISE = 0.3  # the variance of a landmark's error, relative to that of the fitted head's error
UNKNOWN_MISFIT_M = 0.003


def onto_landmarks(surface: Surface, shot: Shot) -> tuple[np.ndarray, float]:
    """Return (V, 2) pixel offsets for the projected vertices, and the mean landmark error in metres.

    The offsets are a Gaussian process regression, over the head, of the errors at the edges of the eyes and lips."""
    model, moves = surface.model, np.zeros((len(shot.vertices), 2))
    if shot.landmarks is None:
        return moves, UNKNOWN_MISFIT_M
    marks = model.landmarks.at(shot.vertices, model.triangles)[EDGES]
    errors = shot.landmarks[EDGES] - shot.camera.project(marks)
    # Landmarks drift as the face turns away, the far side's first.
    way = shot.camera.position - marks
    turn = np.abs(np.arctan2(way[:, 0], way[:, 2]) - np.arctan2(marks[:, 0], 0.09))
    belief = smoothstep(1.2, 0.5, turn) * ~np.isin(EDGES, shot.observation.photo.disabled_landmarks)
    if shot.observation.pins or belief.sum() < 1:  # Pins take priority over landmarks.
        return moves, UNKNOWN_MISFIT_M

    def kernel(points: np.ndarray) -> np.ndarray:
        squares = (points**2).sum(1)[:, None] - 2 * points @ marks.T + (marks**2).sum(1)
        return np.exp(-0.5 * squares / EDGE_REACH_M**2) + np.exp(-0.5 * squares / (2.5 * EDGE_REACH_M) ** 2)

    near = np.flatnonzero(surface.from_face < 0.01)
    strengths = np.linalg.solve(kernel(marks) + np.diag(EDGE_NOISE / (belief**2 + 1e-4)), errors)
    moves[near] = kernel(shot.vertices[near]) @ strengths
    return moves, float(np.average(np.linalg.norm(errors, axis=1), weights=belief)) * PIXEL_M

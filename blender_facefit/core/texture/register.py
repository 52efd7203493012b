"""Nudges the head's projection so that the photo's lids and lips land on the head's own."""

from __future__ import annotations

import numpy as np

from ..geometry.mesh import smoothstep
from ..values.landmarks import EYE_RINGS, INNER_LIPS
from .shot import PIXEL_M, Shot
from .surface import Surface

EDGES = np.r_[EYE_RINGS.ravel(), INNER_LIPS]  # not the lips' outer edge, or they would be as thin as the head's
EDGE_REACH_M = 0.005
EDGE_NOISE = 0.3  # the variance of a landmark's error, as a share of that of the head's
UNKNOWN_MISFIT_M = 0.003


def onto_landmarks(surface: Surface, shot: Shot) -> tuple[np.ndarray, float]:
    """(V, 2) pixels to add to each vertex's projection; and how far the landmarks were off, in metres.

    The moves are a Gaussian process over the head, through the errors at the edges of the eyes and the lips."""
    model, moves = surface.model, np.zeros((len(shot.vertices), 2))
    if shot.landmarks is None:
        return moves, UNKNOWN_MISFIT_M
    marks = model.landmarks.at(shot.vertices, model.triangles)[EDGES]
    errors = shot.landmarks[EDGES] - shot.camera.project(marks)
    # Landmarks drift as the face turns away, the far side's first.
    way = shot.camera.position - marks
    turn = np.abs(np.arctan2(way[:, 0], way[:, 2]) - np.arctan2(marks[:, 0], 0.09))
    belief = smoothstep(1.2, 0.5, turn) * ~np.isin(EDGES, shot.observation.photo.disabled_landmarks)
    if shot.observation.pins or belief.sum() < 1:  # pins outrank landmarks
        return moves, UNKNOWN_MISFIT_M

    def kernel(points: np.ndarray) -> np.ndarray:
        squares = (points**2).sum(1)[:, None] - 2 * points @ marks.T + (marks**2).sum(1)
        return np.exp(-0.5 * squares / EDGE_REACH_M**2) + np.exp(-0.5 * squares / (2.5 * EDGE_REACH_M) ** 2)

    near = np.flatnonzero(surface.from_face < 0.01)
    strengths = np.linalg.solve(kernel(marks) + np.diag(EDGE_NOISE / (belief**2 + 1e-4)), errors)
    moves[near] = kernel(shot.vertices[near]) @ strengths
    return moves, float(np.average(np.linalg.norm(errors, axis=1), weights=belief)) * PIXEL_M

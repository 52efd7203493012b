"""Takes out what a smile leaves in the shape when every photo has one.

Blend shapes miss part of a real smile, and the fit puts that part into the identity. How it does so was measured on
people photographed both ways: a mean error, and modes along which it varies.
"""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from ..model import calibration
from .expression import smile_of
from .state import State

NOTICEABLE = 0.2
NOISE_M = 0.001  # of each coordinate of the calibration's points


def relaxed(state: State) -> np.ndarray | None:
    """The likeliest shape coefficients that, with a smile's error, give the fitted head. None if a photo is at rest."""
    width = min(smile_of(state.space.model, pose.expression) for pose in state.poses)
    if width < NOTICEABLE:
        return None
    table, size = calibration.read("smile"), state.space.size
    vertices = cKDTree(state.space.mean).query(table["points"])[1]
    basis = state.space.basis.reshape(-1, 3, size)[vertices].reshape(-1, size).astype(float)
    errors = width * table["errors"].reshape(-1, len(basis)).astype(float)
    design = np.hstack([basis, errors[1:].T]) / NOISE_M
    target = (basis @ state.shape - errors[0]) / NOISE_M
    return np.linalg.solve(design.T @ design + np.eye(design.shape[1]), design.T @ target)[:size]

"""Carries the moves of a few landmarks over the skin, by a Gaussian process."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

NOISE = 0.1  # a landmark's variance, against the 1 of each of the process's scales


def carried(points: np.ndarray, marks: np.ndarray, moves: np.ndarray, reaches_m: Sequence[float]) -> np.ndarray:
    """(N, C) at the points, from the (M, C) moves of the (M, 3) marks. Each reach is a scale of the process."""

    def kernel(places: np.ndarray) -> np.ndarray:
        squares = cdist(places, marks, "sqeuclidean")
        return np.sum([np.exp(-0.5 * squares / reach**2) for reach in reaches_m], 0)

    return kernel(points) @ np.linalg.solve(kernel(marks) + NOISE * np.eye(len(marks)), moves)

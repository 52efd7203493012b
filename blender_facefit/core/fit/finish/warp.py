"""Interpolates the displacements of a few landmarks over the skin with a Gaussian process."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

NOISE = 0.1  # a landmark's noise variance, where each kernel has variance 1


def carried(points: np.ndarray, marks: np.ndarray, moves: np.ndarray, reaches_m: Sequence[float]) -> np.ndarray:
    """Interpolate the (M, C) `moves` of the (M, 3) `marks` to (N, C) at `points`. `reaches_m` are length scales."""

    def kernel(places: np.ndarray) -> np.ndarray:
        squares = cdist(places, marks, "sqeuclidean")
        return np.sum([np.exp(-0.5 * squares / reach**2) for reach in reaches_m], 0)

    return kernel(points) @ np.linalg.solve(kernel(marks) + NOISE * np.eye(len(marks)), moves)

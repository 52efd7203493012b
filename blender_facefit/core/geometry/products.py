"""Large matrix products for code that runs inside Blender. Needs numpy alone.

The official Blender's numpy has no BLAS, so `@` is a plain loop. `einsum` has vectorised loops of its own in every
build, and is six times as fast as that loop when the long axis is the last.
"""

from __future__ import annotations

import numpy as np


def mix(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`weights @ rows`, for long rows."""
    return np.einsum("ij,jk->ik", weights, np.ascontiguousarray(rows))


def dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`first @ second.T`, for long rows."""
    return np.einsum("ik,jk->ij", np.ascontiguousarray(first), np.ascontiguousarray(second))


def squared_distances(few: np.ndarray, many: np.ndarray) -> np.ndarray:
    """Return the (len(few), len(many)) squared distances between two sets of points."""
    few, many = few.astype(np.float32), many.astype(np.float32)
    left = np.c_[-2 * few, (few**2).sum(1), np.ones(len(few), np.float32)]
    return mix(left, np.c_[many, np.ones(len(many), np.float32), (many**2).sum(1)].T)

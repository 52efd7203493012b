"""What it costs to move a point off a surface: quadric errors in any number of dimensions (Garland and Heckbert 1998).

A quadric Q is (D + 1, D + 1), and the error at x is [x, 1] @ Q @ [x, 1]: an area times a squared distance.
"""

from __future__ import annotations

import numpy as np

from ...geometry.mesh import unit

SLIDING = 0.004  # The cost of moving along the surface, relative to moving off it. It keeps faces even in size.


def of_spans(corners: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Return area-weighted quadrics of the distance to the lines or planes through (N, 2 or 3, D) corners."""
    count, _, size = corners.shape
    across = np.tile(np.eye(size), (count, 1, 1))
    for side in np.moveaxis(corners[:, 1:] - corners[:, :1], 1, 0):
        along = unit(np.einsum("nij,nj->ni", across, side))
        across -= along[:, :, None] * along[:, None]
    return _about(corners[:, 0], across * areas[:, None, None])


def of_points(points: np.ndarray, areas: np.ndarray) -> np.ndarray:
    return _about(points, SLIDING * areas[:, None, None] * np.eye(points.shape[1]))


def errors(quadrics: np.ndarray, points: np.ndarray) -> np.ndarray:
    whole = np.c_[points, np.ones(len(points))]
    return np.einsum("ni,ni->n", np.einsum("nij,nj->ni", quadrics, whole), whole)


def summed(quadrics: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray:
    """Add each of N quadrics to the k vertices in its row of the (N, k) `owners`. Return the (count, ...) sums."""
    columns = np.ascontiguousarray(quadrics.reshape(len(quadrics), quadrics.shape[1] ** 2).T)
    sums = [np.bincount(owners.T.ravel(), np.tile(column, owners.shape[1]), count) for column in columns]
    return np.stack(sums, 1).reshape(count, *quadrics.shape[1:])


def _about(points: np.ndarray, forms: np.ndarray) -> np.ndarray:
    """(x - p) @ A @ (x - p) as a quadric."""
    pulls = np.einsum("nij,nj->ni", forms, points)
    made = np.empty((len(points), points.shape[1] + 1, points.shape[1] + 1))
    made[:, :-1, :-1], made[:, -1, -1] = forms, np.einsum("ni,ni->n", pulls, points)
    made[:, -1, :-1] = made[:, :-1, -1] = -pulls
    return made

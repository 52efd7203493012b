"""Smooths and extrapolates per-vertex values. Working on the mesh avoids discontinuities at UV seams."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial import cKDTree

from .mesh import area_normals, vertex_areas, vertex_normals

NEAR_M, FAR_M = 0.003, 0.014  # the two smoothing lengths


def _laplacian(vertices: np.ndarray, triangles: np.ndarray) -> sparse.csr_matrix:
    """Return the cotangent Laplacian, with its weights kept positive so that smoothing never overshoots."""
    corners = vertices[triangles].astype(float)
    dots = ((np.roll(corners, 1, 1) - corners) * (np.roll(corners, -1, 1) - corners)).sum(-1)
    halves = dots / (2 * np.linalg.norm(area_normals(vertices, triangles), axis=1, keepdims=True) + 1e-14)
    ends = (np.roll(triangles, 1, 1).ravel(), np.roll(triangles, -1, 1).ravel())
    links = sparse.csr_matrix((halves.ravel(), ends), (len(vertices),) * 2)
    links = links + links.T
    links.data = links.data.clip(0.01, 30)
    return sparse.diags(np.asarray(links.sum(1)).ravel()) - links


class SmoothMesh:
    def __init__(self, vertices: np.ndarray, triangles: np.ndarray) -> None:
        self.vertices = vertices.astype(np.float32)
        self.normals = vertex_normals(vertices, triangles).astype(np.float32)
        self.areas = vertex_areas(vertices, triangles) + 1e-12
        self._laplacian = _laplacian(vertices, triangles)
        # These are not built in parallel, as SciPy frees a factorisation's memory when the thread that made it ends.
        self._solvers = {reach: self._solver(np.full(len(vertices), reach**-2)) for reach in (NEAR_M, FAR_M)}

    def distance(self, points: np.ndarray, limit: float = 0.05) -> np.ndarray:
        """Return each vertex's distance to the nearest of the points, capped at `limit`."""
        return cKDTree(points).query(self.vertices, distance_upper_bound=limit)[0].clip(0, limit).astype(np.float32)

    def _solver(self, pull: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Gives the x that minimises the integral of |grad x|^2 + pull * (x - goal)^2, for goals (V, C)."""
        mass = self.areas * pull
        matrix = (self._laplacian + sparse.diags(mass)).tocsc()
        factors = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        return lambda goals: factors.solve(mass[:, None] * goals).astype(np.float32)

    def blur(self, values: np.ndarray, reach: float) -> np.ndarray:
        """Blur (V, ...) values over the mesh. `reach` must be NEAR_M or FAR_M."""
        return self._solvers[reach](values.reshape(len(values), -1)).reshape(values.shape)

    def average(self, values: np.ndarray, weights: np.ndarray, reach: float, doubt: float = 0.02) -> np.ndarray:
        """The weighted local mean of (V, ..., C) values, which fades to 0 where the weights fall below `doubt`."""
        weights = weights[..., None]
        sums = self.blur(np.concatenate([values * weights, weights], -1), reach)
        return sums[..., :-1] / (sums[..., -1:] + doubt)

    def relax(self, goals: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """Smooth (V, C) `goals` with a separate smoothing length, `reach`, at each vertex."""
        return self._solver(reach.astype(float) ** -2)(goals)

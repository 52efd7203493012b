"""The shapes that a fit may take: the model's identity modes and, past them, a smooth displacement."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from ...geometry.mesh import edges_of, smoothstep, spread_evenly, unit, vertex_areas, vertex_normals
from ...model.morphable import MorphableModel, Part
from ...system.parallel import each
from ...values.landmarks import EYE_RINGS

DETAIL_MODES = 200
DETAIL_NODES = 450
# The displacement is a Gaussian process: for each of its scales, the length and the standard deviation in metres.
DETAIL_SCALES = ((0.02, 0.0007), (0.008, 0.0005), (0.004, 0.0002))
DETAIL_SYMMETRY = 0.85  # correlation between the two sides of the face


@dataclass(frozen=True, eq=False)
class ShapeSpace:
    model: MorphableModel
    mean: np.ndarray  # (V, 3)
    basis: np.ndarray  # (3V, N) for coefficients drawn from N(0, 1)

    @property
    def size(self) -> int:
        return self.basis.shape[1]

    @cached_property
    def expression_basis(self) -> np.ndarray:
        return _columns(self.model.expressions)

    @cached_property
    def triangles(self) -> np.ndarray:
        """Those that a photo can show from outside: the skin and the eyes."""
        corners = self.model.parts[self.model.triangles]
        return self.model.triangles[np.isin(corners, [Part.SKIN, Part.EYE_LEFT, Part.EYE_RIGHT]).all(1)]

    @cached_property
    def edges(self) -> np.ndarray:
        return edges_of(self.triangles)

    @cached_property
    def areas(self) -> np.ndarray:
        return vertex_areas(self.model.mean, self.model.triangles)

    def vertices(self, shape: np.ndarray) -> np.ndarray:
        return self.mean + (self.basis @ shape.astype(np.float32)).reshape(-1, 3)

    def expression_offsets(self, expressions: np.ndarray) -> np.ndarray:
        return np.tensordot(expressions.astype(np.float32), self.model.expressions, 1)


def _columns(modes: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(modes.reshape(len(modes), -1).T)


@lru_cache(maxsize=1)
def identity_space(model: MorphableModel) -> ShapeSpace:
    return ShapeSpace(model, model.mean, _columns(model.identity))


def _detail_modes(model: MorphableModel) -> np.ndarray:
    """(V, 3, D) the leading modes of the displacement.

    It is a smooth field in space, along smoothed normals: lips that touch move together, and teeth with them, so
    nothing folds. It fades out around the eyes, so that the lids stay on the eyeballs.
    """
    points, face = model.mean, model.regions["face"]
    candidates = np.flatnonzero(face > 0.5)[::2]
    # Faces have their tightest curves down the middle.
    density = 1 + smoothstep(0.035, 0.015, np.abs(points[candidates, 0])) * smoothstep(0.02, 0, points[candidates, 1])
    nodes = points[candidates[spread_evenly(points[candidates], DETAIL_NODES, density)[0]]]
    lids = model.landmarks.at(points, model.triangles)[EYE_RINGS.ravel()]
    reach = smoothstep(0.02, 0.006, cKDTree(nodes).query(points)[0]) * smoothstep(
        0.002, 0.01, cKDTree(lids).query(points)[0]
    )
    reach[np.isin(model.parts, [Part.EYE_LEFT, Part.EYE_RIGHT, Part.SOCKET])] = 0
    moving = np.flatnonzero(reach)

    def covariance(squares: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
        def kernel(side: np.ndarray) -> np.ndarray:
            total = np.zeros_like(side)
            for length, deviation in DETAIL_SCALES:
                total += deviation**2 * np.exp((side / np.float32(-2 * length**2)).clip(-30))
            return total

        direct, across = each(kernel, (squares, mirrored))
        return direct + DETAIL_SYMMETRY * across

    def squares_to_nodes(others: np.ndarray) -> list[np.ndarray]:
        return [cdist(others, nodes * [side, 1, 1], "sqeuclidean").astype(np.float32) for side in (1, -1)]

    values, vectors = np.linalg.eigh(covariance(*squares_to_nodes(nodes)).astype(float))
    squares = squares_to_nodes(points[moving])
    heights = covariance(*squares) @ (vectors[:, -DETAIL_MODES:] / np.sqrt(values[-DETAIL_MODES:])).astype(np.float32)

    nearness = np.exp((squares[0] / np.float32(-2 * 0.007**2)).clip(-30))
    facing = vertex_normals(points, model.triangles) * (vertex_areas(points, model.triangles) * face)[:, None]
    directions = unit(nearness @ unit(nearness.T @ facing[moving].astype(np.float32)))
    modes = np.zeros((len(points), 3, DETAIL_MODES), np.float32)
    modes[moving] = (directions * reach[moving, None]).astype(np.float32)[..., None] * heights[:, None]
    return modes


@lru_cache(maxsize=1)
def detail_space(model: MorphableModel) -> ShapeSpace:
    return ShapeSpace(
        model, model.mean, np.hstack([identity_space(model).basis, _detail_modes(model).reshape(-1, DETAIL_MODES)])
    )


def fixed_space(model: MorphableModel, vertices: np.ndarray) -> ShapeSpace:
    """One head that does not change, for fitting cameras and expressions to it."""
    return ShapeSpace(model, vertices.astype(np.float32), np.zeros((vertices.size, 1), np.float32))

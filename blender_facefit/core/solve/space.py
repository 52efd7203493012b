"""The shapes that a fit may take."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ..geometry.mesh import edges_of, vertex_areas
from ..model.derived import Arrays, kept_on_disk
from ..model.morphable import MorphableModel, Part

BLOCK_ROWS = 1024


@dataclass(frozen=True, eq=False)
class ShapeSpace:
    model: MorphableModel
    mean: np.ndarray  # (V, 3)
    basis: np.ndarray  # (3V, N) for coefficients drawn from N(0, 1)
    deformations: np.ndarray  # (E, V, 3) what changes from view to view: the model's expressions, or the neck's lean

    @property
    def size(self) -> int:
        return self.basis.shape[1]

    @property
    def has_expressions(self) -> bool:
        return self.deformations is self.model.expressions

    @cached_property
    def deformation_basis(self) -> np.ndarray:
        return expression_columns(self.model) if self.has_expressions else _columns(self.deformations)

    @property
    def triangles(self) -> np.ndarray:
        """The triangles that a photo can show from outside: the skin and the eyes."""
        return _outside(self.model)[0]

    @property
    def edges(self) -> np.ndarray:
        return _outside(self.model)[1]

    def vertices(self, shape: np.ndarray) -> np.ndarray:
        return self.mean + (self.basis @ shape.astype(np.float32)).reshape(-1, 3)


def _columns(modes: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(modes.reshape(len(modes), -1).T)


@lru_cache(maxsize=1)
def expression_columns(model: MorphableModel) -> np.ndarray:
    return _columns(model.expressions)


@lru_cache(maxsize=1)
def smile_columns(model: MorphableModel) -> np.ndarray:
    return _columns(model.smile_modes)


@lru_cache(maxsize=1)
@kept_on_disk
def _outside(model: MorphableModel) -> Arrays:
    corners = model.parts[model.triangles]
    triangles = model.triangles[np.isin(corners, [Part.SKIN, Part.EYE_LEFT, Part.EYE_RIGHT]).all(1)]
    return triangles, edges_of(triangles)


@lru_cache(maxsize=1)
def _gauge(model: MorphableModel) -> tuple[np.ndarray, np.ndarray]:
    """Return the (3V, 7) displacements of the mean head under scale, rotation and translation, and the (7, 3V) matrix
    that extracts their amounts from any displacement, by area-weighted least squares over the face."""
    points, axes = model.mean.astype(float), np.eye(3)[:, None]
    moves = np.vstack([points[None], np.cross(axes, points), axes + 0 * points]).reshape(7, -1)
    weighted = moves * np.repeat(vertex_areas(points, model.triangles) * model.regions["face"], 3)
    return moves.T.astype(np.float32), (np.linalg.inv(weighted @ moves.T) @ weighted).astype(np.float32)


def without_similarity(model: MorphableModel, basis: np.ndarray) -> np.ndarray:
    """Fixes the gauge of (3V, N) modes, in place: none of them then scales, turns or shifts the face.

    The cameras can undo any similarity, so no pixel sees one. Left in the basis, the prior alone would decide them,
    and it would shrink the head, because every feature of a smaller head lies nearer to the mean."""
    moves, amounts = _gauge(model)
    amounts = amounts @ basis
    for start in range(0, len(basis), BLOCK_ROWS):  # A block stays in the processor's cache.
        basis[start : start + BLOCK_ROWS] -= moves[start : start + BLOCK_ROWS] @ amounts
    return basis


def likely_scale(model: MorphableModel, shape: np.ndarray) -> float:
    """Return the size that the model expects of a face with these coefficients, relative to the mean face."""
    count = len(model.identity)
    return float(np.exp(shape[:count] @ (model.identity.reshape(count, -1) @ _gauge(model)[1][0])))


@lru_cache(maxsize=1)
def identity_space(model: MorphableModel) -> ShapeSpace:
    return ShapeSpace(model, model.mean, without_similarity(model, _columns(model.identity)), model.expressions)


def fixed_space(model: MorphableModel, vertices: np.ndarray) -> ShapeSpace:
    """Return a space with one fixed head and no shape modes, for fitting only cameras and expressions."""
    return ShapeSpace(model, vertices.astype(np.float32), np.zeros((vertices.size, 0), np.float32), model.expressions)

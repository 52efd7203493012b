"""The shapes that a fit may take. Needs numpy alone."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ..geometry.mesh import edges_of, vertex_areas
from ..model.morphable import MorphableModel, Part


@dataclass(frozen=True, eq=False)
class ShapeSpace:
    model: MorphableModel
    mean: np.ndarray  # (V, 3)
    basis: np.ndarray  # (3V, N) for coefficients drawn from N(0, 1)
    poses: np.ndarray | None = None  # (E, V, 3) what changes from view to view, if not the model's expressions

    @property
    def size(self) -> int:
        return self.basis.shape[1]

    @property
    def expressions(self) -> np.ndarray:
        return self.model.expressions if self.poses is None else self.poses

    @cached_property
    def expression_basis(self) -> np.ndarray:
        return expression_columns(self.model) if self.poses is None else _columns(self.poses)

    @property
    def triangles(self) -> np.ndarray:
        """Those that a photo can show from outside: the skin and the eyes."""
        return _outside(self.model)[0]

    @property
    def edges(self) -> np.ndarray:
        return _outside(self.model)[1]

    @cached_property
    def areas(self) -> np.ndarray:
        return vertex_areas(self.model.mean, self.model.triangles)

    def vertices(self, shape: np.ndarray) -> np.ndarray:
        return self.mean + (self.basis @ shape.astype(np.float32)).reshape(-1, 3)

    def expression_offsets(self, expressions: np.ndarray) -> np.ndarray:
        return np.tensordot(expressions.astype(np.float32), self.expressions, 1)


def _columns(modes: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(modes.reshape(len(modes), -1).T)


@lru_cache(maxsize=1)
def expression_columns(model: MorphableModel) -> np.ndarray:
    return _columns(model.expressions)


@lru_cache(maxsize=1)
def _outside(model: MorphableModel) -> tuple[np.ndarray, np.ndarray]:
    corners = model.parts[model.triangles]
    triangles = model.triangles[np.isin(corners, [Part.SKIN, Part.EYE_LEFT, Part.EYE_RIGHT]).all(1)]
    return triangles, edges_of(triangles)


@lru_cache(maxsize=1)
def identity_space(model: MorphableModel) -> ShapeSpace:
    return ShapeSpace(model, model.mean, _columns(model.identity))


def fixed_space(model: MorphableModel, vertices: np.ndarray) -> ShapeSpace:
    """One head that does not change, for fitting cameras and expressions to it."""
    return ShapeSpace(model, vertices.astype(np.float32), np.zeros((vertices.size, 1), np.float32))

"""The term behind landmarks, pins, silhouettes and matches: where surface points land in the photos."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ...solve.solver import Cauchy, Jacobian, Term
from ...solve.space import smile_columns
from ...solve.state import PERSPECTIVE, SHIFT, State, projection_derivatives


@dataclass(frozen=True)
class Points:
    """Surface points in barycentric coordinates."""

    corners: np.ndarray  # (N, 3)
    weights: np.ndarray  # (N, 3)

    def at(self, values: np.ndarray) -> np.ndarray:
        return np.einsum("nk,nk...->n...", self.weights, values.take(self.corners, 0))

    def __getitem__(self, rows: np.ndarray) -> Points:
        return Points(self.corners[rows], self.weights[rows])

    def __len__(self) -> int:
        return len(self.corners)


@dataclass(frozen=True)
class Observation2D:
    """Points as one view sees them. Each gives k residuals: `directions @ (projection - pixels)`."""

    view: int
    points: Points
    pixels: np.ndarray  # (N, 2)
    directions: np.ndarray  # (N, k, 2), with the weights folded in

    def residuals(self, state: State) -> np.ndarray:
        projected = state.cameras[self.view].project(self.points.at(state.meshes[self.view]))
        return np.einsum("nkc,nc->nk", self.directions, projected - self.pixels).ravel()

    def derivatives(self, state: State) -> tuple[np.ndarray, np.ndarray]:
        """Return the derivatives by each triangle's three vertices, (N, k, 3, 3), and by the camera, (N, k, 9)."""
        camera = state.cameras[self.view]
        by_point, by_camera = projection_derivatives(camera, self.points.at(state.meshes[self.view]))
        by_camera[..., [PERSPECTIVE, SHIFT.stop - 1]] /= state.perspective(self.view)
        by_corner = (self.directions @ by_point)[:, :, None] * self.points.weights[:, None, :, None]
        return by_corner, self.directions @ by_camera


def _by_vertices(state: State, corners: np.ndarray, gradients: np.ndarray) -> sparse.csr_matrix:
    """Scatter the (N, k, 3, 3) gradients at (N, 3) corners into a sparse (N * k, 3V) Jacobian."""
    columns = np.broadcast_to((3 * corners[:, None, :, None] + np.arange(3)).astype(np.int32), gradients.shape)
    rows = gradients.size // 9
    return sparse.csr_matrix(
        (gradients.astype(np.float32).ravel(), columns.ravel(), 9 * np.arange(rows + 1, dtype=np.int32)),
        (rows, len(state.space.basis)),
    )


def chain_rule(state: State, corners: np.ndarray, by_view: Mapping[int, tuple[np.ndarray, np.ndarray]]) -> Jacobian:
    """The Jacobian of residuals, from their derivatives in each view by the (N, 3) corners and by the camera."""
    total = np.sum([by_corner for by_corner, _ in by_view.values()], axis=0)
    blocks, places = [_by_vertices(state, corners, total) @ state.space.basis], [state.shape_block]
    model = state.space.model
    if state.smile_size:
        shown = [
            by_corner * state.smile_weights[view][corners][:, None, :, None] for view, (by_corner, _) in by_view.items()
        ]
        blocks.append(_by_vertices(state, corners, np.sum(shown, axis=0)) @ smile_columns(model))
        places = [slice(0, state.smile_block.stop)]
    for view, (by_corner, by_camera) in by_view.items():
        by_vertex = _by_vertices(state, corners, by_corner)
        by_deformation = by_vertex @ state.space.deformation_basis
        if state.smile_size:
            by_deformation[:, model.smile_keys] += by_vertex @ state.own_smile_columns
        blocks += [by_camera.reshape(len(by_deformation), -1), by_deformation]
        places += [state.lens_block(view), state.view_block(view)]
    return Jacobian(np.concatenate(blocks, 1, dtype=np.float32), tuple(places))


@dataclass(frozen=True)
class SharedErrors:
    """Correlated noise with covariance I + modes @ modes.T. `whiten` transforms that covariance to I."""

    basis: np.ndarray
    shrink: np.ndarray

    @staticmethod
    def of(modes: np.ndarray) -> SharedErrors:
        squares, turn = np.linalg.eigh(modes.T @ modes)
        root = np.sqrt(1 + squares.clip(0))
        return SharedErrors((modes @ turn).astype(np.float32), (1 / (root * (root + 1))).astype(np.float32))

    def whiten(self, values: np.ndarray) -> np.ndarray:
        return values - self.basis @ ((values.T.astype(np.float32, copy=False) @ self.basis) * self.shrink).T


@dataclass
class Reprojection(Term[State]):
    """The residuals of one 2D observation, or the sum of those of the same points in two views."""

    observed: tuple[Observation2D, ...]
    shared_errors: SharedErrors | None = None
    loss: Cauchy | None = None

    def _whiten(self, values: np.ndarray) -> np.ndarray:
        return self.shared_errors.whiten(values) if self.shared_errors else values

    def residuals(self, state: State) -> np.ndarray:
        return self._whiten(np.sum([one.residuals(state) for one in self.observed], axis=0))

    def jacobian(self, state: State) -> Jacobian:
        by_view = {one.view: one.derivatives(state) for one in self.observed}
        plain = chain_rule(state, self.observed[0].points.corners, by_view)
        return replace(plain, matrix=self._whiten(plain.matrix))

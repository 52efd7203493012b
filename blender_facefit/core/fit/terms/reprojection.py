"""The term behind landmarks, pins, silhouettes and matches: where surface points land in the photos."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ...solve.solver import Jacobian
from ...solve.state import State, projection_derivatives


@dataclass(frozen=True)
class Points:
    """Mixtures of three vertices each."""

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
        projected = state.poses[self.view].camera.project(self.points.at(state.meshes[self.view]))
        return np.einsum("nkc,nc->nk", self.directions, projected - self.pixels).ravel()

    def derivatives(self, state: State) -> tuple[np.ndarray, np.ndarray]:
        """By each of the three vertices, (N, k, 3, 3), and by the camera, (N, k, 9)."""
        camera = state.poses[self.view].camera
        by_point, by_camera = projection_derivatives(camera, self.points.at(state.meshes[self.view]))
        return (self.directions @ by_point)[:, :, None] * self.points.weights[
            :, None, :, None
        ], self.directions @ by_camera


def by_vertices(state: State, corners: np.ndarray, gradients: np.ndarray) -> sparse.csr_matrix:
    """(N * k, 3V) from the (N, k, 3, 3) gradients at (N, 3) corners."""
    columns = np.broadcast_to((3 * corners[:, None, :, None] + np.arange(3)).astype(np.int32), gradients.shape)
    rows = gradients.size // 9
    return sparse.csr_matrix(
        (gradients.astype(np.float32).ravel(), columns.ravel(), 9 * np.arange(rows + 1, dtype=np.int32)),
        (rows, len(state.space.basis)),
    )


def by_view(state: State, vertices: sparse.csr_matrix, by_camera: np.ndarray) -> np.ndarray:
    return np.hstack(
        [by_camera.reshape(-1, by_camera.shape[-1]).astype(np.float32), vertices @ state.space.expression_basis]
    )


@dataclass(frozen=True)
class SharedErrors:
    """Errors that many residuals share: the noise is I + modes @ modes.T, and `whiten` takes it back to I."""

    basis: np.ndarray
    shrink: np.ndarray

    @staticmethod
    def of(modes: np.ndarray) -> SharedErrors:
        squares, turn = np.linalg.eigh(modes.T @ modes)
        root = np.sqrt(1 + squares.clip(0))
        return SharedErrors((modes @ turn).astype(np.float32), (1 / (root * (root + 1))).astype(np.float32))

    def whiten(self, values: np.ndarray) -> np.ndarray:
        return values - self.basis @ ((values.T.astype(np.float32, copy=False) @ self.basis) * self.shrink).T


@dataclass(frozen=True)
class Reprojection:
    """The sum of the residuals of one observed, or of two observed of the same points."""

    observed: tuple[Observation2D, ...]
    shared_errors: SharedErrors | None = None

    def weighted(self, gains: np.ndarray) -> Reprojection:
        """With each point's residuals multiplied by its gain."""
        observed = (replace(one, directions=one.directions * gains[:, None, None]) for one in self.observed)
        return replace(self, observed=tuple(observed))

    def _whiten(self, values: np.ndarray) -> np.ndarray:
        return self.shared_errors.whiten(values) if self.shared_errors else values

    def residuals(self, state: State) -> np.ndarray:
        return self._whiten(np.sum([observed.residuals(state) for observed in self.observed], axis=0))

    def jacobian(self, state: State) -> Jacobian:
        views, corners, total = {}, self.observed[0].points.corners, np.zeros(())
        for observed in self.observed:
            gradients, by_camera = observed.derivatives(state)
            views[observed.view] = self._whiten(by_view(state, by_vertices(state, corners, gradients), by_camera))
            total = total + gradients
        return Jacobian(self._whiten(by_vertices(state, corners, total) @ state.space.basis), views)


def cauchy(errors: np.ndarray, scale: float) -> np.ndarray:
    """What to multiply residuals by, so that least squares follows the Cauchy loss."""
    return 1 / np.sqrt(1 + (errors / scale) ** 2)

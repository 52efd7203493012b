"""Levenberg-Marquardt over shared parameters and one block of parameters for each view.

Each kind of evidence is a term that gives whitened residuals, their analytic Jacobian and their loss. The normal
equations and the cost are summed in float64.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

FIRST_DAMPING, LEAST_DAMPING, MOST_DAMPING = 1e-7, 1e-9, 1.0  # as shares of the normal equations' diagonal
RIDGE = 1e-6  # This keeps a parameter that no term touches where it is.
# The solver has converged when a step would lower the cost by less than this. The cost is in units of χ², so such a
# step moves nothing by more than √CONVERGED of its own standard deviation.
CONVERGED = 0.02
MOST_STEPS, MOST_HALVINGS = 40, 6


class Unknowns(Protocol):
    """One vector of parameters: those that all views share, and then a block of equal size for each view."""

    @property
    def shared_size(self) -> int: ...

    @property
    def view_size(self) -> int: ...

    @property
    def size(self) -> int: ...

    def stepped(self, step: np.ndarray) -> Self: ...


Solved = TypeVar("Solved", bound=Unknowns)


@dataclass(frozen=True)
class Jacobian:
    matrix: np.ndarray  # (R, n)
    places: tuple[slice, ...]  # the runs of parameters that its columns belong to, none longer than one block
    curvature: np.ndarray | None = None  # (n, n) JᵀWJ, if it is known already

    def runs(self) -> list[tuple[slice, slice]]:
        """Return pairs of slices: each range of parameters, and its columns in the matrix."""
        ends = np.cumsum([place.stop - place.start for place in self.places]).tolist()
        return list(zip(self.places, map(slice, [0, *ends], ends)))

    def times(self, step: np.ndarray) -> np.ndarray:
        return self.matrix @ np.concatenate([step[place] for place in self.places]).astype(self.matrix.dtype)

    def squared(self, weights: np.ndarray | None) -> Jacobian:
        if self.curvature is not None:
            return self
        rows = self.matrix if weights is None else self.matrix * np.sqrt(weights, dtype=self.matrix.dtype)[:, None]
        return replace(self, curvature=rows.T @ rows)


def cauchy(errors: np.ndarray, scale: float) -> np.ndarray:
    """Return the factors on the residuals that make reweighted least squares minimise the Cauchy loss."""
    return 1 / np.sqrt(1 + (errors / scale) ** 2)


@dataclass(frozen=True)
class Cauchy:
    """The loss Σᵢ wᵢ c² log(1 + |rᵢ|² / c²), over points that have equally many residuals each."""

    scale: float  # c
    weights: np.ndarray  # (N,) w

    def __call__(self, residuals: np.ndarray) -> tuple[float, np.ndarray]:
        """The cost, and for each residual the loss's slope, which is its weight in the normal equations."""
        points = residuals.reshape(len(self.weights), -1)
        ratios = np.einsum("nk,nk->n", points, points) / self.scale**2
        slopes = np.repeat(self.weights / (1 + ratios), points.shape[1])
        return float(self.scale**2 * self.weights @ np.log1p(ratios)), slopes


class Term(Generic[Solved]):
    """One summand of the objective. With no `loss`, it costs the sum of its squared residuals."""

    loss: Cauchy | None = None

    def residuals(self, state: Solved) -> np.ndarray:
        raise NotImplementedError

    def jacobian(self, state: Solved) -> Jacobian:
        raise NotImplementedError


@dataclass(frozen=True)
class Evaluation:
    cost: float
    residuals: list[np.ndarray]  # by term
    weights: list[np.ndarray | None]


def evaluate(state: Solved, terms: Sequence[Term[Solved]]) -> Evaluation:
    residuals = [term.residuals(state).astype(float, copy=False) for term in terms]
    losses = [term.loss(rows) if term.loss else (float(rows @ rows), None) for term, rows in zip(terms, residuals)]
    return Evaluation(sum(cost for cost, _ in losses), residuals, [weights for _, weights in losses])


class NormalEquations:
    """JᵀWJ and JᵀWr. A view that no term ties to another view is eliminated by its Schur complement, which keeps the
    work linear in the number of photos."""

    def __init__(self, state: Solved, terms: Sequence[Term[Solved]], at: Evaluation, held: Sequence[int] = ()) -> None:
        shared, size = state.shared_size, state.view_size
        jacobians = [term.jacobian(state).squared(weights) for term, weights in zip(terms, at.weights)]
        touched = [{(run.start - shared) // size for run in one.places if run.start >= shared} for one in jacobians]
        tied = {view for views in touched if len(views) > 1 for view in views}
        # The tied views are put straight after the shared parameters. Together they are the reduced system.
        views = sorted(range((state.size - shared) // size), key=lambda view: view not in tied)
        self._positions = np.r_[:shared, (shared + size * np.argsort(views)[:, None] + np.arange(size)).ravel()]
        reduced, self._held = shared + size * len(tied), list(held)
        self._top, self._own = np.zeros((reduced, state.size)), np.zeros((len(views) - len(tied), size, size))
        self.gradient = np.zeros(state.size)
        for jacobian, residuals, weights in zip(jacobians, at.residuals, at.weights):
            assert jacobian.curvature is not None
            pulls = (residuals if weights is None else weights * residuals).astype(jacobian.matrix.dtype)
            gradient, runs = pulls @ jacobian.matrix, jacobian.runs()
            starts = [int(self._positions[place.start]) for place, _ in runs]
            for (place, rows), row in zip(runs, starts):
                self.gradient[place] += gradient[rows]
                for (_, columns), column in zip(runs, starts):
                    block = jacobian.curvature[rows, columns]
                    if row < reduced:
                        corner = self._top[row:, column:]
                    elif column >= reduced:
                        view, first = divmod(row - reduced, size)
                        corner = self._own[view, first:, (column - reduced) % size :]
                    else:
                        continue
                    corner[: len(block), : block.shape[1]] += block

    def _reduce(self, damping: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the reduced matrix and gradient, and the matrix from [reduced step, 1] to the eliminated step."""
        reduced, size = len(self._top), self._own.shape[1]
        gradient = np.empty_like(self.gradient)
        extra = damping * np.r_[self._top.diagonal(), np.einsum("vii->vi", self._own).flat] + RIDGE
        gradient[self._positions] = self.gradient
        extra[self._positions[self._held]] = 1e30  # Such a stiff parameter drops out of the others' equations.
        matrix, mixed = self._top[:, :reduced] + np.diag(extra[:reduced]), self._top[:, reduced:]
        own = self._own + extra[reduced:].reshape(-1, size, 1) * np.eye(size)
        sides = np.c_[mixed.T, gradient[reduced:]]
        following = -np.linalg.solve(own, sides.reshape(-1, size, reduced + 1)).reshape(sides.shape)
        if len(own):
            matrix += mixed @ following[:, :-1]
        return matrix, gradient[:reduced] + mixed @ following[:, -1], following

    def step(self, damping: float) -> np.ndarray:
        matrix, gradient, following = self._reduce(damping)
        reduced = -np.linalg.solve(matrix, gradient)
        step = np.r_[reduced, following @ np.append(reduced, 1)][self._positions]
        step[self._held] = 0
        return step

    def covariance(self, count: int) -> np.ndarray:
        """Return the covariance of the first `count` shared parameters, with all the others marginalised."""
        matrix = self._reduce(FIRST_DAMPING)[0]
        return np.linalg.solve(matrix, np.eye(len(matrix), count))[:count]


def solve(
    state: Solved, terms: Sequence[Term[Solved]], held: Sequence[int] = (), most_steps: int = MOST_STEPS
) -> Solved:
    """The state that minimises the terms' cost, with the `held` parameters constant.

    A step that raises the cost raises the damping for the next, and is itself halved until the cost falls. That
    needs no new factorisation."""
    now, damping = evaluate(state, terms), FIRST_DAMPING
    for _ in range(most_steps):
        equations = NormalEquations(state, terms, now, held)
        step = equations.step(damping)
        for halvings in range(MOST_HALVINGS):
            trial = state.stepped(step / 2**halvings)
            if (reached := evaluate(trial, terms)).cost < now.cost:
                break
        else:
            break
        state, now = trial, reached
        damping = min(damping * 10, MOST_DAMPING) if halvings else max(damping / 10, LEAST_DAMPING)
        if -equations.gradient @ step < CONVERGED:
            break
    return state

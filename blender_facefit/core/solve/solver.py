"""Levenberg-Marquardt over one shape and any number of views.

Each kind of evidence is a term that gives whitened residuals and their analytic Jacobian. A view that no term ties to
another view is eliminated by its Schur complement, which keeps the cost linear in the number of photos.
Needs numpy alone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, Self, TypeVar
from weakref import ref

import numpy as np

from ..system.parallel import each
from .state import State

DAMPINGS = (1e-7, 1e-4, 1e-2, 1.0)
TERMS_AT_ONCE = 40  # the products of each take about a megabyte
RIDGE = 1e-6  # keeps a parameter that no term touches where it is
CONVERGED = 1e-3  # a relative fall in cost


@dataclass(frozen=True)
class Jacobian:
    shared: np.ndarray  # (R, n) for the first n shared parameters
    views: dict[int, np.ndarray]  # (R, view size)
    squares: np.ndarray | None = None  # JᵀJ, if it is known already
    gains: np.ndarray | float = 1  # (R,) by which the blocks' rows have yet to be multiplied, but not `squares`


def _squares(jacobian: Jacobian) -> np.ndarray:
    """With the views' columns after the shared ones."""
    if jacobian.squares is not None:
        return jacobian.squares
    whole = np.hstack([jacobian.shared, *jacobian.views.values()])
    return whole.T @ whole


class Unknowns(Protocol):
    """Parameters that all views share, and a block of equal size for each view."""

    @property
    def poses(self) -> Sequence[object]: ...

    @property
    def shared_size(self) -> int: ...

    @property
    def view_size(self) -> int: ...

    def stepped(self, shared: np.ndarray, by_view: np.ndarray) -> Self: ...


Solved = TypeVar("Solved", bound=Unknowns)
Read_contra = TypeVar("Read_contra", bound=Unknowns, contravariant=True)


class TermOf(Protocol[Read_contra]):
    def residuals(self, state: Read_contra) -> np.ndarray: ...

    def jacobian(self, state: Read_contra) -> Jacobian: ...


Term = TermOf[State]
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


class Steadied:
    """A term with the Jacobian that it had in one state, for steps so short that it hardly changes."""

    def __init__(self, state: State, term: Term) -> None:
        jacobian = term.jacobian(state)
        self._term, self._kept = term, replace(jacobian, squares=_squares(jacobian))
        self._last = ref(state), term.residuals(state)  # one step ends in the state in which the next begins

    def residuals(self, state: State) -> np.ndarray:
        if self._last[0]() is not state:
            self._last = ref(state), self._term.residuals(state)
        return self._last[1]

    def jacobian(self, state: State) -> Jacobian:
        return self._kept


@dataclass(frozen=True)
class Reweighted:
    """A steadied term whose rows have since got other weights. Its gradient follows them, and so the answer does. Its
    curvature, which is the dear part, stays: that only sets the length of a step."""

    term: Steadied
    gains: np.ndarray  # (R,)

    def residuals(self, state: State) -> np.ndarray:
        return self.gains * self.term.residuals(state)

    def jacobian(self, state: State) -> Jacobian:
        return replace(self.term.jacobian(state), gains=self.gains)


@dataclass(frozen=True)
class Held:
    """Parameters that stay as they are."""

    shared: slice | Sequence[int] = ()
    view: slice | Sequence[int] = ()  # of every view's block


NOTHING = Held()


def _products(state: Solved, term: TermOf[Solved]) -> tuple[float, np.ndarray, np.ndarray, list[int]]:
    """The term's cost, JᵀJ and Jᵀr, and the views whose columns follow the shared ones."""
    residuals, jacobian = term.residuals(state), term.jacobian(state)
    pulls = jacobian.gains * residuals
    gradient = [pulls.astype(block.dtype) @ block for block in (jacobian.shared, *jacobian.views.values())]
    return float(residuals @ residuals), _squares(jacobian), np.concatenate(gradient), list(jacobian.views)


class NormalEquations:
    def __init__(
        self, state: Solved, terms: Sequence[TermOf[Solved]], held: Held = NOTHING, mapper: Mapper = each
    ) -> None:
        count, shared, size = len(state.poses), state.shared_size, state.view_size
        self.cost = 0.0
        self.shared, self.shared_gradient = np.zeros((shared, shared)), np.zeros(shared)
        self.mixed, self.own = np.zeros((count, shared, size)), np.zeros((count, size, size))
        self.gradients = np.zeros((count, size))
        self.pairs: dict[tuple[int, int], np.ndarray] = {}
        for first in range(0, len(terms), TERMS_AT_ONCE):
            for products in mapper(partial(_products, state), terms[first : first + TERMS_AT_ONCE]):
                self._add(*products)
        self._hold(np.arange(shared)[_index(held.shared)], np.arange(size)[_index(held.view)])

    def _hold(self, shared: np.ndarray, view: np.ndarray) -> None:
        """With its row and column empty, a parameter is left with the damping alone, and its step is zero."""
        self.shared[shared] = self.shared[:, shared] = self.shared_gradient[shared] = self.mixed[:, shared] = 0
        self.mixed[..., view] = self.gradients[:, view] = 0
        for block in (*self.own, *self.pairs.values()):
            block[view] = block[:, view] = 0

    def _add(self, cost: float, squares: np.ndarray, gradient: np.ndarray, views: list[int]) -> None:
        self.cost += cost
        size = self.own.shape[1]
        width = len(gradient) - size * len(views)
        places = {view: slice(width + size * i, width + size * (i + 1)) for i, view in enumerate(views)}
        self.shared[:width, :width] += squares[:width, :width]
        self.shared_gradient[:width] += gradient[:width]
        for view, place in places.items():
            self.mixed[view, :width] += squares[:width, place]
            self.own[view] += squares[place, place]
            self.gradients[view] += gradient[place]
            for other in places.keys() - {view}:
                self.pairs[view, other] = self.pairs.get((view, other), 0.0) + squares[place, places[other]].astype(
                    float
                )

    def _reduce(self, damping: float) -> tuple[np.ndarray, np.ndarray, dict[int, slice], dict[int, np.ndarray]]:
        """The system over the shared parameters and the tied views; where those views are; and the others' solves."""
        shared, size = self.mixed.shape[1:]
        tied = sorted({view for view, _ in self.pairs})
        places = {view: slice(shared + size * i, shared + size * (i + 1)) for i, view in enumerate(tied)}
        matrix = np.zeros((shared + size * len(tied),) * 2)
        gradient = np.concatenate([self.shared_gradient, *self.gradients[tied]])
        matrix[:shared, :shared] = _damped(self.shared, damping)
        eliminated = {}
        for view, (mixed, own) in enumerate(zip(self.mixed, self.own)):
            if view in places:
                place = places[view]
                matrix[place, place], matrix[:shared, place], matrix[place, :shared] = (
                    _damped(own, damping),
                    mixed,
                    mixed.T,
                )
            else:
                solved = eliminated[view] = np.linalg.solve(_damped(own, damping), np.c_[mixed.T, self.gradients[view]])
                matrix[:shared, :shared] -= mixed @ solved[:, :-1]
                gradient[:shared] -= mixed @ solved[:, -1]
        for (view, other), block in self.pairs.items():
            matrix[places[view], places[other]] = block
        return matrix, gradient, places, eliminated

    def step(self, damping: float) -> tuple[np.ndarray, np.ndarray]:
        matrix, gradient, places, eliminated = self._reduce(damping)
        step = -np.linalg.solve(matrix, gradient)
        shared = step[: len(self.shared)]
        by_view = [
            step[places[view]] if view in places else -eliminated[view] @ np.append(shared, 1)
            for view in range(len(self.own))
        ]
        return shared, np.array(by_view)

    def shared_covariance(self) -> np.ndarray:
        """What is left unknown of the shared parameters, with every view marginalised."""
        return np.linalg.inv(self._reduce(DAMPINGS[0])[0])[: len(self.shared), : len(self.shared)]


def _index(places: slice | Sequence[int]) -> slice | list[int]:
    return places if isinstance(places, slice) else list(places)


def _damped(matrix: np.ndarray, damping: float) -> np.ndarray:
    return matrix + np.diag(damping * np.diag(matrix) + RIDGE)


def cost(state: Solved, terms: Sequence[TermOf[Solved]], mapper: Mapper = each) -> float:
    return float(sum(mapper(lambda term: (term.residuals(state) ** 2).sum(), terms)))


def solve(
    state: Solved, terms: Sequence[TermOf[Solved]], steps: int = 1, held: Held = NOTHING, mapper: Mapper = each
) -> Solved:
    """Inside Blender, pass `map` for `mapper`: its numpy's LAPACK is not safe in threads."""
    for _ in range(steps):
        equations = NormalEquations(state, terms, held, mapper)
        for damping in DAMPINGS:
            trial = state.stepped(*equations.step(damping))
            if (reached := cost(trial, terms, mapper)) < equations.cost:
                break
            if reached < (1 + CONVERGED) * equations.cost:  # no shorter step would gain more than that
                return state
        else:
            return state
        state = trial
        if reached > (1 - CONVERGED) * equations.cost:
            break
    return state

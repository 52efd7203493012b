"""The priors on shape, expression and lenses, as terms of the objective."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...solve.solver import Jacobian, Term
from ...solve.state import LinearTerm, State, gaussian_prior
from ...values.job import Settings
from ...values.observation import Observation
from ..lens import LOCKED, lens_priors
from .expression import NEGATIVE, expression_precision_root, likeness_weights
from .smile import smile_width, usual_smile


def shape_prior(state: State, stiffness: float) -> LinearTerm:
    """The coefficients of the shape and of the person's own smile are drawn from N(0, 1)."""
    count = state.smile_block.stop
    return gaussian_prior(state, slice(0, count), np.sqrt(stiffness) * np.eye(count))


@dataclass
class NonNegative(Term[State]):
    """A one-sided penalty that keeps a view's ARKit weights from going below zero."""

    view: int

    def residuals(self, state: State) -> np.ndarray:
        return np.minimum(state.deformations[self.view], 0) / NEGATIVE

    def jacobian(self, state: State) -> Jacobian:
        return Jacobian(np.diag(state.deformations[self.view] < 0) / NEGATIVE, (state.deformation_block(self.view),))


def expression_priors(state: State, view: int, observation: Observation, rough: bool = False) -> list[Term[State]]:
    """A normal prior about the smile that the landmarks show, as wide as the state's expression suggests. A `rough`
    fit has no expression to go by yet."""
    model, smile, place = state.space.model, smile_width(observation), state.deformation_block(view)
    root = expression_precision_root(model, None if rough else state.deformations[view], smile)
    prior = gaussian_prior(state, place, root)
    prior.origin[place] = smile * usual_smile(model)
    return [prior, NonNegative(view)] if model.has_arkit_keys and not rough else [prior]


def expression_ties(state: State, same_expression: bool) -> list[Term[State]]:
    """Return terms that pull each view's expression towards the state's common expression."""
    usual, common = np.median(state.deformations, axis=0), slice(state.common_block.start + 1, state.common_block.stop)
    ties: list[Term[State]] = []
    for view, expression in enumerate(state.deformations):
        weights = np.where(same_expression, 1 / LOCKED, likeness_weights(state.space.model, expression, usual))
        difference = Jacobian(np.c_[-np.diag(weights), np.diag(weights)], (common, state.deformation_block(view)))
        ties.append(LinearTerm(difference.squared(None), np.zeros(state.size)))
    return ties


def priors(
    state: State, observations: Sequence[Observation], settings: Settings, rough: bool = False
) -> list[Term[State]]:
    terms = [shape_prior(state, settings.stiffness), *lens_priors(state, observations)]
    terms += [term for view, seen in enumerate(observations) for term in expression_priors(state, view, seen, rough)]
    return terms + expression_ties(state, settings.same_expression) if len(observations) > 1 else terms

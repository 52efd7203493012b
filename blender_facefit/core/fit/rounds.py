"""One round of the joint fit: gather the evidence as the head now stands, then solve."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..geometry.camera import is_profile
from ..solve.solver import Steadied, Term, solve
from ..solve.state import State
from ..system.parallel import each
from ..system.progress import Step, part, quietly
from ..values.job import Settings
from ..values.observation import Observation
from ..values.results import Pose
from .hair import clear_outline
from .matching.matches import MATCHERS, SteadiedMatches, find_matches
from .terms.appearance import BlurredPhoto, fit_appearance, image_term
from .terms.landmarks import landmark_term, measure_offsets, pin_terms
from .terms.priors import ShapePrior, ties, view_prior
from .terms.silhouette import Edges, Outline, find_outline
from .visibility import VisibilityBuffer

# Neighbouring residuals err alike, so each counts for less than its noise alone would say.
SHADING_WEIGHT, MATCH_WEIGHT, OUTLINE_WEIGHT, PROFILE_WEIGHT = 0.45, 0.15, 0.2, 3.0
# Landmarks and shading make much the same errors in every photo of a face, so past a few photos they count less each.
FEW_PHOTOS, LANDMARK_FALL, SHADING_FALL = 3, 0.7, 0.7  # a count, and powers of how many times as many there are
REJECTED = 0.1  # the trust left to the landmarks of a segment that the merge dropped
PROFILE_LANDMARKS = 0.2  # the trust left to a profile's landmarks, which drift
PROFILE_REACH, PROFILE_TOLERANCE = 2, 3  # a profile line is unmistakable, so it may pull from further
EASING = (1.5, 1)  # times the plan's tolerance, at a round's first and last step: its evidence starts further off


@dataclass(frozen=True, eq=False)
class View:
    observation: Observation
    pose: Pose | None  # where to start
    kept: np.ndarray  # (4,) bool: whether the merge kept each Segment
    doubtful: bool = False  # the pose came from landmarks that may belong to a true profile
    _edges: list[Edges] = field(default_factory=list)

    def edges(self, visibility: VisibilityBuffer) -> Edges:
        if not self._edges:
            self._edges.append(Edges(self.observation.crop, visibility))
        return self._edges[0]


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What a round uses. A zero switches that evidence off."""

    landmarks: float  # their weight
    outline_m: float = 0  # how far off an edge may be
    tolerance: float = 1  # widens the robust losses while the head is still far off
    zoom: float = 0  # of the unwraps that are matched
    reach: int = 0  # of a match, in the unwraps' texels
    shading: bool = False
    detail: bool = False
    steps: int = 2


@dataclass(frozen=True)
class Evidence:
    """What the photos say of a head that stands about where it was when they were asked."""

    terms: list[Term]
    outlines: list[tuple[Outline, float, float]]  # each with its weight, and the slack of its robust loss
    matches: list[SteadiedMatches]


def _landmarks(
    state: State, index: int, view: View, visibility: VisibilityBuffer, landmarker: str, weight: float
) -> Term:
    seen = measure_offsets(state, index, view.observation, visibility)
    trust = np.where(view.kept, 1, REJECTED)[state.space.model.segments[seen.points.corners[:, 0]]]
    if is_profile(visibility.camera):
        trust = np.full(len(trust), PROFILE_LANDMARKS)
    return landmark_term(index, replace(seen, trust=seen.trust * trust), landmarker, weight)


def gather_evidence(
    state: State, views: Sequence[View], settings: Settings, plan: Plan, bare: np.ndarray, progress: Step = quietly
) -> Evidence:
    """The pixels count only as far as the (V,) skin is `bare`."""
    crowd = max(1, len(views) / FEW_PHOTOS)

    def gather(index: int) -> tuple[VisibilityBuffer, list[Term], Outline | None]:
        view, visibility = views[index], VisibilityBuffer(state, index)
        terms: list[Term] = []
        if view.observation.landmarks is not None:
            weight = plan.landmarks / crowd**LANDMARK_FALL
            terms.append(_landmarks(state, index, view, visibility, settings.landmarker, weight))
        if plan.shading:
            blurred = BlurredPhoto(view.observation, visibility)
            appearance = fit_appearance(state.space.model, blurred, visibility, bare)
            terms.append(image_term(state, index, blurred, appearance, SHADING_WEIGHT / crowd**SHADING_FALL))
            # By now the steps are short, and these two Jacobians would be half of what each step costs.
            terms = [Steadied(state, term) for term in terms]
        reach = plan.outline_m * (PROFILE_REACH if is_profile(visibility.camera) else 1)
        outline = find_outline(index, visibility, view.edges(visibility), reach) if reach else None
        return visibility, terms, outline and outline.within(bare * clear_outline(state.space.model))

    buffers, by_view, outlines = zip(*each(gather, range(len(views)), part(progress, 0, 0.4)))
    weighted: list[tuple[Outline, float, float]] = [
        (outline, PROFILE_WEIGHT, PROFILE_TOLERANCE) if is_profile(visibility.camera) else (outline, OUTLINE_WEIGHT, 1)
        for visibility, outline in zip(buffers, outlines)
        if outline
    ]
    matches = []
    if plan.zoom:
        crops, matcher = [view.observation.crop for view in views], MATCHERS[settings.matcher]
        found = find_matches(state, crops, buffers, matcher, plan.zoom, plan.reach, part(progress, 0.4, 1))
        tolerance = EASING[0] * plan.tolerance
        matches = each(lambda pair: SteadiedMatches(state, pair.within(bare), MATCH_WEIGHT, tolerance), found)
    return Evidence([term for terms in by_view for term in terms], weighted, matches)


def settle(
    state: State,
    evidence: Evidence,
    observations: Sequence[Observation],
    settings: Settings,
    plan: Plan,
    progress: Step = quietly,
) -> tuple[State, list[Term]]:
    """The state that best fits the evidence, the pins and the priors; and the terms that led to it."""
    fixed: list[Term] = [ShapePrior(np.full(state.space.size, np.sqrt(settings.stiffness))), *evidence.terms]
    fixed += [term for index, seen in enumerate(observations) for term in pin_terms(state, index, seen)]
    for number, easing in enumerate(np.linspace(*EASING, plan.steps)):
        progress(number / plan.steps)
        tolerance = easing * plan.tolerance
        terms = [*fixed, *(matches.term(state, tolerance) for matches in evidence.matches)]
        terms += [outline.term(state, weight, slack * tolerance) for outline, weight, slack in evidence.outlines]
        terms += [view_prior(state, index, observation) for index, observation in enumerate(observations)]
        terms += ties(state, observations, settings.same_camera, settings.same_expression)
        state = solve(state, terms, mapper=map if plan.shading else each)
    return state, terms


def run_round(
    state: State, views: Sequence[View], settings: Settings, plan: Plan, bare: np.ndarray, progress: Step = quietly
) -> tuple[State, list[Term], Evidence]:
    evidence = gather_evidence(state, views, settings, plan, bare, part(progress, 0, 0.6))
    observations = [view.observation for view in views]
    return *settle(state, evidence, observations, settings, plan, part(progress, 0.6, 1)), evidence

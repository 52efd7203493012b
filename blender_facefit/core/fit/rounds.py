"""One round of the joint fit: gather the evidence as the head now stands, then solve."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..camera import is_profile
from ..job import Settings
from ..observation import Observation
from ..parallel import each
from ..results import Pose
from . import flow
from .appearance import Look, fit_appearance, image_term
from .flow import P
from .landmarks import expected_offsets, landmark_term, measure_offsets, pin_terms
from .matches import Matches, choose_pairs, to_matches
from .priors import ShapePrior, ties, view_prior
from .sight import Sight
from .silhouette import Edges, Outline, find_outline
from .solver import Term, solve
from .state import State
from .unwrap import CHART_TEXEL_M, Unwrap, face_chart

DEBUG: dict = {}
REJECTED = 0.1  # the trust left to the landmarks of a segment that the merge dropped
PROFILE_LANDMARKS = 0.2


@dataclass(frozen=True, eq=False)
class View:
    observation: Observation
    pose: Pose | None  # where to start
    kept: np.ndarray  # (4,) bool: whether the merge kept each Segment
    _edges: list[Edges] = field(default_factory=list)

    def edges(self, sight: Sight) -> Edges:
        if not self._edges:
            self._edges.append(Edges(self.observation.crop, sight))
        return self._edges[0]


@dataclass(frozen=True)
class Plan:
    """What a round uses. A zero switches that evidence off."""

    landmarks: float = 1  # their weight
    zoom: float = 0  # of the unwraps that are matched
    reach: int = 0  # of a match, in the unwraps' texels
    outline_m: float = 0  # how far off an edge may be
    tolerance: float = 1  # widens the robust losses while the head is still far off
    detail: bool = False
    steps: int = 2


def _landmarks(state: State, index: int, view: View, sight: Sight, landmarker: str, weight: float) -> Term:
    model = state.space.model
    seen = measure_offsets(state, index, view.observation, sight)
    trust = np.where(view.kept, 1, REJECTED)[model.segments[seen.points.corners[:, 0]]]
    if is_profile(sight.camera):
        trust = np.full(len(trust), PROFILE_LANDMARKS)
    return landmark_term(index, replace(seen, trust=seen.trust * trust), landmarker, weight)


def _matches(state: State, views: Sequence[View], sights: Sequence[Sight], plan: Plan, matcher: str) -> list[Matches]:
    chart = face_chart(state.space.model)
    sharpness = np.array([sight.pixels_per_metre * view.observation.crop.scale for sight, view in zip(sights, views)])
    pairs = choose_pairs(state, range(len(views)), sharpness)
    zoom = min(plan.zoom, max(1, float(np.median(sharpness)) * CHART_TEXEL_M * P("ZM", 1.0)))
    matched = sorted({view for pair in pairs for view in pair})
    unwraps = dict(zip(matched, each(lambda i: Unwrap(chart, sights[i], views[i].observation.crop, zoom), matched)))
    grains = dict(zip(matched, each(flow.describe, unwraps.values())))
    flows = each(lambda pair: flow.match(grains[pair[0]], grains[pair[1]], plan.reach), pairs)
    DEBUG.update(unwraps=unwraps, grains=grains, flows=dict(zip(pairs, flows)))
    return [to_matches(state, chart, pair, [unwraps[i] for i in pair], f) for pair, f in zip(pairs, flows) if len(f.trust)]


def run_round(state: State, views: Sequence[View], settings: Settings, plan: Plan) -> tuple[State, list[Term]]:
    """The better state, and the terms that led to it."""
    model, indices = state.space.model, range(len(views))
    sights = each(lambda index: Sight(state, index), indices)
    marked = [index for index in indices if views[index].observation.landmarks is not None]
    # Much of a landmarker's error is the same in every photo of a face, so more photos add less than their number.
    weight = plan.landmarks * P("LW", 1) / max(1, len(marked) / 3) ** P("LN", 0.7)
    fixed = each(lambda i: _landmarks(state, i, views[i], sights[i], settings.landmarker, weight), marked)
    for index, view in enumerate(views):
        fixed += pin_terms(state, index, view.observation)
    gains = np.ones(state.space.size)
    gains[len(model.identity) :] = P("DG", 1)
    fixed.append(ShapePrior(gains * np.sqrt(settings.stiffness)))

    robust: list[tuple[Matches | Outline, float, float]] = []
    if plan.outline_m and P("SW", 0.3):
        sides = [is_profile(sight.camera) for sight in sights]
        outlines = each(lambda i: find_outline(i, sights[i], views[i].edges(sights[i]), plan.outline_m * (1 + sides[i])), indices)
        robust += [(o, P("PW", 1.5) if side else P("SW", 0.3), 1 + P("PT", 2) * side) for o, side in zip(outlines, sides) if o]
        DEBUG["outlines"] = outlines
    if plan.zoom and P("IW", 0):
        def shade(i: int) -> Term:
            look = Look(views[i].observation, sights[i])
            return image_term(state, i, look, fit_appearance(model, look, sights[i]), P("IW", 0) / max(1, len(views) / 3) ** 0.5)
        fixed += each(shade, indices)
    if plan.zoom and P("MW", 0.1):
        robust += [(matches, P("MW", 0.1), 1) for matches in _matches(state, views, sights, plan, settings.matcher)]

    observations = [view.observation for view in views]
    for easing in np.linspace(1.5, 1, plan.steps):
        terms = [*fixed, *(item.term(state, weight, easing * slack * plan.tolerance) for item, weight, slack in robust)]
        terms += [view_prior(state, index, observation) for index, observation in enumerate(observations)]
        terms += ties(state, observations, settings.same_camera, settings.same_expression)
        state = solve(state, terms)
    DEBUG.update(state=state, views=views)
    DEBUG.setdefault("trail", []).append(state.neutral)
    return state, terms

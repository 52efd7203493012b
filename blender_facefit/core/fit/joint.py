"""One head fitted to all the photos at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..job import Settings
from ..model.morphable import MorphableModel
from ..observation import Observation
from ..parallel import each
from ..results import Head, Merged, Pose
from . import flow, profile
from .flow import P
from .appearance import Look, fit_appearance, image_term
from .landmarks import is_profile, landmark_term, measure_offsets, pin_terms
from .matches import choose_pairs, to_matches
from .priors import ShapePrior, ties, view_prior
from .sight import Sight
from .silhouette import Edges, find_outline
from .solver import Term, solve
from .space import ShapeSpace, detail_space, fixed_space, identity_space
from .state import State
from .unwrap import CHART_TEXEL_M, Unwrap, face_chart

DEBUG: dict = {}
import os


@dataclass(frozen=True)
class View:
    observation: Observation
    pose: Pose | None  # where to start
    kept: np.ndarray  # (4,) bool: whether the merge kept each Segment


@dataclass(frozen=True)
class Round:
    zoom: float = 0
    reach: int = 0
    outline_m: float = 0
    tolerance: float = 1
    landmarks: float = 1
    detail: bool = False


ROUNDS = eval(os.environ.get("ROUNDS", """(
    Round(),
    Round(1, 4, 0.005, 3, 0.7),
    Round(1.5, 4, 0.004, 2, 0.5),
    Round(2, 4, 0.003, 1.5, 0.3, True),
    Round(2.5, 3, 0.002, 1, 0.3, True),
    Round(2.5, 3, 0.002, 1, 0.3, True),
)"""))


def run_round(state: State, views: Sequence[View], settings: Settings, plan: Round) -> State:
    model, indices = state.space.model, range(len(views))
    sights = each(lambda view: Sight(state, view), indices)
    marked = [i for i in indices if views[i].observation.landmarks is not None and not is_profile(state.poses[i].camera)]
    weight = plan.landmarks * P("LW", 1) / max(1, len(marked) / 3) ** P("LN", 0.7)
    fixed: list[Term] = each(lambda i: landmark_term(i, measure_offsets(state, i, views[i].observation, sights[i]), settings.landmarker, weight), marked)
    for i in indices:
        fixed += pin_terms(state, i, views[i].observation)
    gains = np.ones(state.space.size)
    gains[len(model.identity):] = P("DG", 1)
    fixed.append(ShapePrior(gains * np.sqrt(settings.stiffness)))
    evidence = []
    if plan.outline_m and P("SW", 0.3):
        outlines = each(lambda i: find_outline(i, sights[i], Edges(views[i].observation.crop, sights[i]), plan.outline_m * (1.5 if i not in marked else 1)), indices)
        evidence += [(outline, P("SW", 0.3) if outline.sighting.view in marked else P("PW", 1.5)) for outline in outlines if outline]
        DEBUG["outlines"] = outlines
    if plan.zoom and P("IW", 0):
        def shade(i):
            look = Look(views[i].observation, sights[i])
            return image_term(state, i, look, fit_appearance(model, look, sights[i]), P("IW", 0) / max(1, len(views) / 3) ** 0.5)
        fixed += each(shade, indices)
    if plan.zoom and P("MW", 0.3):
        chart = face_chart(model)
        sharpness = np.array([sight.pixels_per_metre * view.observation.crop.scale for sight, view in zip(sights, views)])
        pairs = choose_pairs(state, indices, sharpness)
        zoom = min(plan.zoom, max(1, float(np.median(sharpness)) * CHART_TEXEL_M * P("ZM", 1.0)))
        matched = sorted({view for pair in pairs for view in pair})
        unwraps = dict(zip(matched, each(lambda i: Unwrap(chart, sights[i], views[i].observation.crop, zoom), matched)))
        grains = dict(zip(matched, each(lambda i: flow.describe(unwraps[i]), matched)))
        flows = each(lambda pair: flow.match(grains[pair[0]], grains[pair[1]], plan.reach), pairs)
        evidence += [(to_matches(state, chart, pair, [unwraps[i] for i in pair], f), P("MW", 0.3)) for pair, f in zip(pairs, flows) if len(f.trust)]
        DEBUG.update(unwraps=unwraps, grains=grains, flows=dict(zip(pairs, flows)))
    for tolerance in (1.5 * plan.tolerance, plan.tolerance):
        terms = [*fixed, *(item.term(state, weight, tolerance) for item, weight in evidence)]
        terms += [view_prior(state, i, views[i].observation) for i in indices]
        terms += ties(state, [view.observation for view in views], settings.same_camera, settings.same_expression)
        state = solve(state, terms)
    DEBUG.update(state=state, views=views)
    return state


def place_profile(state: State, view: View) -> Pose | None:
    space = fixed_space(state.space.model, state.neutral)
    expression = np.median([pose.expression for pose in state.poses], axis=0)
    head = State.start(space, np.zeros(0), (Pose(state.poses[0].camera, expression),))
    best, support = None, 0.0
    for pose in profile.candidates(head, view.observation, 2):
        trial = replace(head, poses=(pose,))
        edges = Edges(view.observation.crop, Sight(trial, 0))
        for reach in (0.008, 0.005, 0.003):
            outline = find_outline(0, Sight(trial, 0), edges, reach)
            if outline is None:
                break
            trial = solve(trial, [ShapePrior(np.ones(1)), view_prior(trial, 0, view.observation), outline.term(trial, 0.05, reach / 0.001), profile.Steady(pose.camera.rotation)])
        else:
            score = float((outline.trust / (1 + (outline.sighting.residuals(trial) / 3) ** 2)).sum())
            if score > support:
                best, support = trial.poses[0], score
    DEBUG.setdefault("support", []).append(support)
    return best


def line_up(model: MorphableModel, views: Sequence[View | None], merged: Merged, settings: Settings) -> Head:
    return _fit(fixed_space(model, merged.vertices), views, merged, settings, [Round(), Round()])


def _fit(space, views, merged, settings, rounds):
    model = space.model
    used = [view for view in views if view and view.pose and view.observation.landmarks is not None and not is_profile(view.pose.camera)]
    sides = [view for view in views if view and not any(view is other for other in used)]
    state = State.start(space, np.zeros(0), tuple(view.pose for view in used if view.pose))
    for number, plan in enumerate(rounds):
        if number == 2:
            for view, pose in zip(sides, each(lambda view: place_profile(state, view), sides)):
                if pose:
                    used.append(replace(view, observation=replace(view.observation, landmarks=None)))
                    state = replace(state, poses=(*state.poses, pose))
        if plan.detail and state.space.size == len(model.identity) and P("DG", 1) < 50:
            state = replace(State.start(detail_space(model), state.shape, state.poses), common=state.common)
        state = run_round(state, used, settings, plan)
        DEBUG.setdefault("trail", []).append(state.neutral)
    poses = {id(view.observation.crop): pose for view, pose in zip(used, state.poses)}
    return Head(state.neutral, merged.colours, tuple(view and poses.get(id(view.observation.crop)) for view in views), np.ones(len(space.mean)))


def refine(
    model: MorphableModel, views: Sequence[View | None], merged: Merged, settings: Settings, progress: Callable[[float, str], None]
) -> Head:
    return _fit(identity_space(model), views, merged, settings, ROUNDS)

"""Each term's analytic Jacobian against finite differences, and the solver on top of them."""

from dataclasses import replace

import numpy as np
import pytest

from blender_facefit.core.fit.detail import detail_space
from blender_facefit.core.fit.matching import flow
from blender_facefit.core.fit.matching.matches import SteadiedMatches, find_matches
from blender_facefit.core.fit.profile import Steady
from blender_facefit.core.fit.single import fit_landmarks
from blender_facefit.core.fit.terms.appearance import BlurredPhoto, fit_appearance, image_term
from blender_facefit.core.fit.terms.landmarks import landmark_term, measure_offsets, pin_terms
from blender_facefit.core.fit.terms.priors import ShapePrior, ties, view_prior
from blender_facefit.core.fit.terms.reprojection import Reprojection
from blender_facefit.core.fit.terms.silhouette import Edges, find_outline
from blender_facefit.core.fit.visibility import VisibilityBuffer
from blender_facefit.core.photos.observe import observe
from blender_facefit.core.solve.solver import Held, NormalEquations, cost, solve
from blender_facefit.core.solve.state import State
from blender_facefit.core.values.job import Photo, Pin, Settings

LANDMARKER = Settings().landmarker


@pytest.fixture(scope="module")
def scene(model, portraits):
    observations = observe([Photo(path) for path in portraits], LANDMARKER, crop_side=700)
    poses = tuple(fit_landmarks(model, seen, Settings()).poses[0] for seen in observations)
    state = State.start(detail_space(model), np.zeros(0), poses)
    buffers, seen = [VisibilityBuffer(state, view) for view in range(3)], observations[0]
    blurred = BlurredPhoto(seen, buffers[0])
    pinned = replace(seen, pins=(Pin(4000, (0.2, 0.3, 0.5), (400.0, 300.0)),))
    matches = find_matches(state, [o.crop for o in observations], buffers, flow, 1.5, 4)
    terms = {
        "landmarks": landmark_term(1, measure_offsets(state, 1, observations[1], buffers[1]), LANDMARKER, 0.5),
        "pins": pin_terms(state, 0, pinned)[0],
        "silhouette": find_outline(0, buffers[0], Edges(seen.crop, buffers[0]), 0.005).term(state, 1, 2),
        "image": image_term(state, 0, blurred, fit_appearance(model, blurred, buffers[0]), 0.3),
        "matches": Reprojection(matches[0].observed),
        "shape": ShapePrior(np.full(state.space.size, 2.0)),
        "view": view_prior(state, 2, observations[2]),
        "tie": ties(state, observations, same_camera=True, same_expression=False)[1],
        "steady": Steady(poses[1].camera.rotation),
    }
    return state, observations, terms | {"found": matches[0]}


@pytest.mark.parametrize("part", ["shared", "camera", "expression"])
@pytest.mark.parametrize(
    "name", ["landmarks", "pins", "silhouette", "image", "matches", "shape", "view", "tie", "steady"]
)
def test_the_jacobian_predicts_a_small_step(scene, name, part):
    state, _, terms = scene
    random, term = np.random.default_rng(1), terms[name]
    shared, by_view = np.zeros(state.shared_size), np.zeros((3, state.view_size))
    if part == "shared":
        shared = random.normal(0, 0.02, len(shared))
    elif part == "camera":
        by_view[:, :9] = random.normal(0, 1, (3, 9)) * [1e-3, 1e-3, 1e-3, 1e-5, 1e-5, 1e-3, 1e-2, 1e-3, 1e-3]
    else:
        by_view[:, 9:] = random.normal(0, 0.003, by_view[:, 9:].shape)
    jacobian = term.jacobian(state)
    predicted = jacobian.shared @ shared[: jacobian.shared.shape[1]] + sum(
        j @ by_view[v] for v, j in jacobian.views.items()
    )
    measured = (term.residuals(state.stepped(shared, by_view)) - term.residuals(state.stepped(-shared, -by_view))) / 2
    assert np.linalg.norm(predicted - measured) <= 0.01 * np.linalg.norm(measured) + 1e-9


def all_terms(scene):
    state, observations, terms = scene
    priors = [view_prior(state, view, seen) for view, seen in enumerate(observations)]
    marks = [landmark_term(v, measure_offsets(state, v, o, None), LANDMARKER, 0.2) for v, o in enumerate(observations)]
    return [*marks, *priors, terms["shape"], terms["matches"], *ties(state, observations, False, False)]


def test_eliminating_views_gives_the_step_of_the_whole_system(scene):
    state, terms, damping = scene[0], all_terms(scene), 1e-3
    rows = []
    for jacobian in (term.jacobian(state) for term in terms):
        blank = np.zeros((len(jacobian.shared), state.view_size))
        shared = np.pad(jacobian.shared, ((0, 0), (0, state.shared_size - jacobian.shared.shape[1])))
        rows.append(np.hstack([shared, *(jacobian.views.get(view, blank) for view in range(3))]))
    whole, residuals = np.vstack(rows), np.concatenate([term.residuals(state) for term in terms])
    squares = whole.T @ whole
    expected = -np.linalg.solve(squares + np.diag(damping * np.diag(squares) + 1e-6), whole.T @ residuals)
    shared, by_view = NormalEquations(state, terms).step(damping)
    assert np.concatenate([shared, *by_view]) == pytest.approx(expected, abs=5e-3)


def test_solving_lowers_the_cost(scene):
    state, terms = scene[0], all_terms(scene)
    assert cost(solve(state, terms, steps=2), terms) < 0.8 * cost(state, terms)


def test_steadied_matches_lead_to_the_head_that_fresh_ones_do(scene):
    start, found = scene[0], scene[2]["found"]
    others = [term for term in all_terms(scene) if term is not scene[2]["matches"]]
    kept, steadied, fresh = SteadiedMatches(start, found, 0.15, 3), start, start
    for tolerance in (3, 2.5, 2, 2, 2):
        steadied = solve(steadied, [*others, kept.term(steadied, tolerance)])
        fresh = solve(fresh, [*others, SteadiedMatches(fresh, found, 0.15, tolerance).term(fresh, tolerance)])
    assert np.linalg.norm(steadied.neutral - fresh.neutral) < 0.1 * np.linalg.norm(fresh.neutral - start.neutral)


def test_held_parameters_stay_while_the_others_move(scene):
    state, terms = scene[0], all_terms(scene)
    solved = solve(state, terms, held=Held(shared=slice(0, len(state.shape)), view=slice(6, None)))
    assert cost(solved, terms) < cost(state, terms)
    assert np.array_equal(solved.shape, state.shape)
    for before, after in zip(state.poses, solved.poses):
        assert np.array_equal(after.expression, before.expression)
        assert after.camera.focal == before.camera.focal
        assert not np.array_equal(after.camera.rotation, before.camera.rotation)

"""Each term's analytic Jacobian against finite differences, and the solver on top of them."""

from dataclasses import replace

import numpy as np
import pytest

from blender_facefit.core.fit.detail import detail_space
from blender_facefit.core.fit.lens import lens_priors
from blender_facefit.core.fit.matching import flow
from blender_facefit.core.fit.matching.matches import match_searches
from blender_facefit.core.fit.single import fit_landmarks
from blender_facefit.core.fit.terms.appearance import BlurredPhoto, fit_appearance, image_term
from blender_facefit.core.fit.terms.landmarks import landmark_term, measure_offsets, pin_terms
from blender_facefit.core.fit.terms.priors import NonNegative, expression_priors, expression_ties, priors, shape_prior
from blender_facefit.core.fit.terms.silhouette import Edges, find_outline
from blender_facefit.core.fit.visibility import VisibilityBuffer
from blender_facefit.core.geometry.mesh import similarity, vertex_areas
from blender_facefit.core.photos.observe import observe
from blender_facefit.core.solve.solver import CONVERGED, NormalEquations, evaluate, solve
from blender_facefit.core.solve.state import State, linearised
from blender_facefit.core.values.job import Photo, Pin, Settings

LANDMARKER = Settings().landmarker


@pytest.fixture(scope="module")
def scene(model, portraits):
    observations = observe([Photo(path) for path in portraits], LANDMARKER, crop_side=700)
    poses = tuple(fit_landmarks(model, seen, Settings()).poses[0] for seen in observations)
    cameras, expressions = [pose.camera for pose in poses], [pose.expression for pose in poses]
    state = State.start(detail_space(model), cameras, expressions, lenses=(0, 0, 1), smile=np.ones(3))
    buffers, seen = [VisibilityBuffer(state, view) for view in range(3)], observations[0]
    blurred = BlurredPhoto(seen, buffers[0])
    pinned = replace(seen, pins=(Pin(4000, (0.2, 0.3, 0.5), (400.0, 300.0)),))
    matches = match_searches(state, [o.crop for o in observations], buffers, flow, 1.5, 4)
    terms = {
        "landmarks": landmark_term(1, measure_offsets(state, 1, observations[1], buffers[1]), LANDMARKER, 0.5),
        "pins": pin_terms(state, 0, pinned)[0],
        "silhouette": find_outline(0, buffers[0], Edges(seen.crop, buffers[0]), 0.005).term(1, 2),
        "image": image_term(state, 0, blurred, fit_appearance(model, blurred, buffers[0]), 0.3),
        "matches": matches[0]().term(0.15, 3, np.ones(len(model.mean))),
        "shape": shape_prior(state, 4),
        "expression": expression_priors(state, 2, observations[2])[0],
        "tie": expression_ties(state, same_expression=False)[1],
        "lens": lens_priors(state, observations)[0],
        "tied lens": replace(lens_priors(state, observations)[0], tied=True),
    }
    return state, observations, terms


@pytest.mark.parametrize("part", ["shared", "lens", "pose", "expression"])
@pytest.mark.parametrize(
    "name", ["landmarks", "pins", "silhouette", "image", "matches", "shape", "expression", "tie", "lens", "tied lens"]
)
def test_the_jacobian_predicts_a_small_step(scene, name, part):
    state, _, terms = scene
    assert state.smile_size and state.smile.any()
    random, term, sizes = np.random.default_rng(1), terms[name], np.zeros(state.size)
    by_view = sizes[state.shared_size :].reshape(3, -1)
    if part == "shared":
        sizes[: state.common_block.stop] = 0.02
    elif part == "lens":
        sizes[state.intrinsics] = [1e-2, 1e-3, 1e-3] * 2
    elif part == "pose":
        by_view[:, :6] = [1e-3, 1e-3, 1e-3, 1e-5, 1e-5, 1e-3]
    else:
        by_view[:, 6:] = 0.003
    step = random.normal(0, sizes)
    measured = (term.residuals(state.stepped(step)) - term.residuals(state.stepped(-step))) / 2
    assert np.linalg.norm(term.jacobian(state).times(step) - measured) <= 0.01 * np.linalg.norm(measured) + 1e-9


def all_terms(scene):
    state, observations, terms = scene
    marks = [landmark_term(v, measure_offsets(state, v, o, None), LANDMARKER, 0.2) for v, o in enumerate(observations)]
    return [*marks, terms["matches"], *priors(state, observations, Settings())]


def cost(state, terms):
    return evaluate(state, terms).cost


def test_eliminating_views_gives_the_step_of_the_whole_system(scene):
    state, terms, damping = scene[0], all_terms(scene), 1e-3
    at, squares, gradient = evaluate(state, terms), 0, 0
    for term, residuals, weights in zip(terms, at.residuals, at.weights):
        jacobian, rows = term.jacobian(state), np.zeros((len(residuals), state.size))
        for place, columns in jacobian.runs():
            rows[:, place] += jacobian.matrix[:, columns]
        weighted = rows.T * (1 if weights is None else weights)
        squares, gradient = squares + weighted @ rows, gradient + weighted @ residuals
    expected = -np.linalg.solve(squares + np.diag(damping * np.diag(squares) + 1e-6), gradient)
    assert NormalEquations(state, terms, at).step(damping) == pytest.approx(expected, abs=5e-3)


def test_the_gradient_is_that_of_the_robust_cost(scene):
    state, terms = scene[0], [scene[2]["matches"], scene[2]["silhouette"], NonNegative(0)]
    gradient, step = NormalEquations(state, terms, evaluate(state, terms)).gradient, np.zeros(state.size)
    step[state.shape_block] = 0.01 * np.sign(gradient[state.shape_block])
    rise = cost(state.stepped(step), terms) - cost(state.stepped(-step), terms)
    assert rise == pytest.approx(4 * gradient @ step, rel=0.02)


def test_solving_lowers_the_cost_until_it_has_converged(scene):
    state, terms = scene[0], all_terms(scene)
    solved = solve(state, terms)
    assert cost(solved, terms) < 0.8 * cost(state, terms)
    assert cost(solved, terms) - cost(solve(solved, terms), terms) < 2 * CONVERGED


def test_two_rounds_of_linearised_terms_lead_to_the_head_that_the_exact_ones_do(scene):
    start, terms = scene[0], all_terms(scene)
    start = solve(start, [term for term in terms if term is not scene[2]["matches"]], held=start.intrinsics)
    exact = solve(start, terms, held=start.intrinsics)
    linear = start
    for _ in range(2):
        linear = solve(linear, [linearised(linear, term) for term in terms[:4]] + terms[4:], held=start.intrinsics)
    assert np.linalg.norm(linear.neutral - exact.neutral) < 0.1 * np.linalg.norm(exact.neutral - start.neutral)


def test_held_parameters_stay_while_the_others_move(scene):
    state, terms = scene[0], all_terms(scene)
    expressions = np.r_[tuple(state.deformation_block(view) for view in range(3))]
    solved = solve(state, terms, held=[*range(state.space.size), *state.intrinsics, *expressions])
    assert cost(solved, terms) < cost(state, terms)
    assert np.array_equal(solved.shape, state.shape)
    for before, after in zip(state.poses, solved.poses):
        assert np.array_equal(after.expression, before.expression)
        assert after.camera.focal == before.camera.focal
        assert not np.array_equal(after.camera.rotation, before.camera.rotation)


def test_no_shape_of_the_basis_scales_turns_or_shifts_the_face(model):
    space, weights = detail_space(model), vertex_areas(model.mean, model.triangles) * model.regions["face"]
    vertices = space.vertices(np.random.default_rng(0).normal(size=space.size))
    scale, rotation, shift = similarity(model.mean.astype(float), vertices.astype(float), weights)
    assert np.abs([scale - 1, *(rotation - np.eye(3)).flat, *shift]).max() < 1e-4

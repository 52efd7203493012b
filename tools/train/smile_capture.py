"""Measures one person's smile in 3D, from their head at rest and their photos at rest and smiling.

Skin is followed from each photo at rest into the smiling one from the same side, and the three sides triangulate its
motion. That is explained by ARKit's keys as far as they go, and for the rest by a smooth displacement of the face.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from blender_facefit.core.fit.finish.folds import smile_folds
from blender_facefit.core.fit.matching import flow
from blender_facefit.core.fit.matching.matches import to_matches
from blender_facefit.core.fit.matching.unwrap import Unwrap, face_chart
from blender_facefit.core.fit.single import first_pose
from blender_facefit.core.fit.terms.expression import by_name, shape_key_prior
from blender_facefit.core.fit.terms.landmarks import ON_OUTLINE, landmark_points, measure_offsets
from blender_facefit.core.fit.terms.priors import NonNegative, shape_prior
from blender_facefit.core.fit.terms.reprojection import Observation2D, Reprojection
from blender_facefit.core.fit.terms.silhouette import Edges, find_outline
from blender_facefit.core.fit.visibility import VisibilityBuffer
from blender_facefit.core.geometry.camera import view_direction
from blender_facefit.core.geometry.mesh import smoothstep, spread_evenly
from blender_facefit.core.geometry.smoothing import SmoothMesh
from blender_facefit.core.imaging.lips import LOWER, UPPER, traced_landmarks
from blender_facefit.core.model.importers.smiles import SOFT
from blender_facefit.core.model.morphable import MorphableModel
from blender_facefit.core.solve.solver import Cauchy, Term, solve
from blender_facefit.core.solve.space import ShapeSpace, fixed_space
from blender_facefit.core.solve.state import State, gaussian_prior, linearised
from blender_facefit.core.values.landmarks import BROWS, COUNT, EYE_RINGS, INNER_LIPS, IRISES, OUTER_LIPS
from blender_facefit.core.values.observation import Observation
from blender_facefit.core.values.results import ModelPose

NODES, MODES_AN_AXIS, SMOOTHING_M = 320, 110, 0.006
# The displacement's standard deviation falls from the first to the second over these distances from the mouth's
# corners. It is zero beyond them, which ties the smiling photos' cameras to the skull.
DEVIATIONS_M, FROM_MOUTH_M = (0.0025, 0), (0.025, 0.11)
# People pose a smile with their teeth nearly together, though the chin drops.
# Standard deviations of the keys' weights. The other keys are held near zero, so that the smile keys carry the smile.
SPREADS = {"mouthSmile": 0.6, "jawOpen": 0.02, "mouthUpperUp": 0.17, "mouthLowerDown": 0.13, "eyeLook": 0.1}
SPREADS |= {"eyeBlink": 0.06, "eyeSquint": 0.15, "eyeWide": 0.05, "cheekSquint": 0.1, "brow": 0.1}
OTHER_SPREAD, LOPSIDED = 0.01, 0.05
SHUT_LIPS_M = 0.0002  # The displacement leaves the lips this near together. Parting them is the job of other keys.
EDGE_M, ELSEWHERE_M = 0.0004, 0.006  # the noise of a landmark's move, on the lids, lips and brows, and on plain skin
FRONTAL_POWER = 6  # The net hardly follows a smile from the side, so its weight is this power of the view's cosine.
ROUNDS = ((0, 0), (0, 0), (1.3, 10), (1.7, 8), (2, 5))  # each round's zoom and reach for matching; zero for none
MATCH_WEIGHT, OUTLINE_WEIGHT, OUTLINE_M = 0.3, 0.1, 0.004
EDGES = np.isin(np.arange(COUNT), np.r_[EYE_RINGS.ravel(), IRISES.ravel(), BROWS.ravel(), OUTER_LIPS, INNER_LIPS])


@dataclass(frozen=True)
class Smile:
    residual: np.ndarray  # (V, 3) the motion that the keys do not explain
    poses: dict[str, ModelPose]  # by photo
    folds: np.ndarray  # (V, 3) for a weight of 1 in the smile keys


@cache
def _displacements(model: MorphableModel) -> np.ndarray:
    """Return (3V, N) modes of a Matérn process on the mesh, along which the two lips are far apart."""
    corners = landmark_points(model).at(model.mean)[INNER_LIPS[[0, 10]]]
    away = np.linalg.norm(model.mean[:, None] - corners, axis=2).min(1)
    deviations = np.interp(smoothstep(*FROM_MOUTH_M, away), (0, 1), DEVIATIONS_M) * np.isin(model.parts, SOFT)
    moving = np.flatnonzero((deviations > 0) & (model.regions["face"] > 0.2))
    nodes = moving[spread_evenly(model.mean[moving], NODES, np.sqrt(deviations[moving]))[0]]
    mesh, reach = SmoothMesh(model.mean, model.triangles), np.full(len(model.mean), SMOOTHING_M)
    kernel = (np.arange(len(model.mean))[:, None] == nodes) / mesh.areas[:, None]
    for _ in range(3):
        kernel = mesh.relax(kernel, reach)
    kernel = kernel * np.outer(deviations, deviations[nodes]) / np.median(kernel[nodes].diagonal())
    values, vectors = (part[..., -MODES_AN_AXIS:] for part in np.linalg.eigh(kernel[nodes]))
    modes = (kernel @ (vectors / np.sqrt(values))).astype(np.float32)
    return np.einsum("vn,ab->vanb", modes, np.eye(3, dtype=np.float32)).reshape(model.mean.size, -1)


def _priors(state: State) -> Iterator[Term[State]]:
    model, basis = state.space.model, state.space.basis.reshape(-1, 3, state.space.size)
    heights = landmark_points(model).at(basis[:, 1])
    yield shape_prior(state, 1)
    yield gaussian_prior(state, state.shape_block, (heights[UPPER] - heights[LOWER]) / SHUT_LIPS_M)
    root = shape_key_prior(model, by_name(model, SPREADS, OTHER_SPREAD), by_name(model, {}, LOPSIDED))
    for view in range(len(state.cameras)):
        yield gaussian_prior(state, state.deformation_block(view), root)
        yield NonNegative(view)


def _landmark_moves(
    state: State, view: int, smiling: Observation, rest: VisibilityBuffer, neutral: Observation, at_rest: State
) -> Reprojection:
    """No calibration enters: one that has learned a smile as the landmarker's error would hide it from the next."""
    before, seen = measure_offsets(at_rest, 0, neutral, rest), measure_offsets(state, view, smiling, None)
    pixels = seen.pixels - np.einsum("nkc,nk->nc", seen.axes, before.offsets) / (seen.axes[0, 0] ** 2).sum()
    # The net leaves shut lips apart, so its offsets at rest say nothing of the lips' inner edges.
    pixels[INNER_LIPS[1:10]], pixels[INNER_LIPS[11:]] = (
        traced_landmarks(smiling)[rows] for rows in (INNER_LIPS[1:10], INNER_LIPS[11:])
    )
    weights = seen.trust * before.trust * ~ON_OUTLINE / np.where(EDGES, EDGE_M, ELSEWHERE_M)
    weights *= max(view_direction(state.cameras[view])[2], 0) ** FRONTAL_POWER
    return Reprojection((Observation2D(view, seen.points, pixels, weights[:, None, None] * seen.axes),))


def capture(
    model: MorphableModel, vertices: np.ndarray, poses: Mapping[str, ModelPose], found: Mapping[str, Observation]
) -> Smile:
    """`vertices` and `poses` are the head at rest and its photos' poses. `found` has all the photos, by name."""
    pairs = {name: name.replace("neutral", "smiling") for name in poses}
    pairs = {a: b for a, b in pairs.items() if b in found and found[b].landmarks is not None}
    neutral, smiling = ([found[name] for name in names] for names in (pairs, pairs.values()))
    rests = [State.posed(fixed_space(model, vertices), [poses[name]]) for name in pairs]
    at_rest = [VisibilityBuffer(rest, 0) for rest in rests]
    starts = [first_pose(model, seen) for seen in smiling]
    cameras = [
        replace(start.camera.dolly_zoomed(rest.camera.focal), principal=rest.camera.principal)
        for start, rest in zip(starts, at_rest)
    ]
    space = ShapeSpace(model, vertices.astype(np.float32), _displacements(model), model.expressions)
    state, chart = State.start(space, cameras, [start.expression for start in starts]), face_chart(model)
    for zoom, reach in ROUNDS:
        terms: list[Term[State]] = []
        for view, (before, after) in enumerate(zip(neutral, smiling)):
            terms.append(_landmark_moves(state, view, after, at_rest[view], before, rests[view]))
            if not zoom:
                continue
            visibility = VisibilityBuffer(state, view)
            unwraps = Unwrap(chart, at_rest[view], before.crop, zoom), Unwrap(chart, visibility, after.crop, zoom)
            if moved := flow.match(flow.describe(unwraps[0]), flow.describe(unwraps[1]), reach):
                matches = to_matches(state, (view, view), unwraps, moved)
                terms.append(Reprojection(matches.observed[1:], loss=Cauchy(4, MATCH_WEIGHT * matches.trust)))
            if outline := find_outline(view, visibility, Edges(after.crop, visibility), OUTLINE_M):
                terms.append(outline.term(OUTLINE_WEIGHT, 2))
        state = solve(state, [*(linearised(state, term) for term in terms), *_priors(state)], held=state.intrinsics)
        state = State.start(space, state.cameras, list(state.deformations), state.shape)

    views = [(seen, rest.camera, rest.vertices, 0.0) for seen, rest in zip(neutral, at_rest)]
    views += zip(smiling, state.cameras, state.meshes, state.deformations[:, model.smile_keys].mean(1))
    return Smile(state.neutral - vertices, dict(zip(pairs.values(), state.poses)), smile_folds(model, views))

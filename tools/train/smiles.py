"""What a smile is, from people photographed both at rest and smiling. Part of `calibrate.py`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from blender_facefit.core.fit.terms.expression import ANY_EXPRESSION
from blender_facefit.core.fit.terms.landmarks import ON_OUTLINE, landmark_points, measure_offsets
from blender_facefit.core.fit.terms.priors import NonNegative
from blender_facefit.core.fit.terms.reprojection import Observation2D, Reprojection
from blender_facefit.core.fit.terms.smile import alignment_weights, upright
from blender_facefit.core.fit.visibility import VisibilityBuffer
from blender_facefit.core.model.morphable import MorphableModel
from blender_facefit.core.solve.solver import solve
from blender_facefit.core.solve.state import State, gaussian_prior
from blender_facefit.core.values.observation import Observation
from blender_facefit.core.values.results import ModelPose
from tools.train.landmark_errors import twins

CHANGE_NOISE_M = 0.002
LANDMARK_NOISE_M = 0.001
# What the reader must not take for a smile, and how much of each to expect.
OTHER_EXPRESSIONS = ("jaw", "mouthPucker", "mouthFunnel", "mouthLowerDown", "mouthUpperUp", "eye", "brow")
EXPRESSION_SPREAD, IDENTITY_SPREAD, TURN_SPREAD = 0.15, 0.5, 0.1
BROAD_PERCENTILE = 95
LEAK_MODES = 24


def smiling_pose(rest: State, neutral: Observation, smiling: Observation, start: ModelPose) -> ModelPose:
    """From how the landmarks moved since the photo at rest from the same side. No calibration enters: one that has
    learned a smile as the landmarker's error would hide it from the next."""
    at_rest, lens = measure_offsets(rest, 0, neutral, VisibilityBuffer(rest, 0)), rest.cameras[0]
    camera = replace(start.camera.dolly_zoomed(lens.focal), principal=lens.principal)
    state = State.start(rest.space, [camera], [0 * start.expression])
    prior = gaussian_prior(state, state.deformation_block(0), np.eye(len(start.expression)) / ANY_EXPRESSION)
    for _ in range(4):
        seen = measure_offsets(state, 0, smiling, None)
        pixels = seen.pixels - np.einsum("nkc,nk->nc", seen.axes, at_rest.offsets) / (seen.axes[0, 0] ** 2).sum()
        gains = seen.trust * at_rest.trust * ~at_rest.sliding / CHANGE_NOISE_M
        moved = Reprojection((Observation2D(0, seen.points, pixels, gains[:, None, None] * seen.axes),))
        state = solve(state, [moved, prior, NonNegative(0)], held=state.intrinsics)
    return state.poses[0]


def blind_reader(marks: np.ndarray) -> dict[str, np.ndarray]:
    """One that sees no smile, to start from."""
    none = np.zeros(0)
    return {
        "landmarks": marks,
        "weights": np.zeros(2 * len(marks)),
        "offset": np.zeros(()),
        "names": none,
        "usual": none,
    }


def reader(model: MorphableModel, samples: Sequence[tuple[np.ndarray, np.ndarray]]) -> dict[str, np.ndarray]:
    """The usual smile as blend shapes, and a linear map from landmarks to its width. Each sample is a photo's
    landmarks and its expression, which is zero at rest."""
    points = landmark_points(model)
    marks, expressions = points.at(model.mean), np.array([expression for _, expression in samples])
    moves = points.at(model.expressions.transpose(1, 2, 0))
    names = model.expression_names
    other_side = [names.index(n.replace("Left", "Right") if "Left" in n else n.replace("Right", "Left")) for n in names]
    usual = (expressions.mean(0) + expressions.mean(0)[other_side]).clip(0)
    usual[[name.startswith(("eyeLook", "jawLeft", "jawRight", "mouthLeft", "mouthRight")) for name in names]] = 0
    direction = (moves @ usual)[~ON_OUTLINE].ravel()
    widths = (direction @ moves[~ON_OUTLINE].reshape(len(direction), -1) @ expressions.T) / (direction @ direction)
    broad = np.percentile(widths[widths != 0], BROAD_PERCENTILE)
    usual, widths = usual * broad, widths / broad

    faces = np.array([upright(landmarks, marks) for landmarks, _ in samples])
    faces = np.concatenate([faces, faces[:, twins(marks)] * [-1, 1]]).reshape(2 * len(faces), -1)
    widths, centred = np.tile(widths, 2), faces - faces.mean(0)
    depth = marks[:, 2] - np.average(marks[:, 2], weights=alignment_weights(marks))
    others = np.vstack(
        [
            EXPRESSION_SPREAD * moves[:, :2, [n.startswith(OTHER_EXPRESSIONS) for n in names]].transpose(2, 0, 1),
            IDENTITY_SPREAD * points.at(model.identity.transpose(1, 2, 0))[:, :2].transpose(2, 0, 1),
            TURN_SPREAD * depth[:, None] * np.eye(2)[:, None],
        ]
    ).reshape(-1, faces.shape[1])
    covariance = centred.T @ centred / len(faces) + others.T @ others + LANDMARK_NOISE_M**2 * np.eye(faces.shape[1])
    weights = np.linalg.solve(covariance, centred.T @ widths / len(faces))
    weights /= np.polyfit(widths, centred @ weights, 1)[0]  # a regression shrinks; a width should not
    offset = -np.median(faces[widths == 0] @ weights)
    return {
        "landmarks": marks,
        "weights": weights,
        "offset": offset,
        "names": np.array(names),
        "usual": usual,
        "moves": moves @ usual,
    }


def leak_modes(positions: np.ndarray, leaks: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(1 + LEAK_MODES, N, 3) what a smile leaves in the shape: its mean, then its modes. Each person also counts
    as their mirror image."""
    mirrored = leaks[:, cKDTree(positions).query(positions * [-1, 1, 1])[1]] * [-1, 1, 1]
    leaks, shares = np.concatenate([leaks, mirrored]).reshape(2 * len(leaks), -1), np.tile(shares, 2)
    mean = shares @ leaks / (shares @ shares)
    _, sizes, modes = np.linalg.svd(leaks - np.outer(shares, mean), full_matrices=False)
    modes = (sizes[:, None] * modes)[:LEAK_MODES] / np.linalg.norm(shares)
    return np.vstack([mean, modes]).reshape(-1, len(positions), 3).astype(np.float16)

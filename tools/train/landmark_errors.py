"""A landmarker's bias, noise and shared errors, from its offsets against well-fitted heads."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from blender_facefit.core.fit.terms.landmarks import Offsets
from blender_facefit.core.values.landmarks import COUNT, EYE_RINGS, INNER_LIPS, IRISES, OUTER_LIPS

FEATURE_RIDGE = np.array([0.1, 0.3, 0.3, 0.3, 0.5, 0.5])
SHARED_MODES = 32
UNKNOWN_NOISE_M, LEAST_NOISE_M = 0.002, 0.00015
UNSEEN = 1.5  # new faces miss the shared errors by this much more than the faces that they were learned from
OUTLIER_M = 0.004
SIDES = np.array([-1, 0, 1])


def twins(marks: np.ndarray) -> np.ndarray:
    """Each landmark's mirror image."""
    return linear_sum_assignment(cdist(marks, marks * [-1, 1, 1], "sqeuclidean"))[1]


def uncalibrated(marks: np.ndarray) -> dict[str, np.ndarray]:
    """No bias, except that closed lips meet; lids, irises and lips are trusted most. `marks` are on the mean head."""
    noise = np.full(COUNT, 0.004)
    noise[OUTER_LIPS], noise[[*EYE_RINGS.ravel(), *IRISES.ravel()]] = 0.001, 0.0005
    log_noise, bias = np.zeros((3, 2, COUNT, 2)), np.zeros((len(FEATURE_RIDGE), 2, COUNT, 2))
    log_noise[0] = np.log(noise)[:, None]
    heights = marks[INNER_LIPS, 1]
    bias[0, 0, INNER_LIPS, 1] = (heights - np.roll(heights[::-1], 1)) / 2
    return {"bias": bias, "log_noise": log_noise, "shared": np.zeros((len(SIDES), 1, 2, COUNT, 2))}


def _tables(samples: Sequence[Offsets]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features (S, F), offsets (S, 2, 478, 2) and trust (S, 2, 478): fixed points, then sliding ones."""
    kinds = np.array([[~seen.sliding, seen.sliding] for seen in samples])
    offsets = np.array([seen.offsets for seen in samples])[:, None] * kinds[..., None]
    return np.array([seen.features for seen in samples]), offsets, kinds * np.array([s.trust for s in samples])[:, None]


def fit_bias(samples: Sequence[Offsets]) -> np.ndarray:
    """(F, 2, 478, 2) by robust ridge regression for each point."""
    features, offsets, trust = _tables(samples)
    weights = trust
    for _ in range(3):
        squares = np.einsum("skn,sf,sg->knfg", weights, features, features, optimize=True) + np.diag(FEATURE_RIDGE)
        bias = np.linalg.solve(squares, np.einsum("skn,sf,sknc->knfc", weights, features, offsets, optimize=True))
        errors = offsets - np.einsum("sf,knfc->sknc", features, bias)
        weights = trust / (1 + (errors**2).sum(-1) / OUTLIER_M**2)
    return bias.transpose(2, 0, 1, 3)


def fit_errors(samples: Sequence[Offsets], marks: np.ndarray) -> dict[str, np.ndarray]:
    bias = fit_bias(samples)
    features, offsets, trust = _tables(samples)
    errors = (offsets - np.tensordot(features, bias, 1)).clip(-1.5 * OUTLIER_M, 1.5 * OUTLIER_M) * trust[..., None]
    # Each photo also counts as its mirror image. A sliding point's offset is outwards, and keeps its sign.
    mirror = twins(marks)
    errors = np.concatenate([errors, errors[:, :, mirror] * np.array([[[-1, 1]], [[1, 1]]])])
    trust, sides = np.concatenate([trust, trust[:, :, mirror]]), np.r_[features[:, 1], -features[:, 1]].round()
    shared, log_noise = [], []
    for side in SIDES:
        mine, seen = errors[sides == side], (trust[sides == side] ** 2).sum(0)[..., None]
        left, sizes, modes = np.linalg.svd(mine.reshape(len(mine), -1), full_matrices=False)
        modes = (sizes[:, None] * modes)[:SHARED_MODES].reshape(-1, *mine.shape[1:])
        rest = mine - np.tensordot(left[:, :SHARED_MODES], modes, 1)
        shared.append(modes / np.sqrt(seen + 1))
        variance = (UNSEEN**2 * (rest**2).sum(0) + UNKNOWN_NOISE_M**2) / (seen + 1)
        log_noise.append(np.log(variance + LEAST_NOISE_M**2) / 2)
    by_power = np.tensordot(np.linalg.inv(np.vander(SIDES, increasing=True)), log_noise, 1)
    return {
        "bias": bias.astype(np.float32),
        "log_noise": by_power.astype(np.float32),
        "shared": np.array(shared, np.float16),
    }

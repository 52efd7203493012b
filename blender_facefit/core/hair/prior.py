"""What hair is usually like. `tools/learn_hair.py` learns it from people who were photographed from five sides.

The logarithm of the thickness is a Gaussian process (Rasmussen and Williams 2006) on a coarse grid of knots. Its
covariance is that of the learned modes, plus smooth kernels for the styles that the training set lacks.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from ..geometry.mesh import smoothstep
from ..model import calibration
from .rays import COLUMNS, FAN_ROWS, ROWS, STEP_M, WAYS

SPACING = 3  # rays from one knot to the next
KNOTS = (-(-(ROWS - 1) // SPACING) + 1, COLUMNS // SPACING)
MIRROR = (np.arange(KNOTS[0])[:, None] * KNOTS[1] + -np.arange(KNOTS[1]) % KNOTS[1]).ravel()  # each knot's mirror image
OFFSET_M = 0.014  # The process is of log(thickness + OFFSET_M), so that thin hair varies too.
SKULL_RADIUS_M = 0.095
FALL = 0.45  # Hanging hair changes slowly downwards, so heights below the skull count this much in a distance.
# Each squared-exponential kernel has a length in metres, and the standard deviations of its symmetric and free parts.
KERNELS = ((1.0, 0.22, 0), (0.075, 0.14, 0.05), (0.028, 0.06, 0.06), (0.015, 0, 0.05))
KNOT_ROWS = (SPACING * np.arange(KNOTS[0])).clip(0, ROWS - 1)
# Too few of the training set wear their hair loose, so below the crown that style is built. It has these thicknesses
# at the sides and behind.
LOOSE_M, CROWN_ROWS = (0.026, 0.016), (12, 32)
BEHIND = 0.55  # Hair lies flatter behind, so the kernels' standard deviations are scaled by this there.
FRINGE = 0.3  # and by this over the forehead, where the weight of loose hair keeps it from standing up
SPRING = 0.6  # the share of that flattening which tight curls resist
SHRINKAGE = 0.4  # The modes come from few people, and overfit unless they are scaled by this.


@dataclass(frozen=True)
class Prior:
    """The prior of short or tied hair."""

    mean: np.ndarray  # (knots,) of the log thickness
    modes: np.ndarray  # (K, knots) its principal components, each scaled by its standard deviation
    cover: np.ndarray  # (ROWS, COLUMNS) where a full head of hair grows, from 0 to 1

    def moments(self, loose: bool, springy: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the covariance of the log thickness. `springy` curls do not lie flat behind."""
        built = loose * smoothstep(*CROWN_ROWS, KNOT_ROWS).repeat(KNOTS[1])
        back = (WAYS[KNOT_ROWS, ::SPACING, 2].clip(-1, 0) ** 2).ravel() * (1 - SPRING * springy)
        front = loose * smoothstep(0.2, 0.8, WAYS[KNOT_ROWS, ::SPACING, 2]).ravel()
        mean = self.mean + built * (1 - front) * (np.log(np.interp(back, (0, 1), LOOSE_M) + OFFSET_M) - self.mean)
        scales = ((1 - (1 - BEHIND) * back) * (1 - (1 - FRINGE) * front)).astype(np.float32)
        modes = (SHRINKAGE * self.modes * (1 - built) * (1 - front)).astype(np.float32)
        return mean, np.einsum("ki,kj->ij", modes, modes) + np.outer(scales, scales) * _kernel()


def learned() -> Prior:
    return Prior(**{name: values.astype(np.float32) for name, values in calibration.read("hair").items()})


@cache
def _kernel() -> np.ndarray:
    points = SKULL_RADIUS_M * WAYS[KNOT_ROWS, ::SPACING]
    points[..., 1] -= FALL * STEP_M * (KNOT_ROWS[:, None] - FAN_ROWS).clip(0)
    squares = cdist(points.reshape(-1, 3), points.reshape(-1, 3), "sqeuclidean").astype(np.float32)
    total = np.zeros_like(squares)
    for length, symmetric, free in KERNELS:
        kernel = np.exp(-squares / (2 * length**2))
        total += symmetric**2 * (kernel + kernel[MIRROR]) / 2 + free**2 * kernel
    return total


@cache
def interpolation() -> sparse.csr_matrix:
    """Return the (rays, knots) matrix of a bicubic B-spline, which wraps around the back of the head."""

    def along(count: int, knots: int, mode: str) -> sparse.csr_matrix:
        first, t = np.divmod(np.arange(count) / SPACING, 1)
        weights = np.c_[(1 - t) ** 3, 3 * t**3 - 6 * t**2 + 4, 3 * (t + t**2 - t**3) + 1, t**3] / 6
        columns = first.astype(int)[:, None] + np.arange(-1, 3)
        columns = columns % knots if mode == "wrap" else columns.clip(0, knots - 1)
        return sparse.csr_matrix((weights.ravel(), (np.arange(count).repeat(4), columns.ravel())), (count, knots))

    return sparse.kron(along(ROWS, KNOTS[0], "clip"), along(COLUMNS, KNOTS[1], "wrap"), "csr")

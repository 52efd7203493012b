"""Fits the hair's thickness to its silhouettes, under the prior.

In each photo, the outermost point of the hair along each ray of the image should lie on the silhouette. Only points on
the contour feel that pull, so the prior alone decides what lies along the line of sight. Photos that disagree are
averaged, and a Cauchy loss sets aside what is no part of the volume, such as a bun or a bystander's hair.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage, sparse
from scipy.linalg import solve
from scipy.spatial import cKDTree

from ..geometry.mesh import smoothstep
from .outline import PLACES, Outline, bins_of
from .prior import OFFSET_M, interpolation
from .rays import FAN_ROWS, ROWS, SHAPE, STEP_M, WAYS, Rays, blurred

THINNEST_M, THICKEST_M = 0.001, 0.12
RISE, RISE_M = 0.8, (0.008, 0.04)  # Hair reaches its full thickness within RISE thicknesses of its edge, in this range.
TAPER = 0.45  # Short hair tapers towards the nape, where it rises more slowly by this share.
FALLING_ROWS = 3.5  # Hair that hangs is smooth downwards over this many rows.
FLAT_EDGE_M = 0.005  # Hair lies flat this near to bare skin, or its edge would cast a line of shadow.
OVER_EAR_M, EAR_SLOPE = 0.004, 0.5  # Hair clears an ear that it covers by this much, and falls away at this slope.
NOISE_M = 0.0015  # the standard deviation of a silhouette's radius on the skull
SWAY = 0.13  # Hanging hair sways and spreads on the shoulders, which adds this much noise per metre of drop.
EDGE_DOUBT = 1.0  # The rounding of the edge is a guess, which adds this much noise per metre of it.
CAUCHY, SPREAD = 4.0, 2.0  # The loss's scale, in standard deviations, is at least SPREAD times the median residual.
CONTOUR_M = 0.002  # Points this near to the outermost share its pull, which keeps the steps from oscillating.
STEPS, LONGEST_STEP = 7, 0.5  # Gauss-Newton steps, and the most that one may change a log thickness by
NUDGE_M = 0.001


class Envelope:
    """The hair's outer surface, as a function of its log thickness at the prior's knots."""

    def __init__(self, rays: Rays, cover: np.ndarray, hangs: np.ndarray, tapers: bool = True) -> None:
        self.rays, self.covered = rays, cover > 0.5
        self._bare, points = ~self.covered & (hangs < 0.5), rays.at(rays.drape)
        self._from_edge = (blurred(cKDTree(points[self._bare]).query(points)[0], 0.7) - FLAT_EDGE_M).clip(0)
        self._from_edge *= 1 - (tapers and not hangs.any()) * TAPER * smoothstep(
            FAN_ROWS - 4, FAN_ROWS + 6, np.arange(ROWS)[:, None]
        )
        self._falling = hangs.any() * smoothstep(FAN_ROWS - 8, FAN_ROWS, np.arange(ROWS)[:, None])
        ears = (rays.ear_tops + OVER_EAR_M) * (rays.on_ear & self.covered)
        cone = -EAR_SLOPE * STEP_M * np.hypot(*np.mgrid[-4:5, -4:5])
        self._floor = np.maximum(rays.skull, blurred(ndimage.grey_dilation(ears, structure=cone), 0.7) * ~self._bare)

    def radii(self, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each ray's radius, its derivative by the log thickness there, and how far the hair's rounded edge
        holds it back."""
        grown = np.exp(interpolation() @ logs).reshape(SHAPE)
        height = self.rays.drape - self.rays.skull + (grown - OFFSET_M).clip(THINNEST_M, THICKEST_M)
        span = (RISE * blurred(height, 3)).clip(*RISE_M)
        risen = (1 - (1 - (self._from_edge / span).clip(0, 1)) ** 2) ** 0.7 * ~self._bare
        radii = self.rays.skull + risen * height
        radii += self._falling * smoothstep(0, 0.5, risen) * (blurred(radii, (FALLING_ROWS, 0.7)) - radii)
        radii = np.maximum(radii, self._floor + THINNEST_M * (0.4 + risen))
        return radii, risen**2 * grown, (1 - risen) * height


def _linearised(
    outline: Outline, envelope: Envelope, radii: np.ndarray, rates: np.ndarray, rounding: np.ndarray
) -> tuple[np.ndarray, sparse.csr_matrix]:
    """Return how far the hair falls short of one silhouette along each ray of the image that bounds it, and the
    Jacobian of its reach by the log thickness on the head's rays. Both are in standard deviations."""
    cells = np.flatnonzero(envelope.covered)
    points = envelope.rays.at(radii).reshape(-1, 3)[cells]
    places, reach = outline.locate(points)
    slopes = (outline.locate(points + NUDGE_M * WAYS.reshape(-1, 3)[cells])[1] - reach) / NUDGE_M
    short = np.interp(places, PLACES, outline.radii) - reach
    bins = bins_of(places)
    least = np.full(len(PLACES), np.inf)
    np.minimum.at(least, bins, short)
    shares = np.exp((least[bins] - short) / CONTOUR_M)
    shares /= np.bincount(bins, shares)[bins]
    noise = NOISE_M + SWAY * STEP_M * (np.abs(PLACES) - FAN_ROWS).clip(0)
    noise += EDGE_DOUBT * np.bincount(bins, shares * rounding.ravel()[cells], len(PLACES))
    values, near = shares * slopes.clip(0) * rates.ravel()[cells] / noise[bins], shares > 0.01
    jacobian = sparse.csr_matrix((values[near], (bins[near], cells[near])), (len(PLACES), radii.size))
    # Where the skull itself oversteps the silhouette, the hair can do no more than lie flat.
    spare = (radii - envelope.rays.skull).ravel()[cells] - THINNEST_M
    least = np.maximum(least, -np.bincount(bins, shares * spare, len(PLACES)))
    used = np.isfinite(least) & np.where(least > 0, outline.at_least, outline.at_most)
    return (least / noise)[used], jacobian[used]


def fit_thickness(
    envelope: Envelope, outlines: Sequence[Outline], mean: np.ndarray, covariance: np.ndarray
) -> np.ndarray:
    """Return the most probable log thickness at the knots, by iteratively reweighted Gauss-Newton.

    Each step is a Gaussian process regression: x = m + C J' (J C J' + W^-1)^-1 (r + J (x - m))."""
    logs = mean
    for _ in range(STEPS):
        surface = envelope.radii(logs)
        parts, jacobians = zip(*(_linearised(outline, envelope, *surface) for outline in outlines))
        if not len(residuals := np.concatenate(parts)):
            break
        jacobian = (sparse.vstack(jacobians) @ interpolation()).astype(np.float32)
        scale = max(CAUCHY, SPREAD * float(np.median(np.abs(residuals))))
        gains = jacobian @ covariance
        system = jacobian @ gains.T + np.diag(1 + (residuals / scale) ** 2)
        pulls = solve(system, residuals + jacobian @ (logs - mean), assume_a="pos", check_finite=False)
        step = mean + np.einsum("n,nk->k", pulls, gains) - logs
        logs = logs + step.clip(-LONGEST_STEP, LONGEST_STEP)
    return logs

"""The artist's adjustments to a take, and the reduction of its keyframes. Needs numpy alone."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..values.take import Take

SIGMAS = 3  # the Gaussian kernel's reach


def adjusted(take: Take, gain: float, smoothing_s: float) -> Take:
    """Scale the expressions, and smooth them and the head's motion with a Gaussian of this deviation in seconds.

    Blinks and gaze are left as they are: a lid has to shut, and an eye moves in jumps."""
    facial = np.array([not name.startswith(("eyeBlink", "eyeLook")) for name in take.names])
    weights = np.minimum(gain * _smoothed(take.times, take.weights, smoothing_s), np.maximum(take.weights, 1))
    left, _, right = np.linalg.svd(_smoothed(take.times, take.rotations, smoothing_s))  # the nearest rotation is U V^T
    shifts = _smoothed(take.times, take.shifts, smoothing_s)
    return replace(take, weights=np.where(facial, weights, take.weights), rotations=left @ right, shifts=shifts)


def keyframes(times: np.ndarray, values: np.ndarray, tolerance: float) -> np.ndarray:
    """Return which samples to keep, so that straight lines between them miss none by more than `tolerance`.

    This is the Ramer-Douglas-Peucker algorithm, with all of the segments split at once."""
    kept = np.zeros(len(times), bool)
    kept[[0, -1]] = True
    while (errors := np.abs(values - np.interp(times, times[kept], values[kept]))).max() > tolerance:
        segments = np.cumsum(kept) - 1
        worst = np.maximum.reduceat(errors, np.flatnonzero(kept))[segments]
        kept |= (errors == worst) & (errors > tolerance)
    return kept


def _smoothed(times: np.ndarray, values: np.ndarray, sigma_s: float) -> np.ndarray:
    """Smooth over time with a Gaussian. The times may be uneven, so the kernel is normalised for each sample."""
    if not sigma_s:
        return values
    flat, rows = values.reshape(len(times), -1), np.arange(len(times))
    reach = int((np.searchsorted(times, times + SIGMAS * sigma_s) - rows).max())
    total, weight = np.zeros(flat.shape), np.zeros((len(times), 1))
    for offset in range(-reach, reach + 1):
        others = (rows + offset).clip(0, len(times) - 1)
        kernel = (np.exp(-0.5 * ((times[others] - times) / sigma_s) ** 2) * (others == rows + offset))[:, None]
        total += kernel * flat[others]
        weight += kernel
    return (total / weight).reshape(values.shape)

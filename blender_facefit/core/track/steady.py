"""Turns per-frame results into animation curves: gaps are interpolated, and noise is smoothed where nothing moves."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from ..geometry.camera import FACE_CENTRE
from ..geometry.mesh import smoothstep, unit
from .landmark_rig import LandmarkRig

WINDOW_S, REACH = 0.12, 2.5  # the standard deviation of the smoothing, and how many of them it reaches
# Moves of the face that are within the noise. Frames that differ by more are not mixed, so a blink stays whole.
STILL_HEAD_M, STILL_FEATURE_M = 0.0008, 0.0003
HEAD_RADIUS_M, DEPTH_SHARE = 0.06, 0.1  # a turn counts as its arc at this radius; distance is ten times as uncertain
FEATURE_MARKS = 20  # about as many landmarks as one feature moves
RELAX_S = (0.4, 1.0)  # A hidden face returns to rest over this range of time from its nearest sighting.
# Keys that are smoothed together, by the start of their names, and the one of `frame.ZONES` that shows them.
FEATURES = (
    (("eyeLook",), 0),
    (("eyeBlink", "eyeSquint", "eyeWide"), 0),
    (("brow",), 0),
    (("jaw", "mouth", "cheek", "nose", "tongue"), 1),
)


def steady_head(
    times: np.ndarray, rotations: np.ndarray, translations: np.ndarray, seen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return smoothed (N, 3, 3) rotations and (N, 3) translations, interpolated over frames that are not `seen`."""
    quaternions = Rotation.from_matrix(rotations[seen]).as_quat()
    quaternions[1:] *= np.cumprod(np.sign((quaternions[1:] * quaternions[:-1]).sum(1)))[:, None]
    values = _bridged(times, seen, np.c_[quaternions, rotations[seen] @ FACE_CENTRE + translations[seen]])
    # Distance is measured along the ray to the face. A quaternion changes by half the angle.
    ray = unit(np.median(values[:, 4:], 0))
    to_metres = np.diag([2 * HEAD_RADIUS_M] * 4 + [1.0] * 3)
    to_metres[4:, 4:] -= (1 - DEPTH_SHARE) * np.outer(ray, ray)
    values = _smoothed(times, values, to_metres / STILL_HEAD_M)
    rotations = Rotation.from_quat(values[:, :4]).as_matrix()
    return rotations, values[:, 4:] - rotations @ FACE_CENTRE


def steady_weights(landmark_rig: LandmarkRig, times: np.ndarray, weights: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Return the smoothed (N, E) weights. `seen` is (N, zones), and says which zones each frame shows."""
    steadied = np.zeros_like(weights)
    for starts, zone in FEATURES:
        keys, shown = [key for key, name in enumerate(landmark_rig.names) if name.startswith(starts)], seen[:, zone]
        if not shown.any():
            continue
        sights = np.r_[-np.inf, times[shown], np.inf]
        after = np.searchsorted(sights, times)
        waits = np.minimum(sights[after] - times, times - sights[after - 1])
        values = _bridged(times, shown, weights[shown][:, keys]) * (1 - smoothstep(*RELAX_S, waits))[:, None]
        to_metres = np.linalg.qr(landmark_rig.keys[keys, :, :2].reshape(len(keys), -1).T, "r") / np.sqrt(FEATURE_MARKS)
        steadied[:, keys] = _smoothed(times, values, to_metres.T / STILL_FEATURE_M)
    return steadied.clip(0, 1)


def _bridged(times: np.ndarray, seen: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(times, times[seen], column) for column in values.T], 1)


def _smoothed(times: np.ndarray, values: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    """Apply a bilateral filter over time. `values @ whitening` is in units of the range kernel's sigma."""
    moves, sums, totals = values @ whitening, values.astype(float), np.ones(len(times))
    for lag in range(1, len(times)):
        apart = (times[lag:] - times[:-lag]) / WINDOW_S
        if apart.min() > REACH:
            break
        shares = np.exp(-(apart**2 + ((moves[lag:] - moves[:-lag]) ** 2).sum(1)) / 2)
        for here, there in ((slice(lag, None), slice(-lag)), (slice(-lag), slice(lag, None))):
            sums[here] += shares[:, None] * values[there]
            totals[here] += shares
    return sums / totals[:, None]

"""Smiles, as they were measured on people photographed both at rest and smiling.

A fit alone can hardly tell a smile from a wide mouth, so its width is read from the landmarks first.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ...geometry.mesh import similarity, smoothstep
from ...model import calibration
from ...model.morphable import MorphableModel
from ...values.landmarks import NOSE_BASE
from ...values.observation import Observation

UNSURE = (0.1, 0.35)  # Between these widths a smile comes to count.
BROADEST = 1.2  # The linear estimate of a smile's width does not hold beyond this.
MIMIC_NOISE_M = 0.002  # the noise of each landmark's move, when non-ARKit modes are fitted to a smile
LOWER_FACE_WEIGHT = 0.2  # the alignment weight of the landmarks below the nose, which a smile moves


def alignment_weights(marks: np.ndarray) -> np.ndarray:
    """Weight the landmarks for rigid alignment, favouring those above the mouth, which a smile leaves in place."""
    return np.where(marks[:, 1] >= marks[NOSE_BASE, 1], 1, LOWER_FACE_WEIGHT)


def upright(landmarks: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Return the net's 3D landmarks as (478, 2) points seen from the front, aligned to the mean head's `marks`."""
    points = landmarks * [1, -1, -1]
    scale, rotation, shift = similarity(points, marks, alignment_weights(marks))
    return (scale * points @ rotation.T + shift)[:, :2]


def smile_in(landmarks: np.ndarray) -> float:
    """The width of the smile that the net's (478, 3) landmarks show."""
    return _smile_in(landmarks.astype(float).tobytes())


@lru_cache(maxsize=64)  # Every step of a fit calls this.
def _smile_in(coordinates: bytes) -> float:
    table, landmarks = calibration.read("smile"), np.frombuffer(coordinates).reshape(-1, 3)
    return float(upright(landmarks, table["landmarks"]).ravel() @ table["weights"] + table["offset"])


def smile_width(observation: Observation) -> float:
    """Return the smile's width: 0 at rest, and 1 for a broad smile."""
    width = 0 if observation.landmarks is None else smile_in(observation.landmarks)
    return float(np.clip(width, 0, BROADEST) * smoothstep(*UNSURE, np.array(width)))


@lru_cache(maxsize=2)
def usual_smile(model: MorphableModel) -> np.ndarray:
    """Return the (E,) expression of a smile of width 1. Non-ARKit modes are fitted to its landmark displacements."""
    table = calibration.read("smile")
    if model.has_arkit_keys:
        weights = dict(zip(table["names"], table["usual"]))
        return np.array([weights.get(name, 0.0) for name in model.expression_names])
    modes = np.array([model.landmarks.at(mode, model.triangles).ravel() for mode in model.expressions], float)
    return np.linalg.solve(modes @ modes.T + MIMIC_NOISE_M**2 * np.eye(len(modes)), modes @ table["moves"].ravel())


@lru_cache(maxsize=2)
def smile_covariance(model: MorphableModel) -> np.ndarray:
    """Return the (E, E) covariance of the keys' weights about `usual_smile`. It is zero for non-ARKit modes."""
    table = calibration.read("smile")
    picks = (np.array(model.expression_names)[:, None] == table["names"]).astype(float)
    return picks @ table["covariance"] @ picks.T

"""Life size. Photos have no scale of their own, but irises are about the same size in everyone."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...geometry.camera import Camera, view_direction
from ...model import calibration
from ...model.morphable import MorphableModel
from ...values.landmarks import IRISES
from ...values.observation import Observation
from ..terms.landmarks import landmark_points

# Standard deviations of the log size: as the model's prior gives it, as irises vary, and as the net measures them.
FROM_PRIOR, FROM_IRIS, IRIS_NOISE_PIXELS = 0.04, 0.05, 1.0
FRONTAL = 0.85  # the cosine of the widest angle from which an iris is measured
CREDIBLE_RATIOS = (0.8, 1.25)  # of the irises' size for the head to the model's: past these, they were misread


def eye_distance(model: MorphableModel, vertices: np.ndarray) -> float:
    """Between the pupils."""
    right, left = landmark_points(model).at(vertices)[IRISES[:, 0]]
    return float(np.linalg.norm(left - right))


def iris_widths(
    model: MorphableModel, vertices: np.ndarray, seen: Observation, camera: Camera
) -> list[tuple[float, float]]:
    """Each iris that faces the camera: its width on this head in metres, and in the photo in pixels."""
    if seen.landmarks is None or view_direction(camera)[2] < FRONTAL:
        return []
    rims, pupils = seen.landmarks[IRISES[:, 1:], :2], landmark_points(model).at(vertices)[IRISES[:, 0]]
    pixels = np.linalg.norm(rims[:, :2] - rims[:, 2:], axis=2).mean(1)
    return list(zip(pixels * camera.depth(pupils) / camera.focal, pixels))


def life_size(
    model: MorphableModel,
    vertices: np.ndarray,
    views: Sequence[tuple[Observation, Camera]],
    landmarker: str,
    prior: float,
) -> float:
    """What to scale the head by: the irises' answer and the model's `prior`, each by its certainty."""
    widths = [width for seen, camera in views for width in iris_widths(model, vertices, seen, camera)]
    if not widths:
        return prior
    metres, pixels = np.median(widths, axis=0)
    variance = FROM_IRIS**2 + (IRIS_NOISE_PIXELS / pixels) ** 2
    ratio = np.clip(calibration.read(landmarker)["iris_m"] / (prior * metres), *CREDIBLE_RATIOS)
    return prior * float(ratio ** (FROM_PRIOR**2 / (FROM_PRIOR**2 + variance)))

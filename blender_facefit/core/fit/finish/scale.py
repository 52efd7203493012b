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

# These are standard deviations of log size: the model's prior, the spread of real irises, and the net's noise.
FROM_PRIOR, FROM_IRIS, IRIS_NOISE_PIXELS = 0.04, 0.05, 1.0
FRONTAL = 0.85  # the cosine of the widest angle from which an iris is measured
CREDIBLE_RATIOS = (0.8, 1.25)  # Iris-to-head size ratios, relative to the model's, are clamped to this range.


def eye_distance(model: MorphableModel, vertices: np.ndarray) -> float:
    """Return the distance between the pupils."""
    right, left = landmark_points(model).at(vertices)[IRISES[:, 0]]
    return float(np.linalg.norm(left - right))


def iris_widths(
    model: MorphableModel, vertices: np.ndarray, seen: Observation, camera: Camera
) -> list[tuple[float, float]]:
    """Return each iris's width in metres on this head and in pixels in the photo, if the view is frontal."""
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
    """Return the head's scale factor: the irises' estimate and the model's `prior`, weighted by inverse variance."""
    widths = [width for seen, camera in views for width in iris_widths(model, vertices, seen, camera)]
    if not widths:
        return prior
    metres, pixels = np.median(widths, axis=0)
    variance = FROM_IRIS**2 + (IRIS_NOISE_PIXELS / pixels) ** 2
    ratio = np.clip(calibration.read(landmarker)["iris_m"] / (prior * metres), *CREDIBLE_RATIOS)
    return prior * float(ratio ** (FROM_PRIOR**2 / (FROM_PRIOR**2 + variance)))

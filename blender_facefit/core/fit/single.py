"""The model fitted to one photo: landmarks first, then the image, with the landmarks' weight falling."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..geometry.camera import Camera, is_steep, pixels_per_metre
from ..geometry.mesh import similarity
from ..model.morphable import MorphableModel
from ..solve.solver import NOTHING, Held, Term, solve
from ..solve.space import identity_space
from ..solve.state import TURN, State
from ..values.job import Settings
from ..values.observation import Observation
from ..values.results import PhotoFit, Pose
from .terms.appearance import BlurredPhoto, describe, fit_appearance, image_term
from .terms.landmarks import (
    LEAST_TRUST,
    ON_OUTLINE,
    expected_offsets,
    landmark_points,
    landmark_term,
    measure_offsets,
    pin_terms,
)
from .terms.priors import ShapePrior, expected_focal, view_prior
from .terms.smile import smile_width, usual_smile
from .visibility import VisibilityBuffer


class Weights(NamedTuple):
    landmarks: float
    image: float


# The image term holds only near the answer, so the landmarks lead at first.
ROUNDS = (
    Weights(landmarks=0.5, image=0.0),
    Weights(landmarks=0.4, image=0.1),
    Weights(landmarks=0.25, image=0.2),
    Weights(landmarks=0.15, image=0.3),
)
ROUGH_ROUNDS = (0.02, 0.3)  # the weight of the landmarks: low at first, so that the pose moves before the shape
STRAY_M = 0.002  # the landmarks of a face that the net can read lie closer than this to its fit
OUTLINE_DOUBT = 0.9  # the weight that the oval's landmarks lose in the first pose, since they slide as the head turns
NEAREST_M = 0.25  # from the camera to the head, in the first pose


def first_pose(model: MorphableModel, observation: Observation) -> Pose:
    """From the similarity that takes the mean's landmarks to the net's own 3D points."""
    assert observation.landmarks is not None
    principal = np.array(observation.size) / 2
    marks = (observation.landmarks - [*principal, 0]) * [1, -1, -1]
    scale, rotation, shift = similarity(landmark_points(model).at(model.mean), marks, 1.0 - OUTLINE_DOUBT * ON_OUTLINE)
    focal = expected_focal(observation, scale)
    camera = Camera(
        rotation, np.array([shift[0], shift[1], min(shift[2] - focal, -NEAREST_M * scale)]) / scale, focal, principal
    )
    return Pose(camera, smile_width(observation) * usual_smile(model))


def fit_landmarks(model: MorphableModel, observation: Observation, settings: Settings) -> State:
    """A rough fit, from which what is hidden and where the outline runs can be told."""
    state = State.start(identity_space(model), np.zeros(0), (first_pose(model, observation),))
    for weight in ROUGH_ROUNDS:
        seen = measure_offsets(state, 0, observation, None)
        terms: list[Term] = [
            ShapePrior(np.full(state.space.size, np.sqrt(settings.stiffness))),
            view_prior(state, 0, observation, settled=False),
            landmark_term(0, seen, settings.landmarker, weight, robust=False),
        ]
        state = solve(state, terms, steps=2)
    return state


def fit_photo(model: MorphableModel, observation: Observation, settings: Settings) -> PhotoFit:
    state = fit_landmarks(model, observation, settings)
    visibility = VisibilityBuffer(state, 0)
    blurred = BlurredPhoto(observation, visibility)
    # A true profile's stray landmarks would be bent into a plausible, wrong turn, which would hide that it is one.
    held = Held(view=TURN) if is_steep(visibility.camera) and not observation.pins else NOTHING
    for landmark_weight, image_weight in ROUNDS:
        terms: list[Term] = [
            ShapePrior(np.full(state.space.size, np.sqrt(settings.stiffness))),
            view_prior(state, 0, observation),
            landmark_term(0, measure_offsets(state, 0, observation, visibility), settings.landmarker, landmark_weight),
            *pin_terms(state, 0, observation),
        ]
        if image_weight:
            terms.append(image_term(state, 0, blurred, fit_appearance(model, blurred, visibility), image_weight))
        state = solve(state, terms, held=held)
        visibility = VisibilityBuffer(state, 0)

    seen = measure_offsets(state, 0, observation, visibility)
    errors = seen.offsets - expected_offsets(seen, settings.landmarker)[0]
    fitted = seen.pixels - np.einsum("nkc,nk->nc", seen.axes, errors) / (seen.axes[0, 0] ** 2).sum()
    appearance = describe(model, fit_appearance(model, blurred, visibility))
    return PhotoFit(
        observation.size, state.poses[0], state.shape, *appearance, seen.pixels, fitted, seen.trust > LEAST_TRUST
    )


def is_doubtful(fit: PhotoFit) -> bool:
    """Whether the photo may be a true profile, which the landmarker has read as a lesser turn."""
    misses = np.linalg.norm(fit.landmarks - fit.landmarks_fitted, axis=1)[fit.landmarks_used]
    camera = fit.pose.camera
    return is_steep(camera) or not len(misses) or bool(np.median(misses) > STRAY_M * pixels_per_metre(camera))

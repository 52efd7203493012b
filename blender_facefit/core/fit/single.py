"""The model fitted to one photo: landmarks first, then the image, with the landmarks' weight falling.

The lens stays at its prior. One photo cannot tell perspective from the shape of the face.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..geometry.camera import is_steep, pixels_per_metre
from ..model.morphable import MorphableModel
from ..solve.solver import Term, solve
from ..solve.space import identity_space
from ..solve.state import State, linearised
from ..values.job import Settings
from ..values.observation import Observation
from ..values.results import ModelPose, PhotoFit
from .lens import expected_focal
from .terms.appearance import BlurredPhoto, describe, fit_appearance, image_term
from .terms.landmarks import (
    LEAST_TRUST,
    expected_offsets,
    face_scale,
    first_camera,
    landmark_points,
    landmark_term,
    measure_offsets,
    pin_terms,
)
from .terms.priors import priors
from .terms.smile import smile_width, usual_smile
from .visibility import VisibilityBuffer


class Weights(NamedTuple):
    landmarks: float
    image: float


# The image term holds only near the answer, so the landmarks lead at first.
ROUNDS = (
    Weights(landmarks=0.5, image=0.0),
    Weights(landmarks=0.3, image=0.15),
    Weights(landmarks=0.15, image=0.3),
)
ROUGH_ROUNDS = (0.02, 0.3)  # the weight of the landmarks: low at first, so that the pose moves before the shape
STRAY_M = 0.002  # the landmarks of a face that the net can read lie closer than this to its fit


def first_pose(model: MorphableModel, observation: Observation) -> ModelPose:
    assert observation.landmarks is not None
    focal = expected_focal(observation, face_scale(model, observation.landmarks))
    marks = landmark_points(model).at(model.mean)
    camera = first_camera(marks, observation.landmarks, focal, np.array(observation.size) / 2)
    return ModelPose(camera, smile_width(observation) * usual_smile(model))


def fit_landmarks(model: MorphableModel, observation: Observation, settings: Settings) -> State:
    """Fit roughly to the landmarks alone, which is enough to compute visibility and the silhouette."""
    state = State.posed(identity_space(model), [first_pose(model, observation)])
    for weight in ROUGH_ROUNDS:
        term = landmark_term(0, measure_offsets(state, 0, observation, None), settings.landmarker, weight, robust=False)
        terms = [linearised(state, term), *priors(state, [observation], settings, rough=True)]
        state = solve(state, terms, held=state.intrinsics)
    return state


def fit_photo(model: MorphableModel, observation: Observation, settings: Settings) -> PhotoFit:
    state = fit_landmarks(model, observation, settings)
    visibility, turn = VisibilityBuffer(state, 0), state.view_block(0).start
    blurred = BlurredPhoto(observation, visibility)
    # Steep views keep their rotation: a true profile's wrong landmarks would give a plausible one and go unnoticed.
    held = [*state.intrinsics, *range(turn, turn + 3 * (is_steep(visibility.camera) and not observation.pins))]
    for landmark_weight, image_weight in ROUNDS:
        seen = measure_offsets(state, 0, observation, visibility)
        evidence: list[Term[State]] = [landmark_term(0, seen, settings.landmarker, landmark_weight)]
        if image_weight:
            evidence.append(image_term(state, 0, blurred, fit_appearance(model, blurred, visibility), image_weight))
        terms = [*(linearised(state, term) for term in evidence), *pin_terms(state, 0, observation)]
        state = solve(state, terms + priors(state, [observation], settings), held)
        # After the first round has fitted the outline's landmarks, the head hardly moves, so visibility is reused.
        visibility = visibility.moved(state, 0) if image_weight else VisibilityBuffer(state, 0)

    seen = measure_offsets(state, 0, observation, visibility)
    errors = seen.offsets - expected_offsets(seen, settings.landmarker)[0]
    fitted = seen.pixels - np.einsum("nkc,nk->nc", seen.axes, errors) / (seen.axes[0, 0] ** 2).sum()
    appearance = describe(model, fit_appearance(model, blurred, visibility))
    # A `PhotoFit` is in the model's own modes, which also scale, turn and shift the face.
    camera = state.cameras[0].following(state.neutral, model.shape(state.shape), model.regions["face"])
    pose = ModelPose(camera, state.deformations[0])
    return PhotoFit(observation.size, pose, state.shape, *appearance, seen.pixels, fitted, seen.trust > LEAST_TRUST)


def is_doubtful(fit: PhotoFit) -> bool:
    """Whether the photo may be a true profile, which the landmarker has read as a lesser turn."""
    misses = np.linalg.norm(fit.landmarks - fit.landmarks_fitted, axis=1)[fit.landmarks_used]
    camera = fit.pose.camera
    return is_steep(camera) or not len(misses) or bool(np.median(misses) > STRAY_M * pixels_per_metre(camera))

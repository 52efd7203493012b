"""What is likely before any photo is seen: the Mahalanobis prior on shape, expression and camera."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...geometry.camera import focal_in_pixels, is_profile, pixels_per_metre
from ...solve.solver import Jacobian
from ...solve.state import CAMERA_SIZE, PRINCIPAL, ZOOM, State
from ...values.observation import Observation
from .expression import expression_gains, likeness_gains
from .reprojection import cauchy
from .smile import smile_width, usual_smile

USUAL_DISTANCE_M = 1.2
WIDE_FOCAL_MM, PHONE_FOCAL_MM = 35.0, 27.0
PHONE_SHAPES, ARMS_LENGTH_M, SELFIE_NEAREST_M = (4 / 3, 16 / 9), (0.25, 0.6), 0.4
# Standard deviations of the log focal length.
UNKNOWN_FOCAL, EXIF_FOCAL, LOCKED = 0.6, 0.03, 1e-3
ALIKE_FOCAL = 0.1  # between photos of one size, which are likely to be from one lens
PRINCIPAL_SPREAD = 0.03  # as a share of the photo's diagonal
SHAPE_TOLERANCE = 0.003  # of a frame's ratio: enough for the rounding of a resize, and too little for most crops
STALE_TAG_SIGMAS, OTHER_LENS_SIGMAS = 2, 4  # past these, the pull of the tag, and of the other photos' lens, falls off


@dataclass(frozen=True)
class ShapePrior:
    gains: np.ndarray  # (N,)

    def residuals(self, state: State) -> np.ndarray:
        return self.gains * state.shape

    def jacobian(self, state: State) -> Jacobian:
        return Jacobian(np.diag(self.gains), {})


def view_values(state: State, view: int) -> np.ndarray:
    """The log focal length, principal point and expression, as in `State.common`."""
    pose = state.poses[view]
    return np.concatenate([[np.log(pose.camera.focal)], pose.camera.principal, pose.expression])


@dataclass(frozen=True)
class ViewPrior:
    """`gains @ (view_values - centre)`; where `tied`, the state's common values are added to the centre."""

    view: int
    gains: np.ndarray  # (R, 3 + E)
    centre: np.ndarray
    tied: bool = False

    def residuals(self, state: State) -> np.ndarray:
        return self.gains @ (view_values(state, self.view) - self.centre - self.tied * state.common)

    def jacobian(self, state: State) -> Jacobian:
        by_view = np.zeros((len(self.gains), state.view_size))
        by_view[:, ZOOM], by_view[:, CAMERA_SIZE:] = self.gains[:, :1], self.gains[:, 3:]
        by_view[:, PRINCIPAL] = self.gains[:, 1:3] * state.poses[self.view].camera.focal
        by_shared = np.hstack([np.zeros((len(self.gains), len(state.shape))), -self.gains])
        return Jacobian(by_shared if self.tied else by_shared[:, :0], {self.view: by_view})


def is_selfie(size: tuple[int, int], scale: float) -> bool:
    """Whether the frame has a phone's own shape, and a phone's lens would have been at arm's length from the face."""
    distance = focal_in_pixels(PHONE_FOCAL_MM, size) / scale
    uncropped = np.isclose(max(size) / min(size), PHONE_SHAPES, atol=SHAPE_TOLERANCE).any()
    return bool(uncropped and ARMS_LENGTH_M[0] < distance < ARMS_LENGTH_M[1])


def usual_focal(size: tuple[int, int], scale: float) -> float:
    """For a face of `scale` pixels to the metre. Cropping changes the focal length but not how far away portraits are
    taken from, so that distance is the better guide."""
    if is_selfie(size, scale):
        return max(SELFIE_NEAREST_M * scale, focal_in_pixels(PHONE_FOCAL_MM, size))
    return max(USUAL_DISTANCE_M * scale, focal_in_pixels(WIDE_FOCAL_MM, size))


def expected_focal(observation: Observation, scale: float) -> float:
    known = observation.photo.focal_mm or observation.exif_focal_mm
    return focal_in_pixels(known, observation.size) if known else usual_focal(observation.size, scale)


def view_prior(state: State, view: int, observation: Observation, settled: bool = True) -> ViewPrior:
    """Before the fit has `settled`, any expression is allowed."""
    pose, size = state.poses[view], np.array(observation.size)
    smile, focal = smile_width(observation), expected_focal(observation, pixels_per_metre(pose.camera))
    centre = np.concatenate([[np.log(focal)], size / 2, smile * usual_smile(state.space.model)])
    gains = np.zeros((len(centre), len(centre)))
    gains[0, 0] = 1 / UNKNOWN_FOCAL
    if observation.photo.focal_mm:
        gains[0, 0] = 1 / LOCKED
    elif observation.exif_focal_mm:  # a crop leaves the tag stale, so strong evidence may overrule it
        gains[0, 0] += cauchy(np.log(pose.camera.focal) - centre[0], STALE_TAG_SIGMAS * EXIF_FOCAL) / EXIF_FOCAL
    gains[1, 1] = gains[2, 2] = 1 / (PRINCIPAL_SPREAD * np.hypot(*size))
    gains[3:, 3:] = expression_gains(state.space.model, pose.expression if settled else None, smile)
    return ViewPrior(view, gains, centre)


def ties(
    state: State, observations: Sequence[Observation], same_camera: bool, same_expression: bool
) -> list[ViewPrior]:
    """Priors that tie the views to common values. Untagged photos of one size are likely to be from one lens."""
    sizes = [tuple(sorted(observation.size)) for observation in observations]
    usual_size = max(sizes, key=sizes.count)
    usual_focal = np.log(np.median([pose.camera.focal for pose, size in zip(state.poses, sizes) if size == usual_size]))
    usual_expression = np.median([pose.expression for pose in state.poses], axis=0)
    priors = []
    for view, (observation, pose) in enumerate(zip(observations, state.poses)):
        # Focal lengths are tied as shares of the diagonal, so that a resized photo counts as from the same camera.
        size, gains = np.array(observation.size), np.full(len(state.common), 1 / LOCKED)
        centre = np.concatenate([[np.log(np.hypot(*size))], size / 2, 0 * pose.expression])
        if not same_expression:
            gains[3:] = likeness_gains(state.space.model, pose.expression, usual_expression)
        gains[:3] = same_camera * np.array([1 / LOCKED, 1, 1])
        if (
            not same_camera
            and sizes[view] == usual_size
            and not (observation.exif_focal_mm or observation.photo.focal_mm)
        ):
            if is_profile(pose.camera):  # it says too little of its own lens to have a vote
                priors.append(ViewPrior(view, np.eye(1, len(gains)) / EXIF_FOCAL, np.full(len(gains), usual_focal)))
            else:
                apart = np.log(pose.camera.focal) - usual_focal
                gains[0] = cauchy(apart, OTHER_LENS_SIGMAS * ALIKE_FOCAL) / ALIKE_FOCAL
        priors.append(ViewPrior(view, np.diag(gains)[gains > 0], centre, tied=True))
    return priors

"""What is likely before any photo is seen: the Mahalanobis prior on shape, expression and camera."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..camera import focal_in_pixels
from ..model.morphable import MorphableModel
from ..observation import Observation
from .reprojection import cauchy
from .solver import Jacobian
from .state import CAMERA_SIZE, PRINCIPAL, ZOOM, State

USUAL_FOCAL_MM = 60.0
# Standard deviations of the log focal length.
UNKNOWN_FOCAL, EXIF_FOCAL, LOCKED = 0.6, 0.03, 1e-3
ALIKE_FOCAL = 0.15  # between photos of one size, which are likely to be from one lens
PRINCIPAL_SPREAD = 0.05  # as a share of the photo's diagonal
# Standard deviations of an ARKit weight: before anything is known, in a face at rest, and below zero.
ANY_EXPRESSION, AT_REST, NEGATIVE = 0.25, 0.03, 0.015
RESTLESS = {"eyeLook": 0.2, "eyeBlink": 0.1}  # these differ between photos even of a face at rest
SIDES_ALIKE = 0.8  # correlation between the left and right halves of an expression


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


@lru_cache(maxsize=2)
def _other_side(model: MorphableModel) -> np.ndarray:
    """For each expression, its twin on the other side of the face, or itself."""
    names = model.expression_names
    twins = [name.replace("Left", "Right") if "Left" in name else name.replace("Right", "Left") for name in names]
    lateral = ("jawLeft", "jawRight", "mouthLeft", "mouthRight", "eyeLookIn", "eyeLookOut")
    return np.array([names.index(name if name.startswith(lateral) else twin) for name, twin in zip(names, twins)])


def smile_of(model: MorphableModel, expression: np.ndarray) -> float:
    """About 1 for a broad smile; 0 for a model whose expressions have no names."""
    halves = [name.startswith("mouthSmile") for name in model.expression_names]
    return float(np.clip(expression[halves].sum() / 2, 0, 1.2))


def _expression_gains(model: MorphableModel, expression: np.ndarray | None) -> np.ndarray:
    """(E, E). Most of a face is at rest in most photos, so the prior is heavy-tailed: it is narrow for what the last
    round found at rest, and as wide as what it found moving."""
    names, twin = model.expression_names, _other_side(model)
    named = "jawOpen" in names
    unit = 1.0 if named else 1 / ANY_EXPRESSION
    spread = np.full(len(names), unit * ANY_EXPRESSION)
    if expression is not None:
        rest = [next((s for start, s in RESTLESS.items() if name.startswith(start)), AT_REST) for name in names]
        level = expression.clip(0) if named else np.abs(expression)
        overall = 0.15 * np.sqrt(np.mean(np.sort(level * (np.array(rest) == AT_REST))[-4:] ** 2))
        spread = np.sqrt((unit * np.array(rest)) ** 2 + overall**2 + 0.5 * (level**2 + level[twin] ** 2) / 2)
    correlation = np.eye(len(names))
    correlation[np.arange(len(names)), twin] = np.where(twin == np.arange(len(names)), 1, SIDES_ALIKE)
    precision = np.linalg.inv(correlation * np.outer(spread, spread))
    if named and expression is not None:
        precision += np.diag((expression < 0) / NEGATIVE**2)
    return np.linalg.cholesky(precision).T


def expected_focal(observation: Observation) -> float:
    return focal_in_pixels(observation.photo.focal_mm or observation.exif_focal_mm or USUAL_FOCAL_MM, observation.size)


def view_prior(state: State, view: int, observation: Observation, settled: bool = True) -> ViewPrior:
    """Before the fit has `settled`, any expression is allowed."""
    pose, size = state.poses[view], np.array(observation.size)
    centre = np.concatenate([[np.log(expected_focal(observation))], size / 2, 0 * pose.expression])
    gains = np.zeros((len(centre), len(centre)))
    gains[0, 0] = 1 / UNKNOWN_FOCAL
    if observation.photo.focal_mm:
        gains[0, 0] = 1 / LOCKED
    elif observation.exif_focal_mm:  # a crop leaves the tag stale, so strong evidence may overrule it
        gains[0, 0] += cauchy(np.log(pose.camera.focal) - centre[0], 2 * EXIF_FOCAL) / EXIF_FOCAL
    gains[1, 1] = gains[2, 2] = 1 / (PRINCIPAL_SPREAD * np.hypot(*size))
    gains[3:, 3:] = _expression_gains(state.space.model, pose.expression if settled else None)
    return ViewPrior(view, gains, centre)


def ties(state: State, observations: Sequence[Observation], same_camera: bool, same_expression: bool) -> list[ViewPrior]:
    """Priors that tie the views to common values. A resized copy of a photo counts as from the same camera."""
    priors = []
    sizes = [tuple(sorted(observation.size)) for observation in observations]
    usual = max(sizes, key=sizes.count)
    for view, observation in enumerate(observations):
        size = np.array(observation.size)
        centre = np.concatenate([[np.log(focal_in_pixels(USUAL_FOCAL_MM, observation.size))], size / 2, state.common[3:] * 0])
        gains = np.full(len(centre), same_expression / LOCKED)
        gains[:3] = same_camera * np.array([1 / LOCKED, 1, 1])
        if not same_camera and sizes[view] == usual and not (observation.exif_focal_mm or observation.photo.focal_mm):
            gains[0] = cauchy(view_values(state, view)[0] - centre[0] - state.common[0], 2 * ALIKE_FOCAL) / ALIKE_FOCAL
        if gains.any():
            priors.append(ViewPrior(view, np.diag(gains)[gains > 0], centre, tied=True))
    return priors

"""Solves the finished head's shape-key weights to match each photo's lids, gaze and lips.

The joint fit restrains expressions, since they can mimic shape. With the shape fixed, a weaker prior will do.
"""

from __future__ import annotations

import numpy as np

from ...geometry.camera import is_profile
from ...model import calibration, rig
from ...model.morphable import MorphableModel
from ...solve.bounded import bounded_minimum
from ...values.landmarks import COUNT, EYE_RINGS, INNER_CORNER, INNER_LIPS, IRISES, OUTER_LIPS
from ...values.observation import Observation
from ...values.results import ModelPose, Pose
from ..terms.expression import by_name, shape_key_prior
from ..terms.landmarks import bias_features
from ..terms.smile import smile_width
from .rims import Rims, openness

# Standard deviations in metres, chosen by eye:
GAP_M, EDGE_M, IRIS_M = 0.0003, 0.0009, 0.0003  # for a lid or lip gap, a point on a lid or lip, and a pupil
ELSEWHERE_M = 0.006  # ties every other landmark to its position in the joint fit
SHUT_LIPS_M = (0.0008, 0.002)  # gaps between which lips come to count as parted
ROLL_M = 0.0004  # Parted lips bulge past their landmarks, which narrows the gap that shows by this much.
# These are standard deviations of a weight's change: for common keys, for other keys, and between the two sides.
USUAL = {"eyeBlink": 0.3, "eyeSquint": 0.2} | dict.fromkeys(
    ("eye", "mouthSmile", "mouthUpperUp", "mouthLowerDown"), 0.4
)
USUAL |= dict.fromkeys(("mouthRoll", "mouthShrug", "mouthStretch", "mouthFunnel"), 0.12)
UNUSUAL, LOPSIDED, CROSS_EYED = 0.04, 0.12, 0.02
STATISTICAL = 1.0  # the standard deviation of a mode that is not an ARKit key

LIDS = np.stack([EYE_RINGS[:, :INNER_CORNER:-1], EYE_RINGS[:, 1:INNER_CORNER]])[..., 2:-2].reshape(2, -1)
LIPS = np.array([INNER_LIPS[:10:-1], INNER_LIPS[1:10]])[:, 2:-2]
# The lips' middle pair lies on the line where they meet. Those beside it lie up to 5 mm out on the lip's roll.
GAP_WEIGHTS = np.r_[np.ones(LIDS.shape[1]), 0.5, 0.5, 2, 0.5, 0.5]
UPPER, LOWER = np.hstack([LIDS, LIPS])
EDGES = np.r_[EYE_RINGS.ravel(), INNER_LIPS, OUTER_LIPS]


class BlendshapeSolver:
    def __init__(self, model: MorphableModel, neutral: np.ndarray, smile: np.ndarray | None, landmarker: str) -> None:
        self._biases = calibration.read(landmarker)["bias"][:, 0, OUTER_LIPS]
        self._model, self._smile, self._marks = model, smile, model.landmarks.at(neutral, model.triangles)
        self._keys = model.landmarks.at(rig.shape_keys(model, neutral, smile), model.triangles)
        spreads, apart = by_name(model, USUAL, UNUSUAL), by_name(model, {"eyeLook": CROSS_EYED}, LOPSIDED)
        statistical = np.eye(len(apart)) / STATISTICAL
        self._prior = shape_key_prior(model, spreads, apart) if model.has_arkit_keys else statistical

    def __call__(self, seen: Observation, pose: ModelPose) -> Pose:
        """Convert a pose from the model's expressions to the head's shape keys, and refine it on the landmarks."""
        start = pose.expression
        bounds = (0, 1) if self._model.has_arkit_keys else (-np.inf, np.inf)
        if seen.pins:  # pins outrank landmarks
            return Pose(pose.camera, start, self._smile)
        start = start.clip(*bounds)
        if seen.landmarks is None or is_profile(pose.camera):
            return Pose(pose.camera, start, self._smile)
        rims, marks = Rims(seen, pose.camera, self._marks), self._marks + np.tensordot(start, self._keys, 1)
        now = rims.project(marks)
        slopes = rims.project(marks + self._keys) - now  # (E, 478, 2)
        wanted, weights = now.copy(), np.full(COUNT, 1 / ELSEWHERE_M)
        pupils = IRISES[:, 0]
        wanted[EDGES], weights[EDGES] = rims.places[EDGES], rims.trust[EDGES] / EDGE_M
        wanted[OUTER_LIPS] -= np.tensordot(bias_features(pose.camera, smile_width(seen)), self._biases, 1)
        wanted[IRISES], weights[IRISES] = rims.places[IRISES], 0
        weights[pupils] = self._model.has_eyeballs * rims.trust[pupils] * openness(rims.heights) / IRIS_M

        def gaps(places: np.ndarray) -> np.ndarray:
            return places[..., LOWER, 1] - places[..., UPPER, 1]

        goal, lips = gaps(rims.places), slice(LIDS.shape[1], None)
        shut = gaps(rims.project(self._marks))[lips]
        goal[lips] = shut + np.interp(goal[lips].max(), SHUT_LIPS_M, [0, 1]) * (goal[lips] + ROLL_M - shut)
        sure = GAP_WEIGHTS * np.minimum(rims.trust[UPPER], rims.trust[LOWER]) / GAP_M
        by_key = np.c_[(slopes * weights[:, None]).reshape(len(start), -1), gaps(slopes) * sure]
        misses = np.r_[((wanted - now) * weights[:, None]).ravel(), (goal - gaps(now)) * sure]
        square = by_key @ by_key.T + self._prior.T @ self._prior
        return Pose(pose.camera, bounded_minimum(square, by_key @ misses + square @ start, start, bounds), self._smile)

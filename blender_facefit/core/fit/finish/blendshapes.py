"""Sets the finished head's shape keys so that it has each photo's lids, gaze and lips.

The joint fit is wary of expressions, since they can pass for shape. Once the shape is settled there is no need to be.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.optimize import lsq_linear

from ...geometry.camera import is_profile
from ...model import rig
from ...model.morphable import MorphableModel
from ...values.landmarks import COUNT, EYE_RINGS, INNER_CORNER, INNER_LIPS, IRISES, OUTER_LIPS
from ...values.observation import Observation
from ...values.results import Pose
from ..terms.expression import partners
from .rims import Rims, openness

# Standard deviations in metres, chosen by eye:
GAP_M, EDGE_M, IRIS_M = 0.0003, 0.0012, 0.0003  # of the gap between two lids or lips; of a place on them; of a pupil
ELSEWHERE_M = 0.006  # with which each other landmark holds on to where the joint fit put it
SHUT_LIPS_M = (0.0008, 0.002)  # gaps between which lips come to count as parted
# Standard deviations of a change of weight: of the keys that everyday faces use most, of the others, and between sides.
USUAL = dict.fromkeys(("eye", "mouthSmile", "mouthUpperUp", "mouthLowerDown"), 0.4) | {"jawOpen": 0.04, "eyeBlink": 0.2}
UNUSUAL, LOPSIDED, CROSS_EYED = 0.04, 0.12, 0.02
STATISTICAL = 1.0  # of a mode that is no ARKit key

LIDS = np.stack([EYE_RINGS[:, :INNER_CORNER:-1], EYE_RINGS[:, 1:INNER_CORNER]])[..., 2:-2].reshape(2, -1)
LIPS = np.array([INNER_LIPS[:10:-1], INNER_LIPS[1:10]])[:, 2:-2]
# The lips' middle pair lies on the line where they meet. Those beside it lie up to 5 mm out on the lip's roll.
GAP_GAINS = np.r_[np.ones(LIDS.shape[1]), 0.5, 0.5, 2, 0.5, 0.5]
UPPER, LOWER = np.hstack([LIDS, LIPS])
EDGES = np.r_[EYE_RINGS.ravel(), INNER_LIPS, OUTER_LIPS]


class BlendshapeSolver:
    def __init__(self, model: MorphableModel, neutral: np.ndarray) -> None:
        self._model, self._marks = model, model.landmarks.at(neutral, model.triangles)
        self._keys = model.landmarks.at(rig.shape_keys(model, neutral), model.triangles)
        names, same = model.expression_names, np.eye(len(model.expressions))
        spreads = [min((v for start, v in USUAL.items() if name.startswith(start)), default=UNUSUAL) for name in names]
        if model.has_arkit_keys:
            spreads_apart = np.where(np.char.startswith(names, "eyeLook"), CROSS_EYED, LOPSIDED)[:, None]
            self._prior = np.vstack(
                [same / np.array(spreads), (same - same[partners(model)]) / spreads_apart / np.sqrt(2)]
            )
        else:
            self._prior = same / STATISTICAL

    def __call__(self, seen: Observation, pose: Pose) -> Pose:
        """From a pose in the model's own expressions to one in the head's shape keys."""
        start, bounds = (
            pose.expression / rig.key_gains(self._model),
            (0, 1) if self._model.has_arkit_keys else (-np.inf, np.inf),
        )
        if seen.pins:  # pins outrank landmarks
            return replace(pose, expression=start)
        start = start.clip(*bounds)
        if seen.landmarks is None or is_profile(pose.camera):
            return replace(pose, expression=start)
        rims, marks = Rims(seen, pose.camera, self._marks), self._marks + np.tensordot(start, self._keys, 1)
        now = rims.project(marks)
        slopes = rims.project(marks + self._keys) - now  # (E, 478, 2)
        wanted, gains = now.copy(), np.full(COUNT, 1 / ELSEWHERE_M)
        pupils = IRISES[:, 0]
        wanted[EDGES], gains[EDGES] = rims.places[EDGES], rims.trust[EDGES] / EDGE_M
        wanted[IRISES], gains[IRISES] = rims.places[IRISES], 0
        gains[pupils] = self._model.has_eyeballs * rims.trust[pupils] * openness(rims.heights) / IRIS_M

        def gaps(places: np.ndarray) -> np.ndarray:
            return places[..., LOWER, 1] - places[..., UPPER, 1]

        goal, lips = gaps(rims.places), slice(LIDS.shape[1], None)
        shut = gaps(rims.project(self._marks))[lips]
        goal[lips] = shut + np.interp(goal[lips].max(), SHUT_LIPS_M, [0, 1]) * (goal[lips] - shut)
        sure = GAP_GAINS * np.minimum(rims.trust[UPPER], rims.trust[LOWER]) / GAP_M
        design = np.vstack([(slopes * gains[:, None]).reshape(len(start), -1).T, (gaps(slopes) * sure).T, self._prior])
        misses = np.r_[((wanted - now) * gains[:, None]).ravel(), (goal - gaps(now)) * sure, np.zeros(len(self._prior))]
        return replace(
            pose, expression=lsq_linear(design, misses + design @ start, bounds, method="bvls").x.clip(*bounds)
        )

"""The landmark rig: one person's landmarks and shape keys, and the pose and weights that meet them in a frame.

It has the joint fit's camera steps, but a loop of its own, since a frame has a few milliseconds and bounded weights.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np

from ..fit.terms.expression import by_name, shape_key_prior
from ..fit.terms.landmarks import FACING, FAR_RIMS, ON_RIMS, first_camera
from ..geometry.camera import Camera, face_axes, view_direction
from ..geometry.mesh import smoothstep, unit, vertex_normals
from ..model import rig
from ..model.morphable import MorphableModel
from ..solve.bounded import bounded_minimum
from ..solve.solver import cauchy
from ..solve.state import LENS_SIZE, POSE_SIZE, projection_derivatives, stepped_camera
from ..values.results import Pose

# Standard deviations of a weight, chosen by eye. Many keys look alike from one side, and the plain one should win.
SPREADS = {
    "eyeLookUp": 0.2,
    **dict.fromkeys(("jawOpen", "mouthSmile", "mouthPucker", "brow", "eyeBlink", "eyeLook"), 0.4),
    **dict.fromkeys(("eyeWide", "mouthLowerDown", "mouthUpperUp", "mouthLeft", "mouthRight"), 0.25),
    **dict.fromkeys(("mouthFrown", "cheekSquint", "mouthClose"), 0.15),
    **dict.fromkeys(("eyeSquint", "mouthFunnel"), 0.05),
}
OTHER_SPREAD = 0.08
# Standard deviations of the difference between the sides.
APART, OTHER_APART = {"eyeLook": 0.04} | dict.fromkeys(("browOuterUp", "eyeBlink", "mouthSmile"), 0.25), 0.1
UNSEEN_GAZE = 0.05  # the standard deviation of the gaze while the lids hide the irises
OPPOSED = tuple(product((("Up", "Down"), ("In", "Out")), ("Left", "Right")))
OUTLIER_SIGMAS = 2.0
KEY_ERROR = 0.25  # as a share of a landmark's move, since no face moves exactly as the keys do
# The landmarks on either side of each gap: three across the right eye, the left eye and the mouth.
UPPER = np.array([[160, 159, 158], [387, 386, 385], [82, 13, 312]])
LOWER = np.array([[144, 145, 153], [373, 374, 380], [87, 14, 317]])


@dataclass(frozen=True)
class Marks:
    """Where some of the landmarks are in a frame."""

    rows: np.ndarray  # (N,) landmark indices
    pixels: np.ndarray  # (N, 2)
    gains: np.ndarray  # (N, 2) per metre along the face's right and down: the inverse of the noise
    gaps: np.ndarray  # (3,) metres between the lids of each eye, and between the lips
    gap_gains: np.ndarray  # (3,)
    hidden_irises: float = 0  # 1 where the lids hide both irises


class LandmarkRig:
    def __init__(self, model: MorphableModel, neutral: np.ndarray, smile: np.ndarray | None = None) -> None:
        self.model, self.names = model, model.expression_names
        self.rest = model.landmarks.at(neutral, model.triangles).astype(float)
        self.keys = model.landmarks.at(rig.shape_keys(model, neutral, smile), model.triangles).astype(
            float
        )  # (E, 478, 3)
        self._by_mark = np.ascontiguousarray(self.keys.transpose(1, 2, 0), np.float32)
        self._normals = unit(model.landmarks.at(vertex_normals(neutral, model.triangles), model.triangles))
        prior = shape_key_prior(model, by_name(model, SPREADS, OTHER_SPREAD), by_name(model, APART, OTHER_APART))
        self._precision = prior.T @ prior
        self._gazes = np.flatnonzero(np.char.startswith(self.names, "eyeLook"))
        self._opposed = np.array([[self.names.index(f"eyeLook{way}{side}") for way in pair] for pair, side in OPPOSED])
        self.rest_gaps, self.key_gaps = (
            (points[..., UPPER, 1] - points[..., LOWER, 1]).mean(-1) for points in (self.rest, self.keys)
        )

    def points(self, weights: np.ndarray) -> np.ndarray:
        return self.rest + (self._by_mark.reshape(-1, len(weights)) @ weights.astype(np.float32)).reshape(-1, 3)

    def project(self, pose: Pose) -> np.ndarray:
        return pose.camera.project(self.points(pose.expression))

    def with_one_gaze(self, weights: np.ndarray) -> np.ndarray:
        """Cancel the gaze keys against their opposites. Together they turn no eye, and only bend the lids."""
        weights = weights.copy()
        weights[self._opposed] -= weights[self._opposed].min(1, keepdims=True)
        return weights

    def in_view(self, camera: Camera) -> np.ndarray:
        """Return each landmark's (478,) visibility, from 0 on the far side to 1."""
        towards = view_direction(camera)
        on_rims = smoothstep(*FAR_RIMS, towards[0] * np.sign(self.rest[:, 0]))
        return np.where(ON_RIMS, on_rims, smoothstep(*FACING, self._normals @ towards - FACING[1] / 2))

    def placed(self, landmarks: np.ndarray, focal: float, principal: np.ndarray) -> Pose:
        """A first pose, with the face at rest."""
        return Pose(first_camera(self.rest, landmarks, focal, principal), np.zeros(len(self.names)))

    def fit(self, pose: Pose, marks: Marks, steps: int, *, rigid: bool = False) -> Pose:
        """Gauss-Newton steps, with Cauchy's loss from the second on. Weights stay from 0 to 1."""
        by_mark, by_gap = self._by_mark[marks.rows], self.key_gaps * marks.gap_gains
        known = np.c_[self._precision + by_gap @ by_gap.T, by_gap @ ((marks.gaps - self.rest_gaps) * marks.gap_gains)]
        # Lids alone must not turn the eyes, or a squint would roll them up.
        known[self._gazes, self._gazes] += (marks.hidden_irises / UNSEEN_GAZE) ** 2
        for step in range(steps):
            camera, weights = pose.camera, pose.expression
            points, axes = self.points(weights)[marks.rows], face_axes(camera)
            doubt = KEY_ERROR * np.linalg.norm(points - self.rest[marks.rows], axis=1, keepdims=True)
            gains = marks.gains / np.hypot(1, doubt * marks.gains)
            misses = (marks.pixels - camera.project(points)) @ axes.T * gains
            trust = cauchy(bool(step) * np.linalg.norm(misses, axis=1, keepdims=True), OUTLIER_SIGMAS)
            by_point, by_camera = projection_derivatives(camera, points)
            whitening = axes * (trust * gains)[..., None]
            by_key = (whitening @ by_point).astype(np.float32) @ by_mark
            rows = np.dstack([whitening @ by_camera[..., LENS_SIZE:], by_key, trust * misses])
            rows = rows.reshape(2 * len(points), -1)
            rows[:, -1] += rows[:, POSE_SIZE:-1] @ weights
            squares = rows.T @ rows
            # The pose has no bounds, so it is eliminated by its Schur complement.
            solved = np.linalg.solve(
                squares[:POSE_SIZE, :POSE_SIZE] + np.eye(POSE_SIZE), squares[:POSE_SIZE, POSE_SIZE:]
            )
            if not rigid:
                left = known + squares[POSE_SIZE:-1, POSE_SIZE:] - squares[POSE_SIZE:-1, :POSE_SIZE] @ solved
                weights = bounded_minimum(left[:, :-1], left[:, -1], weights)
            move = np.r_[np.zeros(LENS_SIZE), solved[:, -1] - solved[:, :-1] @ weights]
            pose = Pose(stepped_camera(camera, move), weights)
        return pose

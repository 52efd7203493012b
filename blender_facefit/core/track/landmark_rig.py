"""One person's head as its landmarks and their shape keys, and its pose and weights for given places in a frame.

The joint fit's solver moves a whole mesh, and takes a second for a view. A frame has a few milliseconds.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..fit.single import OUTLINE_DOUBT
from ..fit.terms.expression import by_name, partners
from ..fit.terms.landmarks import FACING, FAR_RIMS, ON_OUTLINE, ON_RIMS
from ..fit.terms.reprojection import cauchy
from ..geometry.camera import FACE_CENTRE, Camera, rotation_matrix, view_direction
from ..geometry.mesh import similarity, smoothstep, unit, vertex_normals
from ..model import rig
from ..model.morphable import MorphableModel
from ..values.results import Pose

# Standard deviations of a weight, chosen by eye. Many keys look alike from one side, and the plain one should win.
SPREADS = {
    **dict.fromkeys(("jawOpen", "mouthSmile", "mouthPucker", "brow", "eyeBlink", "eyeLook"), 0.4),
    **dict.fromkeys(("eyeWide", "mouthLowerDown", "mouthUpperUp", "mouthLeft", "mouthRight", "mouthFrown"), 0.15),
    "mouthFunnel": 0.15,
    "mouthClose": 0.25,
    "eyeSquint": 0.04,
}
OTHER_SPREAD = 0.08
APART, OTHER_APART = {"eyeLook": 0.02, "browOuterUp": 0.25}, 0.1  # of the difference between the sides
OUTLIER_SIGMAS = 2.0
POSE, MOST_PIVOTS = 6, 200  # the first is how many numbers a pose has
KEY_ERROR = 0.1  # of a landmark's move: nobody's face moves just as the keys do
# The landmarks on either side of each gap: three across the right eye, the left eye and the mouth.
UPPER = np.array([[160, 159, 158], [387, 386, 385], [82, 13, 312]])
LOWER = np.array([[144, 145, 153], [373, 374, 380], [87, 14, 317]])


@dataclass(frozen=True)
class Marks:
    """Where some of the landmarks are in a frame."""

    rows: np.ndarray  # (N,) which
    pixels: np.ndarray  # (N, 2)
    gains: np.ndarray  # (N, 2) per metre along the face's right and down: the inverse of the noise
    gaps: np.ndarray  # (3,) metres between the lids of each eye, and between the lips
    gap_gains: np.ndarray  # (3,)


class LandmarkRig:
    def __init__(self, model: MorphableModel, neutral: np.ndarray) -> None:
        self.model, self.names = model, model.expression_names
        self.rest = model.landmarks.at(neutral, model.triangles).astype(float)
        self.keys = model.landmarks.at(rig.shape_keys(model, neutral), model.triangles).astype(float)  # (E, 478, 3)
        self._by_mark = np.ascontiguousarray(self.keys.transpose(1, 2, 0), np.float32)
        self._normals = unit(model.landmarks.at(vertex_normals(neutral, model.triangles), model.triangles))
        self._precision = _precision(model)
        self.rest_gaps, self.key_gaps = (
            (points[..., UPPER, 1] - points[..., LOWER, 1]).mean(-1) for points in (self.rest, self.keys)
        )

    def points(self, weights: np.ndarray) -> np.ndarray:
        return self.rest + (self._by_mark.reshape(-1, len(weights)) @ weights.astype(np.float32)).reshape(-1, 3)

    def project(self, pose: Pose) -> np.ndarray:
        return pose.camera.project(self.points(pose.expression))

    def in_view(self, camera: Camera) -> np.ndarray:
        """(478,) from 0, on the far side, to 1."""
        towards = view_direction(camera)
        on_rims = smoothstep(*FAR_RIMS, towards[0] * np.sign(self.rest[:, 0]))
        return np.where(ON_RIMS, on_rims, smoothstep(*FACING, self._normals @ towards - FACING[1] / 2))

    def placed(self, landmarks: np.ndarray, focal: float, principal: np.ndarray) -> Pose:
        """At rest, by the similarity that takes the head's landmarks to the net's own 3D points."""
        points = (landmarks - [*principal, 0]) * [1, -1, -1]
        scale, rotation, _ = similarity(self.rest, points, 1.0 - OUTLINE_DOUBT * ON_OUTLINE)
        # The net saw the face along the ray to it, and not along the camera's axis.
        ray = np.append(points[:, :2].mean(0), -focal)
        rotation = rotation_matrix(np.cross([0, 0, -1], unit(ray))) @ rotation
        camera = Camera(rotation, ray / scale - rotation @ self.rest.mean(0), focal, principal)
        return Pose(camera, np.zeros(len(self.names)))

    def fit(self, pose: Pose, marks: Marks, steps: int, *, rigid: bool = False) -> Pose:
        """Gauss-Newton steps, with Cauchy's loss from the second on. Weights stay from 0 to 1."""
        by_mark, by_gap = self._by_mark[marks.rows], self.key_gaps * marks.gap_gains
        known = np.c_[self._precision + by_gap @ by_gap.T, by_gap @ ((marks.gaps - self.rest_gaps) * marks.gap_gains)]
        for step in range(steps):
            camera, weights = pose.camera, pose.expression
            points, axes = self.points(weights)[marks.rows], face_axes(camera)
            doubt = KEY_ERROR * np.linalg.norm(points - self.rest[marks.rows], axis=1, keepdims=True)
            gains = marks.gains / np.hypot(1, doubt * marks.gains)
            misses = (marks.pixels - camera.project(points)) @ axes.T * gains
            trust = cauchy(bool(step) * np.linalg.norm(misses, axis=1, keepdims=True), OUTLIER_SIGMAS)
            slopes = _projecting(camera, points, axes) * (trust * gains)[..., None].astype(np.float32)
            turning = np.cross(points[:, None].astype(np.float32), slopes)
            rows = np.dstack([turning, slopes, slopes @ by_mark, (trust * misses).astype(np.float32)])
            rows = rows.reshape(2 * len(points), -1).astype(float)
            rows[:, -1] += rows[:, POSE:-1] @ weights
            squares = rows.T @ rows
            # The pose has no bounds, so it is eliminated by its Schur complement.
            solved = np.linalg.solve(squares[:POSE, :POSE] + np.eye(POSE), squares[:POSE, POSE:])
            if not rigid:
                left = known + squares[POSE:-1, POSE:] - squares[POSE:-1, :POSE] @ solved
                weights = bounded_minimum(left[:, :-1], left[:, -1], weights)
            turn, shift = np.split(solved[:, -1] - solved[:, :-1] @ weights, 2)
            moved = camera.translation + camera.rotation @ shift
            pose = Pose(replace(camera, rotation=camera.rotation @ rotation_matrix(turn), translation=moved), weights)
        return pose


def face_axes(camera: Camera) -> np.ndarray:
    """(2, 2) from pixels to metres along the face's own right and down."""
    down = unit(camera.rotation[:2, 1] * [-1, 1])
    return np.array([[down[1], -down[0]], down]) * camera.depth(FACE_CENTRE) / camera.focal


def bounded_minimum(square: np.ndarray, pull: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The x from 0 to 1 that minimises x @ square @ x / 2 - pull @ x, by block principal pivoting (Júdice and Pires,
    1994). SciPy's bounded solvers take ten times as long, which would be half of a frame's time."""
    held, fewest = np.select([start <= 0, start >= 1], [-1, 1]), len(start) + 1
    for _ in range(MOST_PIVOTS):
        free, values = np.flatnonzero(held == 0), (held > 0).astype(float)
        values[free] = np.linalg.solve(square[free][:, free], (pull - square @ values)[free])
        wrong = np.flatnonzero((values < 0) | (values > 1) | (held * (square @ values - pull) > 0))
        if not len(wrong):
            break
        # Swapping all at once can go round in a circle. Swapping only the last cannot.
        swapped, fewest = wrong if len(wrong) < fewest else wrong[-1:], min(fewest, len(wrong))
        held[swapped] = (values[swapped] > 1).astype(int) - (values[swapped] < 0)
    return values.clip(0, 1)


def _projecting(camera: Camera, points: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """(N, 2, 3) how each point's place along `axes` changes with its place in model space."""
    local = camera.to_camera(points)
    aside, depths = local[:, :2] * [-1, 1] / local[:, 2:] @ axes.T, -local[:, 2, None, None]
    slopes = axes * [1, -1] @ camera.rotation[:2] + aside[..., None] * camera.rotation[2]
    return (slopes * (camera.focal / depths)).astype(np.float32)


def _precision(model: MorphableModel) -> np.ndarray:
    """(E, E) of the weights' prior: small, alike on both sides, and with both eyes looking the same way."""
    same = np.eye(len(model.expressions))
    apart = (same - same[partners(model)]) / by_name(model, APART, OTHER_APART)[:, None]
    return same / by_name(model, SPREADS, OTHER_SPREAD) ** 2 + apart.T @ apart / 2

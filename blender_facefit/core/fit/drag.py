"""The quick solve behind a dragged pin. Needs numpy alone.

It finds the least change to a fitted head, and to the poses of the photos that have pins, that brings every pin onto
its pixel. The head may move along the model's identity modes and by a smooth bump around each pin. The fit so far is
the prior: the face's landmarks are tied, loosely, to where they are in space and in each photo.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..geometry.camera import Camera, rotation_matrix
from ..geometry.mesh import vertex_normals
from ..model.morphable import MorphableModel, SurfacePoints
from ..values.job import Pin
from ..values.results import Pose

PINS_TO_PLACE = 4
NEAREST_M = 0.16  # from the camera to the middle of the head: any nearer, and it would be inside the nose
# Standard deviations, in metres on the face.
PIN_M = 0.00005
ANCHOR_IN_PHOTO_M = 0.003
ANCHOR_IN_SPACE_M = 0.004
BUMP_M = 0.002
BUMP_RADIUS_M = 0.014
ANCHOR_STEP = 8  # every eighth landmark is enough to hold the face
# A camera's step is a turn in radians and a shift in metres. Depth is held hardest, since few pins say little of it.
STEP_DAMPING = np.array([1.0, 1.0, 0.3, 0.01, 0.01, 0.3]) ** 2


@dataclass(frozen=True)
class PinnedView:
    pose: Pose
    pins: tuple[Pin, ...]


def pin_points(pins: Sequence[Pin]) -> SurfacePoints:
    return SurfacePoints(np.array([p.triangle for p in pins], int), np.array([p.weights for p in pins]).reshape(-1, 3))


def pick(model: MorphableModel, vertices: np.ndarray, camera: Camera, pixel: Sequence[float]) -> Pin | None:
    """A pin on the nearest surface under `pixel`, or None off the head."""
    x, y = (camera.project(vertices) - np.asarray(pixel))[model.triangles].transpose(2, 0, 1)
    areas = x[:, [1, 2, 0]] * y[:, [2, 0, 1]] - x[:, [2, 0, 1]] * y[:, [1, 2, 0]]
    hits = np.flatnonzero((areas <= 0).all(1) & (areas.sum(1) < 0))
    if not len(hits):
        return None
    weights = areas[hits] / areas[hits].sum(1, keepdims=True) / camera.depth(vertices)[model.triangles[hits]]
    nearest = int(weights.sum(1).argmax())
    a, b, c = (weights[nearest] / weights[nearest].sum()).tolist()
    return Pin(int(hits[nearest]), (a, b, c), (float(pixel[0]), float(pixel[1])))


class PinSolver:
    """Set up once for a drag; `solve` then takes a few milliseconds for each position of the mouse."""

    def __init__(
        self,
        model: MorphableModel,
        neutral: np.ndarray,
        views: Mapping[int, PinnedView],
        *,
        stiffness: float = 1.0,
        freedom: np.ndarray | None = None,
    ) -> None:
        """`freedom` (V,) is 0 where the head is locked."""
        self._neutral, self._views = neutral, dict(views)
        self._freedom = np.ones(len(neutral)) if freedom is None else freedom
        self._identity = model.identity
        triangles = model.triangles
        centres = pin_points([pin for view in views.values() for pin in view.pins]).at(neutral, triangles)
        squared = (neutral**2).sum(1) - 2 * centres @ neutral.T + (centres**2).sum(1)[:, None]
        self._bumps = BUMP_M * np.exp(-squared / (2 * BUMP_RADIUS_M**2))  # (pins, V)

        anchors = SurfacePoints(model.landmarks.triangles[:468:ANCHOR_STEP], model.landmarks.weights[:468:ANCHOR_STEP])
        # Pins outrank landmarks: anchors let go near a pin.
        self._grip = 1 - anchors.at(self._bumps[..., None], triangles)[..., 0].max(0, initial=0) / BUMP_M
        anchor_basis = self._basis(anchors, triangles)
        tied = (anchor_basis * self._grip[:, None, None]).reshape(-1, anchor_basis.shape[2]) / ANCHOR_IN_SPACE_M
        self._prior = stiffness * (np.eye(tied.shape[1]) + tied.T @ tied)

        self._points, self._bases = {}, {}  # for each view: its pins, then the anchors
        for key, view in views.items():
            posed, pins = model.express(neutral, view.pose.expression), pin_points(view.pins)
            self._points[key] = np.concatenate([pins.at(posed, triangles), anchors.at(posed, triangles)])
            self._bases[key] = np.concatenate([self._basis(pins, triangles), anchor_basis])

    def solve(self, moved: Mapping[int, Sequence[Pin]] = {}) -> tuple[np.ndarray, dict[int, Pose]]:
        """The neutral head and each view's pose. `moved` gives views' pins again, with new pixels."""
        cameras = {key: view.pose.camera for key, view in self._views.items()}
        pins = {key: moved.get(key, view.pins) for key, view in self._views.items()}
        shape = np.zeros(len(self._prior))
        for _ in range(4):
            # Gauss-Newton, with each camera's six unknowns eliminated (Schur complement).
            matrix, vector, steps = self._prior.copy(), self._prior @ shape, {}
            for key, camera in cameras.items():
                errors, by_pose, by_shape = self._linearise(key, camera, shape, pins[key])
                inverse = np.linalg.inv(by_pose.T @ by_pose + np.diag(STEP_DAMPING))
                cross, pull = by_pose.T @ by_shape, by_pose.T @ errors
                matrix += by_shape.T @ by_shape - cross.T @ inverse @ cross
                vector += by_shape.T @ errors - cross.T @ inverse @ pull
                steps[key] = (inverse @ pull, inverse @ cross)
            change = -np.linalg.solve(matrix, vector)
            shape += change
            cameras = {key: _stepped(cameras[key], -(own + tie @ change)) for key, (own, tie) in steps.items()}

        count = len(self._identity)
        offsets = np.tensordot(shape[:count].astype(self._identity.dtype), self._identity, 1)
        offsets = offsets + self._bumps.T @ shape[count:].reshape(-1, 3)
        poses = {key: replace(view.pose, camera=cameras[key]) for key, view in self._views.items()}
        return self._neutral + self._freedom[:, None] * offsets, poses

    def _basis(self, points: SurfacePoints, triangles: np.ndarray) -> np.ndarray:
        """(N, 3, unknowns): how these points move with the identity modes, then with each bump along x, y and z."""
        corners = triangles[points.triangles]
        weights = points.weights * self._freedom[corners]
        modes = np.einsum("knjc,nj->nck", self._identity[:, corners], weights)
        bumps = np.einsum("pnj,nj,cd->ncpd", self._bumps[:, corners], weights, np.eye(3))
        return np.concatenate([modes, bumps.reshape(len(corners), 3, 3 * len(self._bumps))], axis=2)

    def _linearise(
        self, key: int, camera: Camera, shape: np.ndarray, pins: Sequence[Pin]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One view's whitened errors, and their derivatives by the camera's step and by the shape."""
        view, rest, basis = self._views[key], self._points[key], self._bases[key]
        start = view.pose.camera
        targets = start.project(rest)
        targets[: len(pins)] = [pin.pixel for pin in pins]
        hold = self._grip / ANCHOR_IN_PHOTO_M
        metres_per_pixel = -start.translation[2] / start.focal
        weights = metres_per_pixel * np.concatenate([np.full(len(pins), 1 / PIN_M), hold])[:, None]
        points = rest + basis @ shape
        by_pose, by_point = _derivatives(camera, points)
        return (
            (weights * (camera.project(points) - targets)).ravel(),
            (weights[..., None] * by_pose).reshape(-1, 6),
            (weights[..., None] * by_point @ basis).reshape(-1, len(shape)),
        )


def follow(model: MorphableModel, vertices: np.ndarray, camera: Camera, pins: Sequence[Pin]) -> Camera:
    """Move the camera alone, as little as it takes to meet the pins: one pin slides the head, two also roll and
    scale it, and more turn it."""
    points, pixels = pin_points(pins).at(vertices, model.triangles), np.array([pin.pixel for pin in pins])
    free = {1: [3, 4], 2: [2, 3, 4, 5]}.get(len(pins), list(range(6)))
    for _ in range(25):
        distance = -camera.translation[2]
        errors = (camera.project(points) - pixels).ravel()
        jacobian = _derivatives(camera, points)[0].reshape(-1, 6)[:, free]
        # Levenberg's damping, as large as the error: a step turns by half a radian, or halves the distance, at most.
        damping = (errors @ errors + 1e-6) * np.array([1, 1, 1, 1e-6, 1e-6, 1 / distance**2])[free]
        step = np.zeros(6)
        step[free] = -np.linalg.solve(jacobian.T @ jacobian + np.diag(damping), jacobian.T @ errors)
        camera = _stepped(camera, step)
    return camera


def place(model: MorphableModel, vertices: np.ndarray, camera: Camera, pins: Sequence[Pin]) -> Camera:
    """Like `follow`, but from four pins on it also tries the head turned to each side, and so needs no good start."""
    if len(pins) < PINS_TO_PLACE:
        return follow(model, vertices, camera, pins)
    surface, pixels = pin_points(pins), np.array([pin.pixel for pin in pins])
    points = surface.at(vertices, model.triangles)
    normals = surface.at(vertex_normals(vertices, model.triangles), model.triangles)

    def cost(candidate: Camera) -> float:
        # Few pins fit a head and its mirror image in depth alike; the one whose pins face the camera is right.
        turned_away = (-normals @ candidate.rotation[2] - 0.2).clip(0).sum()
        return float(np.linalg.norm(candidate.project(points) - pixels) + turned_away * np.ptp(pixels, axis=0).max())

    turns = [replace(camera, rotation=rotation_matrix(np.array([0, yaw, 0]))) for yaw in (0, -0.7, 0.7, -1.4, 1.4)]
    return min((follow(model, vertices, start, pins) for start in (camera, *turns)), key=cost)


def _derivatives(camera: Camera, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the points' pixels: by the camera's step (N, 2, 6), and by the points themselves (N, 2, 3)."""
    local = camera.to_camera(points)
    x, y, z = local.T
    zero = np.zeros(len(points))
    by_local = camera.focal * np.array([[-1 / z, zero, x / z**2], [zero, 1 / z, -y / z**2]]).transpose(2, 0, 1)
    by_turn = np.cross((local - camera.translation)[:, None], by_local)
    return np.concatenate([by_turn, by_local], axis=2), by_local @ camera.rotation


def _stepped(camera: Camera, step: np.ndarray) -> Camera:
    translation = camera.translation + step[3:]
    translation[2] = min(translation[2], -NEAREST_M)
    return replace(camera, rotation=rotation_matrix(step[:3]) @ camera.rotation, translation=translation)

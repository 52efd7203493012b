"""The quick solve behind a dragged pin. Needs numpy alone.

It finds the least change to a fitted head, and to the poses of the photos that have pins, that brings every pin onto
its pixel. The head may move along the model's identity modes and by a smooth bump around each pin. The fit so far is
the prior: the face's landmarks are tied, loosely, to where they are in space and in each photo, and the back of the
head stays.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..geometry.camera import Camera, rotation_matrix
from ..geometry.mesh import vertex_normals
from ..geometry.products import dots, mix, squared_distances
from ..model import rig
from ..model.morphable import MorphableModel, SurfacePoints
from ..solve.solver import Jacobian, Term, solve
from ..solve.state import LENS_SIZE, POSE_SIZE, projection_derivatives, stepped_camera
from ..values.job import Pin
from ..values.results import Pose
from .reach import ANCHOR_M, reach_of

PINS_TO_PLACE = 4
NEAREST_M = 0.16  # the least distance to the head's middle; any nearer, the camera would be inside the nose
# Standard deviations, in metres on the face.
PIN_M = 0.00005
ANCHOR_IN_PHOTO_M = 0.003
ANCHOR_IN_SPACE_M = 0.004
BUMP_M = 0.002
BUMP_RADIUS_M = 0.014
# Off the face, a bump's prior is so weak that nothing else moves. Bumps are lobe-sized on ears, broad elsewhere.
OUTER_BUMP_M, EAR_RADIUS_M, OUTER_RADIUS_M, LEAST_OUTER = 0.08, 0.009, 0.03, 0.3
ANCHOR_STEP = 8  # every eighth landmark is enough to hold the face
# These damp a camera's rotation (radians) and translation (metres). Depth is damped most: few pins barely fix it.
RELUCTANCE = np.array([1.0, 1.0, 0.3, 0.01, 0.01, 0.3])
# With one pin the camera only slides, and with two it also rolls and moves closer.
HELD_BY_PINS = {1: [0, 1, 2, 5], 2: [0, 1]}
SHAPE_STEPS, CAMERA_STEPS = 4, 25
TRIED_YAWS_RAD = (0, -0.7, 0.7, -1.4, 1.4)
GRAZING = 0.2  # a pin may lie this far past the outline, as a cosine
# In `follow`, a sideways shift is nearly free, since it is linear and cannot overshoot.
SLIDE_RELUCTANCE, LEAST_ERROR_PIXELS = 1e-3, 1e-3


@dataclass(frozen=True)
class PinnedView:
    pose: Pose
    pins: tuple[Pin, ...]


def pin_points(pins: Sequence[Pin]) -> SurfacePoints:
    return SurfacePoints(np.array([p.triangle for p in pins], int), np.array([p.weights for p in pins]).reshape(-1, 3))


def are_outer(model: MorphableModel, pins: Sequence[Pin]) -> np.ndarray:
    """Whether each pin is on an ear, the skull or the neck."""
    return pin_points(pins).at(reach_of(model).outer[:, None], model.triangles)[:, 0] > LEAST_OUTER


def _bumps(model: MorphableModel, neutral: np.ndarray, pins: Sequence[Pin]) -> tuple[np.ndarray, np.ndarray]:
    """Return each pin's Gaussian bump as (pins, V) weights in [0, 1], and its (pins, 1) standard deviation."""
    points, outer = pin_points(pins), are_outer(model, pins)[:, None]
    on_ear = points.at(model.regions["ears"][:, None], model.triangles) > 0.5
    radii = np.where(outer, np.where(on_ear, EAR_RADIUS_M, OUTER_RADIUS_M), BUMP_RADIUS_M)
    bumps = np.exp(-squared_distances(points.at(neutral, model.triangles), neutral).astype(float) / (2 * radii**2))
    return bumps * np.where(outer, reach_of(model).outer, 1), np.where(outer, OUTER_BUMP_M, BUMP_M)


def pick(model: MorphableModel, vertices: np.ndarray, camera: Camera, pixel: Sequence[float]) -> Pin | None:
    """Return a pin on the nearest surface under `pixel`, or None if the pixel misses the head."""
    x, y = (camera.project(vertices) - np.asarray(pixel))[model.triangles].transpose(2, 0, 1)
    areas = x[:, [1, 2, 0]] * y[:, [2, 0, 1]] - x[:, [2, 0, 1]] * y[:, [1, 2, 0]]
    hits = np.flatnonzero((areas <= 0).all(1) & (areas.sum(1) < 0))
    if not len(hits):
        return None
    weights = areas[hits] / areas[hits].sum(1, keepdims=True) / camera.depth(vertices)[model.triangles[hits]]
    nearest = int(weights.sum(1).argmax())
    a, b, c = (weights[nearest] / weights[nearest].sum()).tolist()
    return Pin(int(hits[nearest]), (a, b, c), (float(pixel[0]), float(pixel[1])))


@dataclass(frozen=True)
class _Dragged:
    """The unknowns of a drag. It moves a few points and no expression, so it does without whole meshes."""

    shape: np.ndarray
    cameras: tuple[Camera, ...]
    view_size: int = POSE_SIZE

    @property
    def shared_size(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self.view_block(len(self.cameras)).start

    def view_block(self, view: int) -> slice:
        return slice(len(self.shape) + POSE_SIZE * view, len(self.shape) + POSE_SIZE * (view + 1))

    def stepped(self, step: np.ndarray) -> _Dragged:
        moves = np.pad(step[len(self.shape) :].reshape(-1, POSE_SIZE), ((0, 0), (LENS_SIZE, 0)))
        cameras = map(stepped_camera, self.cameras, moves)
        outside = (replace(c, translation=np.minimum(c.translation, [np.inf, np.inf, -NEAREST_M])) for c in cameras)
        return _Dragged(self.shape + step[: len(self.shape)], tuple(outside))


@dataclass
class _Targets(Term[_Dragged]):
    """Points that should land on pixels in one view."""

    view: int
    points: np.ndarray  # (N, 3)
    basis: np.ndarray  # (N, 3, shared size)
    pixels: np.ndarray  # (N, 2)
    weights: np.ndarray  # (N, 1)

    def residuals(self, state: _Dragged) -> np.ndarray:
        projected = state.cameras[self.view].project(self.points + self.basis @ state.shape)
        return (self.weights * (projected - self.pixels)).ravel()

    def jacobian(self, state: _Dragged) -> Jacobian:
        by_point, by_camera = projection_derivatives(state.cameras[self.view], self.points + self.basis @ state.shape)
        rows = self.weights[..., None] * np.dstack([by_point @ self.basis, by_camera[..., LENS_SIZE:]])
        return Jacobian(rows.reshape(self.pixels.size, -1), (slice(0, state.shared_size), state.view_block(self.view)))


@dataclass
class _Stiffness(Term[_Dragged]):
    precision: np.ndarray  # the inverse covariance of the shape's prior

    @cached_property
    def _root(self) -> np.ndarray:
        return np.linalg.cholesky(self.precision).T

    def residuals(self, state: _Dragged) -> np.ndarray:
        return self._root @ state.shape

    def jacobian(self, state: _Dragged) -> Jacobian:
        return Jacobian(self._root, (slice(0, state.shared_size),), self.precision)


@dataclass
class _Reluctance(Term[_Dragged]):
    """Damps a camera's step without adding to the cost, so that the solver finds the nearest solution."""

    view: int
    weights: np.ndarray  # (6,)

    def residuals(self, state: _Dragged) -> np.ndarray:
        return 0 * self.weights

    def jacobian(self, state: _Dragged) -> Jacobian:
        return Jacobian(np.diag(self.weights), (state.view_block(self.view),))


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
        keys: np.ndarray | None = None,
    ) -> None:
        """`freedom` (V,) is 0 where the head is locked. `keys` are its shape keys, if the caller has them."""
        self._neutral, self._views = neutral, dict(views)
        self._freedom = np.ones(len(neutral)) if freedom is None else freedom
        self._identity = model.identity
        triangles = model.triangles
        bumps, sizes = _bumps(model, neutral, [pin for view in views.values() for pin in view.pins])
        self._bumps = sizes * bumps

        anchors = SurfacePoints(model.landmarks.triangles[:468:ANCHOR_STEP], model.landmarks.weights[:468:ANCHOR_STEP])
        # Pins outrank landmarks: anchors let go near a pin.
        self._grip = 1 - anchors.at(bumps[..., None], triangles)[..., 0].max(0, initial=0)
        anchor_basis = self._basis(anchors, triangles)
        tied = (anchor_basis * self._grip[:, None, None]).reshape(-1, anchor_basis.shape[2]) / ANCHOR_IN_SPACE_M
        back = model.identity[:, reach_of(model).anchors].reshape(len(model.identity), -1).T / ANCHOR_M
        tied = np.vstack([tied, np.pad(back, ((0, 0), (0, tied.shape[1] - back.shape[1])))])
        self._stiffness = _Stiffness(stiffness * (np.eye(tied.shape[1]) + dots(tied.T, tied.T)))

        self._points, self._bases = {}, {}  # for each view: its pins, then the anchors
        keys = rig.shape_keys(model, neutral) if keys is None else keys
        for key, view in views.items():
            posed = neutral + np.einsum("e,evc->vc", view.pose.expression.astype(np.float32), keys)
            pins = pin_points(view.pins)
            self._points[key] = np.concatenate([pins.at(posed, triangles), anchors.at(posed, triangles)])
            self._bases[key] = np.concatenate([self._basis(pins, triangles), anchor_basis])

    def solve(self, moved: Mapping[int, Sequence[Pin]] = {}) -> tuple[np.ndarray, dict[int, Pose]]:
        """Return the neutral head and each view's pose. `moved` replaces the pins of some views with dragged ones."""
        terms: list[Term[_Dragged]] = [self._stiffness]
        for number, (key, view) in enumerate(self._views.items()):
            terms += [self._targets(number, key, moved.get(key, view.pins)), _Reluctance(number, RELUCTANCE)]
        first = tuple(view.pose.camera for view in self._views.values())
        solved = solve(_Dragged(np.zeros(len(self._stiffness.precision)), first), terms, most_steps=SHAPE_STEPS)
        shape, cameras = solved.shape, dict(zip(self._views, solved.cameras))

        count = len(self._identity)
        offsets = np.einsum("k,kvc->vc", shape[:count].astype(self._identity.dtype), self._identity)
        offsets = offsets + mix(shape[count:].reshape(-1, 3).T, self._bumps).T
        poses = {key: replace(view.pose, camera=cameras[key]) for key, view in self._views.items()}
        return self._neutral + self._freedom[:, None] * offsets, poses

    def _basis(self, points: SurfacePoints, triangles: np.ndarray) -> np.ndarray:
        """Return the points' (N, 3, unknowns) Jacobian by the identity modes, then by each bump's x, y and z."""
        corners = triangles[points.triangles]
        weights = points.weights * self._freedom[corners]
        modes = np.einsum("knjc,nj->nck", self._identity[:, corners], weights)
        bumps = np.einsum("pnj,nj,cd->ncpd", self._bumps[:, corners], weights, np.eye(3))
        return np.concatenate([modes, bumps.reshape(len(corners), 3, 3 * len(self._bumps))], axis=2)

    def _targets(self, number: int, key: int, pins: Sequence[Pin]) -> _Targets:
        start, points = self._views[key].pose.camera, self._points[key]
        pixels = start.project(points)
        pixels[: len(pins)] = np.reshape([pin.pixel for pin in pins], (-1, 2))
        weights = np.concatenate([np.full(len(pins), 1 / PIN_M), self._grip / ANCHOR_IN_PHOTO_M])
        weights *= -start.translation[2] / start.focal
        return _Targets(number, points, self._bases[key], pixels, weights[:, None])


def follow(model: MorphableModel, vertices: np.ndarray, camera: Camera, pins: Sequence[Pin]) -> Camera:
    """Move the camera alone, as little as it takes to meet the pins: one pin slides the head, two also roll and
    scale it, and more turn it."""
    points, pixels = pin_points(pins).at(vertices, model.triangles), np.array([pin.pixel for pin in pins])
    targets = _Targets(0, points, np.zeros((len(pins), 3, 0)), pixels, np.ones((len(pins), 1)))
    state = _Dragged(np.zeros(0), (camera,))
    for _ in range(CAMERA_STEPS):
        # Levenberg's damping, as large as the error: a step turns by half a radian, or halves the distance, at most.
        error, distance = np.linalg.norm(targets.residuals(state)), -state.cameras[0].translation[2]
        weights = np.array([1, 1, 1, SLIDE_RELUCTANCE, SLIDE_RELUCTANCE, 1 / distance])
        reluctance = _Reluctance(0, (error + LEAST_ERROR_PIXELS) * weights)
        before, state = state, solve(state, [targets, reluctance], HELD_BY_PINS.get(len(pins), ()), most_steps=1)
        if state is before:
            break
    return state.cameras[0]


def place(model: MorphableModel, vertices: np.ndarray, camera: Camera, pins: Sequence[Pin]) -> Camera:
    """Like `follow`, but from four pins on it also tries the head turned to each side, and so needs no good start."""
    if len(pins) < PINS_TO_PLACE:
        return follow(model, vertices, camera, pins)
    surface, pixels = pin_points(pins), np.array([pin.pixel for pin in pins])
    points = surface.at(vertices, model.triangles)
    normals = surface.at(vertex_normals(vertices, model.triangles), model.triangles)

    def cost(candidate: Camera) -> float:
        # Few pins fit a head and its mirror image in depth alike; the one whose pins face the camera is right.
        turned_away = (-normals @ candidate.rotation[2] - GRAZING).clip(0).sum()
        return float(np.linalg.norm(candidate.project(points) - pixels) + turned_away * np.ptp(pixels, axis=0).max())

    turns = [replace(camera, rotation=rotation_matrix(np.array([0, yaw, 0]))) for yaw in TRIED_YAWS_RAD]
    return min((follow(model, vertices, start, pins) for start in (camera, *turns)), key=cost)

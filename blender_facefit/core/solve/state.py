"""The unknowns of a fit, as parameter blocks of one vector."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..geometry.camera import Camera, rotation_matrix
from ..values.results import ModelPose
from .solver import Cauchy, Jacobian, Term
from .space import ShapeSpace

# A camera's step: the relative change of its inverse distance, the principal point's slide, a turn and a shift.
PERSPECTIVE, PRINCIPAL, TURN, SHIFT = 0, slice(1, 3), slice(3, 6), slice(6, 9)
LENS_SIZE, POSE_SIZE = 3, 6
FAINTEST_SMILE = 0.1  # A smile key with less weight shows too little of a correction to be worth its unknowns.
LONGEST_ZOOM = 5  # One solve moves a camera at most this many times as far away, and so never past infinity.


@dataclass(frozen=True, eq=False)
class State:
    """`values` holds, in this order:

    - the shape's coefficients;
    - if any view smiles, the coefficients of the person's own correction to the smile keys;
    - a log focal length and a deformation that the views have in common, and that priors may tie them to;
    - an intrinsics block for each lens;
    - for each view, its turn and shift and then its deformation, such as an expression.

    The values of a lens, a turn and a shift are a step away from `first_cameras`, and are taken to be small.
    """

    space: ShapeSpace
    values: np.ndarray
    first_cameras: tuple[Camera, ...]
    lenses: tuple[int, ...]  # each view's intrinsics block
    smile_size: int

    @staticmethod
    def start(
        space: ShapeSpace,
        cameras: Sequence[Camera],
        deformations: Sequence[np.ndarray],
        shape: np.ndarray | tuple[()] = (),
        lenses: Sequence[int] = (),
        smile: np.ndarray | tuple[()] = (),
    ) -> State:
        """Build an initial state. `shape` and `smile` are padded with zeros. Without `lenses`, each view has its own
        intrinsics."""
        lenses, model = tuple(lenses or range(len(cameras))), space.model
        smiles = space.has_expressions and (np.array(deformations)[:, model.smile_keys] > FAINTEST_SMILE).any()
        smile_size = len(model.smile_modes) if smiles or len(smile) else 0
        shared = np.zeros(space.size + smile_size + 1 + len(space.deformations) + LENS_SIZE * (max(lenses) + 1))
        shared[: len(shape)], shared[space.size : space.size + len(smile)] = shape, smile
        views = np.c_[np.zeros((len(cameras), POSE_SIZE)), deformations]
        return State(space, np.r_[shared, views.ravel()], tuple(cameras), lenses, smile_size)

    @staticmethod
    def posed(
        space: ShapeSpace, poses: Sequence[ModelPose], shape: np.ndarray | tuple[()] = (), lenses: Sequence[int] = ()
    ) -> State:
        return State.start(space, [pose.camera for pose in poses], [pose.expression for pose in poses], shape, lenses)

    @property
    def size(self) -> int:
        return len(self.values)

    @property
    def view_size(self) -> int:
        return POSE_SIZE + len(self.space.deformations)

    @property
    def shared_size(self) -> int:
        return self.size - len(self.lenses) * self.view_size

    @property
    def shape_block(self) -> slice:
        return slice(0, self.space.size)

    @property
    def smile_block(self) -> slice:
        return slice(self.space.size, self.space.size + self.smile_size)

    @property
    def common_block(self) -> slice:
        return slice(self.smile_block.stop, self.smile_block.stop + 1 + len(self.space.deformations))

    def lens_block(self, view: int) -> slice:
        start = self.common_block.stop + LENS_SIZE * self.lenses[view]
        return slice(start, start + LENS_SIZE)

    def view_block(self, view: int) -> slice:
        start = self.shared_size + view * self.view_size
        return slice(start, start + self.view_size)

    def deformation_block(self, view: int) -> slice:
        return slice(self.view_block(view).start + POSE_SIZE, self.view_block(view).stop)

    @property
    def intrinsics(self) -> range:
        """The indices of all the lenses' parameters."""
        return range(self.common_block.stop, self.shared_size)

    def perspective(self, view: int) -> float:
        """The camera's inverse distance, and so its inverse focal length, as a multiple of what it was at the start."""
        return self.first_cameras[view].focal / self.cameras[view].focal

    @property
    def shape(self) -> np.ndarray:
        return self.values[self.shape_block]

    @property
    def smile(self) -> np.ndarray:
        return self.values[self.smile_block]

    @cached_property
    def own_smile(self) -> np.ndarray:
        """(V, 3) the person's correction to the smile keys."""
        modes = self.space.model.smile_modes[: self.smile_size].reshape(-1, *self.space.mean.shape)
        return np.tensordot(self.smile.astype(np.float32), modes, 1)

    @cached_property
    def own_smile_columns(self) -> np.ndarray:
        """(3V, 2) the part of that correction that each smile key carries."""
        return (self.own_smile[..., None] * self.space.model.smile_shares.T[:, None]).reshape(self.own_smile.size, -1)

    @cached_property
    def smile_weights(self) -> np.ndarray:
        """(views, V) how much of that correction each view shows at each vertex."""
        model = self.space.model
        return self.deformations[:, model.smile_keys].astype(np.float32) @ model.smile_shares

    @property
    def deformations(self) -> np.ndarray:
        return self.values[self.shared_size :].reshape(len(self.lenses), -1)[:, POSE_SIZE:]

    @property
    def poses(self) -> list[ModelPose]:
        """Each view's pose. This is valid only if the space's deformations are the model's expressions."""
        return list(map(ModelPose, self.cameras, self.deformations))

    @cached_property
    def neutral(self) -> np.ndarray:
        return self.space.vertices(self.shape)

    @cached_property
    def meshes(self) -> np.ndarray:
        """(views, V, 3) the head with each view's deformation."""
        meshes = self.neutral + np.tensordot(self.deformations.astype(np.float32), self.space.deformations, 1)
        return meshes + self.smile_weights[..., None] * self.own_smile if self.smile_size else meshes

    @cached_property
    def cameras(self) -> list[Camera]:
        return [
            stepped_camera(
                camera, np.r_[self.values[self.lens_block(view)], self.values[self.view_block(view)][:POSE_SIZE]]
            )
            for view, camera in enumerate(self.first_cameras)
        ]

    def stepped(self, step: np.ndarray) -> State:
        return replace(self, values=self.values + step)


@dataclass
class LinearTerm(Term[State]):
    """The residuals r₀ + J (x - x₀)."""

    constant: Jacobian  # J
    origin: np.ndarray  # x₀, a whole vector of values
    at_origin: np.ndarray | float = 0  # r₀
    loss: Cauchy | None = None

    def residuals(self, state: State) -> np.ndarray:
        return self.at_origin + self.constant.times(state.values - self.origin)

    def jacobian(self, state: State) -> Jacobian:
        return self.constant


def gaussian_prior(state: State, place: slice, precision_root: np.ndarray) -> LinearTerm:
    """Return a zero-mean Gaussian prior on the parameters at `place`."""
    return LinearTerm(Jacobian(precision_root, (place,)).squared(None), np.zeros(state.size))


def linearised(state: State, term: Term[State]) -> LinearTerm:
    """Linearise the term about this state, keeping its loss, so that evaluating it needs no mesh.

    JᵀWJ is computed once, which affects only the step's length and not the minimum. Points that start as outliers may
    become inliers, so they enter it with the square root of their robust weight.
    """
    residuals, loss = term.residuals(state).astype(float), term.loss
    weights = np.sqrt(loss(residuals)[1] * loss(0 * residuals)[1]) if loss else None
    return LinearTerm(term.jacobian(state).squared(weights), state.values, residuals, loss)


def stepped_camera(camera: Camera, step: np.ndarray) -> Camera:
    """Apply a step to a camera. A change of perspective is a dolly zoom, and moving the principal point also shifts the
    camera. Both keep the head in place in the image, which decouples the weakly measured parameters from the strong
    ones. The step is in inverse distance, in which pixels are nearly linear."""
    moved = replace(camera, translation=camera.translation + step[SHIFT])
    zoomed, slide = moved.dolly_zoomed(camera.focal / max(1 + step[PERSPECTIVE], 1 / LONGEST_ZOOM)), step[PRINCIPAL]
    translation = zoomed.translation + np.array([slide[0], -slide[1], 0]) * zoomed.translation[2]
    rotation = rotation_matrix(step[TURN]) @ camera.rotation
    return Camera(rotation, translation, zoomed.focal, camera.principal + slide * zoomed.focal)


def projection_derivatives(camera: Camera, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the Jacobians of (N, 3) points' pixels by the points, (N, 2, 3), and by the camera's step, (N, 2, 9)."""
    turned = points @ camera.rotation.T
    local = turned + camera.translation
    scale = -camera.focal / local[:, 2]
    by_local = np.zeros((len(points), 2, 3))
    by_local[:, 0, 0], by_local[:, 1, 1] = scale, -scale
    offset = local[:, :2] * np.stack([scale, -scale], 1)
    by_local[:, :, 2] = -offset / local[:, 2:]
    by_camera = np.empty((len(points), 2, LENS_SIZE + POSE_SIZE))
    by_camera[..., PERSPECTIVE] = -offset - by_local[..., 2] * camera.translation[2]
    by_camera[..., PRINCIPAL] = (camera.focal + scale * camera.translation[2])[:, None, None] * np.eye(2)
    by_camera[..., TURN] = np.cross(turned[:, None], by_local)
    by_camera[..., SHIFT] = by_local
    return (by_local.reshape(-1, 3) @ camera.rotation).reshape(-1, 2, 3), by_camera

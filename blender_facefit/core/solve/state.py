"""The unknowns of a fit, and the space that they live in. Needs numpy alone."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..geometry.camera import Camera, rotation_matrix
from ..geometry.mesh import vertex_normals
from ..values.results import Pose
from .space import ShapeSpace

# A view's parameters, in order. The expression follows them.
TURN, SHIFT, ZOOM, PRINCIPAL = slice(0, 3), slice(3, 6), slice(6, 7), slice(7, 9)
CAMERA_SIZE = 9


@dataclass(frozen=True, eq=False)
class State:
    space: ShapeSpace
    shape: np.ndarray  # (N,) identity, then detail
    poses: tuple[Pose, ...]
    common: np.ndarray  # (3 + E,) the log focal length, principal point and expression that views may be tied to

    @staticmethod
    def start(space: ShapeSpace, shape: np.ndarray, poses: tuple[Pose, ...]) -> State:
        padded = np.concatenate([shape, np.zeros(space.size - len(shape))])
        return State(space, padded, poses, np.zeros(3 + len(poses[0].expression)))

    @property
    def shared_size(self) -> int:
        return len(self.shape) + len(self.common)

    @property
    def view_size(self) -> int:
        return CAMERA_SIZE + len(self.poses[0].expression)

    @cached_property
    def neutral(self) -> np.ndarray:
        return self.space.vertices(self.shape)

    @cached_property
    def meshes(self) -> np.ndarray:
        """(views, V, 3) the head with each view's expression."""
        return self.neutral + self.space.expression_offsets(np.array([pose.expression for pose in self.poses]))

    @cached_property
    def normals(self) -> list[np.ndarray]:
        return [vertex_normals(mesh, self.space.triangles) for mesh in self.meshes]

    def stepped(self, shared: np.ndarray, by_view: np.ndarray) -> State:
        shape, common = np.split(shared, [len(self.shape)])
        poses = tuple(
            Pose(stepped_camera(pose.camera, step), pose.expression + step[CAMERA_SIZE:])
            for pose, step in zip(self.poses, by_view)
        )
        return replace(self, shape=self.shape + shape, poses=poses, common=self.common + common)


def stepped_camera(camera: Camera, step: np.ndarray) -> Camera:
    """Zooming also moves the camera back, and shifting the principal point also slides it, so that both leave the
    head where it is in the image. That keeps the weakly measured parameters apart from the strong ones."""
    zoom, slide = float(np.exp(step[ZOOM][0])), step[PRINCIPAL]
    translation = camera.translation + step[SHIFT]
    translation = translation + np.array([slide[0], -slide[1], 0]) * translation[2]
    return Camera(
        rotation_matrix(step[TURN]) @ camera.rotation,
        translation * np.array([1, 1, zoom]),
        camera.focal * zoom,
        camera.principal + slide * camera.focal,
    )


def projection_derivatives(camera: Camera, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How the pixels of (N, 3) points change with the points, (N, 2, 3), and with the camera's step, (N, 2, 9)."""
    turned = points @ camera.rotation.T
    local = turned + camera.translation
    scale = -camera.focal / local[:, 2]
    by_local = np.zeros((len(points), 2, 3))
    by_local[:, 0, 0], by_local[:, 1, 1] = scale, -scale
    offset = local[:, :2] * np.stack([scale, -scale], 1)
    by_local[:, :, 2] = -offset / local[:, 2:]
    by_camera = np.empty((len(points), 2, CAMERA_SIZE))
    by_camera[..., TURN] = np.cross(turned[:, None], by_local)
    by_camera[..., SHIFT] = by_local
    by_camera[..., ZOOM.start] = offset + by_local[..., 2] * camera.translation[2]
    by_camera[..., PRINCIPAL] = (camera.focal + scale * camera.translation[2])[:, None, None] * np.eye(2)
    return by_local @ camera.rotation, by_camera

"""The pinhole camera. Needs numpy alone.

Camera space is Blender's: +X right, +Y up, looking along -Z, so a frontal photo has the identity rotation. Pixel
coordinates start at the top left corner of the upright photo, and the first pixel's centre is (0.5, 0.5).
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from .mesh import similarity, smoothstep, spread_evenly, unit

FULL_FRAME_DIAGONAL_MM = 43.267
FACE_CENTRE = np.array([0, -0.03, 0.08])  # in model space
PROFILE_YAW_DEG, PROFILE_BLEND_DEG = 55, 8
STEEP_YAW_DEG = 51  # Three-quarter views of the London set read as up to 50, and its profiles as 57 or more.


@dataclass(frozen=True)
class Camera:
    rotation: np.ndarray  # (3, 3) model to camera
    translation: np.ndarray  # (3,) metres
    focal: float  # pixels
    principal: np.ndarray  # (2,) pixels

    @property
    def position(self) -> np.ndarray:
        """Where the camera stands, in model space."""
        return -self.translation @ self.rotation

    def to_camera(self, points: np.ndarray) -> np.ndarray:
        return points @ self.rotation.T + self.translation

    def depth(self, points: np.ndarray) -> np.ndarray:
        return -(points @ self.rotation[2] + self.translation[2])

    def project(self, points: np.ndarray) -> np.ndarray:
        # Each axis is computed separately, because numpy is slow where the last axis is short.
        turned, (right, up, back) = points @ self.rotation.T, self.translation
        scale = self.focal / (turned[..., 2] + back)
        x, y = self.principal[0] - (turned[..., 0] + right) * scale, self.principal[1] + (turned[..., 1] + up) * scale
        return np.stack([x, y], -1)

    def cropped(self, origin: np.ndarray, scale: float) -> Camera:
        """The same camera for an image whose pixels are (pixel - origin) * scale."""
        return replace(self, focal=self.focal * scale, principal=(self.principal - origin) * scale)

    def dolly_zoomed(self, focal: float) -> Camera:
        """Return the camera with this focal length, moved so that the model's origin keeps its scale in the image."""
        return replace(self, focal=float(focal), translation=self.translation * [1, 1, focal / self.focal])

    def following(self, before: np.ndarray, after: np.ndarray, weights: np.ndarray | None = None) -> Camera:
        """Return the camera that sees the points `after` as this one sees `before`, by their best-fit similarity."""
        scale, rotation, shift = similarity(before.astype(float), after.astype(float), weights)
        turned = self.rotation @ rotation.T
        return replace(self, rotation=turned, translation=scale * self.translation - turned @ shift)


def face_axes(camera: Camera) -> np.ndarray:
    """Return the (2, 2) matrix from pixel offsets to metres along the face's right and down axes in the image."""
    middle, below = camera.project(np.array([FACE_CENTRE, FACE_CENTRE - [0, 0.01, 0]]))
    down = unit(below - middle)
    return np.array([[down[1], -down[0]], down]) * camera.depth(FACE_CENTRE) / camera.focal


def view_direction(camera: Camera) -> np.ndarray:
    """Return the unit vector from the face to the camera, in model space."""
    offset = camera.position - FACE_CENTRE
    return offset / np.linalg.norm(offset)


def spread_views(cameras: Mapping[int, Camera], most: int = 10) -> list[int]:
    """Return up to `most` keys by farthest-point sampling of view directions, from the most frontal camera."""
    keys, directions = list(cameras), np.array([view_direction(camera) for camera in cameras.values()])
    return list(dict.fromkeys(keys[row] for row in spread_evenly(directions, min(most, len(keys)))[0]))


def yaw_degrees(camera: Camera) -> float:
    """Return the camera's yaw around the face, positive where it sees the person's left side."""
    x, _, z = view_direction(camera)
    return float(np.degrees(np.arctan2(x, z)))


def is_profile(camera: Camera) -> bool:
    """Whether the head is turned so far that landmarks drift."""
    return abs(yaw_degrees(camera)) > PROFILE_YAW_DEG


def profile_share(camera: Camera) -> float:
    """`is_profile` as a smooth step from 0 to 1, for weights that must not jump when the pose hardly changes."""
    past = np.array(abs(yaw_degrees(camera)) - PROFILE_YAW_DEG)
    return float(smoothstep(-PROFILE_BLEND_DEG, PROFILE_BLEND_DEG, past))


def is_steep(camera: Camera) -> bool:
    """Whether a pose that came from landmarks may belong to a true profile: they understate the turn."""
    return abs(yaw_degrees(camera)) > STEEP_YAW_DEG


def pixels_per_metre(camera: Camera) -> float:
    """Return the image's scale at the depth of the face's centre."""
    return camera.focal / max(float(camera.depth(FACE_CENTRE)), 0.05)


def focal_in_pixels(focal_mm: float, size: tuple[int, int]) -> float:
    """Convert a 35 mm equivalent focal length, which is defined by the image's diagonal, to pixels."""
    return focal_mm * float(np.hypot(*size)) / FULL_FRAME_DIAGONAL_MM


def focal_in_mm(focal_px: float, size: tuple[int, int]) -> float:
    return focal_px / focal_in_pixels(1.0, size)


def rotation_matrix(vector: np.ndarray) -> np.ndarray:
    """Rodrigues' formula: a turn about `vector` by its length in radians."""
    angle = float(np.linalg.norm(vector))
    cross = np.cross(np.eye(3), vector / max(angle, 1e-20))
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross

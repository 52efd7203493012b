"""The pinhole camera. Needs numpy alone.

Camera space is Blender's: +X right, +Y up, looking along -Z, so a frontal photo has the identity rotation. Pixel
coordinates start at the top left corner of the upright photo, and the first pixel's centre is (0.5, 0.5).
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

FULL_FRAME_DIAGONAL_MM = 43.267
FACE_CENTRE = np.array([0, -0.03, 0.08])  # in model space
PROFILE_YAW_DEG = 55
STEEP_YAW_DEG = 46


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
        # An axis at a time: numpy is slow where the last axis is short.
        turned, (right, up, back) = points @ self.rotation.T, self.translation
        scale = self.focal / (turned[..., 2] + back)
        x, y = self.principal[0] - (turned[..., 0] + right) * scale, self.principal[1] + (turned[..., 1] + up) * scale
        return np.stack([x, y], -1)

    def cropped(self, origin: np.ndarray, scale: float) -> Camera:
        """The same camera for an image whose pixels are (pixel - origin) * scale."""
        return replace(self, focal=self.focal * scale, principal=(self.principal - origin) * scale)


def view_direction(camera: Camera) -> np.ndarray:
    """From the face to the camera, in model space."""
    offset = camera.position - FACE_CENTRE
    return offset / np.linalg.norm(offset)


def yaw_degrees(camera: Camera) -> float:
    """Positive where the camera sees the person's left side."""
    x, _, z = view_direction(camera)
    return float(np.degrees(np.arctan2(x, z)))


def is_profile(camera: Camera) -> bool:
    """Whether the head is turned so far that landmarks drift."""
    return abs(yaw_degrees(camera)) > PROFILE_YAW_DEG


def is_steep(camera: Camera) -> bool:
    """Whether a pose that came from landmarks may belong to a true profile: they understate the turn."""
    return abs(yaw_degrees(camera)) > STEEP_YAW_DEG


def pixels_per_metre(camera: Camera) -> float:
    """On the face."""
    return camera.focal / max(float(camera.depth(FACE_CENTRE)), 0.05)


def focal_in_pixels(focal_mm: float, size: tuple[int, int]) -> float:
    """From a 35 mm equivalent focal length, which is defined by the diagonal."""
    return focal_mm * float(np.hypot(*size)) / FULL_FRAME_DIAGONAL_MM


def focal_in_mm(focal_px: float, size: tuple[int, int]) -> float:
    return focal_px / focal_in_pixels(1.0, size)


def rotation_matrix(vector: np.ndarray) -> np.ndarray:
    """Rodrigues' formula: a turn about `vector` by its length in radians."""
    angle = float(np.linalg.norm(vector))
    cross = np.cross(np.eye(3), vector / max(angle, 1e-20))
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross

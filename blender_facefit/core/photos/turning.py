"""Quarter turns, for photos that lie on their side with no tag to say so. They count as in `np.rot90`.

Such a photo is turned upright when it is read, and so gives the very same head. Its camera is turned back at the end.
"""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from ..geometry.camera import Camera
from ..values.results import AnyPose, PhotoFit

GRID = 2.0**-20  # pixels on this grid come back from a turn bit for bit
QUARTER = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])
ROTATIONS = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}


def turn_image(image: np.ndarray, turns: int) -> np.ndarray:
    if turns % 4 == 0:
        return image
    return np.rot90(image, turns) if image.dtype == bool else cv2.rotate(image, ROTATIONS[turns % 4])


def turn_size(size: tuple[int, int], turns: int) -> tuple[int, int]:
    return (size[1], size[0]) if turns % 2 else size


def turn_points(points: np.ndarray, size: tuple[int, int], turns: int) -> np.ndarray:
    """Where points (..., 2 or 3) of an image of this size are once it is turned. Depth is kept."""
    turned = np.round(np.array(points, float) / GRID) * GRID
    for done in range(turns % 4):
        turned[..., :2] = turned[..., 1::-1] * [1, -1] + [0, size[done % 2]]
    return turned


def turn_box(corners: np.ndarray, size: tuple[int, int], turns: int) -> np.ndarray:
    """Turn a box, given and returned as (2, 2) top left and bottom right corners."""
    return np.sort(turn_points(corners, size, turns), axis=0)


def turn_pose(pose: AnyPose, size: tuple[int, int], turns: int) -> AnyPose:
    roll, camera = np.linalg.matrix_power(QUARTER, turns % 4), pose.camera
    principal = turn_points(camera.principal, size, turns)
    return replace(pose, camera=Camera(roll @ camera.rotation, roll @ camera.translation, camera.focal, principal))


def turn_fit(fit: PhotoFit, turns: int) -> PhotoFit:
    if not turns:
        return fit
    return replace(
        fit,
        size=turn_size(fit.size, turns),
        pose=turn_pose(fit.pose, fit.size, turns),
        landmarks=turn_points(fit.landmarks, fit.size, turns),
        landmarks_fitted=turn_points(fit.landmarks_fitted, fit.size, turns),
    )

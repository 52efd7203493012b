"""Quarter turns, for photos that lie on their side with no tag to say so. They count as in `np.rot90`."""

from __future__ import annotations

import cv2
import numpy as np

ROTATIONS = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}


def turn_image(image: np.ndarray, turns: int) -> np.ndarray:
    if turns % 4 == 0:
        return image
    return np.rot90(image, turns) if image.dtype == bool else cv2.rotate(image, ROTATIONS[turns % 4])


def turn_size(size: tuple[int, int], turns: int) -> tuple[int, int]:
    return (size[1], size[0]) if turns % 2 else size


def turn_points(points: np.ndarray, size: tuple[int, int], turns: int) -> np.ndarray:
    """Where points (..., 2 or 3) of an image of this size are once it is turned. Depth is kept."""
    turned = np.array(points, float)
    for done in range(turns % 4):
        turned[..., :2] = turned[..., 1::-1] * [1, -1] + [0, size[done % 2]]
    return turned


def turn_box(corners: np.ndarray, size: tuple[int, int], turns: int) -> np.ndarray:
    """(2, 2): the top left and bottom right corners."""
    return np.sort(turn_points(corners, size, turns), axis=0)

"""Quarter turns, for photos that lie on their side with no tag to say so. They count as in `np.rot90`."""

from __future__ import annotations

import cv2
import numpy as np

from ..values.observation import Crop

GRID = 2.0**-20  # pixels on this grid come back from a turn bit for bit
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
    """(2, 2): the top left and bottom right corners."""
    return np.sort(turn_points(corners, size, turns), axis=0)


def turn_crop(crop: Crop, size: tuple[int, int], turns: int) -> Crop:
    corners = np.array([crop.origin, crop.origin + np.array(crop.size) / crop.scale])
    pixels, person, usable = (
        np.ascontiguousarray(turn_image(image, turns)) for image in (crop.pixels, crop.person, crop.usable)
    )
    return Crop(pixels, turn_box(corners, size, turns)[0], crop.scale, person, usable)

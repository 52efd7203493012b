"""How far a mesh's outline is from a photo's."""

from __future__ import annotations

from collections.abc import Iterable

import cv2
import numpy as np
from scipy.ndimage import binary_erosion, binary_fill_holes, distance_transform_edt

from blender_facefit.core.geometry.camera import Camera

SUBPIXEL_BITS = 4


def silhouette(meshes: Iterable[tuple[np.ndarray, np.ndarray]], camera: Camera, size: tuple[int, int]) -> np.ndarray:
    """(h, w) bool. Each mesh is its vertices, and its triangles or quads, whichever way they face."""
    picture = np.zeros(size[::-1], np.uint8)
    for vertices, faces in meshes:
        for corners in np.round((camera.project(vertices)[faces] - 0.5) * 2**SUBPIXEL_BITS).astype(np.int32):
            cv2.fillConvexPoly(picture, corners, (1,), shift=SUBPIXEL_BITS)
    return picture > 0


def rim(mask: np.ndarray) -> np.ndarray:
    filled = binary_fill_holes(mask)
    return filled & ~binary_erosion(filled, border_value=1)


def outline_apart(true: np.ndarray, made: np.ndarray, among: np.ndarray) -> float:
    """The mean distance in pixels to the outline of `made`, from that part of the `true` one which is `among`."""
    return float(distance_transform_edt(~rim(made))[rim(true) & among].mean())

"""The part of a photo that shows the person, which is all that a .blend keeps of it."""

from __future__ import annotations

import cv2
import numpy as np

from ..geometry.camera import Camera, pixels_per_metre
from ..geometry.mesh import triangulate
from ..geometry.raster import rasterise
from ..imaging.kernels import disc
from ..model.library import load_model
from ..values.delivery import BACKDROP
from ..values.results import Result

MARGIN_M = 0.012  # around the fitted head, so that the true outline shows where the fit is off
CELL_M = 0.002  # the mask's resolution on the face


def cut_out(pixels: np.ndarray, result: Result, index: int) -> np.ndarray:
    """Return the photo, at any scale, with everything but the fitted head and its hair replaced by a flat backdrop.

    The mask comes from the fit, because the segmentation would include bystanders too."""
    pose, size, hair = result.head.poses[index], result.sizes[index], result.head.hair
    assert pose and size
    height, width = pixels.shape[:2]
    scale = min(1 / (CELL_M * pixels_per_metre(pose.camera)), width / size[0])
    camera, cells = pose.camera.cropped(np.zeros(2), scale), np.ceil(np.array(size) * scale).astype(int)
    mask = _silhouette(result.head.vertices, load_model(result.settings.model).triangles, camera, cells)
    wider = mask.copy()
    if hair:
        wider |= _silhouette(hair.vertices, hair.faces.ravel()[triangulate(hair.faces)], camera, cells)
    wider = cv2.dilate(wider, disc(2 * MARGIN_M * pixels_per_metre(camera)))
    for box in np.reshape(result.faces[index], (-1, 2, 2)) * scale:
        column, row = box.mean(0).astype(int).clip(0, cells - 1)
        if not mask[row, column]:  # This is someone else's face, which the margin or the hair may reach over.
            (left, top), (right, bottom) = box.round().astype(int).clip(0)
            wider[top:bottom, left:right] = mask[top:bottom, left:right]
    shown = cv2.resize(wider, (width, height), interpolation=cv2.INTER_LINEAR) > 127
    return cv2.copyTo(pixels, shown.view(np.uint8), np.full_like(pixels, BACKDROP))


def _silhouette(vertices: np.ndarray, triangles: np.ndarray, camera: Camera, size: np.ndarray) -> np.ndarray:
    """Rasterise the mesh to an (h, w) uint8 mask that is 255 where it covers the image."""
    raster = rasterise(camera.project(vertices)[triangles], (size[0], size[1]))
    return raster.image(np.full(len(raster.pixels), 255, np.uint8))

"""One photo with the head posed in it, in a frame where a pixel has the same size on every head."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from ..geometry.camera import Camera
from ..geometry.mesh import unit, vertex_normals
from ..geometry.raster import Raster, render
from ..values.observation import Observation
from ..values.results import Pose
from .surface import Surface

PIXEL_M = 0.0007
MARGIN_M = 0.025
MAX_SIDE = 720


@dataclass(frozen=True)
class Shot:
    """Images, the camera and the landmarks are the frame's."""

    observation: Observation
    vertices: np.ndarray  # with the photo's expression
    facing: np.ndarray  # (V,) the cosine between the normal and the way to the camera
    camera: Camera
    raster: Raster
    image: np.ndarray  # float32
    person: np.ndarray  # float32
    usable: np.ndarray  # bool; False beyond the photo
    landmarks: np.ndarray | None  # (478, 2)
    origin: np.ndarray  # of the frame, in the crop
    zoom: float  # the frame's pixels for each of the crop's

    def in_crop(self, pixels: np.ndarray) -> np.ndarray:
        return pixels / np.float32(self.zoom) + self.origin.astype(np.float32)


def take_shot(surface: Surface, observation: Observation, pose: Pose) -> Shot:
    model, crop = surface.model, observation.crop
    vertices = model.express(surface.vertices, pose.expression)
    middle = surface.marks.mean(0)
    scale = max(float(pose.camera.depth(middle)), 0.05) / pose.camera.focal / PIXEL_M
    centre, reach = pose.camera.project(middle), MAX_SIDE / 2 / scale
    points = pose.camera.project(vertices).clip(centre - reach, centre + reach)
    low, high = points.min(0) - MARGIN_M / PIXEL_M / scale, points.max(0) + MARGIN_M / PIXEL_M / scale
    width, height = np.ceil((high - low) * scale).astype(int).tolist()
    camera, origin, zoom = pose.camera.cropped(low, scale), (low - crop.origin) * crop.scale, scale / crop.scale

    def framed(image: np.ndarray, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
        placing = np.c_[zoom * np.eye(2), (zoom - 1) / 2 - origin * zoom]
        return cv2.warpAffine(image, placing, (width, height), borderMode=border)

    pixels = cv2.GaussianBlur(crop.pixels, (0, 0), 0.4 / zoom) if zoom < 0.8 else crop.pixels
    facing = (vertex_normals(vertices, model.triangles) * unit(camera.position - vertices)).sum(1)
    return Shot(
        observation,
        vertices,
        facing,
        camera,
        render(vertices, model.triangles, camera, (width, height)),
        framed(pixels) / np.float32(255),
        framed(crop.person) / np.float32(255),
        framed(crop.usable * np.uint8(255), cv2.BORDER_CONSTANT) == 255,
        None if observation.landmarks is None else (observation.landmarks[:, :2] - low) * scale,
        origin,
        float(zoom),
    )

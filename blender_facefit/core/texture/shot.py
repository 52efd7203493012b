"""One photo and its posed head, resampled into a frame where a pixel has the same metric size for every head."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ..geometry.camera import Camera, is_profile
from ..geometry.mesh import unit, vertex_normals
from ..geometry.raster import Raster, render
from ..imaging.lighting import LUMINANCE
from ..imaging.lips import traced_landmarks
from ..values.observation import Label, Observation, among
from ..values.results import Pose
from .surface import Surface

PIXEL_M = 0.0007
MARGIN_M = 0.025
MAX_SIDE = 720
NEAREST_M = 0.05  # the least distance from the camera to the face
ANTI_ALIAS = 0.4  # the sigma of the blur before downsampling, in the frame's pixels
MONOCHROME = 0.004  # the RMS colour, unexplained by brightness, of a monochrome photo; JPEG noise stays under it


@dataclass(frozen=True)
class Shot:
    """The images, the camera and the landmarks are all in the resampled frame's pixels."""

    observation: Observation
    vertices: np.ndarray  # with the photo's expression
    facing: np.ndarray  # (V,) the cosine between the normal and the direction to the camera
    camera: Camera
    raster: Raster
    image: np.ndarray  # float32
    labels: np.ndarray  # Label; BACKGROUND beyond the photo
    landmarks: np.ndarray | None  # (478, 2); None in a profile view, where they are unreliable
    origin: np.ndarray  # the frame's origin in the crop's pixels
    zoom: float  # frame pixels per crop pixel

    @property
    def photo_camera(self) -> Camera:
        crop = self.observation.crop
        return self.camera.cropped(-(self.origin + crop.origin * crop.scale) * self.zoom, 1 / (self.zoom * crop.scale))

    def in_crop(self, pixels: np.ndarray) -> np.ndarray:
        return pixels / np.float32(self.zoom) + self.origin.astype(np.float32)

    def shows(self, *labels: Label) -> np.ndarray:
        return among(self.labels, labels)

    @cached_property
    def is_monochrome(self) -> bool:
        """Whether the photo is grey or toned, like sepia: each channel is then a function of the brightness alone."""
        colours = cv2.blur(self.image, (5, 5))[self.labels != Label.BACKGROUND][::11].astype(float)
        powers = np.vander(colours @ LUMINANCE, 5)
        left = colours - powers @ np.linalg.lstsq(powers, colours, rcond=None)[0]
        return bool((left**2).sum() < MONOCHROME**2 * left.size)


def take_shot(surface: Surface, observation: Observation, pose: Pose) -> Shot:
    model, vertices, middle = surface.model, surface.posed(pose.expression, pose.smile), surface.marks.mean(0)
    scale = max(float(pose.camera.depth(middle)), NEAREST_M) / pose.camera.focal / PIXEL_M
    centre, reach = pose.camera.project(middle), MAX_SIDE / 2 / scale
    points = pose.camera.project(vertices).clip(centre - reach, centre + reach)
    low, high = points.min(0) - MARGIN_M / PIXEL_M / scale, points.max(0) + MARGIN_M / PIXEL_M / scale
    width, height = np.ceil((high - low) * scale).astype(int).tolist()
    crop = observation.crop
    camera, origin, zoom = pose.camera.cropped(low, scale), (low - crop.origin) * crop.scale, scale / crop.scale

    def framed(image: np.ndarray, how: int = cv2.INTER_LINEAR, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
        placing = np.c_[zoom * np.eye(2), (zoom - 1) / 2 - origin * zoom]
        return cv2.warpAffine(image, placing, (width, height), flags=how, borderMode=border)

    pixels = cv2.GaussianBlur(crop.pixels, (0, 0), ANTI_ALIAS / zoom) if zoom < 2 * ANTI_ALIAS else crop.pixels
    return Shot(
        observation,
        vertices,
        (vertex_normals(vertices, model.triangles) * unit(camera.position - vertices)).sum(1),
        camera,
        render(vertices, model.triangles, camera, (width, height)),
        framed(pixels) / np.float32(255),
        framed(crop.labels, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT),
        None if observation.landmarks is None or is_profile(camera) else (traced_landmarks(observation) - low) * scale,
        origin,
        float(zoom),
    )

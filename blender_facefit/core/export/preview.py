"""One picture to judge a result by: each photo beside the head in its pose, then the head from three sides."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ..geometry.camera import Camera, rotation_matrix
from ..geometry.mesh import triangulate, unit, vertex_normals
from ..geometry.raster import Raster, render
from ..imaging.colour import SHEEN
from ..imaging.lighting import to_linear, to_srgb
from ..imaging.shadows import DIRECTIONS, in_light
from ..model import rig
from ..model.morphable import MorphableModel
from ..model.teeth import modelled_teeth
from ..system.parallel import each
from ..values.observation import Observation
from ..values.results import Head, Pose, Textures
from .hair_layers import HairLayers

WIDTH = 2016
FEW_PHOTOS = 12  # more than this get tiles of half the size
TURNS_DEG = (0, 40, 90)
MIDDLE, SPAN_M, DISTANCE_M = np.array([0, -0.022, 0.035]), 0.3, 1.2
ROOM = 1.06  # a margin factor around the hair, which also allows for perspective
BACKDROP = 58
OVERSAMPLING, TEXTURE_SIDE = 2, 1024
KEY_LIGHT = unit(np.array([-0.35, 0.45, 1], np.float32))  # in the camera's space
TEXTURED_AMBIENT, CLAY_AMBIENT = 0.45, 0.08
TEETH_LIGHT = 0.8  # the share of the light that passes the lips in a smile
HAIR_CLAY = 0.6  # as a share of the skin's, so that the hairline shows
CLAY = np.array([0.5, 0.48, 0.45], np.float32)


@dataclass(frozen=True)
class Framing:
    """The square that a tile shows, about a point of the head's space."""

    middle: np.ndarray
    span_m: float


BARE_HEAD = Framing(MIDDLE, SPAN_M)


def orbit(turn_deg: float, side: int, tilt_deg: float = 0, framing: Framing = BARE_HEAD) -> Camera:
    """Return a camera that frames the head in a square, orbited `turn_deg` to its left and `tilt_deg` upwards."""
    rotation = rotation_matrix(np.radians([tilt_deg, 0, 0])) @ rotation_matrix(np.radians([0, -turn_deg, 0]))
    shift = np.array([0, 0, -DISTANCE_M]) - rotation @ framing.middle
    return Camera(rotation, shift, side * DISTANCE_M / framing.span_m, np.full(2, side / 2))


def framing_of(head: Head) -> Framing:
    """Return a framing wide enough for the head and its hair at any yaw."""
    if head.hair is None:
        return BARE_HEAD
    points = np.vstack([head.vertices[head.vertices[:, 1] > MIDDLE[1] - SPAN_M / 2 / ROOM], head.hair.vertices])
    middle = (points.min(0) + points.max(0)) / 2 * [0, 1, 1]
    x, y, z = (points - middle).T
    return Framing(middle, max(SPAN_M, 2 * ROOM * float(np.maximum(np.hypot(x, z), np.abs(y)).max())))


def cast_shadows(model: MorphableModel, vertices: np.ndarray) -> np.ndarray:
    """(V, LAMPS) soft shadows: the share of each direction's light that the rest of the head lets through."""
    normals = vertex_normals(vertices, model.triangles)
    lit = in_light(vertices, normals, vertices[model.triangles].mean(1)) | (normals @ DIRECTIONS.T < 0.2)
    return (0.3 + 0.7 * lit).astype(np.float32)


class Portrait:
    """The head as one camera sees it."""

    def __init__(
        self,
        model: MorphableModel,
        vertices: np.ndarray,
        shadows: np.ndarray,
        camera: Camera,
        side: int,
        *,
        with_teeth: bool = False,
    ) -> None:
        """Rasterise and light the head. `shadows` comes from `cast_shadows`."""
        self._side, triangles, uvs = side, model.triangles, model.triangle_uvs
        if with_teeth and (modelled := model.dentition):
            corners = modelled.faces.ravel()[triangulate(modelled.faces)]
            triangles, uvs = np.r_[triangles, len(vertices) + corners], np.r_[uvs, modelled.uvs[corners]]
            vertices = np.r_[vertices, modelled_teeth(model, vertices)]
            shadows = np.pad(shadows, ((0, len(modelled.vertices)), (0, 0)), constant_values=TEETH_LIGHT)
        fine = camera.cropped(np.zeros(2), OVERSAMPLING)
        self._raster: Raster = render(vertices, triangles, fine, (side * OVERSAMPLING,) * 2)
        facing = vertex_normals(vertices, triangles) @ (KEY_LIGHT @ camera.rotation)
        lamps = np.exp(6 * DIRECTIONS @ (KEY_LIGHT @ camera.rotation))
        light = np.c_[facing.clip(0) ** 1.3 * (shadows @ lamps) / lamps.sum(), shadows.mean(1) ** 2]
        corners = np.concatenate([uvs, light[triangles]], -1)
        self._values = self._raster.interpolate(corners)

    def depths(self) -> np.ndarray:
        """Return the (side, side, samples) depths of each pixel's samples."""
        depths = self._raster.image(self._raster.depth, np.inf).reshape((self._side, OVERSAMPLING) * 2)
        return depths.swapaxes(1, 2).reshape(self._side, self._side, -1)

    def textured(self, colour: np.ndarray) -> np.ndarray:
        places = self._values[:, :2] * np.array([1, -1], np.float32) + np.array([0, 1], np.float32)
        grid = self._raster.image(places * len(colour) - 0.5)
        albedo = cv2.remap(colour, grid[..., 0], grid[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return self._lit(to_linear(albedo.reshape(-1, 3)[self._raster.pixels]) + SHEEN, TEXTURED_AMBIENT)

    def clay(self) -> np.ndarray:
        return self._lit(CLAY, CLAY_AMBIENT)

    def _lit(self, albedo: np.ndarray, ambient: float) -> np.ndarray:
        light = self._values[:, 2:] @ np.array([[1.1 - ambient], [ambient]], np.float32)
        image = self._raster.image(to_srgb(albedo * light), BACKDROP)
        return cv2.resize(image, (self._side,) * 2, interpolation=cv2.INTER_AREA)


class Painter:
    """Draws a head with its hair."""

    def __init__(self, model: MorphableModel, head: Head, textures: Textures) -> None:
        self._model, self._head, self._shadows = model, head, cast_shadows(model, head.vertices)
        size = (min(len(textures.colour), TEXTURE_SIDE),) * 2
        self._colour = cv2.resize(textures.colour, size, interpolation=cv2.INTER_AREA)
        self._strands = None if textures.hair is None else cv2.resize(textures.hair, size, interpolation=cv2.INTER_AREA)

    def draw(self, vertices: np.ndarray, camera: Camera, side: int, *, in_clay: bool) -> list[np.ndarray]:
        """Render the head textured, and also in clay if `in_clay`. `vertices` are the head's, in any expression."""
        portrait, hair = (
            Portrait(self._model, vertices, self._shadows, camera, side, with_teeth=not in_clay),
            self._head.hair,
        )
        images = [portrait.textured(self._colour), *([portrait.clay()] if in_clay else [])]
        if not hair or self._strands is None:
            return images
        moves = (vertices - self._head.vertices)[hair.roots] * (hair.roots >= 0)[:, None]
        layers = HairLayers(replace(hair, vertices=hair.vertices + moves), self._strands, camera, portrait.depths())
        key = (layers.normals @ (KEY_LIGHT @ camera.rotation)).clip(0)[:, None] ** 1.3
        looks = ((layers.albedo, TEXTURED_AMBIENT), (HAIR_CLAY * CLAY, CLAY_AMBIENT))
        return [
            layers.over(image, albedo * (ambient + (1.1 - ambient) * key))
            for image, (albedo, ambient) in zip(images, looks)
        ]


def framed(observation: Observation, pose: Pose, side: int, framing: Framing = BARE_HEAD) -> tuple[np.ndarray, Camera]:
    """The square of the photo around the head, and the camera for that square."""
    crop, camera = observation.crop, pose.camera
    scale = side / framing.span_m * float(camera.depth(framing.middle)) / camera.focal
    origin, zoom = camera.project(framing.middle) - side / 2 / scale, scale / crop.scale
    pixels = cv2.GaussianBlur(crop.pixels, (0, 0), 0.4 / zoom) if zoom < 1 else crop.pixels
    placing = np.c_[zoom * np.eye(2), (crop.origin - origin) * scale + (zoom - 1) / 2]
    square = cv2.warpAffine(pixels, placing, (side, side), flags=cv2.INTER_CUBIC, borderValue=(BACKDROP,) * 3)
    return square, camera.cropped(origin, scale)


def _unused(observation: Observation, side: int) -> np.ndarray:
    pair = np.full((side, 2 * side, 3), BACKDROP, np.uint8)
    width, height = (max(1, length * side // max(observation.crop.size)) for length in observation.crop.size)
    pair[:height, :width] = cv2.resize(observation.crop.pixels, (width, height), interpolation=cv2.INTER_AREA)
    cv2.putText(pair, "not used", (side * 13 // 10, side // 2), 0, side / 340, (200, 200, 200), 1, cv2.LINE_AA)
    return pair


def make_preview(
    model: MorphableModel,
    head: Head,
    textures: Textures,
    observations: Sequence[Observation | None],
) -> np.ndarray:
    """Render the preview sheet as an (h, w, 3) uint8 sRGB image."""
    shown = [(seen, pose) for seen, pose in zip(observations, head.poses) if seen]
    pairs_in_row = 3 if len(shown) <= FEW_PHOTOS else 6
    side, large = WIDTH // (2 * pairs_in_row), WIDTH // (2 * len(TURNS_DEG))
    drawn, framing = Painter(model, head, textures).draw, framing_of(head)
    keys = rig.shape_keys(model, head.vertices, head.smile)

    def pair(view: tuple[Observation, Pose | None]) -> np.ndarray:
        seen, pose = view
        if pose is None:
            return _unused(seen, side)
        photo, camera = framed(seen, pose, side, framing)
        posed = head.vertices + np.tensordot(pose.expression.astype(np.float32), keys, 1)
        return np.hstack([photo, *drawn(posed, camera, side, in_clay=False)])

    def turned(turn_deg: float) -> list[np.ndarray]:
        return drawn(head.vertices, orbit(turn_deg, large, framing=framing), large, in_clay=True)

    pairs = each(pair, shown)
    pairs += [np.full((side, 2 * side, 3), BACKDROP, np.uint8)] * (-len(pairs) % pairs_in_row)
    rows = [np.hstack(pairs[start : start + pairs_in_row]) for start in range(0, len(pairs), pairs_in_row)]
    textured, clay = zip(*each(turned, TURNS_DEG))
    return np.vstack([*rows, np.hstack([*textured, *clay])])

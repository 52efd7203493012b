"""Draws a head quickly enough for every frame of a video: its light is fixed to it, and its hair is opaque."""

from __future__ import annotations

from collections.abc import Mapping

import cv2
import numpy as np

from ..export.preview import BACKDROP, KEY_LIGHT, TEXTURED_AMBIENT, cast_shadows
from ..geometry.camera import Camera
from ..geometry.mesh import triangulate, vertex_normals
from ..geometry.raster import render
from ..imaging.colour import GAMMA, SHEEN
from ..imaging.lighting import to_linear, to_srgb
from ..model import rig
from ..model.morphable import MorphableModel
from ..values.results import Hair

MAP_SIDE = 768
CLAY = np.full((1, 1, 4), 170, np.uint8)  # for a head with no map
OPAQUE = 100  # A hair triangle with less alpha than this, out of 255, is left out.


class Sketch:
    def __init__(
        self,
        model: MorphableModel,
        neutral: np.ndarray,
        hair: Hair | None,
        maps: Mapping[str, np.ndarray],
        smile: np.ndarray | None = None,
    ) -> None:
        """Prepare the head for drawing. `maps` are RGBA images by kind."""
        skin, strands = (
            cv2.resize(maps.get(kind, CLAY), (MAP_SIDE, MAP_SIDE), interpolation=cv2.INTER_AREA)
            for kind in ("colour", "hair")
        )
        self._map = np.vstack([to_srgb(to_linear(skin[..., :3]) + SHEEN), strands[..., :3]])
        self._rest, self._triangles, keys = neutral, model.triangles, rig.shape_keys(model, neutral, smile)
        texels, open_sky = _texels(model.triangle_uvs), cast_shadows(model, neutral).mean(1)
        if hair:
            corners = triangulate(hair.faces)
            places = _texels(hair.uvs.reshape(-1, 2)[corners])
            columns, rows = places.mean(1).round().astype(int).clip(0, MAP_SIDE - 1).T
            solid = strands[rows, columns, 3] > OPAQUE
            self._rest = np.r_[neutral, hair.vertices]
            self._triangles = np.r_[model.triangles, len(neutral) + hair.faces.ravel()[corners[solid]]]
            keys = np.concatenate([keys, keys[:, hair.roots] * (hair.roots >= 0)[:, None]], 1)
            texels, open_sky = np.r_[texels, places[solid] + [0, MAP_SIDE]], np.r_[open_sky, np.ones(len(hair.roots))]
        facing = (vertex_normals(self._rest, self._triangles) @ KEY_LIGHT).clip(0)
        shades = (open_sky * (TEXTURED_AMBIENT + (1.1 - TEXTURED_AMBIENT) * facing)) ** (1 / GAMMA)
        self._keys, self._corners = keys.astype(np.float32), np.dstack([texels, shades[self._triangles]]).astype("f4")

    def draw(self, weights: np.ndarray, camera: Camera, side: int) -> np.ndarray:
        """Render the posed head as a (side, side, 3) uint8 sRGB image."""
        vertices = self._rest + np.tensordot(weights.astype(np.float32), self._keys, 1)
        raster = render(vertices, self._triangles, camera, (side, side))
        across, down, shades = cv2.split(raster.image(raster.interpolate(self._corners)))
        colours = cv2.remap(self._map, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        picture = cv2.multiply(colours, cv2.merge([shades] * 3), dtype=cv2.CV_8U)
        picture[shades == 0] = BACKDROP
        return cv2.GaussianBlur(picture, (3, 3), 0.5)  # in place of antialiasing


def _texels(uvs: np.ndarray) -> np.ndarray:
    return (uvs * [1, -1] + [0, 1]) * MAP_SIDE - 0.5

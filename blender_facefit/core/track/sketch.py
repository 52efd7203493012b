"""Draws a head quickly enough for every frame of a video."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ..geometry.camera import Camera
from ..model import rig
from ..model.morphable import MorphableModel
from ..output.preview import Painter
from ..values.results import Hair, Head, Textures

CLAY = np.full((2, 2, 3), 170, np.uint8)  # for a head with no map


class Sketch:
    def __init__(
        self, model: MorphableModel, neutral: np.ndarray, hair: Hair | None, maps: Mapping[str, np.ndarray]
    ) -> None:
        """`maps` are RGBA."""
        colour = np.ascontiguousarray(maps.get("colour", CLAY)[..., :3])
        head = Head(neutral, model.colour_mean, (), np.zeros(0), hair=hair)
        self._painter = Painter(model, head, Textures(colour, colour, colour, maps.get("hair")))
        self._neutral, self._keys = neutral, rig.shape_keys(model, neutral)

    def draw(self, weights: np.ndarray, camera: Camera, side: int) -> np.ndarray:
        vertices = self._neutral + np.tensordot(weights.astype(np.float32), self._keys, 1)
        return self._painter.draw(vertices, camera, side, in_clay=False)[0]

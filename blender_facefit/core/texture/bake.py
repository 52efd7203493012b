"""From a head and its photos to its colour, normal and roughness maps."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from ..job import TextureSettings
from ..lighting import to_srgb
from ..model.morphable import MorphableModel
from ..observation import Observation
from ..results import Pose, Textures
from .atlas import atlas_of


def make_textures(
    model: MorphableModel,
    vertices: np.ndarray,
    colours: np.ndarray,
    views: Sequence[tuple[Observation, Pose] | None],
    settings: TextureSettings,
    progress: Callable[[float, str], None] = lambda fraction, message: None,
) -> Textures:
    size = (settings.size, settings.size)
    colour = cv2.resize(to_srgb(atlas_of(model).spread(colours)), size)
    return Textures(colour, np.full((*size, 3), (128, 128, 255), np.uint8), np.full(size, 128, np.uint8))

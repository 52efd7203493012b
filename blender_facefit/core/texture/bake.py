"""From a head and its photos to its colour, normal and roughness maps."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from ..imaging.picture import sample
from ..model.morphable import MorphableModel
from ..values.job import TextureSettings
from ..values.results import Textures
from .atlas import GRID
from .choose import Posed, choose_views
from .colour import without_sheen
from .compose import complete, project_photos
from .fill import expected_colours, make_fill
from .photos import Blend, blend_photos
from .relief import make_relief
from .surface import Surface
from .tones import skin_tone


def make_textures(
    model: MorphableModel,
    vertices: np.ndarray,
    colours: np.ndarray,
    views: Sequence[Posed | None],
    settings: TextureSettings,
    progress: Callable[[float, str], None] = lambda fraction, message: None,
) -> Textures:
    """`colours` are the head's (V, 3) linear albedo. `views` are by photo, with None for one that is not to be used."""
    surface = Surface(model, vertices)
    expected = expected_colours(surface, colours)
    expected_tone = skin_tone(surface, expected, surface.skin)
    blend = blend_photos(surface, choose_views(surface, views, settings.photo), settings.keep_light, progress)
    blend = blend or Blend([], [], np.zeros((GRID, GRID), np.float32), expected_tone, [])
    own, mix = blend.trust, blend.colours()

    progress(0.6, "Filling what no photo shows")
    mirrored = (1 - own) * sample(own, surface.atlas.twins)
    mix += (mirrored / (own + mirrored + 1e-9))[..., None] * (sample(mix, surface.atlas.twins) - mix)
    fill = make_fill(surface, blend, expected + blend.tone - expected_tone, mix, own + mirrored)

    progress(0.65, "Painting the texture")
    photos = project_photos(blend.layers, blend.parts, fill, -(-settings.size // GRID))
    colour = complete(surface, photos, own, mirrored, fill, blend)
    progress(0.9, "Making the normal and roughness maps")
    maps = (colour if settings.keep_light else without_sheen(colour), *make_relief(surface, colour, fill.hair))
    return Textures(*(cv2.resize(image, (settings.size,) * 2, interpolation=cv2.INTER_AREA) for image in maps))

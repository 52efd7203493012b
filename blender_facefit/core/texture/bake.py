"""From a head and its photos to its colour, normal and roughness maps."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from ..fit.picture import sample
from ..job import TextureSettings
from ..lighting import LUMINANCE
from ..model.morphable import MorphableModel
from ..parallel import each
from ..results import Textures
from . import blend, light, screen
from .align import align
from .atlas import GRID
from .choose import View, choose_views
from .colour import SHEEN, without_veil
from .compose import complete, project_photos
from .eyes import measure_eyes
from .fill import expected_colours, make_fill
from .layer import Layer, gathered, unwrap
from .relief import make_relief
from .shot import take_shot
from .smoothing import FAR_M, NEAR_M
from .surface import Surface


def make_textures(
    model: MorphableModel,
    vertices: np.ndarray,
    colours: np.ndarray,
    views: Sequence[View | None],
    settings: TextureSettings,
    progress: Callable[[float, str], None] = lambda fraction, message: None,
) -> Textures:
    """`colours` are the head's (V, 3) linear albedo. `views` are by photo, with None for one that is not to be used."""
    surface = Surface(model, vertices)
    chosen = choose_views(surface, views, settings.photo)
    progress(0.1, "Unwrapping the photos")
    layers = each(lambda view: unwrap(surface, take_shot(surface, *view)), chosen)
    layers = [layer for layer in layers if layer.trust.max() > 0.5]
    layers.sort(key=lambda layer: -layer.worth(surface))
    expected = expected_colours(surface, colours)
    tone = expected_tone = light.skin_tone(surface, expected, surface.skin)
    parts, own, exposures = [], np.zeros((GRID, GRID), np.float32), []
    if layers:
        progress(0.3, "Taking the light out of the photos")
        tone, exposures = _relight(surface, layers, settings.keep_light)
        progress(0.45, "Blending the photos")
        parts, own = _join(surface, layers, tone, settings.keep_light)

    progress(0.6, "Filling what no photo shows")
    mix = sum((layer.seen * layer.gain * part[..., None] for layer, part in zip(layers, parts)), 0 * own[..., None])
    mix = np.broadcast_to(mix, (GRID, GRID, 3))
    mirrored = (1 - own) * sample(own, surface.atlas.twins)
    known = own + mirrored
    mix = mix * own[..., None] + sample(mix, surface.atlas.twins) * mirrored[..., None]
    shots = [layer.shot for layer in layers]
    fill = make_fill(surface, shots, expected + tone - expected_tone, tone, mix / (known[..., None] + 1e-9), known)
    eyes = measure_eyes(shots, exposures)

    progress(0.7, "Painting the texture")
    photos = project_photos(layers, parts, fill, -(-settings.size // GRID))
    colour = complete(surface, photos, own, mirrored, fill, eyes, tone)
    progress(0.9, "Making the normal and roughness maps")
    maps = (colour, *make_relief(surface, colour, fill.hair))
    return Textures(*(cv2.resize(image, (settings.size,) * 2, interpolation=cv2.INTER_AREA) for image in maps))


def _relight(surface: Surface, layers: Sequence[Layer], keep_light: bool) -> tuple[np.ndarray, list[np.ndarray]]:
    """Give all the layers one exposure and white balance, and no shading. Returns the skin's log colour, and the gain
    that brings each photo to it."""
    seen = [layer.at_vertices(surface) for layer in layers]
    tones = np.array([light.skin_tone(surface, *values) for values in seen])
    weights = np.array([layer.worth(surface) for layer in layers])
    tone = light.common_tone(tones, weights)
    exposures = np.exp(tone - tones)
    if not keep_light:
        tone = np.log(without_veil(np.exp(tone), SHEEN, 0.3))

    def relight(index: int) -> None:
        layer, exposure = layers[index], tone - tones[index]
        shading = surface.blur(light.fit_shading(surface, *seen[index], tones[index]), NEAR_M)
        # The folds of the face are never quite where the head has them, so only part of their shade is taken out.
        shading += 0.4 * surface.model.regions["face"][:, None] * (surface.blur(shading, FAR_M) - shading)
        # Hair stands off the skull, so the skull's normals say less about its light.
        shading *= 1 - 0.4 * surface.model.regions["scalp"][:, None]
        layer.gain = np.exp(surface.atlas.spread(exposure - shading))
        layer.quality *= surface.atlas.spread(np.exp(0.5 * (shading @ LUMINANCE).clip(None, 0)))
        screen.keep_skin(surface, layer, tone)
        if keep_light:
            layer.gain[:] = np.exp(exposure)

    each(relight, range(len(layers)))
    return tone, list(exposures)


def _join(
    surface: Surface, layers: Sequence[Layer], tone: np.ndarray, keep_light: bool
) -> tuple[list[np.ndarray], np.ndarray]:
    blend.favour_neutral(surface, layers)
    align(surface, layers)
    if not keep_light:
        each(lambda layer: light.remove_highlights(surface, layer, tone), layers)
        each(lambda layer: light.dull_hair(surface, layer, tone), layers)
    screen.outvote(surface, layers)
    blend.level(surface, layers)
    parts, trust = blend.shares(layers)
    if not keep_light:
        mix = np.sum([layer.logs * part[..., None] for layer, part in zip(layers, parts)], 0)
        evening = np.exp(surface.atlas.spread(light.even_out(surface, *gathered(surface, mix, trust), tone)))
        for layer in layers:
            layer.gain *= evening
    return parts, trust

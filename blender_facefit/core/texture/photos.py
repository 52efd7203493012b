"""From the photos to one blend on the atlas: unwrap each, take out its light, line them up and join them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..geometry.mesh import smoothstep
from ..imaging.lighting import LUMINANCE
from ..system.parallel import each
from . import blend, light, screen
from .align import align
from .atlas import GRID
from .choose import Posed
from .colour import SHEEN, without_veil
from .layer import Layer, gathered, make_layer
from .shot import take_shot
from .smoothing import FAR_M, NEAR_M
from .surface import Surface


@dataclass(frozen=True)
class Blend:
    layers: list[Layer]
    parts: list[np.ndarray]  # by layer: its share of each cell
    trust: np.ndarray  # (G, G) 0 where no photo shows the cell
    tone: np.ndarray  # (3,) the skin's log colour
    exposures: list[np.ndarray]  # by layer: (3,) gains to the common exposure and white balance

    def colours(self) -> np.ndarray:
        """(G, G, 3)."""
        mix = np.zeros((GRID, GRID, 3), np.float32)
        for layer, part in zip(self.layers, self.parts):
            mix += layer.seen * layer.gain * part[..., None]
        return mix


def blend_photos(
    surface: Surface, views: Sequence[Posed], keep_light: bool, progress: Callable[[float, str], None]
) -> Blend | None:
    """None if no photo shows any of the head."""
    progress(0.1, "Unwrapping the photos")
    layers = each(lambda view: make_layer(surface, take_shot(surface, *view)), views)
    layers = sorted((layer for layer in layers if layer.trust.max() > 0.5), key=lambda layer: -layer.worth(surface))
    if not layers:
        return None

    progress(0.25, "Taking the light out of the photos")
    tones = np.array([light.skin_tone(surface, *layer.at_vertices(surface)) for layer in layers])
    seen_tone = light.common_tone(tones, np.array([layer.worth(surface) for layer in layers]))
    tone = seen_tone if keep_light else np.log(without_veil(np.exp(seen_tone), SHEEN, 0.3))
    each(lambda index: _relight(surface, layers[index], tones[index], tone, keep_light), range(len(layers)))

    progress(0.35, "Blending the photos")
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
    return Blend(layers, parts, trust, tone, list(np.exp(seen_tone - tones)))


def _relight(surface: Surface, layer: Layer, own_tone: np.ndarray, tone: np.ndarray, keep_light: bool) -> None:
    """Bring the layer's skin to the common `tone`, with no shading; that is when clothes can be told from it."""
    regions = surface.model.regions
    shading = surface.blur(light.fit_shading(surface, *layer.at_vertices(surface), own_tone), NEAR_M)
    # The folds of the face are never quite where the head has them, so only part of their shade is taken out.
    shading += 0.4 * regions["face"][:, None] * (surface.blur(shading, FAR_M) - shading)
    # Hair stands off the skull, so the skull's normals say less about its light.
    shading *= 1 - 0.4 * regions["scalp"][:, None]
    layer.gain = np.exp(surface.atlas.spread(tone - own_tone - shading))
    # What lay in shadow is noisy, and a photo in black and white has nothing to say about lips and veins.
    # Deep shadow on the neck is left out altogether.
    colourful = np.clip(2 * (np.ptp(own_tone) + 0.02) / (np.ptp(tone) + 0.02), 0.3, 1)
    layer.quality *= surface.atlas.spread(colourful * np.exp(0.5 * (shading @ LUMINANCE).clip(None, 0)))
    layer.trust *= surface.atlas.shares(1 - regions["neck"] * smoothstep(-0.42, -0.58, shading @ LUMINANCE))
    screen.keep_skin(surface, layer, tone)
    if keep_light:
        layer.gain[:] = np.exp(tone - own_tone)

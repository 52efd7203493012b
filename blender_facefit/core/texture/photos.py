"""Turns the photos into one blend on the atlas: unwraps, delights, aligns and blends them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..imaging.kernels import times
from ..system.parallel import each
from ..system.progress import Progress, part, saying
from ..values.observation import Label
from . import blend, creases, light, screen, tones
from .align import align
from .atlas import GRID
from .choose import Posed
from .layer import Layer, gathered, make_layer
from .shot import take_shot
from .surface import Surface


@dataclass(frozen=True)
class Blend:
    layers: list[Layer]
    parts: list[np.ndarray]  # per layer: its blend weight in each cell
    trust: np.ndarray  # (G, G) 0 where no photo shows the cell
    tone: np.ndarray  # (3,) the skin's log colour
    exposures: list[np.ndarray]  # by layer: (3,) gains to the common exposure and white balance

    def colours(self) -> np.ndarray:
        """Return the blended (G, G, 3) colours."""
        mix = np.zeros((GRID, GRID, 3), np.float32)
        for layer, share in zip(self.layers, self.parts):
            mix += times(layer.seen * layer.gain, share)
        return mix

    def share(self, *labels: Label) -> np.ndarray:
        """Return a soft (G, G) mask of the blend's cells that have one of these labels."""
        return sum((layer.share(*labels) * share for layer, share in zip(self.layers, self.parts)), 0 * self.trust)

    def in_colour(self) -> list[tuple[Layer, np.ndarray]]:
        """Return the layers of colour photos with their exposure gains, or all layers if all are monochrome."""
        pairs = list(zip(self.layers, self.exposures))
        return [pair for pair in pairs if not pair[0].shot.is_monochrome] or pairs


def blend_photos(
    surface: Surface,
    views: Sequence[Posed],
    keep_light: bool,
    progress: Progress,
    *,
    cropped: bool = False,
) -> Blend | None:
    """Return the blend of the photos, or None if no photo shows any of the head."""
    step = part(saying(progress, "Unwrapping the photos"), 0.08, 0.2)
    layers = each(lambda view: make_layer(surface, take_shot(surface, *view)), views, step)
    layers = sorted((layer for layer in layers if layer.trust.max() > 0.5), key=lambda layer: -layer.worth(surface))
    if not layers:
        return None

    step = part(saying(progress, "Taking the light out of the photos"), 0.2, 0.3)
    own_tones = np.array([tones.skin_tone(surface, *layer.at_vertices(surface, layer.bare + 0.01)) for layer in layers])
    tone = tones.common_tone(surface, layers, own_tones)
    if not (keep_light or all(layer.shot.is_monochrome for layer in layers)):
        tone = tones.without_cast(tone)

    def prepared(index: int) -> Layer:
        layer = light.relight(surface, layers[index], own_tones[index], tone, keep_light)
        layer = creases.clean_lids(surface, screen.tidy(surface, layer, tone), tone)
        layer = screen.face_on(surface, layer) if cropped else layer
        return layer if keep_light else creases.unfold(surface, layer)

    layers = each(prepared, range(len(layers)), step)
    step = part(saying(progress, "Blending the photos"), 0.3, 0.55)
    layers = align(surface, blend.favour_neutral(surface, layers), part(step, 0, 0.4))
    if not keep_light:
        layers = each(
            lambda layer: light.dull_hair(surface, light.remove_highlights(layer, tone)), layers, part(step, 0.4, 0.6)
        )
    layers = blend.level(surface, screen.outvote(surface, tones.colourise(surface, layers, tone)))
    step(0.85)
    exposures = list(np.exp(tone - own_tones))
    joined = Blend(layers, *blend.shares(layers), tone, exposures)
    if keep_light:
        return joined
    logs = np.sum([times(layer.logs, share) for layer, share in zip(layers, joined.parts)], 0)
    skin = joined.share(Label.SKIN, Label.EARS, Label.NECK)
    shaded = surface.atlas.gather(
        np.sum([light.shaded_by_things(layer) * share for layer, share in zip(layers, joined.parts)], 0)
    )
    evening = surface.atlas.spread(light.even_out(surface, *gathered(surface, logs, joined.trust * skin), tone, shaded))
    evening *= 1 - (1 - light.HAIR_SHADING) * joined.share(Label.HAIR, Label.BEARD)[..., None]
    return Blend([layer.brightened(evening) for layer in layers], joined.parts, joined.trust, tone, exposures)

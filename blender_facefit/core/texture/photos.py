"""Turns the photos into one blend on the atlas: unwraps, delights, aligns and blends them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from ..geometry.smoothing import FAR_M
from ..imaging.colour import logarithm
from ..imaging.kernels import exp, times
from ..imaging.picture import sample
from ..system.parallel import each
from ..system.progress import Progress, part, saying
from ..values.observation import Label
from . import blend, creases, light, screen, tones
from .align import align
from .atlas import GRID
from .choose import Posed
from .layer import BARE, Layer, gathered, make_layer
from .prior import SkinPrior
from .shot import take_shot
from .surface import Surface


class Cover(NamedTuple):
    """The (G, G) shares of each cell that the segmentation gives to bare skin and to what lies on it."""

    skin: np.ndarray
    brows: np.ndarray
    lips: np.ndarray
    beard: np.ndarray
    hair: np.ndarray


COVER_LABELS = (BARE, (Label.BROWS,), (Label.LIPS,), (Label.BEARD,), (Label.HAIR,))


@dataclass(frozen=True)
class Blend:
    """The photos' weighted mean. A cell that no photo shows takes the values of its mirror image."""

    layers: list[Layer]
    parts: list[np.ndarray]  # per layer: its blend weight in each cell
    exposures: list[np.ndarray]  # by layer: (3,) gains to the common exposure and white balance
    tone: np.ndarray  # (3,) the skin's log colour
    own: np.ndarray  # (G, G) 0 where no photo shows the cell
    mirrored: np.ndarray  # (G, G) the weight of the cell's mirror image
    mirror_gain: np.ndarray  # (G, G, 3) matches the mirror image to the skin beside it
    colours: np.ndarray  # (G, G, 3)
    stray_light: np.ndarray  # (G, G) as in `Layer`
    cover: Cover

    @property
    def trust(self) -> np.ndarray:
        return self.own + self.mirrored

    def in_colour(self) -> list[tuple[Layer, np.ndarray]]:
        """Return the layers of colour photos with their exposure gains, or all layers if all are monochrome."""
        pairs = list(zip(self.layers, self.exposures))
        return [pair for pair in pairs if not pair[0].shot.is_monochrome] or pairs

    @property
    def is_monochrome(self) -> bool:
        return bool(self.layers) and all(layer.shot.is_monochrome for layer in self.layers)


def empty_blend(tone: np.ndarray) -> Blend:
    nothing = np.zeros((GRID, GRID), np.float32)
    black = cv2.merge([nothing] * 3)
    return Blend([], [], [], tone, nothing, nothing, black, black, nothing, Cover(*[nothing] * 5))


def _joined(surface: Surface, layers: list[Layer], exposures: list[np.ndarray], tone: np.ndarray) -> Blend:
    parts, own = blend.shares(layers)
    twins = surface.atlas.twins
    mirrored = (1 - own) * sample(own, twins)
    swapped = mirrored / (own + mirrored + 1e-9)

    def mean(maps: Sequence[np.ndarray]) -> np.ndarray:
        mix = sum(map(np.multiply, maps[1:], parts[1:]), maps[0] * parts[0])
        return mix + (sample(mix, twins) - mix) * swapped

    cover = Cover(*each(lambda labels: mean([layer.share(*labels) for layer in layers]), COVER_LABELS))
    colours = np.sum([times(layer.seen * layer.gain, share) for layer, share in zip(layers, parts)], 0)
    logs, known = gathered(surface, logarithm(colours), own * cover.skin)
    mirror = surface.model.mirror
    lacking = surface.average(logs - logs[mirror], np.minimum(known, known[mirror]), FAR_M)
    gain = exp(times(surface.atlas.spread(lacking), 1 - cover.hair - cover.beard))
    colours += times(sample(colours, twins) * gain - colours, swapped)
    stray = mean([layer.stray_light for layer in layers])
    return Blend(layers, parts, exposures, tone, own, mirrored, gain, colours, stray, cover)


def blend_photos(
    surface: Surface,
    views: Sequence[Posed],
    prior: SkinPrior | None,
    keep_light: bool,
    progress: Progress,
    *,
    cropped: bool = False,
) -> Blend | None:
    """Return the blend of the photos, or None if no photo shows any of the head. With no `prior`, as when one is being
    learned, the light is fitted against skin of one colour."""
    step = part(saying(progress, "Unwrapping the photos"), 0.08, 0.2)
    layers = each(lambda view: make_layer(surface, take_shot(surface, *view)), views, step)
    layers = sorted((layer for layer in layers if layer.trust.max() > 0.5), key=lambda layer: -layer.worth(surface))
    if not layers:
        return None

    step = part(saying(progress, "Taking the light out of the photos"), 0.2, 0.3)
    pattern = prior.mean if prior else np.zeros_like(surface.vertices)
    samples = [(logs - pattern, trust) for logs, trust in each(lambda layer: layer.bare_skin(surface), layers)]
    own_tones = np.array([tones.skin_tone(surface, layer.shot, *seen) for layer, seen in zip(layers, samples)])
    tone = tones.common_tone(surface, layers, own_tones)
    if not (keep_light or all(layer.shot.is_monochrome for layer in layers)):
        tone = tones.without_cast(tone, tones.cast_on_whites(layers, list(np.exp(tone - own_tones))))

    exposures = list(np.exp(tone - own_tones))

    def prepared(index: int) -> Layer:
        layer = replace(layers[index], gain=np.tile(exposures[index], (GRID, GRID, 1)))
        layer = layer if keep_light else light.remove_shading(surface, layer, *samples[index], own_tones[index])
        layer = screen.clear_rims(surface, layer, tone)
        layer = screen.face_on(surface, layer) if cropped else layer
        return layer if keep_light else creases.unfold(surface, layer)

    layers = each(prepared, range(len(layers)), step)
    step = part(saying(progress, "Blending the photos"), 0.3, 0.55)
    layers = align(surface, blend.favour_neutral(surface, layers), part(step, 0, 0.6))
    layers = blend.level(surface, screen.outvote(surface, tones.colourise(surface, layers, tone)))
    step(0.85)
    return _joined(surface, layers, exposures, tone)

"""Estimates the skin tone from photos of any white balance, and colourises monochrome photos."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..geometry.mesh import smoothstep, unit
from ..geometry.smoothing import FAR_M, NEAR_M
from ..imaging.colour import GAMMA, logarithm, median, typical_skin
from ..imaging.lighting import LUMINANCE
from ..values.observation import Label
from .eyes import WHITE
from .layer import Layer, gathered
from .shot import PIXEL_M, Shot
from .surface import Surface
from .teeth import ENAMEL

# A hue is (log(red / green), log(green / blue)). These are any skin's hue in white light, and its spread in photos.
SKIN_HUE, SKIN_HUE_SPREAD = np.array([0.27, 0.16]), np.array([0.13, 0.12])
# A hue beyond these limits means coloured light. Darker skin is more saturated, by WARMER_WHEN_DARK per unit of log
# brightness. The limits lie just outside the hues of the London set, which was shot in white light.
PALEST_HUE, WARMEST_HUE, WARMER_WHEN_DARK = np.array([0.1, 0.03]), np.array([0.24, 0.16]), np.array([0.16, 0.09])
LEAST_BLOOD = 0.05  # The first hue exceeds the second by this much in any skin. Less than that is green light.
CAST_KEPT = 0.35  # This fraction of the excess is kept, since some skin does lie beyond the limits.
WHITEST, LEAST_WHITE_M2 = 0.9, 1e-4  # the quantile above which a pixel of the teeth or eyes is white; their least area
WHITES_DOUBT = 0.03  # Teeth and eyes vary by this much in log(red / blue).
BRIGHTEST = np.log(0.97)  # A tone whose strongest channel is brighter would leave the texture no room for detail.
AMBIENT, LAMP_RISE = 0.35, 0.35  # Portrait light is this share of ambient light, and a lamp this far above the camera.
LIT_SIDE, SIDE_SHOWN = 0.6, (0.02, 0.12)  # the brighter side's say, which fades in with its share of the visible skin
MODELLED = 0.25  # Portrait light makes one side this much brighter in log colour, and is exposed for both.
OTHER_SKIN = 0.25  # its weight, relative to the cheeks
OTHER_EXPOSURE = 0.5  # A photo whose log tone is this far from the median counts half.
MONOCHROME_VOTE = 1e-6


def skin_tone(surface: Surface, shot: Shot, logs: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Return the (3,) log albedo at which the face, under white portrait light, has the photo's median
    colour. Photos do not tell dark skin from dim light, so the photographer's exposure is taken to be right."""
    lamp = unit(unit(shot.camera.position) + np.array([0, LAMP_RISE, 0]))
    shading = np.log(AMBIENT + (1 - AMBIENT) * (surface.rounded_normals @ lamp).clip(0)) / GAMMA
    # The cheeks count most, since the forehead and the nose shine.
    zone = surface.cheeks + OTHER_SKIN * surface.plain * (0.05 + surface.model.regions["face"])
    weights = surface.areas * trust * shot.facing.clip(0) * zone
    lightness, left = (logs @ LUMINANCE)[:, None], surface.vertices[:, 0] > 0
    albedo, overall = (median(values, weights)[0] for values in (lightness - shading[:, None], lightness))
    # A face that is lit from one side is exposed for that side, however little of it the camera sees.
    brighter = max(
        smoothstep(*SIDE_SHOWN, side.sum() / (weights.sum() + 1e-12)) * (median(lightness, side)[0] - overall)
        for side in (weights * left, weights * ~left)
    )
    hue = typical_skin(logs, weights)
    return (hue - hue @ LUMINANCE + albedo + LIT_SIDE * max(brighter - MODELLED, 0)).astype(np.float32)


def common_tone(surface: Surface, layers: Sequence[Layer], tones: np.ndarray) -> np.ndarray:
    """Average the photos' skin tones. A photo has less weight the further its hue is from that of typical skin."""
    weights = np.array([(layer.worth(surface) + 1e-12) * MONOCHROME_VOTE**layer.shot.is_monochrome for layer in layers])
    weights /= (1 + (((-np.diff(tones, axis=1) - SKIN_HUE) / SKIN_HUE_SPREAD) ** 2).sum(1)) ** 2
    apart = np.linalg.norm(tones - median(tones, weights), axis=1)
    return np.average(tones, axis=0, weights=weights / (1 + (apart / OTHER_EXPOSURE) ** 2)).astype(np.float32)


def cast_on_whites(layers: Sequence[Layer], exposures: Sequence[np.ndarray]) -> np.ndarray | None:
    """Return the (2,) hue that the light adds to the teeth or the eyes, whichever is less warm, or None if neither
    shows."""
    casts = []
    for label, usual in ((Label.TEETH, ENAMEL), (Label.EYES, WHITE)):
        seen = np.concatenate([one.shot.image[one.shot.shows(label)] * gain for one, gain in zip(layers, exposures)])
        if len(seen) * PIXEL_M**2 > LEAST_WHITE_M2:
            whitest = seen[seen[:, 2] >= np.quantile(seen[:, 2], WHITEST)].mean(0)
            casts.append(-np.diff(logarithm(whitest / usual)))
    return min(casts, key=sum, default=None)


def without_cast(tone: np.ndarray, on_whites: np.ndarray | None = None) -> np.ndarray:
    """Remove a colour cast and overexposure by pulling the tone towards the range of real skin. Warmth that is not also
    `on_whites` is the skin's own, or the camera's saturation. Taking that out would turn teeth and grey hair blue."""
    hue, light = -np.diff(tone), float(tone @ LUMINANCE)
    likely = hue.clip(PALEST_HUE, WARMEST_HUE - WARMER_WHEN_DARK * light)
    likely += np.array([0.5, -0.5]) * max(LEAST_BLOOD - (likely[0] - likely[1]), 0)
    cast = (1 - CAST_KEPT) * (hue - likely)
    if on_whites is not None and cast.sum() > 0:
        cast *= np.clip((on_whites.sum() + WHITES_DOUBT) / cast.sum(), 0, 1)
    logs = np.r_[0, -np.cumsum(hue - cast)]
    logs += light - logs @ LUMINANCE
    return (logs - max(logs.max() - BRIGHTEST, 0)).astype(np.float32)


def colourise(surface: Surface, layers: Sequence[Layer], tone: np.ndarray) -> list[Layer]:
    """Tint monochrome layers from the colour ones, keeping only their detail. Drop them far from any colour data."""
    coloured = [layer for layer in layers if not layer.shot.is_monochrome]
    if len(coloured) in (0, len(layers)):
        return list(layers)
    trust = np.sum([layer.trust for layer in coloured], 0)
    mix = np.sum([layer.logs * layer.trust[..., None] for layer in coloured], 0) / (trust[..., None] + 1e-9)
    logs, known = gathered(surface, mix - tone, trust.clip(0, 1))
    twin = surface.model.mirror
    logs, known = np.where((known[twin] > 2 * known)[:, None], logs[twin], logs), np.maximum(known, known[twin] / 2)
    broad = surface.average(logs, known, NEAR_M, 1e-4)
    wanted = surface.atlas.spread(tone + broad + known[:, None] * (logs - broad))
    nearby = surface.atlas.shares(2 * surface.blur(known, FAR_M))

    def tinted(layer: Layer) -> Layer:
        change = wanted - layer.logs
        levelling = surface.average(*gathered(surface, (change @ LUMINANCE)[..., None], layer.trust), NEAR_M)
        return layer.brightened(change - (change @ LUMINANCE)[..., None] + surface.atlas.spread(levelling)).doubted(
            nearby
        )

    return [tinted(layer) if layer.shot.is_monochrome else layer for layer in layers]

"""Separates the person's own skin from the light that the fitted lamps missed, with the skin prior.

The blend's difference from the prior's mean is split into bands. Each is the sum of the person's own variation, whose
standard deviation s the prior gives, and of stray light: highlights, cast shadows, rim lights and colour bounced from
clothes. Stray light is heavy-tailed, so its variance is taken to be k a^2, where a is the band's local amplitude and k
says how exposed the place is. The Wiener filter then keeps s^2 / (s^2 + k a^2) of the band.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from ..geometry.mesh import smoothstep
from ..imaging.colour import logarithm, median
from ..imaging.kernels import exp, times
from ..imaging.noise import noise
from ..imaging.picture import sample
from . import pyramid
from .atlas import GRID
from .markings import markings
from .photos import Blend
from .prior import TO_OPPONENT, TO_RGB, SkinPrior
from .surface import Surface

# These are k on well-lit skin that faces the camera, by band from the finest. The columns are for lighter, darker, red
# against blue, and magenta against green. Pigment darkens skin and blood reddens it, where highlights lighten it.
LEAST_STRAY = np.array(
    [
        [0.005, 0.0, 0.03, 0.01],
        [0.005, 0.0, 0.05, 0.01],
        [0.006, 0.002, 0.08, 0.02],
        [0.01, 0.006, 0.1, 0.03],
        [0.03, 0.03, 0.15, 0.05],
        [0.1, 0.1, 0.2, 0.1],
    ],
    np.float32,
)
STRAY_BY_BAND = (0.1, 0.25, 0.6, 1, 1, 1)  # Stray light is smooth, so little of it reaches the fine bands.
HIGHLIGHT = 0.06  # the further k of what is both lighter and whiter (Shafer's dichromatic model)
STRAY_SHADING = 0.1  # Lightness carries the likeness, so its k is only this times the square of the hues'.
SYMMETRY = (0, 0.5, 0.9, 0.9, 0.9, 0.9)  # by band: how far agreement between the two sides rules out light
MOST_CONTRAST = np.array([4, 2, 2], np.float32)  # by channel: the person's s is at most this multiple of the prior's
WELL_SEEN, EXTRAPOLATED = 0.1, 0.3  # a negligible k; the mean weight below which a band's cell lies in a hole
BROAD_BAND, LOPSIDED_KEPT = 3, 0.2  # From this band up, only this share of a difference between the sides is kept.
SMOOTH_BAND = 2  # Finer bands than this hold wrinkles and moles.
MOST_BESIDE, LARGE_GAIN = 0.3, 0.6  # in log colour
HAIR_MARGIN = 0.4  # the share of hair in the box around a cell that makes it part of the hairline
HAIR_MARGIN_BOX, GRAIN_BOX = (13, 13), (15, 15)  # in cells
GLITTER, STRAY_GRAIN = 0.05, 0.3  # The k of the finest detail is the first, plus the second times the place's own k.
GRAIN_QUANTILE, GRAIN_RANGE = 0.4, (0.6, 2.5)
GRAIN_DRAWN = 1.7  # Drawn grain is finer than a cell, so it needs this much more contrast to show as much.
GRAIN_POWER = 0.75  # Noise looks coarser than skin does, so a coarse grain is drawn with less than its contrast.
MOTTLING_M, MOTTLING = (0.0016, 0.0035, 0.008), np.array([0.4, 0.4, 0.7], np.float32)  # by band; by channel, in s
SPARSE = np.s_[::4, ::4]  # enough cells for a median


@dataclass(frozen=True)
class Albedo:
    skin: np.ndarray  # (G, G, 3) the log colour of bare skin everywhere, without its finest detail
    gain: np.ndarray  # (G, G, 3) takes the stray light out of the blend
    bare: np.ndarray  # (G, G) how far the blend's cell is unpainted bare skin
    detail: np.ndarray  # (G, G) the share of the blend's finest detail that is the skin's own
    grain: float  # the mean absolute log lightness of that detail on the cheeks


def _filtered(
    level: int, band: np.ndarray, deviations: np.ndarray, stray: np.ndarray, best: np.ndarray, twins: np.ndarray
) -> np.ndarray:
    """Apply the Wiener filter to one band. `best` weighs the cells that show the person's own contrast."""
    scores = band / deviations
    # The prior's sitters are young and softly lit. An older face, or a harder print, has more contrast everywhere.
    contrast = np.sqrt(np.pi / 2) * (best.ravel() @ np.abs(scores).reshape(-1, 3)) / (best.sum() + 1e-9)
    scores /= contrast.clip(1, MOST_CONTRAST)
    # Faces are nearly symmetric and light seldom is, so what both sides show is less likely to be light.
    energy = scores**2
    lopsided = energy - SYMMETRY[level] * np.minimum(scores * sample(scores, twins), energy).clip(0)
    lighter, darker, *hues = LEAST_STRAY[level]
    usual = cv2.merge([np.where(band[..., 0] > 0, lighter, darker), *(np.full_like(stray, k) for k in hues)])
    noise = usual * lopsided + STRAY_BY_BAND[level] * cv2.merge([STRAY_SHADING * stray**2, stray, stray]) * energy
    noise[..., 0] += HIGHLIGHT * scores[..., 0].clip(0) * (-scores[..., 1]).clip(0)
    return band / (1 + (noise + cv2.GaussianBlur(noise, (5, 5), 0)) / 2)


def _filtered_bands(
    surface: Surface, prior: SkinPrior, bands: list[np.ndarray], known: list[np.ndarray], guides: np.ndarray
) -> list[np.ndarray]:
    """Filter every band. The channels of `guides` are the weighted k, its weight, and the best-seen cells' weight."""
    kept, twins = [], surface.atlas.twins
    for level, (band, deviations) in enumerate(zip(bands, prior.deviations)):
        guides, twins = pyramid.resized(guides, len(band)), pyramid.resized(twins, len(band)) / 2
        # What is extrapolated into a hole is no better known than what lies in stray light.
        stray = guides[..., 0] / (guides[..., 1] + 1e-3) + smoothstep(EXTRAPOLATED, 0, known[level])
        kept.append(_filtered(level, band, deviations, stray, guides[..., 2], twins))
    return kept


def _detail(fine: np.ndarray, weights: np.ndarray, best: np.ndarray, stray: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the share of the finest detail to keep, and the person's grain. `fine` is that detail's amplitude, and
    both are in units of the prior's grain. Glitter and the noise of shadows are brought down to the person's grain."""
    wide = cv2.blur(fine * weights, GRAIN_BOX) / (cv2.blur(weights, GRAIN_BOX) + 1e-3)
    grain = median(wide[SPARSE].reshape(-1, 1), best[SPARSE].ravel(), GRAIN_QUANTILE)[0] if best.any() else 1
    grain = float(np.clip(grain, *GRAIN_RANGE))
    noise = (GLITTER * wide**2 + STRAY_GRAIN * stray * cv2.blur(fine, (5, 5)) ** 2) / grain**2
    return np.minimum(1, np.sqrt((1 + 2 * GLITTER) / (1 + noise))), grain


def _mottling(surface: Surface, prior: SkinPrior, known: list[np.ndarray], *, grey: bool) -> np.ndarray:
    """Draw the fine bands from the prior where no photo shows the skin, so that it is not blank."""
    points, bands = surface.atlas.spread(surface.vertices), []
    for size, weight, deviations in zip(MOTTLING_M, known, prior.deviations):
        here = pyramid.resized(points, len(weight)) / size
        pigment, blood = noise(here), noise(here + 50)
        usual = (
            np.median(deviations[SPARSE].reshape(-1, 3), axis=0)
            * MOTTLING
            * np.array([1, not grey, not grey], np.float32)
        )
        bands.append(times(cv2.merge([-pigment, pigment, blood]) * usual, 1 - weight))
    return pyramid.collapse(bands, GRID)


def _own_colour(
    surface: Surface, bands: list[np.ndarray], kept: list[np.ndarray], weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sum the filtered bands. Also return the change in the broad lightness."""
    atlas = surface.atlas
    # The broad bands pass through the mesh, which joins them across UV seams and evens out the two sides.
    broad = atlas.gather(pyramid.collapse(kept[BROAD_BAND:], GRID))
    broad += (1 - LOPSIDED_KEPT) / 2 * (broad[surface.model.mirror] - broad)
    fine, middle = (pyramid.collapse(part, GRID) for part in (kept[:SMOOTH_BAND], kept[SMOOTH_BAND:BROAD_BAND]))
    # The filter takes out more light than shadow, so the cheeks are brought back to the tone's lightness.
    if (cheeks := surface.areas * surface.cheeks * atlas.gather(weights)).any():
        broad[:, :1] -= median(broad[:, :1] + atlas.gather(fine[..., :1] + middle[..., :1]), cheeks)
    # Each band is filtered alone, so a highlight's dark ring could outlive it. The smooth part of the result must lie
    # between the photo and the person's broad colour.
    base, shown = atlas.spread(broad), pyramid.collapse(bands[SMOOTH_BAND:], GRID)
    smooth = cv2.min(cv2.max(base + middle, cv2.min(shown, base)), cv2.max(shown, base))
    return fine + smooth, base[..., 0] - pyramid.collapse([band[..., 0] for band in bands[BROAD_BAND:]], GRID)


def separate(surface: Surface, prior: SkinPrior, blend: Blend, keep_light: bool) -> Albedo:
    atlas, cover = surface.atlas, blend.cover
    pattern = (prior.mean @ TO_OPPONENT[0])[:, None] if blend.is_monochrome else prior.mean
    expected, bare = atlas.spread(blend.tone + pattern), cover.skin * (1 - markings(blend))
    weights = (blend.trust * bare**2) ** 2
    residual = cv2.transform(logarithm(blend.colours) - expected, TO_OPPONENT)
    bands, known = pyramid.decompose(residual, weights)
    seen = pyramid.collapse(bands, GRID)
    best = weights * atlas.shares(surface.bare) / (WELL_SEEN + blend.stray_light) ** 2
    lightness, warmth, _ = cv2.split(cv2.absdiff(residual, seen))
    detail, grain = _detail(np.maximum(lightness, warmth / 2) / prior.grain, weights, best, blend.stray_light)

    if keep_light:
        own, gain, detail = seen, np.zeros_like(seen), np.ones_like(detail)
    else:
        kept = _filtered_bands(surface, prior, bands, known, cv2.merge([blend.stray_light * weights, weights, best]))
        own, beside = _own_colour(surface, bands, kept, weights)
        # Hair thins out beyond its label, and must not be lightened into skin there.
        hair = smoothstep(0, HAIR_MARGIN, cv2.stackBlur(cover.hair + cover.beard + cover.brows / 2, HAIR_MARGIN_BOX))
        own[..., 0] -= hair * blend.trust * (own[..., 0] - seen[..., 0]).clip(0)
        # Brows and lips follow only the broad light beside them. Skin shows through brows, so they take its hue too.
        gain = times(own - seen, bare)
        gain[..., 0] += beside.clip(-MOST_BESIDE, MOST_BESIDE) * (cover.brows + cover.lips)
        gain[..., 1:] += times((own - seen)[..., 1:].clip(-MOST_BESIDE, MOST_BESIDE), cover.brows)
        # A pixel that needs a large gain was too dark or too bright to hold any detail.
        detail /= 1 + ((gain * gain) @ np.full(3, LARGE_GAIN**-2, np.float32)) ** 2

    skin = expected + cv2.transform(own + _mottling(surface, prior, known, grey=blend.is_monochrome), TO_RGB)
    usual = float(median(atlas.gather(prior.grain)[:, None], surface.areas * surface.cheeks)[0])
    drawn = GRAIN_DRAWN * grain**GRAIN_POWER * usual
    return Albedo(skin, exp(cv2.transform(gain, TO_RGB)), bare, 1 - (1 - detail) * bare, drawn)

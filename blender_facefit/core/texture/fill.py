"""Inpaints the parts of the texture that no photo shows on either side of the head."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..geometry.mesh import smoothstep
from ..geometry.smoothing import FAR_M, NEAR_M
from ..imaging.colour import logarithm, median
from ..imaging.kernels import exp, times
from ..imaging.lighting import LUMINANCE
from ..imaging.noise import noise
from ..imaging.picture import sample
from ..model.morphable import Part
from ..values.observation import Label
from .albedo import Albedo
from .atlas import GRID
from .belonging import stray_strands
from .layer import gathered
from .photos import Blend
from .prior import SkinPrior
from .shot import PIXEL_M, Shot
from .surface import Surface

LININGS = {Part.SOCKET: (0.66, 0.4, 0.37), Part.MOUTH: (0.52, 0.24, 0.24), Part.TONGUE: (0.66, 0.35, 0.35)}
PLAIN_CONTRAST = 0.01  # in log colour
DETAIL_BOX = (9, 9)  # Anything finer than this box, in a shot's pixels, is detail.
DENSE_STUBBLE, STUBBLE_GRAIN = (0.1, 0.9), 0.08  # a range of log brightness below the skin's; contrast per unit of it
FAINT_STUBBLE = (0.08, 0.25)  # Stubble is painted in as it comes to be this much darker than the skin.
GLOSSY_QUANTILE, BROW_QUANTILE = 0.5, 0.25  # Sheen brightens hair and lips, and skin shows through brows.
LEAST_PATCH_M2, WELL_SEEN_M2, LEAST_CELLS = 1e-4, 0.003, 150
BROWN, GREY_TONE = np.log([0.24, 0.19, 0.155]), 0.05  # in log colour
HAIRLINE = (0.2, 0.9)  # A synthesised hairline fades in over this range of hair coverage.
HAIR_STANDS_M = 0.009  # the hair's height above the skull
COVERED = (0.1, 0.4)  # As hair covers this much of a zone's visible part, it comes to cover the unseen part too.
BESIDE_SEEN = 0.2  # Where this much of the surroundings is seen, they and the zone have an equal say in the coverage.
RAGGED, RAGGED_M = 0.05, 0.0008  # the noise in the coverage at a hairline, and its scale
LIP_REDNESS, LIP_DOUBT = (-0.1, 0.1), 0.02  # The reddest lip nearby counts, since the label takes in some skin.
BROW_EDGE = (0.3, 0.8)  # A guessed brow fades in over this range of the prior's probability.
BROW_RISES, BROW_RISE_SCALE = np.arange(-7, 8, dtype=np.float32), 12  # in the brow map's pixels, which are millimetres
BROW_DENSITY, BROW_CONTRAST, BROW_DARKER = 0.8, 0.12, 0.25  # The last two are in log colour.


@dataclass(frozen=True)
class Fill:
    colours: np.ndarray  # (G, G, 3)
    contrast: np.ndarray  # (G, G) of the fine detail, in log colour
    hair: np.ndarray  # (V,) from 0 to 1
    combed: np.ndarray  # (G, G) how far the fine detail runs in strands
    brows: np.ndarray  # (G, G) the cover of the brows that were guessed


def straightness(surface: Surface, shots: Sequence[Shot]) -> float:
    """Return 0 for cropped or tightly curled hair and 1 for hair in strands, from the structure tensor's coherence."""
    total = weight = 1e-9
    for shot in shots:
        crown = (surface.crown * shot.facing.clip(0))[surface.model.triangles[shot.raster.triangles, 0]]
        x, y = (cv2.Sobel(logarithm(shot.image[..., 1]), -1, *order) for order in ((1, 0), (0, 1)))
        tensor = cv2.blur(cv2.merge([x * x - y * y, 2 * x * y, x * x + y * y + 1e-3]), (11, 11))
        a, b, energy = tensor.reshape(-1, 3)[shot.raster.pixels].T
        total, weight = total + crown @ (np.hypot(a, b) / energy), weight + crown.sum()
    return float(smoothstep(0.38, 0.58, np.array(total / weight)))


def _labelled_colour(
    blend: Blend, label: Label, quantile: float, edge: int = 5, lightest: float = np.inf
) -> np.ndarray | None:
    """Return (4,), the log colour and fine contrast of all pixels with this label, eroded by a box of `edge` pixels.
    Pixels off the mesh count too, because in a front view nearly all hair is too oblique to be projected."""
    found = [np.zeros((0, 4), np.float32)]
    for layer, exposure in blend.in_colour():
        image, within = layer.shot.image, cv2.erode(layer.shot.shows(label).view(np.uint8), np.ones((edge, edge))) > 0
        grey = logarithm(image @ LUMINANCE)
        detail = cv2.blur(np.abs(grey - cv2.blur(grey, DETAIL_BOX)), DETAIL_BOX)
        found.append(np.c_[logarithm(cv2.blur(image, (5, 5))[within] * exposure), detail[within]])
    values = np.concatenate(found)
    values = values[values[:, :3] @ LUMINANCE < lightest]
    if len(values) * PIXEL_M**2 < LEAST_PATCH_M2:
        return None
    # Skin shows through hair and bounces light onto it, so the half of the pixels least like skin is used.
    unlike = np.ptp(np.ascontiguousarray(values.T[:3]) - blend.tone[:, None], axis=0)
    return np.quantile(values[unlike >= np.median(unlike)][::2], quantile, axis=0)


def hair_colour(blend: Blend) -> np.ndarray | None:
    """Return (4,), the hair's log colour and contrast. If no hair shows, as under a hat, guess from the brows."""
    hair = _labelled_colour(blend, Label.HAIR, GLOSSY_QUANTILE)
    if hair is None and (hair := _labelled_colour(blend, Label.BROWS, BROW_QUANTILE, edge=1)) is not None:
        # Skin shows through brows and tints them, so they give only the brightness.
        warmth = np.ptp(blend.tone) > GREY_TONE
        hair[:3] = hair[:3] @ LUMINANCE + warmth * (BROWN - BROWN @ LUMINANCE)
    return hair


def stubble_colour(blend: Blend) -> np.ndarray:
    """Return (4,), the stubble's log colour and contrast. Pixels lighter than the skin are glare and are ignored."""
    hair = _labelled_colour(blend, Label.HAIR, GLOSSY_QUANTILE, edge=3, lightest=blend.tone @ LUMINANCE)
    if hair is None:
        return np.r_[blend.tone, 0]
    # The scalp shows through all but dark stubble and gives it its hue.
    darker = (blend.tone - hair[:3]) @ LUMINANCE
    own = smoothstep(*DENSE_STUBBLE, darker)
    return np.r_[own * hair[:3] + (1 - own) * (blend.tone - darker), min(hair[3], STUBBLE_GRAIN * darker)]


def _coverage(surface: Surface, blend: Blend, label: Label, zone: np.ndarray, usual: float) -> np.ndarray:
    """Return (V,), the coverage by hair or beard. The segmentation is usable at grazing angles where colours smear.
    Unseen vertices take it from nearby, and further off from the mean coverage of the visible part of `zone`."""
    votes = np.zeros((len(surface.vertices), 2), np.float32)
    lift = HAIR_STANDS_M * surface.hairy[:, None] * surface.normals
    for shot in (layer.shot for layer in blend.layers):
        covered = shot.shows(label) & ~stray_strands(shot) if label == Label.HAIR else shot.shows(label)
        maps = np.dstack([covered, shot.shows(label, Label.SKIN, Label.NECK, Label.LIPS)]).astype(np.float32)
        places = surface.atlas.spread(shot.camera.project(shot.vertices + lift))
        votes += surface.atlas.gather(sample(maps, places)) * smoothstep(0, 0.2, shot.facing)[:, None]
    votes += (1 - votes[:, 1:].clip(0, 1)) * votes[surface.model.mirror]
    share, known = votes[:, 0] / (votes[:, 1] + 1e-6), votes[:, 1].clip(0, 1) * surface.skin
    weights = surface.areas * zone * known
    overall = (weights @ share + LEAST_PATCH_M2 * usual) / (weights.sum() + LEAST_PATCH_M2)
    goal = zone * smoothstep(*COVERED, overall)
    near = surface.average((share - goal)[:, None], known, FAR_M, BESIDE_SEEN)[:, 0]
    guess = surface.blur(surface.blur(goal + near, NEAR_M), NEAR_M)
    return surface.blur(guess + known * (share - guess), NEAR_M)


def _extended(surface: Surface, logs: np.ndarray, weights: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Return (V, 3) log colours that continue the weighted cells nearby, and fade to `usual` further off."""
    seen, known = gathered(surface, logs, weights)
    return usual + surface.average(seen - usual, known, FAR_M, 0.1)


def _brows(prior: SkinPrior, blend: Blend) -> np.ndarray:
    """Return the (G, G) cover of the usual brows, moved up or down onto what shows of the person's own, and off skin
    that is seen to be bare."""
    places, evidence = prior.brow_places[::2, ::2], (blend.trust * (blend.cover.brows - blend.cover.skin))[::2, ::2]
    near = ((places > 0) & (places < prior.brows.shape[::-1])).all(-1)
    rises = np.c_[0 * BROW_RISES, BROW_RISES]
    covers = np.array([sample(prior.brows, places[near] - rise, cv2.BORDER_CONSTANT) for rise in rises])
    scores = covers @ evidence[near] / (covers.sum(1) + 1e-6) - (BROW_RISES / BROW_RISE_SCALE) ** 2
    return smoothstep(*BROW_EDGE, sample(prior.brows, prior.brow_places - rises[scores.argmax()], cv2.BORDER_CONSTANT))


def _linings(surface: Surface, tone: np.ndarray) -> np.ndarray:
    """Return the (V, 3) log colours of the eye sockets and the inside of the mouth."""
    colours = np.zeros_like(surface.vertices)
    for part, colour in LININGS.items():
        colours[surface.model.parts == part] = np.log(colour) + 0.5 * min(0, float(tone @ LUMINANCE) + 0.45)
    return colours


def make_fill(
    surface: Surface, prior: SkinPrior, blend: Blend, albedo: Albedo, hair: np.ndarray | None, *, cropped: bool
) -> Fill:
    """Lay the linings, lips, brows, beard and hair over the bare skin. `hair` is its log colour and contrast."""
    model, atlas, tone = surface.model, surface.atlas, blend.tone
    seen, roots = logarithm(blend.colours * albedo.gain), exp(albedo.skin / 2)
    contrast, covered = np.full((GRID, GRID), albedo.grain, np.float32), np.zeros(len(surface.vertices), np.float32)

    def lay(logs: np.ndarray, cover: np.ndarray, grain: float) -> None:
        # Colours are mixed as square roots. In log space, black hair's faint tint would stain the skin beside it; with
        # no transform, skin would swamp the hair.
        roots[:] += times(atlas.spread(np.exp(logs / 2)) - roots, cover)
        contrast[:] += cover * (grain - contrast)

    def colour_of(cover: np.ndarray, quantile: float, usual: np.ndarray) -> np.ndarray:
        found = seen[cover * blend.trust > 0.7]
        return np.quantile(found, quantile, axis=0) if len(found) > LEAST_CELLS else usual

    lined = np.isin(model.parts, list(LININGS))
    lay(np.where(lined[:, None], _linings(surface, tone), tone), atlas.shares(lined), PLAIN_CONTRAST)
    # A smile rolls much of the lips out of sight, so their own colour is extended into the mouth.
    usual = colour_of(
        blend.cover.lips, GLOSSY_QUANTILE, tone + (prior.lips @ LUMINANCE if blend.is_monochrome else prior.lips)
    )
    inner = np.maximum(model.regions["lips"], np.maximum(model.parts == Part.MOUTH, surface.rims) * surface.near_lips)
    shown, known = gathered(surface, seen, (blend.trust * blend.cover.lips) ** 2)
    redness = smoothstep(*LIP_REDNESS, (shown - usual) @ [1, -1, 0])
    lips = usual + surface.average(shown - usual, known * redness, NEAR_M, LIP_DOUBT)
    lay(lips, atlas.shares(smoothstep(0.2, 0.7, inner)), albedo.grain)

    brows = _brows(prior, blend)
    usual = np.minimum((tone + (BROWN if hair is None else hair[:3])) / 2, tone - BROW_DARKER)
    usual = colour_of(blend.cover.brows, BROW_QUANTILE, usual)
    lay(np.tile(usual, (len(inner), 1)), BROW_DENSITY * brows, BROW_CONTRAST)

    ragged = RAGGED * noise(atlas.spread(surface.vertices * np.array([1, 0.4, 1], np.float32) / RAGGED_M))
    if (beard := _labelled_colour(blend, Label.BEARD, GLOSSY_QUANTILE)) is not None:
        covered = _coverage(surface, blend, Label.BEARD, surface.jaw, 0) * surface.jaw
        logs = _extended(surface, seen, blend.trust * blend.cover.beard, beard[:3])
        lay(logs, smoothstep(*HAIRLINE, atlas.spread(covered) + ragged), beard[3])
    if hair is not None:
        # Even a balding head has hair at the back, unless the photos show no hair at all.
        at_back = surface.hairy * surface.back * any(layer.shot.shows(Label.HAIR).any() for layer in blend.layers)
        scalp = np.maximum(_coverage(surface, blend, Label.HAIR, surface.hairy, 1) * (1 - surface.hairless), at_back)
        # If enough hair was projected, its colour is preferred, because it has been delit.
        projected, known = gathered(surface, seen, blend.trust * blend.cover.hair)
        lying = surface.areas * known * surface.crown
        usual = median(projected, lying) if lying.sum() > WELL_SEEN_M2 else hair[:3]
        logs = _extended(surface, seen, blend.trust * blend.cover.hair, usual)
        # Stubble that is hardly darker than the skin would draw a hairline on a bald head.
        density = smoothstep(*FAINT_STUBBLE, (tone - hair[:3]) @ LUMINANCE) if cropped else 1
        lay(logs, density * smoothstep(*HAIRLINE, atlas.spread(scalp) + ragged), hair[3])
        covered = np.maximum(covered, density * smoothstep(*HAIRLINE, scalp))
    # Where the photos show the cell, only its finest detail can be missing.
    roots += times(exp(albedo.skin / 2) - roots, blend.trust * albedo.bare * (1 - atlas.shares(inner)))
    combed = np.maximum(atlas.shares(covered) * straightness(surface, [layer.shot for layer in blend.layers]), brows)
    return Fill(roots**2, contrast, covered.clip(0, 1), combed, brows)

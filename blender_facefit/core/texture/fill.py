"""Inpaints the parts of the texture that no photo shows on either side of the head."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..geometry.mesh import smoothstep
from ..geometry.smoothing import FAR_M, NEAR_M
from ..imaging.colour import logarithm, median
from ..imaging.lighting import LUMINANCE, to_srgb
from ..imaging.picture import sample
from ..model.morphable import Part
from ..values.landmarks import INNER_LIPS
from ..values.observation import Label
from .layer import gathered
from .photos import Blend
from .shot import PIXEL_M, Shot
from .surface import Surface

LININGS = {Part.SOCKET: (0.66, 0.4, 0.37), Part.MOUTH: (0.52, 0.24, 0.24), Part.TONGUE: (0.66, 0.35, 0.35)}
PLAIN_CONTRAST, SKIN_GRAIN = 0.01, 0.7  # the default log contrast; the fraction of the cheeks' contrast that is grain
DETAIL_BOX = (9, 9)  # Anything finer than this box, in atlas cells or a shot's pixels, is detail.
DENSE_STUBBLE, STUBBLE_GRAIN = (0.1, 0.9), 0.08  # a range of log brightness below the skin's; contrast per unit of it
GLOSSY_QUANTILE, BROW_QUANTILE = 0.5, 0.25  # Sheen brightens hair and lips, and skin shows through brows.
LEAST_PATCH_M2, WELL_SEEN_M2 = 1e-4, 0.003
BROWN, GREY_TONE = np.log([0.24, 0.19, 0.155]), 0.05  # in log colour
HAIRLINE = (0.25, 0.75)  # A synthesised hairline fades in over this range of hair coverage.
HAIR_STANDS_M = 0.009  # the hair's height above the skull
COVERED = (0.1, 0.4)  # As hair covers this much of a zone's visible part, it comes to cover the unseen part too.
NEAR_SEEN, NEAR_HAIR = (
    (0.02, 0.3),
    (0.4, 0.1),
)  # Over these ranges of nearby seen area and nearby hair, colours come to diffuse further.
KNOWN_M, UNSEEN_M, BESIDE_SEEN_M, LINING_M = 0.0005, 0.004, 0.009, 0.002  # diffusion lengths


@dataclass(frozen=True)
class Fill:
    colours: np.ndarray  # (G, G, 3)
    contrast: np.ndarray  # (V,) of the fine detail, in log colour
    hair: np.ndarray  # (V,) from 0 to 1
    straightness: float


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
        bare = shot.shows(Label.SKIN, Label.NECK, Label.LIPS)
        maps = np.dstack([shot.shows(label), shot.shows(label) | bare]).astype(np.float32)
        places = surface.atlas.spread(shot.camera.project(shot.vertices + lift))
        votes += surface.atlas.gather(sample(maps, places)) * smoothstep(0, 0.2, shot.facing)[:, None]
    share, known = votes[:, 0] / (votes[:, 1] + 1e-6), votes[:, 1].clip(0, 1) * surface.skin
    weights = surface.areas * zone * known
    overall = (weights @ share + LEAST_PATCH_M2 * usual) / (weights.sum() + LEAST_PATCH_M2)
    goal = zone * smoothstep(*COVERED, overall)
    return surface.relax((goal + known * (share - goal))[:, None], UNSEEN_M + (1 - known) * BESIDE_SEEN_M)[:, 0]


def expected_colours(surface: Surface, albedo: np.ndarray) -> np.ndarray:
    """Return (V, 3), the log of the fitted skin albedo, extended smoothly into the mouth and the eye sockets."""
    logs = logarithm(to_srgb(albedo) / np.float32(255))
    usual = median(logs, surface.areas * surface.skin)
    return usual + surface.average(logs - usual, surface.skin, NEAR_M, 1e-4)


def make_fill(
    surface: Surface,
    blend: Blend,
    hair: np.ndarray | None,
    expected: np.ndarray,
    colours: np.ndarray,
    trust: np.ndarray,
) -> Fill:
    """Extend the (G, G, 3) `colours` outwards from where they are trusted. Further off they fade to the `hair` colour
    on the scalp, and to the `expected` log colours elsewhere."""
    tone, shots = blend.tone, [layer.shot for layer in blend.layers]
    model, grey = surface.model, logarithm(colours @ LUMINANCE)
    detail = np.abs(grey - cv2.blur(grey * trust, DETAIL_BOX) / (cv2.blur(trust, DETAIL_BOX) + 1e-6))
    # The fourth channel is the contrast of the fine detail, which is diffused like a colour.
    seen, known = gathered(surface, np.dstack([logarithm(colours), detail.clip(0, 0.2)]), trust)
    cheeks = surface.areas * surface.bare * known
    grain = np.full(len(seen), SKIN_GRAIN * median(seen, cheeks)[3] if cheeks.any() else PLAIN_CONTRAST)
    expected, goals = np.c_[expected, grain], np.zeros_like(seen)
    covers = np.zeros((2, len(seen)), np.float32)
    if hair is not None:
        # If enough hair was projected, its colour is preferred, because it has been delit.
        lying = surface.areas * known * surface.crown * surface.atlas.gather(blend.share(Label.HAIR))
        hair = np.r_[median(seen, lying)[:3], hair[3]] if lying.sum() > WELL_SEEN_M2 else hair
        # Even a balding head has hair at the back, unless the photos show no hair at all.
        covers[0] = _coverage(surface, blend, Label.HAIR, surface.hairy, 1) * (1 - surface.hairless)
        covers[0] = smoothstep(*HAIRLINE, covers[0])
        covers[0] = np.maximum(
            covers[0], surface.hairy * surface.back * (_labelled_colour(blend, Label.HAIR, 0.5) is not None)
        )
        goals += covers[0, :, None] * (hair - expected)
    if (beard := _labelled_colour(blend, Label.BEARD, GLOSSY_QUANTILE)) is not None:
        covers[1] = _coverage(surface, blend, Label.BEARD, surface.jaw, 0) * surface.jaw
        goals += covers[1, :, None] * (beard - expected - goals)
    seen[:, 3] += (grain - seen[:, 3]) * (1 - covers.max(0))
    clear_of_hair = smoothstep(*NEAR_HAIR, surface.blur(covers.max(0), FAR_M))
    reach = UNSEEN_M + BESIDE_SEEN_M * smoothstep(*NEAR_SEEN, surface.blur(known, FAR_M)) * clear_of_hair
    reach += BESIDE_SEEN_M * surface.back * covers[0]
    # An ear that is hidden by hair must still get the skin's colour.
    covered = surface.auricles * smoothstep(0.3, 0.1, surface.average(known[:, None], surface.auricles, FAR_M)[:, 0])
    reach += smoothstep(0.025, 0.01, surface.from_ears) * surface.hairy * (UNSEEN_M - reach)
    reach += covered * (LINING_M - reach)
    depth = surface.marks[INNER_LIPS, 2].max() - surface.vertices[:, 2]
    for part, colour in LININGS.items():
        rows = model.parts == part
        shade = 0.5 * min(0, float(tone @ LUMINANCE) + 0.45) - (part != Part.SOCKET) * smoothstep(0.01, 0.07, depth)
        goals[rows, :3], reach[rows] = np.log(colour) + shade[rows, None] - expected[rows, :3], LINING_M
    # A smile rolls much of the lips out of sight, so their own colour is extended into the mouth.
    if (lips := _labelled_colour(blend, Label.LIPS, GLOSSY_QUANTILE)) is not None:
        inner = np.maximum(model.regions["lips"], (model.parts == Part.MOUTH) * surface.near_lips)
        goals[:, :3] += inner[:, None] * (lips[:3] - expected[:, :3] - goals[:, :3])
    pull, hold = (1 / reach**2)[:, None], (known**3 / KNOWN_M**2)[:, None]
    # Colours are mixed as square roots. In log space, black hair's faint tint would stain the skin beside it; with no
    # transform, skin would swamp the hair.
    roots = (pull * np.exp(goals / 2) + hold * np.exp((seen - expected) / 2)) / (pull + hold)
    field = expected + 2 * np.log(surface.relax(roots, (pull + hold)[:, 0] ** -0.5))
    return Fill(
        np.exp(surface.atlas.spread(field[:, :3])), field[:, 3], covers.max(0).clip(0, 1), straightness(surface, shots)
    )

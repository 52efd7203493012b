"""Colours for what no photo shows, on either side of the head."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..geometry.mesh import smoothstep
from ..imaging.lighting import LUMINANCE, to_srgb
from ..imaging.picture import sample
from ..model.morphable import Part
from ..values.landmarks import INNER_LIPS
from .colour import like_skin, logarithm, median
from .layer import gathered
from .photos import Blend
from .shot import Shot
from .smoothing import FAR_M, NEAR_M
from .surface import Surface

LININGS = {Part.SOCKET: (0.66, 0.4, 0.37), Part.MOUTH: (0.6, 0.29, 0.28), Part.TONGUE: (0.66, 0.35, 0.35)}
PLAIN_CONTRAST = 0.01
KNOWN_M, UNSEEN_M, BESIDE_SEEN_M, LINING_M = 0.0005, 0.004, 0.009, 0.002  # how far a colour spreads in each


@dataclass(frozen=True)
class Fill:
    colours: np.ndarray  # (G, G, 3)
    contrast: np.ndarray  # (V,) of the fine detail, in log colour
    hair: np.ndarray  # (V,) from 0 to 1
    straightness: float


def straightness(surface: Surface, shots: Sequence[Shot]) -> float:
    """0 for cropped or tightly curled hair, and 1 for hair that lies in strands."""
    total = weight = 1e-9
    for shot in shots:
        crown = (surface.crown * shot.facing.clip(0))[surface.model.triangles[shot.raster.triangles, 0]]
        x, y = (cv2.Sobel(logarithm(shot.image[..., 1]), -1, *order) for order in ((1, 0), (0, 1)))
        tensor = cv2.blur(cv2.merge([x * x - y * y, 2 * x * y, x * x + y * y + 1e-3]), (11, 11))
        a, b, energy = tensor.reshape(-1, 3)[shot.raster.pixels].T
        total, weight = total + crown @ (np.hypot(a, b) / energy), weight + crown.sum()
    return float(smoothstep(0.38, 0.58, np.array(total / weight)))


def hair_colour(surface: Surface, blend: Blend) -> np.ndarray | None:
    """(3,) log colour. Hair too oblique to be projected counts too: from the front, that is nearly all of it."""
    logs, weights, rows = [], [], np.flatnonzero(surface.crown)[:30000]
    for layer, exposure in zip(blend.layers, blend.exposures):
        shot = layer.shot
        pixels, facing = shot.camera.project(shot.vertices[rows]), shot.facing[rows]
        shown = sample(layer.shown, pixels, cv2.BORDER_CONSTANT) * smoothstep(-0.1, 0.1, facing) * (0.3 + facing)
        logs.append(logarithm(sample(cv2.blur(shot.image, (5, 5)), pixels) * exposure))
        weights.append(shown * (surface.areas * surface.crown)[rows])
    return median(np.concatenate(logs), np.concatenate(weights), 0.4) if np.sum(weights) > 1e-5 else None


def expected_colours(surface: Surface, albedo: np.ndarray) -> np.ndarray:
    """(V, 3) the log colours of the fitted head's skin, carried on smoothly into the mouth and the sockets."""
    logs = logarithm(to_srgb(albedo) / np.float32(255))
    usual = median(logs, surface.areas * surface.skin)
    return usual + surface.average(logs - usual, surface.skin, NEAR_M, 1e-4)


def make_fill(surface: Surface, blend: Blend, expected: np.ndarray, colours: np.ndarray, trust: np.ndarray) -> Fill:
    """Continue the (G, G, 3) `colours` from where they are trusted. Further off they fade to the person's hair on the
    scalp, and to the `expected` log colours elsewhere."""
    tone, shots = blend.tone, [layer.shot for layer in blend.layers]
    model, grey = surface.model, logarithm(colours @ LUMINANCE)
    detail = np.abs(grey - cv2.blur(grey * trust, (9, 9)) / (cv2.blur(trust, (9, 9)) + 1e-6))
    # The fourth column is the contrast of the fine detail, which is continued like a colour.
    seen, known = gathered(surface, np.dstack([logarithm(colours), detail.clip(0, 0.2)]), trust)
    cheeks, crown = surface.areas * surface.bare * known, surface.areas * surface.crown * known
    grain = np.full(len(seen), 0.7 * median(seen, cheeks)[3] if cheeks.any() else PLAIN_CONTRAST)
    hair = median(seen, crown, 0.4) if crown.sum() > 1e-5 else np.r_[tone, grain[0]]
    # With little of the scalp projected, that little is mostly forehead.
    if (glimpsed := hair_colour(surface, blend)) is not None:
        scant = smoothstep(0.4, 0.15, crown.sum() / (surface.areas @ surface.crown))
        hair[:3] += scant * (glimpsed - hair[:3])
    seen[:, 3] += (grain - seen[:, 3]) * (1 - np.maximum.reduce([surface.jaw, surface.jowls, surface.hairy]))
    expected = np.c_[expected, grain]

    goals = surface.hairy[:, None] * (hair - expected)
    # The unseen part of the lower face has the same beard, or none, as the part that shows.
    if (jowls := surface.areas * surface.jowls * surface.jaw * known).sum() > 1e-4:
        goals += (surface.jowls * surface.jaw)[:, None] * (median(seen, jowls) - median(expected, jowls))
    reach = UNSEEN_M + BESIDE_SEEN_M * smoothstep(0.02, 0.3, surface.blur(known, FAR_M))
    # An ear under hair is still skin.
    covered = surface.auricles * smoothstep(0.3, 0.1, surface.average(known[:, None], surface.auricles, FAR_M)[:, 0])
    reach += smoothstep(0.025, 0.01, surface.from_ears) * surface.hairy * (UNSEEN_M - reach)
    reach += covered * (LINING_M - reach)
    depth = surface.marks[INNER_LIPS, 2].max() - surface.vertices[:, 2]
    for part, colour in LININGS.items():
        rows = model.parts == part
        shade = 0.5 * min(0, float(tone @ LUMINANCE) + 0.45) - (part != Part.SOCKET) * smoothstep(0.01, 0.07, depth)
        goals[rows, :3], reach[rows] = np.log(colour) + shade[rows, None] - expected[rows, :3], LINING_M
    pull, hold = (1 / reach**2)[:, None], (known**3 / KNOWN_M**2)[:, None]
    # Mixed as logarithms, black hair's faint tint would stain the skin beside it; mixed as they are, skin would
    # swamp the hair. Square roots do neither.
    roots = (pull * np.exp(goals / 2) + hold * np.exp((seen - expected) / 2)) / (pull + hold)
    field = expected + 2 * np.log(surface.relax(roots, (pull + hold)[:, 0] ** -0.5))
    # Skin-coloured scalp is a high forehead or a bald crown.
    is_hair = surface.hairy * np.maximum(1 - like_skin(field[:, :3], tone, 0.25), smoothstep(0.03, 0.06, field[:, 3]))
    return Fill(np.exp(surface.atlas.spread(field[:, :3])), field[:, 3], is_hair, straightness(surface, shots))

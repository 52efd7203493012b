"""Colours for what no photo shows, on either side of the head."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from ..lighting import LUMINANCE, to_srgb
from ..mesh import smoothstep
from ..model.morphable import Part
from .colour import logarithm, median
from .layer import gathered
from .surface import NEAR_M, Surface

LININGS = {Part.SOCKET: (0.66, 0.4, 0.37), Part.MOUTH: (0.6, 0.29, 0.28), Part.TONGUE: (0.66, 0.35, 0.35)}
KNOWN_M, SKIN_M, HAIR_M, LINING_M = 0.0005, 0.012, 0.02, 0.002  # how far a colour spreads in each


@dataclass(frozen=True)
class Fill:
    colours: np.ndarray  # (G, G, 3)
    hair: np.ndarray  # (V,) from 0 to 1
    hair_contrast: float  # of the log colour


def expected_colours(surface: Surface, albedo: np.ndarray) -> np.ndarray:
    """(V, 3) the log colours of the fitted head."""
    return logarithm(to_srgb(albedo) / np.float32(255))


def make_fill(surface: Surface, expected: np.ndarray, tone: np.ndarray, blend: np.ndarray, trust: np.ndarray) -> Fill:
    """Continue the (G, G, 3) `blend` from where it is trusted. Further off it fades to the person's hair on the scalp,
    and to the `expected` log colours elsewhere."""
    model, atlas = surface.model, surface.atlas
    logs, known = gathered(surface, logarithm(blend), trust)
    scalp = model.regions["scalp"]
    crown = surface.areas * known * scalp * (0.02 + smoothstep(0.01, 0.04, surface.from_face))
    hair, contrast = tone, 0.0
    if crown.sum() > 1e-5:
        hair = median(logs, crown, 0.45)
        grey = logarithm(blend @ LUMINANCE)
        detail = gathered(surface, np.abs(grey - cv2.GaussianBlur(grey, (0, 0), 3))[..., None], trust)[0]
        contrast = float(median(detail, crown)[0])

    hairy = smoothstep(0.1, 0.9, surface.blur(scalp, NEAR_M)) * (1 - model.regions["ears"])
    goals, reach = hairy[:, None] * (hair - expected), SKIN_M + (HAIR_M - SKIN_M) * hairy
    depth = surface.marks[13, 2] - surface.vertices[:, 2]
    for part, colour in LININGS.items():
        rows = model.parts == part
        shade = 0.5 * min(0, float(tone @ LUMINANCE) + 0.45) - (part != Part.SOCKET) * smoothstep(0.01, 0.07, depth)
        goals[rows], reach[rows] = np.log(colour) + shade[rows, None] - expected[rows], LINING_M
    pull, hold = (1 / reach**2)[:, None], (known**3 / KNOWN_M**2)[:, None]
    field = surface.relax((pull * goals + hold * (logs - expected)) / (pull + hold), (pull + hold)[:, 0] ** -0.5)
    # Far from the hair's colour, the scalp is a high forehead or a temple.
    apart = np.abs((field + expected - hair) @ LUMINANCE)
    return Fill(np.exp(atlas.spread(field + expected)), hairy * smoothstep(0.6, 0.2, apart), contrast)

"""Finds face paint, tattoos and birthmarks, whose colours the skin prior would take for stray light."""

from __future__ import annotations

import cv2
import numpy as np

from ..geometry.mesh import smoothstep
from ..imaging.colour import logarithm, unpainted
from ..imaging.lighting import LUMINANCE
from . import pyramid
from .atlas import GRID
from .photos import Blend
from .prior import TO_OPPONENT

PAINT_STRAY = (0.6, 0.25)  # A colour that no skin has is believed to be paint as the stray light falls over this range.
PAINT_HUE, MAGENTA = (0.2, 0.35), (0.06, 0.1)  # ranges of distance from the hues of skin: any, and towards magenta
PAINTED_FACE = (0.12, 0.25)  # As odd hues cover this much of the well-seen skin, they are all believed.
NOISY_HUE = 0.12  # This is added to the colours before their hue is judged, since that of a dark pixel is noise.
LIP_MARGIN_BOX = (11, 11)  # The lips' red reaches this many cells past their label.
DARKER = (-0.03, -0.12)  # Blood darkens the skin, so a birthmark is believed over this range of log lightness.


def markings(blend: Blend) -> np.ndarray:
    """Return a soft (G, G) mask of the markings."""
    skin = blend.trust * blend.cover.skin * (1 - cv2.dilate(blend.cover.lips, np.ones(LIP_MARGIN_BOX, np.uint8)))
    small, skin, stray = (pyramid.resized(each, GRID // 2) for each in (blend.colours, skin, blend.stray_light))
    small, tone = logarithm(small + NOISY_HUE), logarithm(np.exp(blend.tone) + NOISY_HUE)
    # A highlight takes the skin's hue towards white, and a shadow deepens it. Paint and blood take it elsewhere.
    hues, own = small @ TO_OPPONENT[1:].T, TO_OPPONENT[1:] @ tone
    saturation = (hues[..., 0] / (abs(own[0]) + 0.01)).clip(0)
    off_line = np.abs(hues[..., 1] - saturation * own[1]) / saturation.clip(1) ** 2
    sure = skin * smoothstep(*PAINT_STRAY, stray)
    off_line *= (1 + smoothstep(*DARKER, (small - tone) @ LUMINANCE)) / 2
    vivid = sure * np.maximum(smoothstep(*MAGENTA, off_line), smoothstep(*PAINT_HUE, -hues[..., 0]))
    painted = smoothstep(*PAINTED_FACE, ((1 - unpainted(small, tone)) * sure).sum() / (sure.sum() + 1e-6))
    odd = np.maximum(1 - unpainted(small, tone), smoothstep(*PAINT_HUE, cv2.magnitude(*cv2.split(hues - own))))
    return pyramid.resized(cv2.dilate(np.maximum(vivid, painted * odd * skin), np.ones((3, 3))), GRID)

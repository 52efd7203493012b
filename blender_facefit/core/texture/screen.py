"""Lowers the trust in texels that the segmentation missed, such as teeth on the lips or what only one photo shows."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from ..geometry.mesh import smoothstep
from ..geometry.smoothing import NEAR_M
from ..imaging.kernels import exp
from ..imaging.lighting import LUMINANCE
from ..system.parallel import each
from ..values.observation import Label
from .layer import Layer
from .surface import Surface

DISAGREEMENT = 0.2  # the log colour difference at which two photos disagree
MIRROR_VOTE = 0.4
RIM_TEXELS = 5  # the margin around an outlier
# Each pair below is the range of a smoothstep.
A_VOTE, A_WITNESS = (0.2, 0.6), (0.3, 0.8)  # the trust that a photo needs to vote, and to replace another
BEATEN, WIDELY_BEATEN = (0.8, 0.55), (0.25, 0.55)  # support against the best photo's; the share of the surroundings
SLANT = (0.8, 0.6)  # cosines with the view
PALE, BRIGHT = (0.6, 0.35), (-0.25, -0.1)  # warmth as a share of the skin's; log brightness against the skin's


def clear_rims(surface: Surface, layer: Layer, tone: np.ndarray) -> Layer:
    """Distrust white beside the eyes and the lips, which is sclera or teeth."""
    logs = cv2.GaussianBlur(layer.logs, (0, 0), 1.2)
    warmth = (logs[..., 0] - logs[..., 2] + 0.02) / (abs(tone[0] - tone[2]) + 0.02)
    white = smoothstep(*PALE, warmth) * smoothstep(*BRIGHT, logs @ LUMINANCE - tone @ LUMINANCE)
    return layer.doubted(1 - surface.atlas.shares(surface.rims) * cv2.dilate(white, np.ones((3, 3))))


def face_on(surface: Surface, layer: Layer) -> Layer:
    """Distrust hair seen at a slant, where stubble hides the scalp and either looks darker or glares."""
    return layer.doubted(1 - layer.share(Label.HAIR) * surface.atlas.shares(smoothstep(*SLANT, layer.shot.facing)))


def outvote(surface: Surface, layers: Sequence[Layer]) -> list[Layer]:
    """Where the photos disagree, believe the majority. The other side of the head breaks a tie."""
    if len(layers) < 2:
        return list(layers)
    logs, trust = (np.stack(values, 1) for values in zip(*each(lambda layer: layer.at_vertices(surface), layers)))
    mirror = surface.model.mirror
    voters, votes = np.hstack([logs, logs[mirror]]), np.hstack([trust, MIRROR_VOTE * trust[mirror]])

    def support_of(own: np.ndarray) -> np.ndarray:
        squares = (voters - np.repeat(own[:, None], votes.shape[1], 1)) ** 2 @ np.ones(3, np.float32) / 3
        return (votes * exp(-squares / DISAGREEMENT**2)).sum(1)

    support = np.stack(each(support_of, logs.swapaxes(0, 1)), 1)
    best = (support * smoothstep(*A_VOTE, trust)).max(1, keepdims=True)
    beaten = smoothstep(*BEATEN, (support + 0.05) / (best + 0.05))
    beaten = smoothstep(*WIDELY_BEATEN, surface.average(beaten[..., None], trust, NEAR_M)[..., 0])
    # Never leave a place with no photo at all.
    beaten *= smoothstep(*A_WITNESS, (trust * (1 - beaten)).max(1, keepdims=True))
    # The vote is per vertex, so the mask is eroded to catch an outlier's rim between vertices.
    rim = np.ones((RIM_TEXELS, RIM_TEXELS), np.uint8)
    return [layer.doubted(cv2.erode(surface.atlas.shares(1 - lost), rim)) for layer, lost in zip(layers, beaten.T)]

"""Withdraws trust from what is not the head: clothes, hands, glasses in one photo, teeth on the lips."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from ..geometry.mesh import smoothstep
from ..imaging.lighting import LUMINANCE
from .colour import like_skin, median
from .layer import Layer, gathered
from .smoothing import FAR_M, NEAR_M
from .surface import Surface

DISAGREEMENT = 0.2  # between log colours
MIRROR_VOTE = 0.4


def keep_skin(surface: Surface, layer: Layer, tone: np.ndarray) -> None:
    """The ears take nothing but skin. The jaw and the neck take skin, and whatever beard the chin has."""
    atlas, regions = surface.atlas, surface.model.regions
    logs = cv2.GaussianBlur(layer.logs, (0, 0), 1.2)
    light = (logs - tone) @ LUMINANCE
    chin, trust = gathered(surface, logs, layer.trust)
    beard = median(chin, surface.areas * surface.chin * trust) - tone if (surface.chin * trust).any() else 0 * tone
    along = ((logs - tone) @ beard / (beard @ beard + 1e-6)).clip(0, 1.8)
    off = np.linalg.norm(logs - tone - along[..., None] * beard, axis=-1) / (0.05 + 0.5 * np.linalg.norm(beard))
    bearded = atlas.shares(smoothstep(0.05, 0.03, surface.from_face) * (1 - regions["ears"])) * smoothstep(
        1.3, 0.8, off
    )
    skin = np.maximum(like_skin(logs, tone, atlas.spread(0.42 + 0.3 * regions["ears"])), bearded)
    below = np.maximum.reduce([regions["neck"], surface.jaw, surface.jowls * smoothstep(0.65, 0.5, layer.shot.facing)])
    below *= (1 - regions["ears"]) * (1 - regions["scalp"])
    foreign = atlas.gather((1 - skin) * layer.trust) / (atlas.gather(layer.trust) + 0.05)
    # A collar's shadow and its blurred edge reach beyond the collar.
    near_collar = smoothstep(0.08, 0.3, surface.blur(foreign * below, NEAR_M))
    layer.trust *= atlas.shares(1 - near_collar) * (1 - atlas.shares(surface.auricles + below) * (1 - skin))
    # A scrap of neck between a jaw and a collar is all shadow.
    around = surface.average(atlas.gather(layer.trust)[:, None], regions["neck"], FAR_M)[:, 0]
    layer.trust *= atlas.shares(1 - regions["neck"] * smoothstep(0.3, 0.15, around))

    warmth = logs[..., 0] - logs[..., 2]
    whiter = smoothstep(0.6, 0.35, (warmth + 0.02) / (abs(tone[0] - tone[2]) + 0.02)) * smoothstep(-0.25, -0.1, light)
    rims = atlas.shares(surface.rims)
    layer.trust *= 1 - rims * cv2.dilate(whiter, np.ones((3, 3)))


def outvote(surface: Surface, layers: Sequence[Layer]) -> None:
    """Where the photos disagree, believe the majority. The other side of the head breaks a tie."""
    if len(layers) < 2:
        return
    logs, trust = (np.stack(values, 1) for values in zip(*(layer.at_vertices(surface) for layer in layers)))
    mirror = surface.model.mirror
    voters, votes = np.hstack([logs, logs[mirror]]), np.hstack([trust, MIRROR_VOTE * trust[mirror]])
    support = np.empty_like(trust)
    for index in range(len(layers)):
        squares = (voters - logs[:, index, None]) ** 2 @ np.ones(3, np.float32) / 3
        support[:, index] = (votes * np.exp(-squares / DISAGREEMENT**2)).sum(1)
    best = (support * smoothstep(0.2, 0.6, trust)).max(1, keepdims=True)
    beaten = smoothstep(0.8, 0.55, (support + 0.05) / (best + 0.05))
    beaten = smoothstep(0.25, 0.55, surface.average(beaten[..., None], trust, NEAR_M)[..., 0])
    # Never leave a place with no photo at all.
    beaten *= smoothstep(0.3, 0.8, (trust * (1 - beaten)).max(1, keepdims=True))
    for layer, lost in zip(layers, beaten.T):
        layer.trust *= surface.atlas.shares(1 - lost)

"""Blends the layers: low frequencies are averaged over all of them, and fine detail comes from the best."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from ..geometry.mesh import smoothstep
from ..geometry.smoothing import FAR_M, NEAR_M
from ..imaging.kernels import power
from ..system.parallel import each
from ..values.landmarks import BROWS, CHIN, EYE_RINGS, INNER_LIPS, NOSE_TIP, NOSE_WINGS, OUTER_LIPS
from .layer import Layer
from .surface import Surface

DETAIL_POWER = 8
FAVOUR = 2.0
MAX_LEVELLING, OTHER_CONTENT = 0.35, 0.2  # in log colour
# Each feature has its landmarks, and the distances from them over which its best photo's extra weight fades in.
FEATURES = (
    (EYE_RINGS.ravel(), (0.022, 0.008)),
    (np.r_[INNER_LIPS, OUTER_LIPS], (0.022, 0.008)),
    (np.r_[BROWS.ravel(), EYE_RINGS.ravel(), NOSE_WINGS, NOSE_TIP, OUTER_LIPS, CHIN], (0.04, 0.018)),
)
AROUND_M, TYPICAL_EXPRESSION_M = 0.01, 0.006


def favour_neutral(surface: Surface, layers: Sequence[Layer]) -> list[Layer]:
    """Favour one photo for both eyes, one for the mouth and one for the middle of the face: the clearest and most
    neutral for each. A face pieced together from several photos is less like the person than any one of them."""
    layers = list(layers)
    for marks, reach in FEATURES:
        distance = surface.distance(surface.marks[marks])
        weights = surface.areas * surface.skin * (distance < AROUND_M)
        scores = []
        for layer in layers:
            moved = np.linalg.norm(layer.shot.vertices - surface.vertices, axis=1)
            scores.append(
                weights @ (surface.atlas.gather(layer.trust * layer.quality) / (1 + moved / TYPICAL_EXPRESSION_M))
            )
        favour = 1 + (FAVOUR - 1) * smoothstep(*reach, distance)
        best = int(np.argmax(scores))
        layers[best] = replace(layers[best], quality=layers[best].quality * surface.atlas.spread(favour))
    return layers


def level(surface: Surface, layers: Sequence[Layer]) -> list[Layer]:
    """Match each layer to the common colour, one frequency band at a time, so that no seam shows between them."""
    if len(layers) < 2:
        return list(layers)
    logs, trust = (np.stack(values, 1) for values in zip(*each(lambda layer: layer.at_vertices(surface), layers)))
    quality = np.stack([surface.atlas.gather(layer.quality) for layer in layers], 1)
    feathered = trust * surface.blur(trust, NEAR_M) ** 2 * quality / quality.max()
    gains = np.zeros_like(logs)
    for reach, exponent in ((FAR_M, 2), (NEAR_M, 3), (NEAR_M, 4)):
        weights = feathered.astype(float) ** exponent + 1e-30
        common = np.einsum("vl,vlc->vc", weights / weights.sum(1, keepdims=True), logs + gains)
        errors = common[:, None] - logs - gains
        # Large errors are down-weighted: hair against skin is different content, which a gain must not hide.
        gains += surface.average(errors, trust / (1 + (errors**2).mean(-1) / OTHER_CONTENT**2) ** 2, reach)
    gains = gains.clip(-MAX_LEVELLING, MAX_LEVELLING)
    return each(lambda index: layers[index].brightened(surface.atlas.spread(gains[:, index])), range(len(layers)))


def shares(layers: Sequence[Layer]) -> tuple[list[np.ndarray], np.ndarray]:
    """Return each layer's blend weights, which sum to 1 wherever any layer is trusted, and the blend's trust."""
    scores = [
        cv2.GaussianBlur(layer.trust * layer.quality, (0, 0), 1.5) * np.sqrt(np.sqrt(layer.trust)) for layer in layers
    ]
    best = np.maximum.reduce(scores) + np.float32(1e-12)
    weights = [(power(score / best, DETAIL_POWER) - 0.01).clip(0) for score in scores]
    total = sum(weights) + np.float32(1e-12)
    parts = [weight / total for weight in weights]
    return parts, smoothstep(0.05, 0.8, np.sum([part * layer.trust for part, layer in zip(parts, layers)], 0))

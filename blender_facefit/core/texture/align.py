"""Aligns the layers by optical flow, so that a mole or a brow lies at the same place in all of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from ..geometry.smoothing import NEAR_M
from ..imaging.kernels import power
from ..imaging.lighting import LUMINANCE
from ..imaging.picture import sample
from ..system.parallel import each
from ..system.progress import Step
from .atlas import GRID
from .layer import Layer, gathered
from .surface import Surface

MAX_SLIDE_CELLS = 10
CELLS = np.stack(np.meshgrid(np.arange(GRID), np.arange(GRID)), -1).astype(np.float32) + 0.5


def _pattern(layer: Layer) -> np.ndarray:
    """Return the layer's normalised local contrast, which depends little on the lighting."""
    grey, weights = layer.logs @ LUMINANCE, layer.trust + np.float32(1e-3)

    def local(values: np.ndarray) -> np.ndarray:
        return cv2.blur(values * weights, (21, 21)) / cv2.blur(weights, (21, 21))

    detail = grey - local(grey)
    return detail / np.sqrt(local(detail**2).clip(0) + 0.02**2)


def _bytes(pattern: np.ndarray) -> np.ndarray:
    return (128 + 40 * pattern).clip(0, 255).astype(np.uint8)


def _flow(patterns: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    flow.setFinestScale(1)
    flow.setPatchSize(12)
    flow.setPatchStride(6)
    flow.setVariationalRefinementIterations(0)  # The flow is smoothed on the mesh anyway.
    return flow.calc(*patterns, None)  # type: ignore[call-overload]


def align(surface: Surface, layers: Sequence[Layer], progress: Step) -> list[Layer]:
    """Keep the first layer fixed, and warp each later one onto the blend of those before it."""
    atlas = surface.atlas
    aligned: list[Layer] = []
    total, weight, covered = (np.zeros((GRID, GRID), np.float32) for _ in range(3))
    for layer, pattern in zip(layers, each(_pattern, layers)):
        progress(len(aligned) / len(layers))
        shared = np.minimum(covered, layer.trust)
        if shared.any():
            fixed, moving = _bytes(total / (weight + 1e-20) * shared), _bytes(pattern * shared)
            forth, back = each(_flow, [(fixed, moving), (moving, fixed)])
            astray, slide = (cv2.magnitude(*cv2.split(way)) for way in (forth + sample(back, CELLS + forth), forth))
            sure = shared * atlas.inside * (slide < MAX_SLIDE_CELLS) / (1 + astray**2) ** 2
            # The flow is converted to an offset in the photo, which is continuous across UV seams.
            moves, belief = gathered(surface, sample(layer.pixels, CELLS + forth) - layer.pixels, sure)
            pixels = layer.pixels + atlas.spread(surface.average(moves, belief, NEAR_M, 0.03))
            trust = np.minimum(layer.trust, sample(layer.shown, pixels, cv2.BORDER_CONSTANT))
            layer = replace(layer, pixels=pixels, seen=sample(layer.shot.image, pixels), trust=trust)
            pattern = _pattern(layer)
        strength = power(layer.trust * layer.quality, 4)
        total, weight, covered = total + strength * pattern, weight + strength, np.maximum(covered, layer.trust)
        aligned.append(layer)
    return aligned

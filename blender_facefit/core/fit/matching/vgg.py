"""Matches between two unwraps from VGG16 features, with keypoint relocalisation (Widya, Torii and Okutomi 2018).

Each 32-texel cell gives one keypoint: its strongest activation, followed back down through each max-pool layer.
That place sticks to the pooling grid when the picture shifts, so its partner is not the other view's keypoint. It is
the place nearby with the nearest fine features, if the search back returns to it.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from ...geometry.mesh import smoothstep
from ...nets import vgg16
from .unwrap import LEAST_TRUST, Flow, Unwrap

CELL = 2 ** len(vgg16.BLOCKS)
FINE_BLOCK = 1
STRIDE = 2**FINE_BLOCK
LIKENESS = (0.3, 0.6)  # cosines between which a match comes to count
NOISE_TEXELS = 0.7
NEIGHBOURHOOD = (9, 9)  # in feature map entries; the local mean is mostly lighting and is removed


@dataclass(frozen=True)
class Keypoints:
    places: np.ndarray  # (cells, 2) rows and columns of the maps below, which have one entry for each STRIDE texels
    features: np.ndarray  # (h, w, 128) unit
    trust: np.ndarray  # (h, w)
    zoom: float


def relocalise(strengths: list[np.ndarray]) -> np.ndarray:
    """(cells, 2) one row and column for each cell, from the activation strength before each max-pool, finest first."""
    places = np.indices(np.array(strengths[-1].shape) // 2).reshape(2, -1).T
    for strength in reversed(strengths):
        options = 2 * places[:, None] + np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
        places = options[np.arange(len(places)), strength[options[..., 0], options[..., 1]].argmax(1)]
    return places


def describe(unwrap: Unwrap) -> Keypoints:
    height, width = np.array(unwrap.trust.shape) // CELL * CELL
    activations = vgg16.activations(unwrap.pixels[:height, :width])
    places = relocalise([np.linalg.norm(layer, axis=0) for layer in activations]) // STRIDE
    features = activations[FINE_BLOCK].transpose(1, 2, 0)
    features = features - cv2.blur(features, NEIGHBOURHOOD)
    features /= np.linalg.norm(features, axis=2, keepdims=True).clip(1e-9)
    return Keypoints(places, features, unwrap.trust[::STRIDE, ::STRIDE], unwrap.zoom)


def _search(source: Keypoints, target: Keypoints, places: np.ndarray, radius: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N, 2) row and column offset of each place's best match in `target`, and its (N,) similarity."""
    steps, each = np.indices((2 * radius + 1,) * 2).reshape(2, -1).T - radius, np.arange(len(places))
    rows, columns = (places[:, None] + steps).clip(0, np.array(target.features.shape[:2]) - 1).transpose(2, 0, 1)
    likeness = np.einsum("nsc,nc->ns", target.features[rows, columns], source.features[*places.T])
    best = likeness.argmax(1)
    peak, fractions = likeness[each, best], []
    for stride in (2 * radius + 1, 1):
        before, after = (likeness[each, (best + side * stride) % len(steps)] for side in (-1, 1))
        fractions.append((after - before) / (2 * (2 * peak - before - after)).clip(1e-6))
    return steps[best] + np.transpose(fractions), peak * (np.abs(steps[best]) < radius).all(1)


def match(first: Keypoints, second: Keypoints, reach: int) -> Flow | None:
    places, radius, zoom = first.places, reach // STRIDE + 1, first.zoom
    shifts, likeness = _search(first, second, places, radius)
    partners = np.rint(places + shifts).astype(int).clip(0, np.array(second.features.shape[:2]) - 1)
    mutual = np.linalg.norm(shifts + _search(second, first, partners, radius)[0], axis=1) < 1
    trust = first.trust[*places.T] * second.trust[*partners.T] * mutual * smoothstep(*LIKENESS, likeness)
    kept = trust > LEAST_TRUST
    if not kept.any():
        return None
    covariances = np.tile(np.eye(2) * (NOISE_TEXELS / zoom) ** 2, (kept.sum(), 1, 1))
    texels, shifts = (STRIDE * values[kept, ::-1] / zoom for values in (places + 0.5, shifts))
    return Flow(texels, shifts, covariances, trust[kept])

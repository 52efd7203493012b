"""DINOv2 small (Oquab et al. 2023): a vision transformer whose features say what each patch of a photo shows.

It is all matrix products, which numpy does faster than OpenCV, and with one copy of the weights for all threads.
Patches that have come to look alike, as those of a wall do, go on as one token (Bolya et al. 2023, "Token Merging").
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from threading import Lock

import cv2
import numpy as np
from safetensors.numpy import load_file
from scipy import sparse

from ..system import assets
from .net import IMAGENET_DEVIATION, IMAGENET_MEAN, planes

PATCH, PATCHES = 14, 24  # pixels along a patch, and patches along the image
SIDE = PATCH * PATCHES
WIDTH, HEADS, LAYERS = 384, 6, 12
PUBLISHED_PATCHES = 37  # along the grid of the published position embeddings
LEAST_EXPONENT = -60  # Lower exponents give denormal floats, which are slow.
# The highest cost at which two tokens merge, by layer. Merging changes the segmentation about as much as a one-pixel
# shift. The first layer is left out, since its tokens have not yet learned their positions.
MERGING = {1: 0.1, 2: 0.2, 3: 0.2, 4: 0.2, 6: 0.2}
FACE_WORTH, FACE_RADIUS = 2, 0.63  # a central patch's extra weight; its falloff radius in half sides
PLACES = "embeddings.position_embeddings"
_loading = Lock()  # Without this lock, each thread would load a copy of the weights.


@cache
def _weights() -> dict[str, np.ndarray]:
    stored = load_file(assets.fetch(assets.DINO)).items()  # OpenCV widens these float16 values five times as fast.
    weights = {
        name: cv2.convertFp16(values.view(np.int16).reshape(1, -1)).reshape(values.shape) for name, values in stored
    }
    first, grid = weights[PLACES][0, :1], weights[PLACES][0, 1:].T.reshape(WIDTH, PUBLISHED_PATCHES, -1)
    grid = np.array([cv2.resize(plane, (PATCHES, PATCHES), interpolation=cv2.INTER_CUBIC) for plane in grid])
    return weights | {PLACES: np.vstack([first, grid.reshape(WIDTH, -1).T])}


def release() -> None:
    """Free the weights' memory."""
    _weights.cache_clear()


def _linear(tokens: np.ndarray, name: str) -> np.ndarray:
    matrix = _weights()[f"{name}.weight"]
    result = tokens @ matrix.reshape(len(matrix), -1).T
    result += _weights()[f"{name}.bias"]
    return result


def _normalised(tokens: np.ndarray, name: str) -> np.ndarray:
    centred = tokens - tokens.mean(1, keepdims=True)
    centred /= np.sqrt(np.einsum("nc,nc->n", centred, centred) / WIDTH + 1e-6)[:, None]
    centred *= _weights()[f"{name}.weight"]
    centred += _weights()[f"{name}.bias"]
    return centred


def _attend(tokens: np.ndarray, sizes: np.ndarray, name: str) -> np.ndarray:
    """Apply proportional self-attention: each token counts as the `sizes` patches that it stands for."""
    queries, keys, values = (_linear(tokens, f"{name}.attention.{role}") for role in ("query", "key", "value"))
    queries *= (WIDTH / HEADS) ** -0.5
    values *= sizes[:, None]
    for head in np.split(np.arange(WIDTH), HEADS):
        columns = slice(head[0], head[-1] + 1)
        shares = keys[:, columns] @ queries[:, columns].T
        shares -= shares.max(0)
        cv2.exp(cv2.max(shares, LEAST_EXPONENT, shares), shares)  # type: ignore[call-overload]
        values[:, columns] = shares.T @ values[:, columns] / (sizes @ shares)[:, None]
    return _linear(values, f"{name}.output.dense")


def _groups(tokens: np.ndarray, worth: np.ndarray, most: float) -> np.ndarray:
    """Return each token's new index after it merges with its nearest neighbour, if Ward's cost on cosine distance is at
    most `most`. The class token comes first and never merges."""
    ways, lightness = tokens / np.linalg.norm(tokens, axis=1, keepdims=True), (1 / worth).astype(np.float32)
    costs = (1 - ways @ ways.T) / (lightness[:, None] + lightness)
    np.fill_diagonal(costs, np.inf)
    costs[0] = costs[:, 0] = np.inf
    nearest, least = costs.argmin(1).tolist(), costs.min(1)
    joins, hosts = list(range(len(tokens))), set()
    # Two tokens that are each other's nearest tie exactly, and numpy's default sort orders ties by release.
    for token in np.argsort(least, kind="stable")[: (least <= most).sum()].tolist():
        if token not in hosts and joins[host := nearest[token]] == host:
            joins[token] = host
            hosts.add(host)
    return np.unique(joins, return_inverse=True)[1]


def _gelu(values: np.ndarray) -> np.ndarray:
    """Apply GELU's tanh form (Hendrycks and Gimpel 2016) as x / (1 + exp(-2u)), in place to spare the CPU cache."""
    gate = values * values
    gate *= -2 * 0.0356774
    gate -= 2 * 0.7978846
    gate *= values
    cv2.exp(gate.clip(LEAST_EXPONENT, -LEAST_EXPONENT, out=gate), gate)
    gate += 1
    values /= gate
    return values


def patch_features(pixels: np.ndarray, merging: Mapping[int, float] = MERGING) -> np.ndarray:
    """Return the (PATCHES, PATCHES, WIDTH) features of a square uint8 RGB image."""
    with _loading:
        weights = _weights()
    image = planes(cv2.resize(pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA), IMAGENET_MEAN, IMAGENET_DEVIATION)
    patches = image.reshape(3, PATCHES, PATCH, PATCHES, PATCH).transpose(1, 3, 0, 2, 4).reshape(PATCHES**2, -1)
    tokens = np.vstack([weights["embeddings.cls_token"][0], _linear(patches, "embeddings.patch_embeddings.projection")])
    tokens += weights[PLACES]
    steps = np.linspace(-1, 1, PATCHES) / FACE_RADIUS
    worth = np.r_[1, 1 + FACE_WORTH * np.exp(-(steps[:, None] ** 2) - steps**2).ravel()]
    # `owners` is each patch's token, `own` its offset from that token when merged, `sizes` the patches per token.
    owners, own, sizes = np.arange(len(tokens)), np.zeros_like(tokens), np.ones(len(tokens), np.float32)
    for number in range(LAYERS):
        layer = f"encoder.layer.{number}"
        change = _attend(_normalised(tokens, f"{layer}.norm1"), sizes, f"{layer}.attention")
        tokens += change * weights[f"{layer}.layer_scale1.lambda1"]
        if number in merging:
            groups = _groups(_normalised(tokens, f"{layer}.norm2"), np.bincount(owners, worth), merging[number])
            sums = sparse.csr_matrix((sizes, (groups, np.arange(len(groups))))) @ tokens
            sizes = np.bincount(groups, sizes).astype(np.float32)
            means = sums / sizes[:, None]
            own += (tokens - means[groups])[owners]
            tokens, owners = means, groups[owners]
        change = _linear(_gelu(_linear(_normalised(tokens, f"{layer}.norm2"), f"{layer}.mlp.fc1")), f"{layer}.mlp.fc2")
        tokens += change * weights[f"{layer}.layer_scale2.lambda1"]
    return _normalised(tokens[owners] + own, "layernorm")[1:].reshape(PATCHES, PATCHES, WIDTH)

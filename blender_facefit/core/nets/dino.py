"""DINOv2 small (Oquab et al. 2023): a vision transformer whose features say what each patch of a photo shows.

It is all matrix products, which numpy does faster than OpenCV, and with one copy of the weights for all threads.
"""

from __future__ import annotations

from functools import cache
from threading import Lock

import cv2
import numpy as np
from safetensors.numpy import load_file

from ..system import assets
from .net import IMAGENET_DEVIATION, IMAGENET_MEAN, planes

PATCH, PATCHES = 14, 24  # pixels along a patch, and patches along the image
SIDE = PATCH * PATCHES
WIDTH, HEADS, LAYERS = 384, 6, 12
PUBLISHED_PATCHES = 37  # along the grid of the published position embeddings
LEAST_EXPONENT = -60  # further down, single precision meets numbers so small that they are slow
PLACES = "embeddings.position_embeddings"
_loading = Lock()  # or each thread would load a copy


@cache
def _weights() -> dict[str, np.ndarray]:
    weights = {name: values.astype(np.float32) for name, values in load_file(assets.fetch(assets.DINO)).items()}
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


def _attend(tokens: np.ndarray, name: str) -> np.ndarray:
    queries, keys, values = (_linear(tokens, f"{name}.attention.{role}") for role in ("query", "key", "value"))
    queries *= (WIDTH / HEADS) ** -0.5
    for head in np.split(np.arange(WIDTH), HEADS):
        columns = slice(head[0], head[-1] + 1)
        shares = keys[:, columns] @ queries[:, columns].T
        shares -= shares.max(0)
        cv2.exp(np.maximum(shares, LEAST_EXPONENT, out=shares), shares)
        values[:, columns] = shares.T @ values[:, columns] / shares.sum(0)[:, None]
    return _linear(values, f"{name}.output.dense")


def _gelu(values: np.ndarray) -> np.ndarray:
    """The tanh form (Hendrycks and Gimpel 2016), as x / (1 + exp(-2u)). In place: the arrays outgrow the cache."""
    gate = values * values
    gate *= -2 * 0.0356774
    gate -= 2 * 0.7978846
    gate *= values
    cv2.exp(gate.clip(LEAST_EXPONENT, -LEAST_EXPONENT, out=gate), gate)
    gate += 1
    values /= gate
    return values


def patch_features(pixels: np.ndarray) -> np.ndarray:
    """(PATCHES, PATCHES, WIDTH) for a square uint8 RGB image."""
    with _loading:
        weights = _weights()
    image = planes(cv2.resize(pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA), IMAGENET_MEAN, IMAGENET_DEVIATION)
    patches = image.reshape(3, PATCHES, PATCH, PATCHES, PATCH).transpose(1, 3, 0, 2, 4).reshape(PATCHES**2, -1)
    tokens = np.vstack([weights["embeddings.cls_token"][0], _linear(patches, "embeddings.patch_embeddings.projection")])
    tokens += weights[PLACES]
    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        change = _attend(_normalised(tokens, f"{layer}.norm1"), f"{layer}.attention")
        tokens += change * weights[f"{layer}.layer_scale1.lambda1"]
        change = _linear(_gelu(_linear(_normalised(tokens, f"{layer}.norm2"), f"{layer}.mlp.fc1")), f"{layer}.mlp.fc2")
        tokens += change * weights[f"{layer}.layer_scale2.lambda1"]
    return _normalised(tokens, "layernorm")[1:].reshape(PATCHES, PATCHES, WIDTH)

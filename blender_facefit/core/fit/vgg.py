"""Matches between two unwraps from VGG16 features, with keypoint relocalisation (Widya, Torii and Okutomi 2018).

Each 32-texel cell gives one keypoint: its strongest activation, followed back down through each max-pool layer.
Keypoints pair up by cell, where each one's features are the nearest to the other's.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from threading import Lock

import cv2
import numpy as np

from .. import assets
from .unwrap import Flow, Unwrap

BLOCKS = (2, 2, 3, 3, 3)  # convolutions before each max-pool
CELL = 2 ** len(BLOCKS)
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
NOISE_TEXELS = 1.5
_running = Lock()  # a net keeps its activations between calls


@dataclass(frozen=True)
class Keypoints:
    texels: np.ndarray  # (cells, 2)
    features: np.ndarray  # (cells, 512) unit
    trust: np.ndarray  # (cells,)
    zoom: float


@cache
def _net() -> tuple[cv2.dnn.Net, list[str]]:
    """The convolutions, and the names of the layers that feed a max-pool. OpenCV builds it from Darknet's format,
    which is a list of layers and then their numbers."""
    file = np.memmap(assets.fetch(assets.VGG16), mode="r")
    start = 8 + int(file[:8].view("<u8")[0])
    header = json.loads(file[8:start].tobytes())
    layers, numbers, index = (
        [f"[net]\nwidth={CELL}\nheight={CELL}\nchannels=3\n"],
        [np.array([0, 2, 0, 0, 0], np.int32).tobytes()],
        0,
    )
    for count in BLOCKS:
        for _ in range(count):
            bias, weight = (header[f"features.{index}.{kind}"] for kind in ("bias", "weight"))
            layers.append(f"[convolutional]\nfilters={bias['shape'][0]}\nsize=3\nstride=1\npad=1\nactivation=relu\n")
            numbers += [file[start:][slice(*tensor["data_offsets"])].tobytes() for tensor in (bias, weight)]
            index += 2
        layers.append("[maxpool]\nsize=2\nstride=2\n")
        index += 1
    net = cv2.dnn.readNetFromDarknet(
        *(np.frombuffer(b, np.uint8) for b in ("".join(layers).encode(), b"".join(numbers)))
    )
    names = list(net.getLayerNames())
    return net, [before for before, name in pairwise(names) if name.startswith("pool")]


def relocalise(strengths: list[np.ndarray]) -> np.ndarray:
    """(cells, 2) one row and column for each cell, from the activation strength before each max-pool, finest first."""
    places = np.indices(np.array(strengths[-1].shape) // 2).reshape(2, -1).T
    for strength in reversed(strengths):
        options = 2 * places[:, None] + np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
        places = options[np.arange(len(places)), strength[options[..., 0], options[..., 1]].argmax(1)]
    return places


def describe(unwrap: Unwrap) -> Keypoints:
    height, width = np.array(unwrap.trust.shape) // CELL * CELL
    blob = ((unwrap.pixels[:height, :width] / 255 - MEAN) / DEVIATION).astype(np.float32).transpose(2, 0, 1)
    with _running:
        net, names = _net()
        net.setInput(np.ascontiguousarray(blob[None]))
        activations = [layer[0].copy() for layer in net.forward(names)]
    rows, columns = relocalise([np.linalg.norm(layer, axis=0) for layer in activations]).T
    features = activations[-1][:, rows * 2 // CELL, columns * 2 // CELL].T
    features /= np.linalg.norm(features, axis=1, keepdims=True).clip(1e-9)
    return Keypoints(np.c_[columns, rows] + 0.5, features, unwrap.trust[rows, columns], unwrap.zoom)


def match(first: Keypoints, second: Keypoints, reach: int) -> Flow | None:
    likeness, cells, shifts = (
        first.features @ second.features.T,
        np.arange(len(first.texels)),
        second.texels - first.texels,
    )
    mutual = (likeness.argmax(0) == cells) & (likeness.argmax(1) == cells)
    trust = first.trust * second.trust * mutual * (np.abs(shifts) <= reach).all(1)
    kept, zoom = trust > 0.05, first.zoom
    if not kept.any():
        return None
    covariances = np.tile(np.eye(2) * (NOISE_TEXELS / zoom) ** 2, (kept.sum(), 1, 1))
    return Flow(first.texels[kept] / zoom, shifts[kept] / zoom, covariances, trust[kept])

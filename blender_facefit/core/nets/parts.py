"""What each pixel of a head shot shows. DINOv2 says what lies in each patch, and a small U-Net (Ronneberger et al.
2015) finds the edges and the thin things in the photo's own pixels. `tools.learn_parts` learns the U-Net."""

from __future__ import annotations

from typing import Protocol, TypeVar

import cv2
import numpy as np

from ..values.observation import Label
from . import dino
from .graph import Graph
from .net import DATA, IMAGENET_DEVIATION, IMAGENET_MEAN, from_onnx, planes

WEIGHTS = DATA / "parts.npz"
SIDE = 448
CELLS = SIDE // 16  # along the coarsest level, where the patches' features come in
CHANNELS = (16, 24, 32, 48)  # of each level, from half the image's size down
FEATURE_CHANNELS = 96
Maps = TypeVar("Maps")


class Layers(Protocol[Maps]):
    """The U-Net's building blocks. The training tool implements them in PyTorch, and the add-on in ONNX."""

    def convolve(self, maps: Maps, channels: int, size: int = 3, stride: int = 1, last: bool = False) -> Maps: ...

    def join(self, first: Maps, second: Maps) -> Maps: ...

    def enlarge(self, maps: Maps) -> Maps: ...


def u_net(layers: Layers[Maps], image: Maps, features: Maps) -> Maps:
    """Each Label's logits, at half the image's size."""
    levels = []
    for number, channels in enumerate(CHANNELS):
        image = layers.convolve(image, channels, 3 if number else 5, stride=2)
        levels.append(image := layers.convolve(image, channels))
    maps = layers.convolve(layers.join(layers.convolve(features, FEATURE_CHANNELS, 1), levels.pop()), 64)
    for channels in CHANNELS[-2::-1]:
        maps = layers.enlarge(layers.convolve(maps, channels, 1))
        maps = layers.convolve(layers.join(maps, levels.pop()), max(channels, 24))
    return layers.convolve(maps, len(Label), 1, last=True)


class _OnnxLayers:
    def __init__(self) -> None:
        self.graph = Graph(image=(1, 3, SIDE, SIDE), features=(1, dino.WIDTH, CELLS, CELLS))
        with np.load(WEIGHTS) as file:
            self._weights = iter(list(file.values()))  # each convolution's filters and then its biases

    def convolve(self, maps: str, channels: int, size: int = 3, stride: int = 1, last: bool = False) -> str:
        maps = self.graph.convolve(maps, next(self._weights), next(self._weights), stride)
        return maps if last else self.graph("Relu", maps)

    def join(self, first: str, second: str) -> str:
        return self.graph("Concat", first, second, axis=1)

    def enlarge(self, maps: str) -> str:
        scales = np.array([1.0, 1, 2, 2])
        return self.graph("Resize", maps, "", scales, mode="linear", coordinate_transformation_mode="half_pixel")


def _graph() -> bytes:
    layers = _OnnxLayers()
    return layers.graph.finish({"logits": u_net(layers, "image", "features")})


_NET = from_onnx(_graph)


def release() -> None:
    """Free the memory of both nets."""
    dino.release()
    _NET.release()


def inputs(pixels: np.ndarray, features: np.ndarray) -> dict[str, np.ndarray]:
    cells = cv2.resize(features.astype(np.float32), (CELLS, CELLS))
    return {"image": planes(pixels, IMAGENET_MEAN, IMAGENET_DEVIATION), "features": cells.transpose(2, 0, 1)[None]}


def probabilities(pixels: np.ndarray) -> np.ndarray:
    """Return (SIDE / 2, SIDE / 2, labels) probabilities for a (SIDE, SIDE, 3) uint8 square around a head."""
    logits = _NET.run(inputs(pixels, dino.patch_features(pixels)), ["logits"])[0][0]
    odds = np.exp(logits - logits.max(0))
    return np.ascontiguousarray((odds / odds.sum(0)).transpose(1, 2, 0))

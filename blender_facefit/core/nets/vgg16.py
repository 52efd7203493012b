"""The convolutions of VGG16 (Simonyan and Zisserman 2015)."""

from __future__ import annotations

import numpy as np
from safetensors import safe_open

from ..system import assets
from .graph import Graph
from .net import IMAGENET_DEVIATION, IMAGENET_MEAN, from_onnx, planes

BLOCKS = (2, 2, 3, 3, 3)  # convolutions before each max-pool
OUTPUTS = [f"block_{number}" for number in range(len(BLOCKS))]


def _graph() -> bytes:
    graph, image, layer = Graph(image=(1, 3, "rows", "columns")), "image", 0
    outputs: dict[str, str] = {}
    with safe_open(assets.fetch(assets.VGG16), "numpy") as file:
        for name, count in zip(OUTPUTS, BLOCKS):
            if outputs:
                image, layer = graph.pool("MaxPool", image, 2), layer + 1
            for _ in range(count):
                filters, biases = (file.get_tensor(f"features.{layer}.{kind}") for kind in ("weight", "bias"))
                image, layer = graph("Relu", graph.convolve(image, filters, biases)), layer + 2
            outputs[name] = image
    return graph.finish(outputs)


_NET = from_onnx(_graph)


def activations(pixels: np.ndarray) -> list[np.ndarray]:
    """Return the (C, h, w) activations before each max-pool, finest first."""
    return [layer[0] for layer in _NET.run({"image": planes(pixels, IMAGENET_MEAN, IMAGENET_DEVIATION)}, OUTPUTS)]

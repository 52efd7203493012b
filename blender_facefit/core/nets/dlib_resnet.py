"""dlib's face descriptor (Davis King, public domain), read from dlib's own file so that no dlib wheel has to ship."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from io import BytesIO

import numpy as np

from ..system import assets
from .graph import Graph
from .net import from_onnx, planes

SIDE = 150
MEAN, DEVIATION = [122.782 / 255, 117.001 / 255, 104.298 / 255], [256 / 255]
LEVELS = ((32, 3), (64, 4), (128, 3), (256, 3), (256, 1))  # channels, and residual blocks
# The number of integers that precede a layer's weights, by the layer's tag.
SETTINGS = {b"con_4": 0, b"affine_": 0, b"fc_2": 2}
CONVOLUTIONS = 1 + 2 * sum(count for _, count in LEVELS)


def _tensors(data: bytes) -> Iterator[np.ndarray]:
    """The layers' weights in order, flat. The file is pinned by its checksum, so its layout is known: a tensor is a
    version, four dimensions and its floats, and each integer is a length byte and that many bytes."""
    file = BytesIO(data)
    for tag in [b"con_4", b"affine_"] * CONVOLUTIONS + [b"fc_2"]:
        file.seek(data.index(tag, file.tell()) + len(tag))
        integers = [int.from_bytes(file.read(file.read(1)[0]), "little") for _ in range(SETTINGS[tag] + 5)]
        yield np.frombuffer(file.read(4 * int(np.prod(integers[-4:]))), "<f4")


@cache  # each thread loads a copy of the net
def _graph() -> bytes:
    graph, tensors = Graph(image=(1, 3, SIDE, SIDE)), _tensors(assets.fetch(assets.DESCRIPTOR).read_bytes())

    def convolve(image: str, channels: int, size: int = 3, halve: bool = False) -> str:
        """Add a convolution, with the affine layer that follows it folded in."""
        values, (gain, offset) = next(tensors), next(tensors).reshape(2, channels)
        filters = values[:-channels].reshape(channels, -1, size, size) * gain[:, None, None, None]
        return graph.convolve(image, filters, values[-channels:] * gain + offset, 1 + halve, padded=not halve)

    def padded(image: str, channels: int, pixels: int) -> str:
        return graph("Pad", image, np.array([0, 0, 0, 0, 0, channels, pixels, pixels])) if channels or pixels else image

    width, side = LEVELS[0][0], 35
    image = graph.pool("MaxPool", graph("Relu", convolve("image", width, 7, halve=True)), 3)
    for level, (channels, count) in enumerate(LEVELS):
        for block in range(count):
            halve = level > 0 and block == 0
            change = convolve(graph("Relu", convolve(image, channels, halve=halve)), channels)
            if halve:  # dlib pads the smaller of two summands with zeros
                image = padded(graph.pool("AveragePool", image, 2), channels - width, 0)
                change, width, side = padded(change, 0, side // 2 - (side - 1) // 2), channels, side // 2
            image = graph("Relu", graph("Add", image, change))
    means = graph("Flatten", graph("GlobalAveragePool", image))
    return graph.finish({"descriptor": graph("Gemm", means, next(tensors).reshape(width, -1))})


_NET = from_onnx(_graph)


def release() -> None:
    """Free the net's memory."""
    _NET.release()
    _graph.cache_clear()


def describe_chip(chip: np.ndarray) -> np.ndarray:
    """Return the (128,) descriptor of a (SIDE, SIDE, 3) uint8 face chip, aligned as dlib does."""
    return _NET.run({"image": planes(chip, MEAN, DEVIATION)}, ["descriptor"])[0].ravel()

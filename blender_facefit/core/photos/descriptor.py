"""128 numbers that stay close for one person's face: dlib's ResNet descriptor (Davis King, public domain).

The net is small enough to run in numpy, so there is no dlib wheel to ship.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..system import assets
from .landmarker import Face
from .resample import Window, look

CHIP_SIZE = 150
MEAN_COLOUR = np.array([122.782, 117.001, 104.298], np.float32)
# The residual blocks: how many channels each gives, and whether it halves the image.
LEVELS = ((32, 3), (64, 4), (128, 3), (256, 3), (256, 1))
BLOCKS = [(channels, index == 0 and channels > 32) for channels, count in LEVELS for index in range(count)]
# dlib's alignment: the corners of the eyes and the base of the nose, and where they lie in a chip.
ANCHORS = [263, 362, 33, 133, 2]
TEMPLATE = np.array([[0.8596, 0.2135], [0.6461, 0.2290], [0.1206, 0.2137], [0.3341, 0.2291], [0.4901, 0.6278]])
ANCHORS_IN_CHIP = (TEMPLATE + 0.25) / 1.5

Layer = tuple[np.ndarray, np.ndarray]  # (k, k, channels in, channels out) filters, and biases


def describe(pixels: np.ndarray, face: Face) -> np.ndarray:
    # The scale comes from distances in 3D, so that a turned face is not enlarged to fill the frontal template.
    anchors, upright = face.points[ANCHORS], face.window
    side = float(np.linalg.norm(anchors - anchors.mean(0)) / np.linalg.norm(ANCHORS_IN_CHIP - ANCHORS_IN_CHIP.mean(0)))
    window = Window(anchors[:, :2].mean(0), side, upright.roll).varied(*(0.5 - ANCHORS_IN_CHIP.mean(0)))
    return describe_chip(look(pixels, window, CHIP_SIZE))


def describe_chip(chip: np.ndarray) -> np.ndarray:
    (first, *layers), projection = _weights()
    x = np.maximum(_convolve((chip - MEAN_COLOUR) / 256, first, halve=True), 0)
    x = _patches(x, 3, 2).max((2, 3))
    for (_, halve), one, two in zip(BLOCKS, layers[::2], layers[1::2]):
        change = _convolve(np.maximum(_convolve(x, one, halve=halve), 0), two, halve=False)
        kept = _patches(x, 2, 2).mean((2, 3)) if halve else x
        x = np.zeros(np.maximum(kept.shape, change.shape), np.float32)  # dlib pads the smaller with zeros
        for term in (kept, change):
            x[tuple(map(slice, term.shape))] += term
        x = np.maximum(x, 0)
    return x.mean((0, 1)) @ projection


def _patches(image: np.ndarray, size: int, stride: int) -> np.ndarray:
    """(rows, columns, size, size, channels)."""
    return sliding_window_view(image, (size, size, image.shape[2]))[::stride, ::stride, 0]


def _convolve(image: np.ndarray, layer: Layer, *, halve: bool) -> np.ndarray:
    filters, biases = layer
    padded = image if halve else np.pad(image, ((1, 1), (1, 1), (0, 0)))
    return np.tensordot(_patches(padded, len(filters), 1 + halve), filters, 3) + biases


@cache
def _weights() -> tuple[list[Layer], np.ndarray]:
    """Each convolution with the affine layer after it folded in, and the final projection."""
    data = assets.fetch(assets.DESCRIPTOR).read_bytes()
    position = 0

    def tensor(layer: bytes, skipped: int = 0) -> np.ndarray:
        # After a layer's name come integers, each a length byte and that many bytes: its own settings, a version and
        # four dimensions. Then come the floats.
        nonlocal position
        position = data.index(layer, position) + len(layer)
        integers = []
        for _ in range(skipped + 5):
            end = position + 1 + data[position]
            integers.append(int.from_bytes(data[position + 1 : end], "little"))
            position = end
        values = np.frombuffer(data, "<f4", int(np.prod(integers[-4:])), position)
        position += values.nbytes
        return values

    layers, inputs = [], 3
    for size, outputs in [(7, 32)] + [(3, channels) for channels, _ in BLOCKS for _ in range(2)]:
        values = tensor(b"con_4")
        gain, offset = tensor(b"affine_").reshape(2, outputs)
        filters = values[:-outputs].reshape(outputs, inputs, size, size).transpose(2, 3, 1, 0)
        layers.append((np.multiply(filters, gain, order="C"), values[-outputs:] * gain + offset))
        inputs = outputs
    return layers, tensor(b"fc_2", skipped=2).reshape(inputs, -1).copy()

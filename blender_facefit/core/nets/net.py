"""The one way to run a convolutional net."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Lock

import cv2
import numpy as np

from ..system import assets

DATA = Path(__file__).parents[1] / "data"
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# OpenCV fills its table of operators on first use with no lock, and a second thread would read it half filled.
_loading = Lock()


class Net:
    """A net keeps its activations between calls, so threads cannot share one: each borrows an idle copy."""

    def __init__(self, load: Callable[[], cv2.dnn.Net]) -> None:
        self._load = load
        self._idle: SimpleQueue[cv2.dnn.Net] = SimpleQueue()

    def run(self, inputs: Mapping[str, np.ndarray], outputs: Sequence[str]) -> list[np.ndarray]:
        """Run the net and return the named outputs. A net's only input may have the empty string as its name."""
        try:
            net = self._idle.get_nowait()
        except Empty:
            with _loading:
                net = self._load()
        for name, values in inputs.items():
            net.setInput(np.ascontiguousarray(values, np.float32), name)
        values_out = [output.copy() for output in net.forward(outputs)]
        self._idle.put(net)
        return values_out

    def release(self) -> None:
        """Free the idle copies' memory."""
        self._idle = SimpleQueue()


def from_onnx(make: Callable[[], bytes]) -> Net:
    return Net(lambda: cv2.dnn.readNetFromONNX(np.frombuffer(make(), np.uint8)))


@cache
def _from_tflite(asset: assets.Asset) -> Net:
    return Net(lambda: cv2.dnn.readNetFromTFLite(np.frombuffer(weights(asset), np.uint8)))


@cache
def weights(asset: assets.Asset) -> bytes:
    return assets.fetch(asset).read_bytes()


def release_tflite() -> None:
    """Free the memory of the nets that `run_tflite` has loaded."""
    _from_tflite.cache_clear()
    weights.cache_clear()


def planes(pixels: np.ndarray, mean: Sequence[float] = (0,), deviation: Sequence[float] = (1,)) -> np.ndarray:
    """Convert uint8 RGB to (1, 3, h, w) floats, scaled to [0, 1] and then standardised."""
    levels = ((np.arange(256)[:, None] / 255 - mean) / deviation * np.ones(3)).astype(np.float32)
    return np.array([cv2.LUT(channel, table.copy()) for channel, table in zip(cv2.split(pixels), levels.T)])[None]


def run_tflite(asset: assets.Asset, pixels: np.ndarray, outputs: Sequence[str]) -> list[np.ndarray]:
    """The named outputs, flattened, for one uint8 RGB image of the net's own size."""
    found = _from_tflite(asset).run({"": cv2.dnn.blobFromImage(pixels, 1 / 255)}, outputs)
    return [output.ravel().astype(float) for output in found]

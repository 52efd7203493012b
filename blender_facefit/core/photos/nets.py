"""Runs the nets whose input window FaceFit chooses itself, through OpenCV."""

from __future__ import annotations

from collections import defaultdict
from functools import cache
from queue import Empty, SimpleQueue
from threading import Lock

import cv2
import numpy as np

from ..system import assets

# A net keeps its activations between calls, so threads cannot share one: each borrows an idle copy.
_idle: defaultdict[assets.Asset, SimpleQueue[cv2.dnn.Net]] = defaultdict(SimpleQueue)
# OpenCV fills its table of operators on first use with no lock, and a second thread would read it half filled.
_loading = Lock()


@cache
def weights(asset: assets.Asset) -> bytes:
    return assets.fetch(asset).read_bytes()


def run(asset: assets.Asset, pixels: np.ndarray, outputs: tuple[str, ...]) -> list[np.ndarray]:
    """The named outputs, flattened, for one uint8 RGB image of the net's own size."""
    try:
        net = _idle[asset].get_nowait()
    except Empty:
        with _loading:
            net = cv2.dnn.readNetFromTFLite(np.frombuffer(weights(asset), np.uint8))
    net.setInput(cv2.dnn.blobFromImage(pixels, 1 / 255))
    values = [output.ravel().astype(float) for output in net.forward(outputs)]
    _idle[asset].put(net)
    return values

"""Google's face nets. MediaPipe runs the detector; OpenCV runs those whose input window FaceFit chooses itself."""

from __future__ import annotations

import threading
from functools import cache

import cv2
import numpy as np

from .. import assets

MODULES = "mediapipe/modules/"
FILES = {
    "detector": (assets.MEDIAPIPE_NETS, MODULES + "face_detection/face_detection_full_range_sparse.tflite"),
    "face-mesh": (assets.MEDIAPIPE_NETS, MODULES + "face_landmark/face_landmark.tflite"),
    "iris": (assets.MEDIAPIPE_NETS, MODULES + "iris_landmark/iris_landmark.tflite"),
    "person": (assets.MEDIAPIPE_NETS, MODULES + "selfie_segmentation/selfie_segmentation.tflite"),
    "face-landmarker": (assets.FACE_LANDMARKER, "face_landmarks_detector.tflite"),
}


def weights(name: str) -> bytes:
    return assets.member(*FILES[name])


@cache
def _net(name: str, thread: int) -> cv2.dnn.Net:
    """A net keeps its activations between calls, so each thread has its own."""
    return cv2.dnn.readNetFromTFLite(np.frombuffer(weights(name), np.uint8))


def run(name: str, pixels: np.ndarray, outputs: tuple[str, ...]) -> list[np.ndarray]:
    """The named outputs, flattened, for one uint8 RGB image of the net's own size."""
    net = _net(name, threading.get_ident())
    net.setInput(cv2.dnn.blobFromImage(pixels, 1 / 255))
    return [output.ravel().astype(float) for output in net.forward(outputs)]

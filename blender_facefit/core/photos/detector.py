"""Where the faces are in an image."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from . import nets
from .resample import Window, look

INPUT_SIZE = 192
LOWEST_SCORE = 0.25  # low enough for profiles; the landmarker rejects what is no face


@dataclass(frozen=True)
class Detection:
    window: Window  # upright on the face, and half as large again
    score: float


class Detector:
    """MediaPipe's full-range face detector. Close it after use. Threads may share one: it queues their calls."""

    def __init__(self) -> None:
        from mediapipe.tasks.python import BaseOptions, vision

        net = BaseOptions(model_asset_buffer=nets.weights("detector"))
        options = vision.FaceDetectorOptions(net, min_detection_confidence=LOWEST_SCORE)
        self._task = vision.FaceDetector.create_from_options(options)

    def close(self) -> None:
        self._task.close()

    def detect(self, pixels: np.ndarray, window: Window | None = None) -> list[Detection]:
        """The faces in a window, or in the whole image, likeliest first."""
        import mediapipe

        window = window or Window(np.array(pixels.shape[1::-1]) / 2, max(pixels.shape[:2]))
        image = mediapipe.Image(mediapipe.ImageFormat.SRGB, look(pixels, window, INPUT_SIZE, cv2.BORDER_CONSTANT))
        found = []
        for detection in self._task.detect(image).detections:
            box = detection.bounding_box
            centre = np.array([box.origin_x + box.width / 2, box.origin_y + box.height / 2]) / INPUT_SIZE
            left, right, _, mouth = (np.array([point.x, point.y]) for point in detection.keypoints[:4])
            across, down = right - left, mouth - (left + right) / 2
            roll = window.roll + float(np.arctan2(across[1] - down[0], across[0] + down[1]))
            side = 1.5 * max(box.width, box.height) / INPUT_SIZE * window.side
            found.append(Detection(Window(window.to_image(centre), side, roll), detection.categories[0].score))
        return sorted(found, key=lambda detection: -detection.score)

"""Where the faces are in an image."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from types import ModuleType

import cv2
import numpy as np

from ..imaging.resample import Window, look
from ..system import assets
from ..system.libraries import naming_missing_libraries
from ..system.quiet import STDERR, silenced
from .net import weights

INPUT_SIZE = 192
LOWEST_SCORE = 0.25  # low enough for profiles; the landmarker rejects what is no face


@dataclass(frozen=True)
class Detection:
    window: Window  # aligned with the face, and 1.5 times its size
    score: float
    ears: np.ndarray  # (2,) the point between the ears


class Detector:
    """MediaPipe's full-range face detector. Close it after use. Threads may share one: it queues their calls."""

    def __init__(self) -> None:
        self._mediapipe = _import_mediapipe()
        tasks = self._mediapipe.tasks
        net = tasks.BaseOptions(model_asset_buffer=weights(assets.DETECTOR))
        options = tasks.vision.FaceDetectorOptions(net, min_detection_confidence=LOWEST_SCORE)
        with naming_missing_libraries(), silenced(STDERR):
            self._task = tasks.vision.FaceDetector.create_from_options(options)
            self.detect(np.zeros((1, 1, 3), np.uint8))  # the graph starts, and logs, in the background

    def close(self) -> None:
        self._task.close()

    def detect(self, pixels: np.ndarray, window: Window | None = None) -> list[Detection]:
        """The faces in a window, or in the whole image, likeliest first."""
        window = window or Window(np.array(pixels.shape[1::-1]) / 2, max(pixels.shape[:2]))
        seen = look(pixels, window, INPUT_SIZE, cv2.BORDER_CONSTANT)
        found = []
        for detection in self._task.detect(self._mediapipe.Image(self._mediapipe.ImageFormat.SRGB, seen)).detections:
            box = detection.bounding_box
            centre = np.array([box.origin_x + box.width / 2, box.origin_y + box.height / 2]) / INPUT_SIZE
            left, right, _, mouth, *ears = (np.array([point.x, point.y]) for point in detection.keypoints)
            across, down = right - left, mouth - (left + right) / 2
            roll = window.roll + float(np.arctan2(across[1] - down[0], across[0] + down[1]))
            side = 1.5 * max(box.width, box.height) / INPUT_SIZE * window.side
            face = Window(window.to_image(centre), side, roll)
            found.append(Detection(face, detection.categories[0].score, window.to_image(np.mean(ears, axis=0))))
        return sorted(found, key=lambda detection: -detection.score)


def _import_mediapipe() -> ModuleType:
    # MediaPipe imports plotting and microphone libraries, which take longer to load than finding the faces does and
    # which the zips leave out. Empty modules stand in for them during the import.
    unused = ("matplotlib", "matplotlib.pyplot", "sounddevice")
    stand_ins = {name: ModuleType(name) for name in unused if name not in sys.modules}
    sys.modules.update(stand_ins)
    try:
        import mediapipe
    finally:
        for name in stand_ins:
            del sys.modules[name]
    return mediapipe

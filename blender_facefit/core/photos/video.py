"""Frames of a video, upright and with square pixels."""

from __future__ import annotations

import os
from pathlib import Path

import cv2
import numpy as np

from ..values.errors import FaceFitError

SEEK_BEYOND_S = 3  # closer than this, decoding on is quicker than seeking

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # a damaged file gets one message, from us


class Video:
    """Close it after use.

    A frame's number is its time multiplied by the mean frame rate. Phones vary the rate, so that a count of frames
    would not lead back to the same picture after a seek.
    """

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")  # OpenCV cannot take every file name
        level = cv2.setLogLevel(0)
        self._capture = cv2.VideoCapture(self._file, cv2.CAP_FFMPEG, [])  # type: ignore[call-overload]
        cv2.setLogLevel(level)
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)
        self.rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.length = int(max(self._capture.get(cv2.CAP_PROP_FRAME_COUNT), 0))  # 0 where the file does not say
        self._at = -1
        if not (self._capture.isOpened() and self.rate > 0):
            self.close()
            raise FaceFitError("not a readable video: it is damaged, cut short, or of an unknown format")

    def close(self) -> None:
        self._capture.release()
        self._file.close()

    def read(self, frame: int) -> tuple[int, np.ndarray] | None:
        """The number and RGB pixels of the first frame from this one on, or None past the end. Ask in rising order."""
        if frame - self._at > SEEK_BEYOND_S * self.rate:
            self._seek_before(frame)
        while self._at < frame:
            if not self._advance():
                return None
        decoded, pixels = self._capture.retrieve()
        return (self._at, self._as_shown(pixels)) if decoded else None

    def _advance(self) -> bool:
        if not self._capture.grab():
            return False
        time = round(self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 * self.rate)
        self._at = time if time > 0 else self._at + 1  # the last frames of an AVI carry no time
        return True

    def _seek_before(self, frame: int) -> None:
        margin = 1
        while True:
            start = max(frame - margin, 0)
            self._capture.set(cv2.CAP_PROP_POS_FRAMES, start)
            self._at = start - 1
            if not start or (self._advance() and self._at < frame):
                return
            margin *= 8

    def _as_shown(self, pixels: np.ndarray) -> np.ndarray:
        wide, high = self._capture.get(cv2.CAP_PROP_SAR_NUM), self._capture.get(cv2.CAP_PROP_SAR_DEN)
        if wide > 0 and high > 0 and 1 / 4 < wide / high < 4 and wide != high:
            pixels = cv2.resize(pixels, None, fx=wide / high, fy=1, interpolation=cv2.INTER_CUBIC)
        clockwise = round(self._capture.get(cv2.CAP_PROP_ORIENTATION_META) / 90)
        return cv2.cvtColor(np.rot90(pixels, -clockwise), cv2.COLOR_BGR2RGB)

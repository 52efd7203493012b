"""Faster forms of slow numpy operations, mostly by OpenCV: exp, log, power, and broadcasts over a short last axis."""

from __future__ import annotations

import cv2
import numpy as np


def _rows(values: np.ndarray) -> np.ndarray:
    """Flatten to one row, because OpenCV treats a third axis as channels and allows only a few."""
    return values.reshape(1, -1)


def exp(values: np.ndarray) -> np.ndarray:
    return cv2.exp(_rows(values)).reshape(values.shape) if values.size else values


def log(values: np.ndarray) -> np.ndarray:
    """The values must be positive."""
    return cv2.log(_rows(values)).reshape(values.shape) if values.size else values


def power(values: np.ndarray, exponent: float) -> np.ndarray:
    """The values must not be negative."""
    return cv2.pow(_rows(values), exponent).reshape(values.shape) if values.size else values


def minus(image: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """`image - colour`, for a float32 (h, w, C) image."""
    return (image.reshape(len(image), -1) - np.tile(colour.astype(np.float32), image.shape[1])).reshape(image.shape)


def times(image: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """`image * shares[..., None]`, for an (h, w, C) image."""
    return image * cv2.merge([shares] * image.shape[2]).reshape(image.shape)


def disc(diameter: float) -> np.ndarray:
    """A round structuring element for morphology. Its side is odd, so that it has a centre."""
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (round(diameter) | 1,) * 2)

"""OpenCV's loops for what numpy does several times slower: these functions, and products along a short last axis."""

from __future__ import annotations

import cv2
import numpy as np


def _rows(values: np.ndarray) -> np.ndarray:
    """OpenCV takes a third axis for channels, of which it allows few."""
    return values.reshape(1, -1)


def exp(values: np.ndarray) -> np.ndarray:
    return cv2.exp(_rows(values)).reshape(values.shape) if values.size else values


def log(values: np.ndarray) -> np.ndarray:
    """Of positive values."""
    return cv2.log(_rows(values)).reshape(values.shape) if values.size else values


def power(values: np.ndarray, exponent: float) -> np.ndarray:
    """Of values that are not negative."""
    return cv2.pow(_rows(values), exponent).reshape(values.shape) if values.size else values


def minus(image: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """`image - colour`, for a float32 (h, w, C) image."""
    return (image.reshape(len(image), -1) - np.tile(colour.astype(np.float32), image.shape[1])).reshape(image.shape)


def times(image: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """`image * shares[..., None]`, for an (h, w, C) image."""
    return image * cv2.merge([shares] * image.shape[2]).reshape(image.shape)

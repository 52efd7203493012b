"""Laplacian pyramids of maps with holes, by normalised convolution (Knutsson and Westin 1993)."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from ..imaging.kernels import times

LEVELS = 6  # The first level has half of the map's side. On the default model's face, its cells are about 1.2 mm.
HALF_KNOWN = 0.01  # A cell with this mean weight takes half of its value from the next coarser level.


def decompose(values: np.ndarray, weights: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Split a (side, side, C) map into bands, finest first. Also return each band's mean weights.

    A band fades to zero inside a hole that is wider than its wavelength, so the sum of the bands fills holes smoothly.
    """
    sums, known = [cv2.pyrDown(times(values, weights))], [cv2.pyrDown(weights)]
    while len(sums) < LEVELS:
        sums.append(cv2.pyrDown(sums[-1]))
        known.append(cv2.pyrDown(known[-1]))
    bands: list[np.ndarray] = []
    coarser = np.zeros_like(sums[-1])
    for total, weight in zip(sums[::-1], known[::-1]):
        bands.append(times(total - times(coarser, weight), 1 / (weight + HALF_KNOWN)))
        coarser = cv2.pyrUp(coarser + bands[-1])
    return bands[::-1], known


def collapse(bands: Sequence[np.ndarray], side: int) -> np.ndarray:
    """Sum consecutive bands, finest first, into a map of this side."""
    total = bands[-1]
    for band in bands[-2::-1]:
        total = cv2.pyrUp(total) + band
    while len(total) < side:
        total = cv2.pyrUp(total)
    return total


def resized(image: np.ndarray, side: int) -> np.ndarray:
    return cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA if side < len(image) else cv2.INTER_LINEAR)

"""Dense optical flow between two unwraps, by normalised correlation of their skin texture.

Lighting is taken out first: what is left of the logarithm after a band-pass does not depend on exposure, white balance
or smooth shading. The shape of each correlation peak says how well, and in which direction, the match is fixed.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from ..mesh import smoothstep
from .unwrap import Unwrap

import os
P = lambda k, d: float(os.environ.get(k, d))
BAND_TEXELS = (P("B0", 0.6), P("B1", 3.0))
CHROMA_GAIN = P("CG", 1.5)
CONTRAST_FLOOR = P("CF", 0.01)
CELL_TEXELS = 4  # of the chart, at a zoom of 1 or more
WINDOW_CELLS = P("WC", 0.8)
CORRELATION = (P("C0", 0.25), P("C1", 0.55))  # between these, a match fades in
LOGARITHM = np.log(np.arange(256, dtype=np.float32) + 12)


@dataclass(frozen=True)
class Flow:
    """Places in one unwrap and how far off they lie in another, in the chart's texels."""

    texels: np.ndarray  # (N, 2)
    shifts: np.ndarray  # (N, 2)
    covariances: np.ndarray  # (N, 2, 2)
    trust: np.ndarray  # (N,)


class Matcher(Protocol):
    def describe(self, unwrap: Unwrap) -> object: ...

    def match(self, first: object, second: object, reach: int) -> Flow: ...


@dataclass(frozen=True)
class Grain:
    channels: list[np.ndarray]
    trust: np.ndarray
    zoom: float


def _blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def describe(unwrap: Unwrap) -> Grain:
    red, green, blue = cv2.split(cv2.LUT(unwrap.pixels, LOGARITHM))
    trust, (fine, coarse) = unwrap.trust, BAND_TEXELS
    cover = _blur(trust, coarse) + np.float32(1e-3)
    channels = [
        _blur(channel, sharp) - _blur(channel * trust, coarse) / cover
        for channel, sharp in (((green + blue) / 2, fine), (CHROMA_GAIN * (red - green), 2 * fine))
    ]
    contrast = _blur((channels[0] ** 2 + channels[1] ** 2) * trust, coarse) / cover
    gain = np.minimum(4 * trust, 1) / np.sqrt(contrast + CONTRAST_FLOOR**2)
    return Grain([channel * gain for channel in channels], trust, unwrap.zoom)


def _correlations(first: Grain, second: Grain, reach: int, cell: int) -> tuple[np.ndarray, np.ndarray]:
    """(rows, columns, 2 reach + 1, 2 reach + 1) for the window around each cell; and how much of it both see."""
    rows, columns = np.array(first.trust.shape) // cell
    height, width, side = rows * cell, columns * cell, 2 * reach + 1
    both = first.trust * second.trust

    def pooled(image: np.ndarray) -> np.ndarray:
        return cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA)

    ours = [(channel * both)[:height, :width] for channel in first.channels]
    theirs = [np.pad(channel, reach) for channel in second.channels]
    weight, energy = both[:height, :width], theirs[0] ** 2 + theirs[1] ** 2
    products, energies = np.empty((2, side * side, rows, columns), np.float32)
    for index, (down, right) in enumerate(np.ndindex(side, side)):
        window = np.s_[down : down + height, right : right + width]
        products[index] = _blur(pooled(ours[0] * theirs[0][window] + ours[1] * theirs[1][window]), WINDOW_CELLS)
        energies[index] = _blur(pooled(weight * energy[window]), WINDOW_CELLS)
    own = _blur(pooled(weight * (first.channels[0] ** 2 + first.channels[1] ** 2)[:height, :width]), WINDOW_CELLS)
    volume = products / np.sqrt(own * energies + 1e-3)
    return volume.transpose(1, 2, 0).reshape(rows, columns, side, side), pooled(both[:height, :width])


def _peaks(volume: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """The best (down, right) index inside each (N, side, side) table, nearer ones preferred."""
    steps = np.arange(-reach, reach + 1) / reach
    scores = volume - P("NP", 0.1) * (steps[:, None] ** 2 + steps**2)
    return np.divmod(scores.reshape(len(scores), -1).argmax(1), 2 * reach + 1)


def match(first: Grain, second: Grain, reach: int) -> Flow:
    """`reach` is how far to search, in the unwraps' own texels."""
    cell = round(P("CELL", 3.4) * max(first.zoom, 1.2))
    volume, overlap = _correlations(first, second, reach, cell)
    rows, columns = np.nonzero(overlap > 0.3)
    if not len(rows):
        return Flow(np.zeros((0, 2)), np.zeros((0, 2)), np.zeros((0, 2, 2)), np.zeros(0))
    tables = volume[rows, columns]
    down, right = _peaks(tables, reach)
    inside = (np.maximum(np.abs(down - reach), np.abs(right - reach)) < reach)
    down, right = down.clip(1, 2 * reach - 1), right.clip(1, 2 * reach - 1)

    around = np.arange(-1, 2)
    near = tables[np.arange(len(rows))[:, None, None], down[:, None, None] + around[:, None], right[:, None, None] + around]
    slope = np.stack([near[:, 1, 2] - near[:, 1, 0], near[:, 2, 1] - near[:, 0, 1]], 1) / 2
    xx, yy = 2 * near[:, 1, 1] - near[:, 1, 0] - near[:, 1, 2], 2 * near[:, 1, 1] - near[:, 0, 1] - near[:, 2, 1]
    xy = (near[:, 0, 2] + near[:, 2, 0] - near[:, 0, 0] - near[:, 2, 2]) / 4
    curvatures, axes = np.linalg.eigh(np.stack([xx, xy, xy, yy], 1).reshape(-1, 2, 2).astype(float))
    peak = near[:, 1, 1].clip(0, 0.95)
    inverse = (axes / curvatures.clip(2e-3)[:, None]) @ axes.transpose(0, 2, 1)
    shifts = np.c_[right, down] - reach + (inverse @ slope[..., None])[..., 0].clip(-0.7, 0.7)

    # The check the other way: from where the match lands, the best way back has to lead to where it started.
    offsets = np.stack(np.mgrid[-reach : reach + 1, -reach : reach + 1])
    back = np.round(np.stack([rows, columns])[..., None, None] + ((np.stack([down, right]) - reach)[..., None, None] - offsets[:, None]) / cell).astype(int)
    back_tables = volume[back[0].clip(0, volume.shape[0] - 1), back[1].clip(0, volume.shape[1] - 1), *(offsets + reach)]
    mutual = np.hypot(*(np.array(_peaks(back_tables, reach)) - [down, right])) < 1.5

    trust = smoothstep(*CORRELATION, peak) * inside * mutual * overlap[rows, columns]
    covariances = inverse * (P("MV", 0.1) * (1 - peak))[:, None, None]
    kept = trust > 0.05
    texels = (np.c_[columns, rows] + 0.5) * cell
    return Flow(texels[kept] / first.zoom, shifts[kept] / first.zoom, covariances[kept] / first.zoom**2, trust[kept])

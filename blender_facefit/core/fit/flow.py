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
BAND_TEXELS = (P("B0", 0.5), P("B1", 1.5))
CHROMA_GAIN = P("CG", 3)
CONTRAST_FLOOR = P("CF", 0.01)
CELL_TEXELS = 4  # of the chart, at a zoom of 1 or more
WINDOW_CELLS = P("WC", 0.8)
CORRELATION = (P("C0", 0.17), P("C1", 0.33))  # between these, a match fades in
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
    channels: np.ndarray  # (h, 2, w) brightness and redness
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
    return Grain(np.stack([channel * gain for channel in channels], 1), trust, unwrap.zoom)


def _gaussian(count: int, sigma: float = WINDOW_CELLS) -> np.ndarray:
    return np.exp(-0.5 * ((np.arange(count)[:, None] - np.arange(count)) / sigma).clip(-6, 6) ** 2).astype(np.float32)


def _correlations(first: np.ndarray, second: np.ndarray, weight: np.ndarray, cell: int) -> np.ndarray:
    """(rows, columns, side, side) for the window around each cell of `first`, (h, 2, w), at each shift that the margin
    of `second` allows."""
    height, _, width = first.shape
    rows, columns, side = height // cell, width // cell, len(second) - height + 1
    pool = np.repeat(np.eye(columns, dtype=np.float32), cell, axis=0)
    ours = (first * weight[:, None]).reshape(rows, -1, width)
    cover = weight.reshape(rows, cell, width).sum(1) @ pool
    energy = cv2.blur((second**2).sum(1), (cell, cell))[cell // 2 :, cell // 2 :]
    products = np.empty((side * side, rows, width), np.float32)
    energies = np.empty((side * side, rows, columns), np.float32)
    for index, (down, right) in enumerate(np.ndindex(side, side)):
        theirs = second[down : down + height].reshape(rows, 2 * cell, -1)[..., right : right + width]
        np.einsum("rcw,rcw->rw", ours, theirs, out=products[index])
        energies[index] = energy[down : down + height : cell, right : right + width : cell]
    own = np.einsum("rcw,rcw->rw", ours, first.reshape(ours.shape)) @ pool
    product, ours, theirs = (_gaussian(rows) @ sums @ _gaussian(columns) for sums in (products @ pool, own, cover * energies))
    return (product / np.sqrt(ours * theirs + 1e-3 * cell**4)).transpose(1, 2, 0).reshape(rows, columns, side, side)


def _supported(volume: np.ndarray, overlap: np.ndarray) -> np.ndarray:
    """Each correlation averaged with the neighbouring windows', which may be shifted a little differently."""
    rows, columns = overlap.shape
    slack = volume.copy()
    for axis in (2, 3):
        moved = np.moveaxis(slack, axis, 0)
        lower = moved - np.float32(P("SL", 0.08))
        np.maximum(moved[1:], lower[:-1], out=moved[1:])
        np.maximum(moved[:-1], lower[1:], out=moved[:-1])
    down, across = _gaussian(rows, P("WW", 2.5)), _gaussian(columns, P("WW", 2.5))
    weighted = (slack * overlap[..., None, None]).reshape(rows, -1)
    wide = across @ (down @ weighted).reshape(rows, columns, -1) / (down @ overlap @ across + 3)[..., None]
    return P("OWN", 0.3) * volume + (1 - P("OWN", 0.3)) * wide.reshape(volume.shape)


def _peaks(volume: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """The best (down, right) index inside each (N, side, side) table, nearer ones preferred."""
    steps = np.arange(-reach, reach + 1) / reach
    scores = volume - P("NP", 0.03) * (steps[:, None] ** 2 + steps**2)
    return np.divmod(scores.reshape(len(scores), -1).argmax(1), 2 * reach + 1)


def match(first: Grain, second: Grain, reach: int) -> Flow:
    """`reach` is how far to search, in the unwraps' own texels."""
    cell = round(P("CELL", 3.4) * max(first.zoom, 1.2))
    both = first.trust * second.trust
    height, width = np.array(both.shape) // cell
    overlap = both[: height * cell, : width * cell].reshape(height, cell, width, cell).sum(1).sum(2) / cell**2
    rows, columns = np.nonzero(overlap > 0.3)
    if not len(rows):
        return Flow(np.zeros((0, 2)), np.zeros((0, 2)), np.zeros((0, 2, 2)), np.zeros(0))
    texels, cover = (np.c_[columns, rows] + 0.5) * cell, overlap[rows, columns]
    top, bottom, left, right = cell * np.array([rows.min(), rows.max() + 1, columns.min(), columns.max() + 1])
    padded = np.pad(second.channels, ((reach, reach), (0, 0), (reach, reach)))[top : bottom + 2 * reach, :, left : right + 2 * reach]
    volume = _correlations(first.channels[top:bottom, :, left:right], padded.copy(), both[top:bottom, left:right], cell)
    rows, columns = rows - rows.min(), columns - columns.min()
    tables = volume[rows, columns]
    volume = _supported(volume, overlap[top // cell : bottom // cell, left // cell : right // cell])
    down, right = _peaks(volume[rows, columns], reach)
    support = volume[rows, columns, down, right]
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

    trust = smoothstep(*CORRELATION, support) * smoothstep(0.1, 0.3, peak) * inside * mutual * cover
    covariances = inverse * (P("MV", 0.1) * (1 - peak))[:, None, None]
    kept = trust > 0.05
    return Flow(texels[kept] / first.zoom, shifts[kept] / first.zoom, covariances[kept] / first.zoom**2, trust[kept])

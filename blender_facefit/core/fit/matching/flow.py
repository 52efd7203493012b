"""Dense optical flow between two unwraps, by normalised correlation of their skin texture.

Lighting is taken out first: what is left of the logarithm after a band-pass does not depend on exposure, white balance
or smooth shading. Only the finest band is used, since coarser ones follow the light and not the skin. The shape of
each correlation peak says how well, and in which direction, the match is fixed.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...geometry.mesh import smoothstep
from ...imaging.picture import LOGARITHM
from .unwrap import LEAST_TRUST, Flow, Unwrap

BAND_TEXELS = (0.5, 1.5)  # the sigmas of the difference of Gaussians
REDNESS_GAIN, REDNESS_SHARE = 3.0, 0.4  # JPEG keeps less of the colour than of the brightness
CONTRAST_FLOOR = 0.005  # in log colour: fainter grain is noise, and is not raised to full contrast
CELL_TEXELS = 3.4  # the side of a cell in chart texels; each cell gives one match
WINDOW_CELLS, NEIGHBOURHOOD_CELLS = 0.8, 2.5
OWN_SHARE = 0.3  # the weight of a window's own score, against its neighbourhood's
SLACK = 0.08  # correlation lost for each texel by which a neighbour's shift differs
NEARER = 0.03  # correlation lost at the edge of the search
SUPPORT, PEAK = (0.17, 0.33), (0.1, 0.3)  # correlations between which a match fades in
PEAK_VARIANCE = 0.1  # match variance = PEAK_VARIANCE * (1 - peak) / curvature
FULLY_SHOWN = 4  # A texel's detail fades out only where its trust is below 1 / FULLY_SHOWN.
FLAT_ENERGY = 1e-3  # keeps a window with no grain from correlating with anything
FEW_NEIGHBOURS = 3  # cells of no correlation, added to each neighbourhood so that a small one gives little support
RETURN_TEXELS = 1.5  # the tolerance of the forward-backward check
FLATTEST_PEAK = 2e-3  # in correlation for each square texel: a ridge would otherwise have no finite variance
HIGHEST_PEAK = 0.95  # a correlation: no match counts as exact
FURTHEST_FRACTION = 0.7  # in texels; the quadratic fit does not hold further from the peak
LEAST_CELL_ZOOM = 1.2  # keeps a cell four texels wide in a coarse unwrap
LEAST_OVERLAP = 0.3  # the share of a cell that both photos have to show


@dataclass(frozen=True)
class Grain:
    channels: np.ndarray  # (h, 2, w) brightness and redness, at even contrast
    trust: np.ndarray
    zoom: float


def _blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def describe(unwrap: Unwrap) -> Grain:
    red, green, blue = cv2.split(cv2.LUT(unwrap.pixels, LOGARITHM))
    trust, (fine, coarse) = unwrap.trust, BAND_TEXELS
    cover, shown = _blur(trust, coarse) + np.float32(1e-3), np.minimum(FULLY_SHOWN * trust, 1)

    def grain(channel: np.ndarray, sharp: float) -> np.ndarray:
        band = _blur(channel, sharp) - _blur(channel * trust, coarse) / cover
        return shown * band / np.sqrt(_blur(band**2 * trust, coarse) / cover + CONTRAST_FLOOR**2)

    channels = [grain((green + blue) / 2, fine), REDNESS_SHARE * grain(REDNESS_GAIN * (red - green), 2 * fine)]
    return Grain(np.stack(channels, 1), trust, unwrap.zoom)


@lru_cache(maxsize=256)
def _gaussian(count: int, sigma: float) -> np.ndarray:
    """Return an unnormalised 1D Gaussian blur as a matrix."""
    steps = (np.arange(count)[:, None] - np.arange(count)) / sigma
    return np.exp(-0.5 * steps.clip(-6, 6) ** 2).astype(np.float32)


def _smoothed(maps: np.ndarray, sigma: float) -> np.ndarray:
    """Blur the last two axes of (..., rows, columns) maps with an unnormalised Gaussian."""
    rows, columns = maps.shape[-2:]
    return _gaussian(rows, sigma) @ (maps.reshape(-1, columns) @ _gaussian(columns, sigma)).reshape(maps.shape)


def _correlations(first: np.ndarray, second: np.ndarray, weight: np.ndarray, cell: int) -> np.ndarray:
    """Return (side, side, rows, columns) normalised correlations: one for the window around each cell of `first`, at
    each shift that the margin of `second` allows."""
    height, _, width = first.shape
    rows, columns, side = height // cell, width // cell, len(second) - height + 1
    ours, ones = (first * weight[:, None]).reshape(rows, -1, width), np.ones(cell, np.float32)

    def by_cell(sums: np.ndarray) -> np.ndarray:
        return (sums.reshape(-1, cell) @ ones).reshape(-1, rows, columns)

    products, sums = np.empty((side, side, rows, columns), np.float32), np.empty((side, rows, width), np.float32)
    for down in range(side):
        band = second[down : down + height].reshape(rows, 2 * cell, -1)
        for right in range(side):
            np.einsum("rcw,rcw->rw", ours, band[..., right : right + width], out=sums[right])
        products[down] = by_cell(sums)
    energy = cv2.blur(np.einsum("rcw,rcw->rw", second, second), (cell, cell))[cell // 2 :, cell // 2 :]
    energies = sliding_window_view(energy, (height - cell + 1, width - cell + 1))[:side, :side, ::cell, ::cell]
    norms = _smoothed(np.multiply(energies, by_cell(weight.reshape(rows, cell, width).sum(1)), order="C"), WINDOW_CELLS)
    norms *= _smoothed(by_cell(np.einsum("rcw,rcw->rw", ours, first.reshape(ours.shape))), WINDOW_CELLS)
    norms += FLAT_ENERGY * cell**4
    return np.divide(_smoothed(products, WINDOW_CELLS), np.sqrt(norms, norms), norms)


def _supported(volume: np.ndarray, overlap: np.ndarray) -> np.ndarray:
    """Each correlation averaged with the neighbouring windows', which may be shifted a little differently."""
    slack = volume.copy()
    for moved in (slack, slack.swapaxes(0, 1)):
        lower = moved - np.float32(SLACK)
        np.maximum(moved[1:], lower[:-1], out=moved[1:])
        np.maximum(moved[:-1], lower[1:], out=moved[:-1])
    slack *= overlap
    around = _smoothed(slack, NEIGHBOURHOOD_CELLS)
    around *= (1 - OWN_SHARE) / (_smoothed(overlap, NEIGHBOURHOOD_CELLS) + FEW_NEIGHBOURS)
    return cv2.scaleAdd(volume.ravel(), OWN_SHARE, around.ravel()).reshape(volume.shape)


def _peaks(tables: np.ndarray) -> np.ndarray:
    """(2, N) the best row and column of each (side, side, N) table."""
    steps = np.linspace(-1, 1, len(tables), dtype=np.float32)
    scores = (tables - NEARER * (steps[:, None] ** 2 + steps**2)[..., None]).reshape(len(steps) ** 2, -1)
    return np.array(np.divmod(cv2.reduceArgMax(scores, 0)[0], len(steps)))


def _leads_back(volume: np.ndarray, cells: np.ndarray, peaks: np.ndarray, cell: int) -> np.ndarray:
    """Check forward-backward consistency: the best reverse match must return to where each match started."""
    side, _, height, width = volume.shape
    shifts = np.arange(side)[:, None]
    rows, columns = np.round(cells[:, None] + (peaks[:, None] - shifts) / cell).astype(int)
    down = (shifts * side * height + rows.clip(0, height - 1)) * width
    tables = volume.take(down[:, None] + (shifts * height * width + columns.clip(0, width - 1)))
    return np.hypot(*(_peaks(tables) - peaks)) < RETURN_TEXELS


def _summits(volume: np.ndarray, cells: np.ndarray, peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit a quadratic to each peak. Return its height, (N, 2) subtexel offset and (N, 2, 2) covariance."""
    down, right = peaks[..., None, None]
    around = np.arange(-1, 2)
    near = volume[(down + around[:, None], right + around, *cells[..., None, None])].astype(float)
    slope = np.stack([near[:, 1, 2] - near[:, 1, 0], near[:, 2, 1] - near[:, 0, 1]], 1) / 2
    xx, yy = 2 * near[:, 1, 1] - near[:, 1, 0] - near[:, 1, 2], 2 * near[:, 1, 1] - near[:, 0, 1] - near[:, 2, 1]
    xy = (near[:, 0, 2] + near[:, 2, 0] - near[:, 0, 0] - near[:, 2, 2]) / 4
    curvatures, axes = np.linalg.eigh(np.stack([xx, xy, xy, yy], 1).reshape(-1, 2, 2))
    inverse = (axes / curvatures.clip(FLATTEST_PEAK)[:, None]) @ axes.transpose(0, 2, 1)
    height = near[:, 1, 1].clip(0, HIGHEST_PEAK)
    fraction = (inverse @ slope[..., None])[..., 0].clip(-FURTHEST_FRACTION, FURTHEST_FRACTION)
    return height, fraction, inverse * (PEAK_VARIANCE * (1 - height))[:, None, None]


def match(first: Grain, second: Grain, reach: int) -> Flow | None:
    """`reach` is how far to search, in the unwraps' own texels."""
    cell, both = round(CELL_TEXELS * max(first.zoom, LEAST_CELL_ZOOM)), first.trust * second.trust
    height, width = np.array(both.shape) // cell
    overlap = both[: height * cell, : width * cell].reshape(height, cell, width, cell).sum(1).sum(2) / cell**2
    cells = np.array(np.nonzero(overlap > LEAST_OVERLAP))
    if not cells.size:
        return None
    low, high = cells.min(1), cells.max(1) + 1
    (top, left), (bottom, right) = cell * low, cell * high
    padded = np.pad(second.channels, ((reach, reach), (0, 0), (reach, reach)))
    theirs = padded[top : bottom + 2 * reach, :, left : right + 2 * reach].copy()
    volume = _correlations(first.channels[top:bottom, :, left:right], theirs, both[top:bottom, left:right], cell)
    supported = _supported(volume, overlap[low[0] : high[0], low[1] : high[1]])

    inner = cells - low[:, None]
    peaks = _peaks(supported[(..., *inner)])
    trust = smoothstep(*SUPPORT, supported[(*peaks, *inner)]) * overlap[tuple(cells)]
    likely = (trust > LEAST_TRUST) & (np.abs(peaks - reach) < reach).all(0)
    if not likely.any():
        return None
    cells, inner, peaks = cells[:, likely], inner[:, likely], peaks[:, likely]
    peak, fraction, covariances = _summits(volume, inner, peaks)
    trust = trust[likely] * _leads_back(supported, inner, peaks, cell) * smoothstep(*PEAK, peak)
    kept, zoom = trust > LEAST_TRUST, first.zoom
    if not kept.any():
        return None
    texels, shifts = (cells[::-1].T + 0.5) * cell, peaks[::-1].T - reach + fraction
    return Flow(texels[kept] / zoom, shifts[kept] / zoom, covariances[kept] / zoom**2, trust[kept])

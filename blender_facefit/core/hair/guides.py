"""Guides: the centre lines of the locks, traced along the flow in the columns and rows of a sheet's grid.

The seeds are fixed in the grid, and each keeps its own random numbers. So hair that is grown again on a slightly
different head has the same locks in the same places, and its texture still fits the earlier mesh.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from ..geometry.mesh import unit
from ..imaging.picture import sample
from .rays import COLUMNS, ROWS
from .sheet import APART_M, Sheet, normals_of

POINTS, STEPS = 7, 8  # a guide's points, and the steps that are traced each way from its seed
SEEDS = 9000  # the candidates for each layer, of which a prefix is evenly spread
PLASTIC = 1.324717957  # gives the R2 low-discrepancy sequence (Roberts 2018)
DENSITIES = (2.6, 1.3, 1.0)  # how many times each layer's locks cover the surface. The first is painted on the cap.
MOST_CARDS = 380  # in a layer, so that two triangles for each leave room for the cap in the lowest level of detail
LENGTHS, SHORTEST = (0.65, 1.35), 0.3  # a lock's length, and the least that a cut one keeps, in usual lengths
HAIRLINE, HEM = 0.55, (0.03, 0.55)  # the coverage at which a guide stops: one for the hairline, and a range for the hem
POLE_ROWS = 0.8  # The grid is singular at its pole, so guides stop short of it.
AGREEING = 0.6  # Neighbouring directions that average to less than this length meet at a parting or a whorl.


@dataclass(frozen=True)
class Guides:
    seeds: np.ndarray  # (G,) rising
    cells: np.ndarray  # (G, POINTS, 2) the column and the row, from the root to the tip
    along: np.ndarray  # (G, POINTS, 2) the columns and rows in a metre along the guide
    across: np.ndarray  # (G, POINTS, 2) and in a metre across it
    lengths: np.ndarray  # (G,) metres
    randoms: np.ndarray  # (G, 8) uniform from 0 to 1, for whatever varies from lock to lock


def at(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Interpolate a sheet's (ROWS, COLUMNS, ...) map at (..., 2) columns and rows."""
    places = cells.reshape(-1, 2).clip([-COLUMNS, 0], [2 * COLUMNS, ROWS - 1]) + 0.5
    found = sample(values.astype(np.float32, copy=False), places, cv2.BORDER_WRAP)
    return found.reshape(*cells.shape[:-1], *values.shape[2:])


@cache
def _candidates(layer: int) -> tuple[np.ndarray, np.ndarray]:
    cells = (layer / 3 + np.arange(SEEDS)[:, None] / PLASTIC ** np.array([1, 2])) % 1 * [COLUMNS, ROWS - 1]
    return cells, np.random.default_rng(layer).random((SEEDS, 12))


def trace(sheet: Sheet) -> list[Guides]:
    """Return the guides of each layer."""
    points = sheet.outer
    axes = np.stack([(np.roll(points, -1, 1) - np.roll(points, 1, 1)) / 2, np.gradient(points, axis=0)], -2)
    areas = np.linalg.norm(np.cross(axes[..., 0, :], axes[..., 1, :]), axis=-1)
    # The pseudo-inverse of the surface's Jacobian takes a tangent to columns and rows.
    inverse = np.linalg.solve(axes @ np.swapaxes(axes, -1, -2) + 1e-7 * np.eye(2), axes).reshape(ROWS, COLUMNS, 6)
    gaps = np.linalg.norm(sheet.outer - sheet.cap, axis=-1)
    fields = np.dstack([sheet.flow, np.cross(normals_of(points), sheet.flow), inverse, sheet.cover, sheet.hangs, gaps])
    return [_trace_layer(sheet, fields.astype(np.float32), areas, layer) for layer in range(len(DENSITIES))]


def _trace_layer(sheet: Sheet, fields: np.ndarray, areas: np.ndarray, layer: int) -> Guides:
    locks, (starts, randoms) = sheet.locks, _candidates(layer)
    wanted = DENSITIES[layer] * at(areas, starts) * areas.size / (locks.length * locks.width)
    ranks = np.arange(SEEDS) / (wanted + 1e-9)
    seeds = np.flatnonzero((ranks < 1) & (at(sheet.cover, starts) > 0.3))
    seeds = np.sort(seeds[np.argsort(ranks[seeds])[: MOST_CARDS if layer else SEEDS]])
    starts, (spans, first, second, hems), randoms = starts[seeds], randoms[seeds, :4].T, randoms[seeds, 4:]
    steps = locks.length * np.interp(spans, (0, 1), LENGTHS) / (2 * STEPS)
    headings, hems = locks.scatter * 6**0.5 * (first - second), np.interp(hems, (0, 1), HEM)

    def frames(cells: np.ndarray, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the cells in a metre along and across these guides at (n, k, 2) places, and whether hair is there."""
        values = at(fields, cells)
        flow, side, (cover, hangs, gaps) = values[..., :3], values[..., 3:6], np.moveaxis(values[..., 12:], -1, 0)
        cos, sin = np.cos(headings[rows, None, None]), np.sin(headings[rows, None, None])
        inverse = values[..., 6:12].reshape(*cells.shape, 3)
        along, across = (
            np.einsum("nkij,nkj->nki", inverse, unit(a * flow + b * side)) for a, b in ((cos, sin), (-sin, cos))
        )
        inside = (cover > HAIRLINE + hangs * (hems[rows, None] - HAIRLINE)) & ((flow**2).sum(-1) > AGREEING**2)
        inside &= (cells[..., 1] > POLE_ROWS) & (cells[..., 1] < ROWS - 1)
        if layer:  # A card needs room over the cap, and its UVs cannot cross the seam at the back.
            inside &= (gaps > APART_M) & (cells[..., 0] > 0) & (cells[..., 0] < COLUMNS)
        return along, across, inside

    # Both halves of each guide are traced at once: towards its root, and towards its tip.
    path, counts = [np.stack([starts, starts], 1)], np.zeros((len(seeds), 2), int)
    along, _, alive = frames(path[0], slice(None))
    for _ in range(STEPS):
        path.append(path[-1] + along * (steps[:, None, None] * [[-1], [1]]) * alive[..., None])
        along, _, inside = frames(path[-1], slice(None))
        counts += (alive := alive & inside)
    kept = np.flatnonzero(counts.sum(1) >= (SHORTEST * 2 * STEPS if layer else 2))
    whole = np.concatenate([np.stack(path[:0:-1], 1)[:, :, 0], np.stack(path, 1)[:, :, 1]], 1)
    places = STEPS + np.linspace(-counts[kept, 0], counts[kept, 1], POINTS, axis=1)
    before = places.astype(int).clip(0, 2 * STEPS - 1)
    low, high = whole[kept[:, None], before], whole[kept[:, None], before + 1]
    cells = low + (places - before)[..., None] * (high - low)
    return Guides(seeds[kept], cells, *frames(cells, kept)[:2], (steps * counts.sum(1))[kept], randoms[kept])

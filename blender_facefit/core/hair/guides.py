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


def surface_fields(sheet: Sheet) -> tuple[np.ndarray, np.ndarray]:
    """Return the maps that `follow` reads, stacked so that one look-up gives them all, and each cell's area."""
    points = sheet.outer
    axes = np.stack([(np.roll(points, -1, 1) - np.roll(points, 1, 1)) / 2, np.gradient(points, axis=0)], -2)
    areas = np.linalg.norm(np.cross(axes[..., 0, :], axes[..., 1, :]), axis=-1)
    # The pseudo-inverse of the surface's Jacobian takes a tangent to columns and rows.
    inverse = np.linalg.solve(axes @ np.swapaxes(axes, -1, -2) + 1e-7 * np.eye(2), axes).reshape(ROWS, COLUMNS, 6)
    gaps = np.linalg.norm(sheet.outer - sheet.cap, axis=-1)
    fields = np.dstack([sheet.flow, np.cross(normals_of(points), sheet.flow), inverse, sheet.cover, sheet.hangs, gaps])
    return fields.astype(np.float32), areas


def scattered(layer: int, wanted: np.ndarray, most: int = SEEDS) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the numbers, cells and random numbers of at most `most` seeds, with about `wanted` in each cell."""
    cells, randoms = _candidates(layer)
    ranks = (np.arange(SEEDS) + 1) / (at(wanted, cells) * wanted.size + 1e-9)
    seeds = np.sort(np.argsort(ranks)[: min(most, (ranks < 1).sum())])
    return seeds, cells[seeds], randoms[seeds]


def _frames(
    fields: np.ndarray, cells: np.ndarray, randoms: np.ndarray, scatter: float, for_card: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the cells in a metre along and across the guides at (G, k, 2) places, and whether they may go there."""
    values, (_, first, second, hems) = at(fields, cells), randoms.T[:4, :, None]
    flow, side, (cover, hangs, gaps) = values[..., :3], values[..., 3:6], np.moveaxis(values[..., 12:], -1, 0)
    headings = scatter * 6**0.5 * (first - second)[..., None]  # The difference of two uniforms has a variance of 1 / 6.
    cos, sin, inverse = np.cos(headings), np.sin(headings), values[..., 6:12].reshape(*cells.shape, 3)
    along, across = (
        np.einsum("nkij,nkj->nki", inverse, unit(a * flow + b * side)) for a, b in ((cos, sin), (-sin, cos))
    )
    inside = cover > HAIRLINE + hangs * (np.interp(hems, (0, 1), HEM) - HAIRLINE)
    inside &= ((flow**2).sum(-1) > AGREEING**2) & (cells[..., 1] > POLE_ROWS) & (cells[..., 1] < ROWS - 1)
    if for_card:  # A card needs room over the cap, and its UVs cannot cross the seam at the back.
        inside &= (gaps > APART_M) & (cells[..., 0] > 0) & (cells[..., 0] < COLUMNS)
    return along, across, inside


def follow(
    fields: np.ndarray,
    starts: np.ndarray,
    steps: np.ndarray,
    count: int,
    randoms: np.ndarray,
    scatter: float,
    for_card: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Take `count` Euler steps of (G,) signed lengths in metres along the flow. Return the (G, count + 1, 2) cells, and
    how many steps each guide took before it left the hair."""
    path, taken = [starts[:, None]], np.zeros(len(starts), int)
    along, _, alive = _frames(fields, path[0], randoms, scatter, for_card)
    for _ in range(count):
        path.append(path[-1] + along * steps[:, None, None] * alive[..., None])
        along, _, inside = _frames(fields, path[-1], randoms, scatter, for_card)
        alive &= inside
        taken += alive[:, 0]
    return np.concatenate(path, 1), taken


def between_steps(path: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Interpolate (G, n, 2) paths at (G, k) fractional steps."""
    before, rows = places.astype(int).clip(0, path.shape[1] - 2), np.arange(len(path))[:, None]
    return path[rows, before] + (places - before)[..., None] * (path[rows, before + 1] - path[rows, before])


def trace(sheet: Sheet) -> list[Guides]:
    """Return the guides of each layer."""
    locks, (fields, areas), layers = sheet.locks, surface_fields(sheet), []
    for layer, density in enumerate(DENSITIES):
        wanted = density * areas * (sheet.cover > HEM[1] / 2) / (locks.length * locks.width)
        seeds, starts, randoms = scattered(layer, wanted, MOST_CARDS if layer else SEEDS)
        steps = locks.length * np.interp(randoms[:, 0], (0, 1), LENGTHS) / (2 * STEPS)
        (back, before), (on, after) = (
            follow(fields, starts, way * steps, STEPS, randoms, locks.scatter, layer > 0) for way in (-1, 1)
        )
        kept = before + after >= (SHORTEST * 2 * STEPS if layer else 2)
        places = STEPS + np.linspace(-before[kept], after[kept], POINTS, axis=1)
        cells = between_steps(np.concatenate([back[:, :0:-1], on], 1)[kept], places)
        along, across, _ = _frames(fields, cells, randoms[kept], locks.scatter)
        layers.append(Guides(seeds[kept], cells, along, across, (steps * (before + after))[kept], randoms[kept, 4:]))
    return layers

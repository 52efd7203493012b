"""The hair's mesh: for each piece, an opaque cap under two layers of cards, one card for each guide.

A layer has one square of the texture, in which a point's UV is its place in the sheet's grid. So the cap and the cards
over it show the same part of a photo, and a texture fits any mesh of the same hair.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import binary_dilation

from ..values.results import Hair
from .guides import POINTS, SEEDS, Guides, at, trace
from .rays import COLUMNS, ROWS
from .sheet import APART_M, Sheet, normals_of
from .tile import TILES, uvs_of

LEAST_COVER = 0.3
HEIGHTS = ((0.5, 0.8), (0.9, 1.15))  # the range of each layer's cards, from 0 at the cap to 1 at the outer surface
PROFILE = np.array([0.3, 0.85, 1, 1, 1, 1, 1.05])  # A card rises from the cap, so that its root does not show.
ARCH = 0.22  # A card's edges are lower than its middle by this share of its height, which makes a lock look round.
ACROSS = np.array([-0.5, 0, 0.5])
FEWER_M = np.array([0.06, 0.035])  # Shorter cards keep only every second, or every third, of their guide's points.
WIDER = 1.15  # A card is this much wider than its lock, for the strands that stray.
IDS = SEEDS * POINTS * len(ACROSS)  # the number of vertex ids in each layer of each piece
# A part of the mesh has (N, 3) vertices, their (N,) ids and roots, (F, 4) faces, and their corners' (F, 4, 2) cells.
Part = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def _cap(sheet: Sheet) -> Part:
    wanted = (sheet.cover > LEAST_COVER) | binary_dilation(sheet.cover > 0.5) & (sheet.hangs > 0.5)
    wanted = wanted[:, :: sheet.step] | np.roll(wanted, -sheet.step, 1)[:, :: sheet.step]
    rows, columns = np.nonzero(wanted[:-1] | wanted[1:])
    cells = np.dstack([sheet.step * (columns[:, None] + [0, 0, 1, 1]), rows[:, None] + [0, 1, 1, 0]])
    ids, faces = np.unique(cells[..., 1] * COLUMNS + cells[..., 0] % COLUMNS, return_inverse=True)
    return sheet.cap.reshape(-1, 3)[ids], ids, sheet.roots.ravel()[ids], faces.reshape(-1, 4), cells


def _cards(sheet: Sheet, guides: Guides, heights: tuple[float, float]) -> Part:
    locks, (height, roll) = sheet.locks, guides.randoms.T[:2, :, None, None]
    offsets, rings = WIDER * locks.width * ACROSS, np.arange(0, POINTS, 1 + np.searchsorted(-FEWER_M, -locks.length))
    profile = PROFILE[rings, None]
    cells = (guides.cells[:, rings, None] + guides.across[:, rings, None] * offsets[:, None]).clip(
        0, [COLUMNS, ROWS - 1]
    )
    cap, gaps = at(sheet.cap, cells), at(sheet.outer - sheet.cap, cells)
    room = np.linalg.norm(gaps, axis=-1) + 1e-6
    shares = np.interp(height, (0, 1), heights) * profile * (1 - 2 * ARCH * np.abs(ACROSS))
    rolled = locks.twist * 12**0.5 * (roll - 0.5) * offsets * profile / locks.depth
    shares = np.maximum(shares + rolled, 0.1)
    points = (
        cap
        + shares[..., None] * gaps
        + (APART_M / 2 - shares * room).clip(0)[..., None] * at(normals_of(sheet.cap), cells)
    )
    grid = np.arange(shares.size).reshape(shares.shape)
    faces = np.stack([grid[:, :-1, :-1], grid[:, 1:, :-1], grid[:, 1:, 1:], grid[:, :-1, 1:]], -1)
    faces = faces[np.argsort(height.ravel())].reshape(-1, 4)
    columns, rows = cells.reshape(-1, 2).round().astype(int).T
    ids = (guides.seeds[:, None, None] * POINTS + rings[:, None]) * len(ACROSS) + np.arange(len(ACROSS))
    return points.reshape(-1, 3), ids.ravel(), sheet.roots[rows, columns % COLUMNS], faces, cells.reshape(-1, 2)[faces]


def make_mesh(sheets: Sequence[Sheet], cards: bool = True) -> Hair:
    """The faces come inside first, which is the order in which a real-time renderer has to blend them."""
    vertices: list[np.ndarray] = []
    ids, roots, faces, uvs, layers = [], [], [], [], []
    for number, sheet in enumerate(sheets):
        parts = [_cap(sheet)]
        if cards and sheet.locks.depth:
            parts += [_cards(sheet, guides, heights) for guides, heights in zip(trace(sheet)[1:], HEIGHTS)]
        for layer, (points, names, rooted, quads, cells) in enumerate(parts):
            faces.append(quads + sum(len(earlier) for earlier in vertices))
            vertices.append(points)
            # A vertex keeps its id whichever other pieces there are.
            ids.append(names + (sheet.piece * len(TILES) + layer) * IDS)
            roots.append(rooted)
            uvs.append(uvs_of(cells, number, layer))
            layers.append(np.full(len(quads), layer))
    order = np.argsort(np.concatenate(layers), kind="stable")
    places = np.concatenate(uvs)[order].astype(np.float32)
    points = np.concatenate(vertices).astype(np.float32)
    return Hair(points, np.concatenate(faces)[order], places, np.concatenate(ids), np.concatenate(roots))


def caps(sheets: Sequence[Sheet]) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices and triangles of the opaque caps."""
    mesh = make_mesh(sheets, cards=False)
    return mesh.vertices, mesh.faces[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)

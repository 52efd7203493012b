"""The end of the default head's neck: a strip of edge loops, closed by a cap. Needs numpy alone."""

from __future__ import annotations

import numpy as np

from .morphable import MorphableModel

NECK_RINGS = 4  # the bands of the strip, before the head is subdivided once
NECK_TILE, CAP_TILE = (0.25, 0.125, 1, 0.25), (0.9375, 0, 1, 0.0625)  # left, bottom, right and top in UV space


def _faces_in(model: MorphableModel, tile: tuple[float, ...]) -> np.ndarray:
    return np.asarray(((model.uvs > tile[:2]) & (model.uvs < tile[2:])).all((1, 2)))


def edge_loops(model: MorphableModel) -> np.ndarray:
    """Return the strip's vertices as (loops, columns), from its lower rim up. Its UVs are a regular grid."""
    inside = _faces_in(model, NECK_TILE)
    uvs, bands = model.uvs[inside].reshape(-1, 2), 2 * NECK_RINGS
    columns, rows = np.rint((uvs - uvs.min(0)) / np.ptp(uvs, axis=0) * (inside.sum() // bands, bands)).astype(int).T
    grid = np.zeros((rows.max() + 1, columns.max() + 1), np.int32)
    grid[rows, columns] = model.faces[inside].ravel()
    return grid[:, :-1]


def cap(model: MorphableModel) -> np.ndarray:
    """Return the vertices inside the rim."""
    return np.setdiff1d(model.faces[_faces_in(model, CAP_TILE)], edge_loops(model)[0])


def levelling(model: MorphableModel, neutral: np.ndarray) -> np.ndarray:
    """Return the (V, 3) change that draws the slanted rim down to the height of its lowest point."""
    loops, inside, change = edge_loops(model), cap(model), np.zeros_like(neutral)
    level = neutral[loops[0], 1].min()
    change[loops, 1] = np.linspace(1, 0, len(loops))[:, None] * (level - neutral[loops[0], 1])
    change[inside, 1] = level - neutral[inside, 1]
    return change

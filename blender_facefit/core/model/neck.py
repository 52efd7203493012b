"""The end of the default head's neck: a strip of edge loops, closed by a cap. Needs numpy alone."""

from __future__ import annotations

import numpy as np

from .morphable import MorphableModel

NECK_RINGS = 4  # the bands of the strip, before the head is subdivided once
NECK_TILE, CAP_TILE = (0.25, 0.125, 1, 0.25), (0.9375, 0, 1, 0.0625)  # left, bottom, right and top in UV space


def _faces_in(model: MorphableModel, tile: tuple[float, ...]) -> np.ndarray:
    centres = model.uvs[:, :3].mean(1)
    return np.asarray(((centres > tile[:2]) & (centres < tile[2:])).all(1))


def edge_loops(model: MorphableModel) -> np.ndarray:
    """Return the strip's vertices as (loops, columns): from its lower rim up, and from the nape round by the right."""
    quads = model.faces[_faces_in(model, NECK_TILE)]
    rim = np.intersect1d(quads, model.faces[_faces_in(model, CAP_TILE)])
    x, _, z = (model.mean[rim] - model.mean[rim].mean(0)).T
    loops, across = [rim[np.argsort(np.arctan2(x - 1e-4, z))]], np.zeros(len(model.mean), int)
    for _ in range(2 * NECK_RINGS):
        band = np.isin(quads, loops[-1]).any(1)
        starts, ends = quads[band], np.roll(quads[band], 1, 1)
        rising = np.isin(starts, loops[-1]) & ~np.isin(ends, loops[-1])
        across[starts[rising]] = ends[rising]
        loops, quads = [*loops, across[loops[-1]]], quads[~band]
    return np.array(loops, np.int32)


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

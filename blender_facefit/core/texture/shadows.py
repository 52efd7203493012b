"""How light from each direction reaches each vertex."""

from __future__ import annotations

import numpy as np

from ..mesh import unit

LAMPS = 40
SHADOW_PIXEL_M = 0.003
BOUNCE = 0.25  # the share of a lamp's light that still reaches a shadow


def light_transfer(vertices: np.ndarray, normals: np.ndarray, cloud: np.ndarray) -> np.ndarray:
    """(V, LAMPS) how much each lamp lights each vertex. An open surface under equal lamps of 1 gets 1.

    The shadows are cast by `cloud`, points that cover the surface densely."""
    heights = 1 - (2 * np.arange(LAMPS) + 1) / LAMPS
    turns, radii = np.arange(LAMPS) * np.pi * (3 - np.sqrt(5)), np.sqrt(1 - heights**2)
    lamps = np.c_[radii * np.cos(turns), heights, radii * np.sin(turns)].astype(np.float32)
    points = np.concatenate([vertices + SHADOW_PIXEL_M * normals, vertices, cloud])
    count, lit = len(vertices), []
    side = int(2 * np.linalg.norm(points, axis=1).max() / SHADOW_PIXEL_M) + 2
    for lamp in lamps:
        across = unit(np.cross(lamp, np.array([0, 1, 0], np.float32)))
        x, y, height = np.array([across, np.cross(lamp, across), lamp]) @ points.T
        cells = (x / SHADOW_PIXEL_M + side / 2).astype(int) * side + (y / SHADOW_PIXEL_M + side / 2).astype(int)
        tops = np.full(side * side, -1, np.float32)
        np.maximum.at(tops, cells[count:], height[count:])
        lit.append(tops[cells[:count]] < height[:count] + SHADOW_PIXEL_M)
    cosines = normals @ lamps.T
    direct = cosines.clip(0) * np.array(lit).T
    return ((1 - BOUNCE) * 4 * direct + BOUNCE * (1 + cosines)) / LAMPS

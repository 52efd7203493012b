"""Precomputed light transfer: how much of each directional light reaches each vertex, with self-shadowing."""

from __future__ import annotations

import numpy as np

from ..geometry.mesh import unit

LAMPS = 40
SHADOW_PIXEL_M = 0.003
BOUNCE = 0.25  # the share of a lamp's light that still reaches a shadow


def _spiral(count: int) -> np.ndarray:
    heights = 1 - (2 * np.arange(count) + 1) / count
    turns, radii = np.arange(count) * np.pi * (3 - np.sqrt(5)), np.sqrt(1 - heights**2)
    return np.c_[radii * np.cos(turns), heights, radii * np.sin(turns)].astype(np.float32)


DIRECTIONS = _spiral(LAMPS)


def in_light(vertices: np.ndarray, normals: np.ndarray, cloud: np.ndarray) -> np.ndarray:
    """Return (V, LAMPS), False where the head shadows a light. `cloud` adds surface points to the shadow maps."""
    points = np.concatenate([vertices + SHADOW_PIXEL_M * normals, vertices, cloud]).astype(np.float32)
    count, lit = len(vertices), []
    side = int(2 * np.linalg.norm(points, axis=1).max() / SHADOW_PIXEL_M) + 2
    for lamp in DIRECTIONS:
        across = unit(np.cross(lamp, np.array([0, 1, 0], np.float32)))
        x, y, height = np.array([across, np.cross(lamp, across), lamp]) @ points.T
        cells = (x / SHADOW_PIXEL_M + side / 2).astype(int) * side + (y / SHADOW_PIXEL_M + side / 2).astype(int)
        tops = np.full(side * side, -np.inf, np.float32)
        np.maximum.at(tops, cells[count:], height[count:])
        lit.append(tops[cells[:count]] < height[:count] + SHADOW_PIXEL_M)
    return np.array(lit).T


def light_transfer(vertices: np.ndarray, normals: np.ndarray, cloud: np.ndarray) -> np.ndarray:
    """(V, LAMPS) how much each lamp lights each vertex. An open surface under equal lamps of 1 gets 1."""
    cosines = normals @ DIRECTIONS.T
    direct = cosines.clip(0) * in_light(vertices, normals, cloud)
    return ((1 - BOUNCE) * 4 * direct + BOUNCE * (1 + cosines)) / LAMPS

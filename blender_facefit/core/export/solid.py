"""The geometry behind a printable bust, and the binary STL format. Needs numpy alone."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..geometry.mesh import area_normals, smoothstep, unit
from ..model.morphable import MorphableModel
from ..model.openings import EYES
from ..values.landmarks import IRISES
from .lod.chords import _components

IRIS_RADII_M, IRIS_DEPTH_M = (0.0065, 0.0045), 0.004  # A sculptor hollows the iris, so that its shadow reads as dark.
STL_HEADER = b"FaceFit bust, in millimetres".ljust(80)
STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])


def with_carved_irises(model: MorphableModel, vertices: np.ndarray) -> np.ndarray:
    carved, pupils = vertices.copy(), model.landmarks.at(vertices, model.triangles)[IRISES[:, 0]]
    for eye in EYES if model.has_eyeballs else ():
        ball = vertices[model.parts == eye]
        depths = smoothstep(*IRIS_RADII_M, np.linalg.norm(ball[:, None] - pupils, axis=2).min(1, keepdims=True))
        carved[model.parts == eye] -= IRIS_DEPTH_M * depths * unit(ball - ball.mean(0))
    return carved


def joined(surfaces: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    starts = np.cumsum([0, *(len(vertices) for vertices, _ in surfaces)])
    triangles = [each + start for (_, each), start in zip(surfaces, starts)]
    return np.concatenate([vertices for vertices, _ in surfaces]), np.concatenate(triangles)


def scattered(corners: np.ndarray, spacing: float) -> np.ndarray:
    """Return random points about `spacing` apart on (T, 3, C) triangles, whose first three channels are positions."""
    random = np.random.default_rng(0)
    areas = np.linalg.norm(np.cross(*(corners[:, k, :3] - corners[:, 0, :3] for k in (1, 2))), axis=1) / 2
    rows = np.repeat(np.arange(len(corners)), random.poisson(areas / spacing**2))
    return np.einsum("nk,nkc->nc", random.dirichlet(np.ones(3), len(rows)), corners[rows])


def thinned(points: np.ndarray, spacing: float) -> np.ndarray:
    """Return the mean of the points in each cell of a grid."""
    cells = ((points - points.min(0)) // spacing).astype(np.int64)
    _, cell_of, counts = np.unique(cells @ [2**40, 2**20, 1], return_inverse=True, return_counts=True)
    return np.stack([np.bincount(cell_of, axis) / counts for axis in points.T], 1)


def along(starts: np.ndarray, ends: np.ndarray, spacing: float) -> np.ndarray:
    """Return points at most `spacing` apart on each line segment, from its start."""
    counts = (np.linalg.norm(ends - starts, axis=1) // spacing).astype(int) + 1
    rows = np.repeat(np.arange(len(starts)), counts)
    shares = (np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]) / counts[rows]
    return starts[rows] + shares[:, None] * (ends - starts)[rows]


def largest_part(vertices: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Drop loose specks, and the walls of any cavities."""
    labels = _components(len(vertices), triangles[:, :2], triangles[:, 1:])
    kept = labels == np.bincount(labels).argmax()
    return vertices[kept], (np.cumsum(kept) - 1)[triangles[kept[triangles[:, 0]]]]


def stl_bytes(vertices: np.ndarray, triangles: np.ndarray, height_mm: float) -> bytes:
    """Return the file of a solid with +Z up, scaled to this height and standing centred on the origin."""
    low, high = vertices.min(0), vertices.max(0)
    vertices = (vertices - [*(low + high)[:2] / 2, low[2]]) * (height_mm / (high[2] - low[2]))
    table = np.zeros(len(triangles), STL_TRIANGLE)
    table["normal"], table["corners"] = unit(area_normals(vertices, triangles)), vertices.astype(np.float32)[triangles]
    return STL_HEADER + len(table).to_bytes(4, "little") + table.tobytes()

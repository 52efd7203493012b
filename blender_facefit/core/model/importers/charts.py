"""UVs for a head that comes with none.

Each piece of surface is spread inside a convex border by Floater's mean value weights. All weights are positive, so
no triangle folds over (Tutte's theorem). They are then adjusted to even out the area (Yoshizawa et al. 2004).
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from ...geometry.mesh import area_normals, smoothstep, unit, vertex_areas
from .source import UV_MARGIN, fit_into

BACK_AREA = 0.12  # a piece with this much of its area facing backwards is cut in two
BACK_DEPTH = 0.3  # where, as a share of its depth from behind
FACE_DENSITY = 4  # texels for an area at the front, against the same area at the back
ROUNDS = 6
STRIP = 0.25  # the largest chart lies above this height, and the others in a row below
NARROWEST = 3 * UV_MARGIN


def lay_out_uvs(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """(T, 3, 2) in one tile."""
    vertices = vertices.astype(float)
    charts = [chart for piece in _pieces(triangles) for chart in _opened(vertices, triangles, piece)]
    if len(charts) * NARROWEST > 0.5:
        raise ValueError(f"its mesh falls into {len(charts)} pieces")
    sizes = np.sqrt([vertex_areas(vertices, triangles[chart]).sum() for chart in charts])
    front, *others = np.argsort([-size * np.ptp(vertices[triangles[c], 2]) for size, c in zip(sizes, charts)])
    widths = NARROWEST + (1 - NARROWEST * len(others)) * sizes[others] / sizes[others].sum()
    ends = np.cumsum(widths.clip(max=2 * STRIP))
    tiles = [(0, STRIP * bool(others), 1, 1), *((start, 0, end, STRIP) for start, end in zip([0, *ends], ends))]
    uvs = np.zeros((len(triangles), 3, 2))
    for index, tile in zip([front, *others], tiles):
        used, corners = np.unique(triangles[charts[index]].ravel(), return_inverse=True)
        uvs[charts[index]] = fit_into(_flatten(vertices[used], corners.reshape(-1, 3)), tile)[corners.reshape(-1, 3)]
    return uvs


def _pieces(triangles: np.ndarray) -> list[np.ndarray]:
    """The rows of each set of triangles that are joined by edges."""
    sides = np.sort(np.stack([triangles.ravel(), np.roll(triangles, -1, axis=1).ravel()], 1), axis=1)
    edges = np.unique(sides, axis=0, return_inverse=True)[1].ravel()
    uses = sparse.csr_matrix((np.ones(len(edges)), (np.arange(len(edges)) // 3, edges)))
    count, labels = connected_components(uses @ uses.T, directed=False)
    return [np.flatnonzero(labels == label) for label in range(count)]


def _opened(vertices: np.ndarray, triangles: np.ndarray, piece: np.ndarray) -> list[np.ndarray]:
    """A mask as it is; a whole head or an eyeball as a front and a back."""
    normals = area_normals(vertices, triangles[piece])
    areas, depths = np.linalg.norm(normals, axis=1), vertices[triangles[piece], 2].min(1)
    if areas[unit(normals)[:, 2] < -0.5].sum() < BACK_AREA * areas.sum():
        return [piece]
    behind = np.flatnonzero(depths < depths.min() + BACK_DEPTH * np.ptp(depths))
    back = piece[behind[max(_pieces(triangles[piece[behind]]), key=len)]]
    front = np.setdiff1d(piece, back)
    return [back, *(front[rows] for rows in _pieces(triangles[front]))] if len(front) else [piece]


def _borders(triangles: np.ndarray) -> list[np.ndarray]:
    """Each loop of open edges, as vertices in the direction of their triangles."""
    sides = set(zip(triangles.ravel().tolist(), np.roll(triangles, -1, axis=1).ravel().tolist()))
    following = defaultdict(list)
    for start, end in sorted(sides):
        if (end, start) not in sides:
            following[start].append(end)
    loops = []
    for vertex in list(following):
        loop = []
        while following[vertex]:
            loop.append(vertex)
            vertex = following[vertex].pop()
        loops.append(np.array(loop, int))
    return [loop for loop in loops if len(loop)]


def _flatten(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    def steps(loop: np.ndarray) -> np.ndarray:
        return np.linalg.norm(points[loop] - points[np.roll(loop, 1)], axis=1)

    count = len(points)
    rim, *holes = sorted(_borders(triangles), key=lambda loop: -steps(loop).sum())
    for hole in holes:  # the eyes and the mouth are closed with fans for the time being
        triangles = np.vstack([triangles, np.c_[np.roll(hole, -1), hole, np.full(len(hole), len(points))]])
        points = np.vstack([points, points[hole].mean(0)])

    angles = 2 * np.pi * np.cumsum(steps(rim)) / steps(rim).sum()
    angles += np.pi / 2 - np.angle((points[rim, 1] - points[rim, 1].mean()) * steps(rim) @ np.exp(1j * angles))
    circle = np.c_[np.cos(angles), np.sin(angles)]
    flat = np.zeros((len(points), 3))
    flat[rim, :2] = circle / np.linalg.norm(circle, 3, axis=1, keepdims=True)  # a rounded square

    inner = np.setdiff1d(np.arange(len(points)), rim)
    weights = _mean_value_weights(points, triangles)
    depth = points[:, 2]
    wanted = vertex_areas(points, triangles) * FACE_DENSITY ** smoothstep(depth.min(), depth.max() + 1e-9, depth)
    for _ in range(ROUNDS if len(inner) else 0):
        rows = weights[inner]
        system = sparse.diags(np.ravel(rows.sum(1))) - rows[:, inner]
        flat[inner] = splu(system.tocsc()).solve(rows[:, rim] @ flat[rim])
        # A vertex with too little room pulls its neighbours less.
        room = vertex_areas(flat, triangles).clip(1e-20) / wanted.clip(1e-20)
        weights = weights @ sparse.diags((room / np.median(room)).clip(0.1, 10) ** 0.4)
    return flat[:count, :2]


def _mean_value_weights(points: np.ndarray, triangles: np.ndarray) -> sparse.csr_matrix:
    """(tan(a / 2) + tan(b / 2)) / length, for the two angles beside each edge at its start."""
    ends = np.stack([np.roll(triangles, -1, axis=1).ravel(), np.roll(triangles, -2, axis=1).ravel()])
    arms = points[ends] - points[triangles.ravel()]
    cosines = (unit(arms[0]) * unit(arms[1])).sum(1).clip(-0.999, 0.999)
    values = np.sqrt((1 - cosines) / (1 + cosines)) / np.linalg.norm(arms, axis=2).clip(1e-6)
    return sparse.csr_matrix((values.ravel(), (np.tile(triangles.ravel(), 2), ends.ravel())), (len(points),) * 2)

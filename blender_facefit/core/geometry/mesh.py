"""Small free functions on meshes. Needs numpy alone."""

from __future__ import annotations

import numpy as np


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None], 1e-20)


def smoothstep(low: float, high: float, values: np.ndarray) -> np.ndarray:
    """0 at `low`, 1 at `high`, and flat at both. `low` may be the larger."""
    t = np.clip((values - low) / (high - low), 0, 1)
    return t * t * (3 - 2 * t)


def triangulate(faces: np.ndarray) -> np.ndarray:
    """(T, 3) indices into `faces.ravel()`: each face's first triangle, then each quad's second."""
    starts = 4 * np.arange(len(faces))[:, None]
    return np.concatenate([starts + np.array([0, 1, 2]), (starts + np.array([0, 2, 3]))[faces[:, 3] >= 0]])


def edges_of(triangles: np.ndarray) -> np.ndarray:
    """(N, 2) vertex pairs, each edge once."""
    pairs = np.sort(np.stack([triangles.ravel(), np.roll(triangles, -1, axis=1).ravel()], 1), axis=1).astype(np.int64)
    count = int(pairs.max()) + 1
    return np.stack(np.divmod(np.unique(pairs[:, 0] * count + pairs[:, 1]), count), 1)


def _crossed(vertices: np.ndarray, triangles: np.ndarray) -> list[np.ndarray]:
    """The x, y and z of each triangle's area normal."""
    corners = np.ascontiguousarray(vertices.T).take(triangles.T, 1)
    u, v = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    return [u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]]


def area_normals(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """(T, 3) normals whose length is twice the triangle's area."""
    return np.stack(_crossed(vertices, triangles), 1)


def vertex_normals(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    corners = np.ascontiguousarray(triangles.T, int).ravel()
    sums = [
        np.bincount(corners, np.tile(axis.astype(float), 3), len(vertices)) for axis in _crossed(vertices, triangles)
    ]
    return unit(np.stack(sums, 1))


def vertex_areas(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    areas = np.linalg.norm(area_normals(vertices, triangles), axis=1) / 6
    return np.bincount(triangles.ravel(), np.repeat(areas, 3), len(vertices))


def similarity(
    source: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None
) -> tuple[float, np.ndarray, np.ndarray]:
    """The scale, rotation and shift that best take `source` to `target`: scale * x @ rotation.T + shift."""
    share = np.full(len(source), 1 / len(source)) if weights is None else weights / weights.sum()
    a, b = source - share @ source, target - share @ target
    u, singular, vt = np.linalg.svd((b * share[:, None]).T @ a)
    signs = np.array([1, 1, np.sign(np.linalg.det(u @ vt))])
    rotation, scale = (u * signs) @ vt, float(singular @ signs / (share @ (a * a).sum(1)))
    return scale, rotation, share @ target - scale * rotation @ (share @ source)


def spread_evenly(points: np.ndarray, count: int, density: np.ndarray | float = 1) -> tuple[np.ndarray, float]:
    """Pick `count` points by farthest-point sampling. Return their indices, and the largest gap times its density."""
    chosen, gaps = [int(points[:, 2].argmax())], np.full(len(points), np.inf)
    axes = np.ascontiguousarray(points.T)
    while True:
        x, y, z = axes - axes[:, chosen[-1], None]
        gaps = np.minimum(gaps, np.sqrt(x * x + y * y + z * z) * density)
        if len(chosen) == count:
            return np.array(chosen), float(gaps.max())
        chosen.append(int(gaps.argmax()))

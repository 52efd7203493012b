"""A face model as its makers ship it, and the mesh surgery that importers do on one."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ...geometry.mesh import triangulate, unit
from ..morphable import Dentition, Part

Rectangle = tuple[float, float, float, float]  # left, bottom, right, top in UV space
UV_MARGIN = 0.006
EYE_TILES: dict[Part, Rectangle] = {Part.EYE_RIGHT: (0, 0, 0.125, 0.125), Part.EYE_LEFT: (0.125, 0, 0.25, 0.125)}
EYE_GRID = 12  # quads along an edge of the cube that is rounded into an eyeball


@dataclass(frozen=True)
class Source:
    """Fields mean what they do in `MorphableModel`."""

    mean: np.ndarray
    identity: np.ndarray
    expressions: np.ndarray
    expression_names: tuple[str, ...]
    faces: np.ndarray
    uvs: np.ndarray
    parts: np.ndarray
    dentition: Dentition | None = None

    @property
    def triangles(self) -> np.ndarray:
        return self.faces.ravel()[triangulate(self.faces)]


@dataclass(frozen=True)
class Wavefront:
    vertices: np.ndarray
    faces: np.ndarray  # (F, 4); a triangle has -1 in its last column
    uv_points: np.ndarray
    uv_faces: np.ndarray  # (F, 4) rows of `uv_points`
    groups: np.ndarray  # (F,) the name of each face's group or material

    def uv_islands(self) -> np.ndarray:
        """(F,) a label that faces share when they are joined in UV space."""
        a, b = triangulate(self.uv_faces)[:, [[0, 1], [1, 2]]].reshape(-1, 2).T
        corners, size = self.uv_faces.ravel(), len(self.uv_points)
        links = sparse.coo_matrix((np.ones(len(a)), (corners[a], corners[b])), (size, size))
        return connected_components(links, directed=False)[1][self.uv_faces[:, 0]]


def read_vertices(obj: bytes) -> np.ndarray:
    return np.loadtxt([line[2:] for line in obj.splitlines() if line.startswith(b"v ")], usecols=(0, 1, 2))


def read_wavefront(obj: bytes) -> Wavefront:
    uv_points, corners, groups, group = [], [], [], ""
    for keyword, *words in filter(None, map(str.split, obj.decode().splitlines())):
        if keyword == "vt":
            uv_points.append([float(word) for word in words[:2]])
        elif keyword in ("g", "usemtl"):
            group = words[0]
        elif keyword == "f":
            ring = [[int(index) - 1 for index in word.split("/")[:2]] for word in words]
            corners.append(ring + [[-1, -1]] * (4 - len(ring)))
            groups.append(group)
    indices = np.array(corners, np.int32)
    return Wavefront(read_vertices(obj), indices[..., 0], np.array(uv_points), indices[..., 1], np.array(groups))


def remesh(source: Source, mix: sparse.spmatrix, faces: np.ndarray, uvs: np.ndarray, parts: np.ndarray) -> Source:
    """A new mesh whose vertices are the mixtures `mix` (new, old) of the old ones, in the mean and every mode."""
    mix = sparse.csr_matrix(mix, dtype=np.float32)

    def mixed(modes: np.ndarray) -> np.ndarray:
        return np.array([mix @ mode for mode in modes], np.float32).reshape(len(modes), mix.shape[0], 3)

    return Source(
        mix @ source.mean,
        mixed(source.identity),
        mixed(source.expressions),
        source.expression_names,
        faces.astype(np.int32),
        uvs.astype(np.float32),
        parts.astype(np.uint8),
    )


def keep_faces(source: Source, kept: np.ndarray) -> Source:
    faces = source.faces[kept]
    used = np.unique(faces[faces >= 0])
    renumbered = np.where(faces >= 0, np.searchsorted(used, faces), -1)
    return remesh(source, sparse.eye(len(source.mean)).tocsr()[used], renumbered, source.uvs[kept], source.parts[used])


def extend(source: Source, mix: np.ndarray, faces: np.ndarray, uvs: np.ndarray, part: Part) -> Source:
    """Append vertices that are mixtures of the present ones, and faces."""
    return remesh(
        source,
        sparse.vstack([sparse.eye(len(source.mean)), sparse.csr_matrix(mix)]),
        np.concatenate([source.faces, faces]),
        np.concatenate([source.uvs, uvs]),
        np.concatenate([source.parts, np.full(len(mix), part)]),
    )


def fit_into(uvs: np.ndarray, tile: Rectangle) -> np.ndarray:
    """Stretch UVs to fill a tile, less a margin."""
    low, high = uvs.reshape(-1, 2).min(0), uvs.reshape(-1, 2).max(0)
    start, end = np.array(tile[:2]) + UV_MARGIN, np.array(tile[2:]) - UV_MARGIN
    return start + (uvs - low) / (high - low) * (end - start)


def subdivide(source: Source) -> Source:
    """One Catmull-Clark step on a mesh of quads. Open borders stay where they are."""
    faces, size = source.faces, len(source.mean)
    sides = np.sort(np.stack([faces, np.roll(faces, -1, axis=1)], -1).reshape(-1, 2), axis=1)
    edges, edge_of, uses = np.unique(sides, axis=0, return_inverse=True, return_counts=True)
    edge_of = edge_of.reshape(-1, 4)

    def averaging(rows: np.ndarray, width: int) -> sparse.csr_matrix:
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        return sparse.csr_matrix((np.full(rows.size, 1 / rows.shape[1]), rows.ravel(), starts), (len(rows), width))

    def around(matrix: sparse.csr_matrix) -> sparse.csr_matrix:
        return sparse.diags(1 / np.asarray(matrix.sum(0)).ravel()) @ matrix.T

    centres, middles = averaging(faces, size), averaging(edges, size)
    inner = (uses == 2) / 2
    edge_points = (
        sparse.diags(1 - inner) @ middles + sparse.diags(inner) @ around(averaging(edge_of, len(edges))) @ centres
    )
    share = np.where(np.isin(np.arange(size), edges[uses == 1]), 0, 1 / np.bincount(edges.ravel()))
    corners = sparse.diags(1 - 3 * share) + sparse.diags(share) @ (
        around(centres) @ centres + 2 * around(middles) @ middles
    )

    centre = np.broadcast_to((size + len(edges) + np.arange(len(faces)))[:, None], faces.shape)
    quads = np.stack([faces, size + edge_of, centre, size + np.roll(edge_of, 1, axis=1)], -1)
    uvs = source.uvs
    halves, middle = (uvs + np.roll(uvs, -1, axis=1)) / 2, np.broadcast_to(uvs.mean(1, keepdims=True), uvs.shape)
    quad_uvs = np.stack([uvs, halves, middle, np.roll(halves, 1, axis=1)], 2)
    parts = np.concatenate([source.parts, source.parts[edges].min(1), source.parts[faces].min(1)])
    mix = sparse.vstack([corners, edge_points, centres])
    return remesh(source, mix, quads.reshape(-1, 4), quad_uvs.reshape(-1, 4, 2), parts)


def cap_opening(source: Source, rim: np.ndarray, tile: Rectangle) -> Source:
    """Close a hole with quads. `rim` lists an even number of border vertices, in the direction of their faces."""
    size, length = len(source.mean), len(rim)
    picks = np.zeros((length, size))
    picks[np.arange(length), rim] = 1
    radii = np.array([1, 0.96, 0.5])
    mix = np.concatenate([*(r * picks + (1 - r) * picks.mean(0) for r in radii[1:]), picks.mean(0, keepdims=True)])
    # Quads index the three rings and then the centre.
    here, after = np.arange(length), np.roll(np.arange(length), -1)
    band = np.stack([after, here, here + length, after + length], 1)
    fan = np.stack([after[after], after, here, here * 0 + length], 1)[::2]
    quads = np.concatenate([band, band + length, fan + 2 * length])
    turn = -2 * np.pi * here / length
    disc = np.concatenate([*(r * np.c_[np.cos(turn), np.sin(turn)] for r in radii), np.zeros((1, 2))])
    vertices = np.concatenate([rim, size + np.arange(len(mix))])
    return extend(source, mix, vertices[quads], fit_into(disc, tile)[quads], Part.SKIN)


def fit_sphere(points: np.ndarray) -> tuple[np.ndarray, float]:
    *centre, rest = np.linalg.lstsq(np.c_[2 * points, np.ones(len(points))], (points**2).sum(1), rcond=None)[0]
    return np.array(centre), float(np.sqrt(rest + np.dot(centre, centre)))


def _eyeball() -> tuple[np.ndarray, np.ndarray]:
    """A unit sphere of quads, open at the back: a rounded cube less one side."""
    steps = np.tan(np.linspace(-np.pi / 4, np.pi / 4, EYE_GRID + 1))
    a, b = np.meshgrid(steps, steps, indexing="ij")
    one = np.ones_like(a)
    sides = np.array([(a, b, one), (one, a, b), (-one, b, a), (b, one, a), (a, -one, b)]).transpose(0, 2, 3, 1)
    corners = np.stack([sides[:, :-1, :-1], sides[:, 1:, :-1], sides[:, 1:, 1:], sides[:, :-1, 1:]], 3)
    points, quads = np.unique(corners.reshape(-1, 3).round(6) + 0.0, axis=0, return_inverse=True)
    return unit(points), quads.reshape(-1, 4)


def with_eyeballs(source: Source) -> Source:
    """Swap the source's eyes for plain spheres that move as they did, mapped to `EYE_TILES` with the pupil central."""
    directions, quads = _eyeball()
    disc = directions[:, :2] / np.sqrt(1 + directions[:, 2:])  # Lambert's equal-area projection
    old_faces = np.isin(source.parts[source.faces[:, 0]], list(EYE_TILES))
    for part, tile in EYE_TILES.items():
        old = np.flatnonzero(source.parts == part)
        centre, radius = fit_sphere(source.mean[old].astype(float))
        mix = np.zeros((len(directions), len(source.mean)))
        mix[:, old] = np.c_[radius * directions, np.ones(len(directions))] @ np.linalg.pinv(
            np.c_[source.mean[old] - centre, np.ones(len(old))]
        )
        source = extend(source, mix, quads + len(source.mean), fit_into(disc, tile)[quads], part)
    return keep_faces(source, np.r_[~old_faces, np.ones(2 * len(quads), bool)])


def moved(source: Source, scale: float, rotation: np.ndarray, shift: np.ndarray) -> Source:
    turn = (scale * rotation.T).astype(np.float32)
    mean = (source.mean @ turn + shift).astype(np.float32)
    return replace(source, mean=mean, identity=source.identity @ turn, expressions=source.expressions @ turn)

"""Binds points to the nearest skin, so that they move with it, as Blender's Surface Deform modifier does.

A binding is a record with the points as `vertices` and the head that they were bound to as `scalp`. The record of a
grown hair is one. Each new shape is worked out from it afresh, so a change that is taken back leaves no drift.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from mathutils import Vector
from mathutils.bvhtree import BVHTree
from mathutils.kdtree import KDTree

from ...core.geometry.mesh import unit
from ...core.model.morphable import MorphableModel, Part, SurfacePoints
from ..project import schema

SAME_M = 1e-5
OVER_A_FACE = 0.9999  # the cosine with a face's normal above which a point lies over that face, and not over an edge
CLOSE_M, CLEARANCE_M = 0.005, 0.0003  # Points within CLOSE_M of the scalp are kept CLEARANCE_M outside it.
# The skin folds behind an ear, and can close over hair that lay further off. That hair slides out, away from the ear.
BY_EAR_M, FOLD_M, SLIDE_M, SLIDES = 0.05, 0.012, 0.001, 20
BATCHES = 4  # the nearest skin is looked up in this many steps, between which the window redraws
CACHED = 3  # the number of cached bindings: the hair's before and after a fit, and the lashes'


def prepare(model: MorphableModel, binding: str) -> Iterator[None]:
    """Fill the caches in short steps, so that the first call of `deformed` does not hold up the window."""
    _skin_tree(model, binding)
    for batch in range(BATCHES):
        yield
        _nearest_skin(model, binding, batch)
    _anchors(model, binding)
    yield
    _near_the_skin(model, binding)
    yield


def deformed(model: MorphableModel, binding: str, skin: np.ndarray) -> np.ndarray:
    """Return the (N, 3) positions of the bound points on a head with the vertices `skin`."""
    points, bound_skin = schema.read_binding(binding)
    change = skin - bound_skin
    if np.abs(change).max() <= SAME_M:
        return points
    anchors, gaps = _anchors(model, binding)
    points = points + anchors.at(change, model.triangles).astype(np.float32)
    # Two skin points move apart by at most twice the largest displacement, so hair further off cannot be buried.
    reach = 2 * np.linalg.norm(change[_scalp(model)[0]], axis=1).max(initial=0)
    if (close := (gaps < reach) & _near_the_skin(model, binding)).any():
        points[close] = _pushed_out(model, skin, points[close])
    return points


def point_tree(vertices: np.ndarray) -> KDTree:
    tree = KDTree(len(vertices))
    for row, vertex in enumerate(vertices.tolist()):
        tree.insert(vertex, row)
    tree.balance()
    return tree


def nearest_rows(vertices: np.ndarray, points: np.ndarray) -> list[int]:
    """Return the index of the vertex that is nearest to each point."""
    tree = point_tree(vertices)
    return [tree.find(point)[1] for point in points.tolist()]


@lru_cache(maxsize=2)
def _scalp(model: MorphableModel) -> tuple[np.ndarray, list[list[int]]]:
    """The scalp's vertices, and its triangles as indices into those."""
    scalp = model.triangles[(model.regions["scalp"][model.triangles] > 0).any(1)]
    used, corners = np.unique(scalp, return_inverse=True)
    return used, corners.reshape(-1, 3).tolist()


def _pushed_out(model: MorphableModel, vertices: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the points with those under the scalp pushed out. Stretched skin can slide over the hair's edge."""
    used, triangles = _scalp(model)
    tree = BVHTree.FromPolygons(vertices[used].tolist(), triangles, all_triangles=True)
    lifted, aways = points.copy(), SLIDE_M * unit(_from_ear(model, vertices, points) * [0, 1, 1])
    for row, point in enumerate(map(Vector, points.tolist())):
        for slide in range(SLIDES):
            on, up, _, gap = tree.find_nearest(point, FOLD_M)
            if not on or (point - on).dot(up) > OVER_A_FACE * gap:
                break
            ups = [hit[1] for hit in tree.find_nearest_range(point, gap + SAME_M)]  # a groove has two walls
            if min((point - on).dot(up) for up in ups) > SAME_M:
                break
            point = on + CLEARANCE_M * sum(ups, Vector()).normalized() + slide * Vector(aways[row])
            lifted[row] = point
    return lifted


@lru_cache(maxsize=CACHED)
def _near_the_skin(model: MorphableModel, binding: str) -> np.ndarray:
    """Return a mask of the points to keep out of the scalp. Those bound inside it, such as roots, stay inside."""
    points, skin = schema.read_binding(binding)
    by_ear = np.linalg.norm(_from_ear(model, skin, points), axis=1) < BY_EAR_M
    near = _anchors(model, binding)[1] < np.where(by_ear, FOLD_M, CLOSE_M)
    near[near] = (_pushed_out(model, skin, points[near]) == points[near]).all(1)
    return near


def _from_ear(model: MorphableModel, vertices: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return each point's (N, 3) offset from the centre of the ear on its side."""
    ears = vertices[model.regions["ears"] > 0]
    middle = np.r_[np.abs(ears[:, 0]).mean(), ears[:, 1:].mean(0)]
    return points - np.where(points[:, :1] > 0, middle, middle * [-1, 1, 1])


@lru_cache(maxsize=1)
def _skin_tree(model: MorphableModel, binding: str) -> tuple[BVHTree, np.ndarray]:
    """Return a BVH of the skin and the indices of the model's triangles in it. The ears are left out, because an ear
    that moves would drag the hair into the skull."""
    skin = (model.parts == Part.SKIN) & (model.regions["ears"] < 0.5)
    rows = np.flatnonzero(skin[model.triangles].all(1))
    vertices = schema.read_binding(binding)[1]
    return BVHTree.FromPolygons(vertices.tolist(), model.triangles[rows].tolist(), all_triangles=True), rows


@lru_cache(maxsize=CACHED * BATCHES)
def _nearest_skin(model: MorphableModel, binding: str, batch: int) -> np.ndarray:
    """(n, 5) for one batch of the points: the nearest point of the skin, its triangle and its distance."""
    tree, rows = _skin_tree(model, binding)
    points = np.array_split(schema.read_binding(binding)[0], BATCHES)[batch].tolist()
    return np.reshape([(*on[:], rows[row], gap) for on, _, row, gap in map(tree.find_nearest, points)], (-1, 5))


@lru_cache(maxsize=CACHED)
def _anchors(model: MorphableModel, binding: str) -> tuple[SurfacePoints, np.ndarray]:
    """Return the nearest skin point to each bound point, in barycentric coordinates, and the distance to it."""
    found = np.concatenate([_nearest_skin(model, binding, batch) for batch in range(BATCHES)])
    triangles = found[:, 3].astype(int)
    spokes = schema.read_binding(binding)[1][model.triangles[triangles]] - found[:, None, :3]
    areas = np.linalg.norm(np.cross(np.roll(spokes, 1, 1), np.roll(spokes, 2, 1)), axis=2) + 1e-15
    return SurfacePoints(triangles, areas / areas.sum(1, keepdims=True)), found[:, 4]

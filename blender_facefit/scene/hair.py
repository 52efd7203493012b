"""The hair. It is grown on the fitted head, and each vertex then moves with the skin that is nearest to it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache

import bpy
import numpy as np
from mathutils import Vector
from mathutils.bvhtree import BVHTree

from ..core.geometry.mesh import unit
from ..core.model import skeleton
from ..core.model.morphable import MorphableModel, Part, SurfacePoints
from . import armature, bones, followers, head, materials, objects, schema
from .aside import aside
from .regraft import regraft

IDS = ".facefit_ids"  # on its mesh: each vertex's `Hair.ids`
TOPOLOGY = "facefit_topology"  # on its mesh: names the vertices and faces that FaceFit last gave it
TAKEN_OFF = "facefit_taken_off"  # on the object, while the head is to have no hair mesh
COLOUR = (0.06, 0.045, 0.035)  # where its map is not shown
STILL_M = 2e-4  # a shape key that moves no root further than this is left off the hair
SAME_M = 1e-5
OVER_A_FACE = 0.9999  # a cosine with its normal, above which no other face is as near
CLOSE_M, CLEARANCE_M = 0.005, 0.0003  # hair this near the skin is kept out of it, by so much
# The skin folds behind an ear, and can close over hair that lay further off it. That slides out, away from the ear.
BY_EAR_M, FOLD_M, SLIDE_M, SLIDES = 0.05, 0.012, 0.001, 20
BATCHES = 4  # in which the skin under the hair is looked for


def is_intact(thing: bpy.types.Object) -> bool:
    if thing.type != "MESH" or not {head.GIVEN, IDS} <= set(thing.data.attributes.keys()):
        return False
    return bool(thing.data.get(TOPOLOGY) == _topology(objects.quads(thing.data), len(thing.data.vertices)))


KIND = followers.Follower("Hair", "facefit_hair", TOPOLOGY, is_intact)


def of(owner: bpy.types.Object) -> bpy.types.Object | None:
    """The hair that the head wears."""
    thing = KIND.of(owner)
    return thing if thing and TAKEN_OFF not in thing else None


def prepare(model: MorphableModel, grown: str) -> Iterator[None]:
    """Work out in short steps what the first change to the head under this hair would have to at once."""
    if not grown:
        return
    _skin_tree(model, grown)
    for batch in range(BATCHES):
        yield
        _nearest_skin(model, grown, batch)
    _skin_below(model, grown)
    yield


def add(owner: bpy.types.Object, model: MorphableModel, grown: str) -> None:
    """Give a head the hair of a `schema.write_hair` record, if there is one, unless it has or has had some."""
    if KIND.pointer in owner or not grown:
        return
    hair = schema.read_hair(grown)[0]
    thing = KIND.build(owner, hair.faces, COLOUR)
    objects.write(thing.data.uv_layers.new(name="UVMap").uv, "vector", hair.uvs)
    _label(thing.data, grown)
    _regrow(owner, model, grown, thing, move=True)


def prepare_binding(owner: bpy.types.Object, model: MorphableModel, grown: str) -> Iterator[None]:
    if grown and (thing := KIND.of(owner)) and armature.BOUND not in thing.data:
        yield from aside(_weights, model, grown)


def bind(owner: bpy.types.Object, model: MorphableModel, grown: str) -> None:
    """Skin it to the head's rig, if it is the hair of this record."""
    thing = KIND.of(owner)
    if not thing or not grown or armature.BOUND in thing.data:
        return
    if is_intact(thing) and thing.data[TOPOLOGY] == _topology_of(grown):
        armature.bind(thing, owner, model, lambda: _weights(model, grown))


def dress(thing: bpy.types.Object, image: bpy.types.Image | None) -> None:
    """Give it a material, if it has none and there is a map for one."""
    if image and thing.type == "MESH" and not thing.data.materials:
        thing.data.materials.append(materials.make_hair(thing.name, image))


@contextmanager
def following(owner: bpy.types.Object, model: MorphableModel, before: str, after: str) -> Iterator[None]:
    """Around a change to the head, or to the record of its hair. With no record, the hair is only hidden, so that the
    artist's work on it is still there when it comes back."""

    def regrow(thing: bpy.types.Object, move: bool) -> None:
        if grown := after if move else before:
            _regrow(owner, model, grown, thing, move)

    with KIND.following(owner, regrow):
        yield
    if (thing := KIND.of(owner)) and not after:
        thing[TAKEN_OFF] = True
        objects.retire(thing)
    elif thing and thing.pop(TAKEN_OFF, False):
        thing.hide_render = owner.hide_render
        objects.unhide(thing)


def _topology(faces: np.ndarray | None, count: int) -> str:
    return "" if faces is None else f"{count} {_name_of(faces.astype(np.int32).tobytes())}"


@lru_cache(maxsize=2)  # a slider asks on every move
def _name_of(faces: bytes) -> str:
    return schema.topology(np.frombuffer(faces, np.int32).reshape(-1, 4))


@lru_cache(maxsize=2)
def _topology_of(grown: str) -> str:
    hair = schema.read_hair(grown)[0]
    return _topology(hair.faces, len(hair.ids))


@lru_cache(maxsize=1)
def _weights(model: MorphableModel, grown: str) -> np.ndarray:
    hair, scalp = schema.read_hair(grown)
    return skeleton.carried(model, scalp, hair.vertices, hair.roots)


def _label(mesh: bpy.types.Mesh, grown: str) -> None:
    objects.set_attribute(mesh, IDS, schema.read_hair(grown)[0].ids)
    mesh[TOPOLOGY] = _topology_of(grown)


def _regrow(owner: bpy.types.Object, model: MorphableModel, grown: str, thing: bpy.types.Object, move: bool) -> None:
    (hair, scalp), mesh, placed = schema.read_hair(grown), thing.data, head.frame(owner)
    rest, change = hair.vertices, head.sculpted(owner, placed) - scalp
    if np.abs(change).max() > SAME_M:
        below, gaps = _skin_below(model, grown)
        rest = rest + below.at(change, model.triangles).astype(np.float32)
        # Two points of the skin part by at most twice the longest move, which cannot bury hair that is further off.
        reach = 2 * np.linalg.norm(change[_scalp(model)[0]], axis=1).max(initial=0)
        if (close := (gaps < reach) & _in_danger(model, grown)).any():
            rest[close] = _outside(model, scalp + change, rest[close])
    ids = np.empty(len(mesh.vertices), np.int32)
    mesh.attributes[IDS].data.foreach_get("value", ids)
    if mesh[TOPOLOGY] != _topology_of(grown) or not np.array_equal(ids, hair.ids):
        if not move:  # a copy of the head, which an earlier fit left behind
            return
        regraft(mesh, ids, head.given(thing), replace(hair, vertices=rest))
        _label(mesh, grown)
        if armature.BOUND in mesh:  # the nearest old vertex may be on the scalp, and the new one in a beard
            added = np.flatnonzero(~np.isin(hair.ids, ids))
            for name, weights in zip(skeleton.skeleton_of(model).names, _weights(model, grown)):
                if group := thing.vertex_groups.get(name):
                    bones.set_weights(group, weights[added], added)
    rooted, by_key = np.flatnonzero(hair.roots >= 0), {}
    for name, moves in followers.key_moves(owner, placed, model.expression_names, hair.roots[rooted]).items():
        by_key[name] = offsets = np.zeros_like(rest) if np.abs(moves).max(initial=0) > STILL_M else None
        if offsets is not None:
            offsets[rooted] = moves
    followers.reshape(thing, owner, placed, rest, by_key, move=move)


@lru_cache(maxsize=2)
def _scalp(model: MorphableModel) -> tuple[np.ndarray, list[list[int]]]:
    """Its vertices, and its triangles in their terms."""
    scalp = model.triangles[(model.regions["scalp"][model.triangles] > 0).any(1)]
    used, corners = np.unique(scalp, return_inverse=True)
    return used, corners.reshape(-1, 3).tolist()


def _outside(model: MorphableModel, vertices: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The points, with those under the scalp lifted out. Skin that stretches can slide over the hair's edge."""
    used, triangles = _scalp(model)
    tree = BVHTree.FromPolygons(vertices[used].tolist(), triangles, all_triangles=True)
    lifted, aways = points.copy(), SLIDE_M * unit(_from_ear(model, vertices, points) * [0, 1, 1])
    for row, point in enumerate(map(Vector, points.tolist())):
        for slide in range(SLIDES):
            on, up, _, gap = tree.find_nearest(point, FOLD_M)
            if not on or (point - on).dot(up) > OVER_A_FACE * gap:
                break
            ups = [hit[1] for hit in tree.find_nearest_range(point, gap + SAME_M)]  # in a groove, both walls
            if min((point - on).dot(up) for up in ups) > SAME_M:
                break
            point = on + CLEARANCE_M * sum(ups, Vector()).normalized() + slide * Vector(aways[row])
            lifted[row] = point
    return lifted


@lru_cache(maxsize=2)
def _in_danger(model: MorphableModel, grown: str) -> np.ndarray:
    """For each vertex of the hair, whether it is near enough to the skin to be kept out of it."""
    hair, scalp = schema.read_hair(grown)
    by_ear = np.linalg.norm(_from_ear(model, scalp, hair.vertices), axis=1) < BY_EAR_M
    return _skin_below(model, grown)[1] < np.where(by_ear, FOLD_M, CLOSE_M)


def _from_ear(model: MorphableModel, vertices: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(N, 3) from the middle of the ear on each point's side."""
    ears = vertices[model.regions["ears"] > 0]
    middle = np.r_[np.abs(ears[:, 0]).mean(), ears[:, 1:].mean(0)]
    return points - np.where(points[:, :1] > 0, middle, middle * [-1, 1, 1])


@lru_cache(maxsize=1)
def _skin_tree(model: MorphableModel, grown: str) -> tuple[BVHTree, np.ndarray]:
    """And which of the model's triangles it has. The ears are left out: one that moves would drag the hair into the
    skull."""
    skin = (model.parts == Part.SKIN) & (model.regions["ears"] < 0.5)
    rows = np.flatnonzero(skin[model.triangles].all(1))
    scalp = schema.read_hair(grown)[1]
    return BVHTree.FromPolygons(scalp.tolist(), model.triangles[rows].tolist(), all_triangles=True), rows


@lru_cache(maxsize=2 * BATCHES)
def _nearest_skin(model: MorphableModel, grown: str, batch: int) -> np.ndarray:
    """(n, 5) for some of the hair's vertices: the point, its triangle and its distance."""
    tree, rows = _skin_tree(model, grown)
    points = np.array_split(schema.read_hair(grown)[0].vertices, BATCHES)[batch].tolist()
    return np.reshape([(*on[:], rows[row], gap) for on, _, row, gap in map(tree.find_nearest, points)], (-1, 5))


@lru_cache(maxsize=2)
def _skin_below(model: MorphableModel, grown: str) -> tuple[SurfacePoints, np.ndarray]:
    """For each vertex of the hair, and how far from it."""
    found = np.concatenate([_nearest_skin(model, grown, batch) for batch in range(BATCHES)])
    triangles = found[:, 3].astype(int)
    spokes = schema.read_hair(grown)[1][model.triangles[triangles]] - found[:, None, :3]
    areas = np.linalg.norm(np.cross(np.roll(spokes, 1, 1), np.roll(spokes, 2, 1)), axis=2) + 1e-15
    return SurfacePoints(triangles, areas / areas.sum(1, keepdims=True)), found[:, 4]

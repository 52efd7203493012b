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

from ..core.model import skeleton
from ..core.model.morphable import MorphableModel, Part, SurfacePoints
from . import armature, bones, followers, head, materials, objects, schema
from .regraft import regraft

IDS = ".facefit_ids"  # on its mesh: each vertex's `Hair.ids`
TOPOLOGY = "facefit_topology"  # on its mesh: names the vertices and faces that FaceFit last gave it
TAKEN_OFF = "facefit_taken_off"  # on the object, while the head is to have no hair mesh
COLOUR = (0.06, 0.045, 0.035)  # where its map is not shown
STILL_M = 2e-4  # a shape key that moves no root further than this is left off the hair
SAME_M = 1e-5
CLOSE_M, CLEARANCE_M = 0.005, 0.0003  # hair this near the skin is kept out of it, by so much


def is_intact(thing: bpy.types.Object) -> bool:
    if thing.type != "MESH" or not {head.GIVEN, IDS} <= set(thing.data.attributes.keys()):
        return False
    return bool(thing.data.get(TOPOLOGY) == _topology(objects.quads(thing.data), len(thing.data.vertices)))


KIND = followers.Follower("Hair", "facefit_hair", TOPOLOGY, is_intact)


def of(owner: bpy.types.Object) -> bpy.types.Object | None:
    """The hair that the head wears."""
    thing = KIND.of(owner)
    return thing if thing and TAKEN_OFF not in thing else None


def add(owner: bpy.types.Object, model: MorphableModel, grown: str) -> None:
    """Give a head the hair of a `schema.write_hair` record, if there is one, unless it has or has had some."""
    if KIND.pointer in owner or not grown:
        return
    hair = schema.read_hair(grown)[0]
    thing = KIND.build(owner, hair.faces, COLOUR)
    objects.write(thing.data.uv_layers.new(name="UVMap").uv, "vector", hair.uvs)
    _label(thing.data, grown)
    _regrow(owner, model, grown, thing, move=True)


def bind(owner: bpy.types.Object, model: MorphableModel, grown: str) -> None:
    """Skin it to the head's rig, if it is the hair of this record."""
    thing = KIND.of(owner)
    if thing and grown and is_intact(thing) and thing.data[TOPOLOGY] == _topology_of(grown):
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
    return "" if faces is None else f"{count} {schema.topology(faces)}"


@lru_cache(maxsize=2)
def _topology_of(grown: str) -> str:
    hair = schema.read_hair(grown)[0]
    return _topology(hair.faces, len(hair.ids))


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
        below, close = _skin_below(model, grown)
        rest = rest + below.at(change, model.triangles).astype(np.float32)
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


def _scalp_tree(model: MorphableModel, vertices: np.ndarray) -> BVHTree:
    scalp = model.triangles[(model.regions["scalp"][model.triangles] > 0).any(1)]
    used, corners = np.unique(scalp, return_inverse=True)
    return BVHTree.FromPolygons(vertices[used].tolist(), corners.reshape(-1, 3).tolist(), all_triangles=True)


def _outside(model: MorphableModel, vertices: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The points, with those under the scalp lifted out. Skin that stretches can slide over the hair's edge."""
    tree = _scalp_tree(model, vertices)
    lifted = points.copy()
    for row, point in enumerate(map(Vector, points.tolist())):
        on, up, *_ = tree.find_nearest(point, CLOSE_M)
        if on and (point - on).dot(up) < 0:
            # In the groove behind an ear, the way out is between the normals of its two walls.
            ups = [hit[1] for hit in tree.find_nearest_range(on, SAME_M)]
            lifted[row] = on + CLEARANCE_M * sum(ups, Vector()).normalized()
    return lifted


@lru_cache(maxsize=2)
def _skin_below(model: MorphableModel, grown: str) -> tuple[SurfacePoints, np.ndarray]:
    """For each vertex of the hair, and whether it is close to it. The ears are left out: one that moves would drag
    the hair into the skull."""
    hair, scalp = schema.read_hair(grown)
    skin = (model.parts == Part.SKIN) & (model.regions["ears"] < 0.5)
    rows = np.flatnonzero(skin[model.triangles].all(1))
    tree = BVHTree.FromPolygons(scalp.tolist(), model.triangles[rows].tolist(), all_triangles=True)
    found = [tree.find_nearest(point) for point in hair.vertices.tolist()]
    triangles = rows[[each[2] for each in found]]
    spokes = scalp[model.triangles[triangles]] - np.array([each[0][:] for each in found])[:, None]
    areas = np.linalg.norm(np.cross(np.roll(spokes, 1, 1), np.roll(spokes, 2, 1)), axis=2) + 1e-15
    close = np.array([each[3] for each in found]) < CLOSE_M
    return SurfacePoints(triangles, areas / areas.sum(1, keepdims=True)), close

"""Gives a mesh another set of vertices and faces, and keeps all that the artist has put on those that stay."""

from __future__ import annotations

import bmesh
import bpy
import numpy as np
from mathutils.kdtree import KDTree

from ..core.values.results import Hair


def regraft(mesh: bpy.types.Mesh, ids: np.ndarray, places: np.ndarray, new: Hair) -> None:
    """`ids` and `places` are those of the mesh's vertices. Afterwards it has `new`'s vertices and faces, in their
    order. A vertex that is added is a copy of the nearest old one, in every shape key, group and attribute."""
    work = bmesh.new()
    try:
        work.from_mesh(mesh, use_shape_key=bool(mesh.shape_keys), shape_key_index=0)
        old = list(work.verts)
        by_id = dict(zip(ids.tolist(), old))
        added = ~np.isin(new.ids, ids)
        for name, row in zip(new.ids[added].tolist(), _nearest(places, new.vertices[added])):
            by_id[name] = work.verts.new(old[row].co, old[row])
        vertices = [by_id.pop(name) for name in new.ids.tolist()]
        faces = [
            _face(work, [vertices[k] for k in corners], new.uvs, row) for row, corners in enumerate(new.faces.tolist())
        ]
        bmesh.ops.delete(work, geom=list(set(work.faces) - set(faces)), context="FACES")
        for vertex in by_id.values():
            if vertex.is_valid:
                work.verts.remove(vertex)
        for elements, order in ((work.verts, vertices), (work.faces, faces)):
            for index, element in enumerate(order):
                element.index = index
            elements.sort()
        work.to_mesh(mesh)
    finally:
        work.free()


def _face(work: bmesh.types.BMesh, corners: list[bmesh.types.BMVert], uvs: np.ndarray, row: int) -> bmesh.types.BMFace:
    """The one that is there, or else a new one with that row of the UVs."""
    if face := work.faces.get(corners):
        return face
    face = work.faces.new(corners)
    face.smooth = True
    for layer in work.loops.layers.uv.values():
        for loop, uv in zip(face.loops, uvs[row].tolist()):
            loop[layer].uv = uv
    return face


def _nearest(points: np.ndarray, wanted: np.ndarray) -> list[int]:
    tree = KDTree(len(points))
    for row, point in enumerate(points.tolist()):
        tree.insert(point, row)
    tree.balance()
    return [tree.find(point)[1] for point in wanted.tolist()]

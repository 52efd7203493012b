"""Levels of detail of the head, its lashes and its hair for an export. They are made from the meshes as the artist has
them, with every shape key, vertex group and UV map, and the meshes themselves are not touched."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import bmesh
import bpy
import numpy as np

from ...core.export.lod.chords import Coarse, coarsen
from ...core.export.lod.normals import Frames
from ...core.geometry.mesh import triangulate
from ...core.model import lashes as ribbons
from .. import objects
from ..character import body, companions, followers, hair, head, lashes, teeth


@dataclass(frozen=True)
class Budget:
    triangles: int  # of the three meshes together
    head_triangles: int
    lash_steps: tuple[int, ...]  # which of the points along a lash are kept
    body_triangles: int  # These come on top of `triangles`.


BUDGETS = {"medium": Budget(25_000, 16_000, (0, 2, 3), 16_000), "low": Budget(10_000, 6_400, (0, 3), 7_000)}
# How much an error counts in each vertex group, against the face. The lids and the lips have the weights that keep them
# shutting. The others were chosen by eye.
CARE = {"Face": 1, "Lips": 400, "Eyelids": 100, "Eye.L": 4, "Eye.R": 4, "Ears": 1, "Scalp": 0.2, "Neck": 1}
CARE |= {"Teeth": 0.2, "Tongue": 0.1}
BODY_CARE = {"Neck": 30, "Head": 3000}  # The collar has to keep covering the head's rim.
CREASE_RAD = 0.7
UNSEEN = 0.02  # the weight outside those groups, which is in the linings of the mouth and the eye sockets


def needed(owner: bpy.types.Object, things: list[bpy.types.Object], density: str) -> list[bpy.types.Object]:
    """Below the full level of detail, the head's own plain bands stand in for modelled teeth that nobody has edited."""
    modelled = teeth.of(owner)
    is_spare = (
        density in BUDGETS and modelled and modelled.type == "MESH" and not followers.is_worked_on(modelled, owner)
    )
    return [thing for thing in things if not (is_spare and thing == modelled)]


def coarse_meshes(
    owner: bpy.types.Object,
    density: str,
    proxies: Mapping[bpy.types.Object, bpy.types.Object] | None = None,
    lash_sides: int = 1,
) -> tuple[dict[bpy.types.Object, bpy.types.Mesh], list[str]]:
    """A new mesh for each object that is reduced, which the caller removes, and notes for the artist.

    An object's proxy, if it has one, is reduced in its place. `lash_sides` is 2 if the lashes will get back faces.
    """
    if not (budget := BUDGETS.get(density)):
        return {}, []
    sources = proxies or {thing: thing for thing in companions.with_head(owner)}
    plans = {owner: _plan(sources[owner], budget.head_triangles, _care(sources[owner]))}
    count = _triangles(sources[owner], plans[owner])
    if thing := lashes.of(owner):
        is_whole = objects.has_faces(sources[thing].data, ribbons.faces(), ribbons.faces().max() + 1)
        plans[thing] = _lash_plan(budget.lash_steps) if is_whole else None
        count += lash_sides * _triangles(sources[thing], plans[thing])
    if thing := hair.of(owner):
        left = max(budget.triangles - count, budget.triangles // 10)
        plans[thing] = _plan(sources[thing], left, np.ones(len(sources[thing].data.vertices)))
        count += _triangles(sources[thing], plans[thing])
    if thing := body.of(owner):
        plans[thing] = _plan(sources[thing], budget.body_triangles, _care(sources[thing], BODY_CARE, 1))
    notes = [
        f"The {density} export has {count:,} triangles, not {budget.triangles:,}. A mesh is reduced by whole edge "
        "loops, and only if it has UVs and no face with more than four corners"
    ]
    meshes = {thing: _cut(sources[thing].data, plan) for thing, plan in plans.items() if plan}
    return meshes, notes if count > budget.triangles else []


def frames(mesh: bpy.types.Mesh) -> Frames:
    """The MikkTSpace tangent frame at each corner, as Blender's exporters and game engines compute it."""
    mesh.calc_tangents(uvmap=_uv_layer(mesh).name)
    tangents, normals = (objects.read_vectors(mesh.loops, field) for field in ("tangent", "normal"))
    signs = np.empty(len(mesh.loops), np.float32)
    mesh.loops.foreach_get("bitangent_sign", signs)
    mesh.free_tangents()
    faces = objects.quads(mesh)
    assert faces is not None
    loops = _loops(faces).ravel()[triangulate(faces)]
    return Frames(
        _uvs(mesh)[loops], np.stack([tangents, signs[:, None] * np.cross(normals, tangents), normals], 1)[loops]
    )


def _plan(thing: bpy.types.Object, triangles: int, care: np.ndarray) -> Coarse | None:
    mesh = thing.data
    faces = objects.quads(mesh)
    if faces is None or not mesh.uv_layers or _triangles(thing, None) <= triangles:
        return None
    rest, keys = head.rest_positions(thing), mesh.shape_keys.key_blocks if mesh.shape_keys else ()
    # With every key at once, the mesh shows all the places where it has to bend.
    moves = sum((objects.read_vectors(key.points, "co") - rest for key in keys), np.zeros_like(rest))
    return coarsen(rest, faces, _uvs(mesh)[_loops(faces)], moves, care, triangles)


def _lash_plan(steps: tuple[int, ...]) -> Coarse:
    """Every lash stays, with fewer bends."""
    faces = ribbons.faces()
    firsts = np.arange(0, len(faces), len(ribbons.STEPS) - 1)[:, None]
    starts, ends = (firsts + steps[:-1]).ravel(), (firsts + steps[1:] - 1).ravel()
    corners = 4 * np.stack([starts, starts, ends, ends], 1) + np.arange(4)
    return Coarse(faces.ravel()[corners], starts, corners)


def _care(thing: bpy.types.Object, care: Mapping[str, float] = CARE, least: float = UNSEEN) -> np.ndarray:
    scales = [care.get(group.name, 0) for group in thing.vertex_groups]
    if not any(scales):
        return np.ones(len(thing.data.vertices))
    return np.array(
        [max([least, *(scales[each.group] * each.weight for each in vertex.groups)]) for vertex in thing.data.vertices]
    )


def _triangles(thing: bpy.types.Object, plan: Coarse | None) -> int:
    return len(triangulate(plan.faces)) if plan else len(thing.data.loops) - 2 * len(thing.data.polygons)


def _cut(mesh: bpy.types.Mesh, plan: Coarse) -> bpy.types.Mesh:
    made, work = mesh.copy(), bmesh.new()
    try:
        work.from_mesh(made, use_shape_key=bool(made.shape_keys), shape_key_index=0)
        vertices, old, kept = list(work.verts), list(work.faces), []
        for rows, source, corners in zip(plan.faces.tolist(), plan.sources.tolist(), plan.corners.tolist()):
            ring = [vertices[row] for row in rows if row >= 0]
            if not (face := work.faces.get(ring)):
                face = work.faces.new(ring, old[source])
                for loop, corner in zip(face.loops, corners):
                    loop.copy_from(old[corner // 4].loops[corner % 4])
            kept.append(face)
        bmesh.ops.delete(work, geom=list(set(old) - set(kept)), context="FACES")
        for index, face in enumerate(kept):  # the hair's layers have to stay in order
            face.index = index
        work.faces.sort()
        _crease(work)
        work.to_mesh(made)
    finally:
        work.free()
    return made


def _crease(work: bmesh.types.BMesh) -> None:
    """Make sharp the corners on UV seams, such as the neck's rim. A smooth one would shade the long faces beside it
    more wrongly than a normal map can undo."""
    work.normal_update()
    for uvs in work.loops.layers.uv.values()[:1]:
        for edge in (edge for edge in work.edges if edge.is_manifold and edge.calc_face_angle(0) > CREASE_RAD):
            here, there = edge.link_loops
            if here[uvs].uv != there.link_loop_next[uvs].uv:
                edge.smooth = False


def _loops(faces: np.ndarray) -> np.ndarray:
    """(F, 4) each corner's place among the mesh's loops."""
    return np.cumsum(faces >= 0).reshape(-1, 4) - 1


def _uv_layer(mesh: bpy.types.Mesh) -> bpy.types.MeshUVLoopLayer:
    return next((layer for layer in mesh.uv_layers if layer.active_render), mesh.uv_layers[0])


def _uvs(mesh: bpy.types.Mesh) -> np.ndarray:
    uvs = np.empty((len(mesh.loops), 2), np.float32)
    _uv_layer(mesh).uv.foreach_get("vector", uvs.ravel())
    return uvs

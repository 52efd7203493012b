"""The meshes of an export: each object's geometry with its modifiers applied, and with its shape keys kept.

Blender's exporters drop the shape keys of a mesh whose modifiers they apply. So the modifiers are evaluated here, once
for each key. Only the Armature modifier is left for the file to carry, as a skin.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack

import bmesh
import bpy
import numpy as np
from bpy.types import Mesh, Object
from mathutils import Matrix

from .. import objects
from . import clips, hair_curves

OFFSETS = "facefit_offsets_{}"  # temporary attributes, one for each shape key
KEY_SETTINGS = ("slider_min", "slider_max", "vertex_group", "mute")
REBUILDING = {"DECIMATE", "REMESH"}  # slow modifiers that never give two shapes the same faces
STILL_M = 1e-4  # modifiers that move no vertex further over a clip count as constant


def applied(stand_in: Object, frames: range) -> tuple[Mesh, list[str]]:
    """A new mesh for a temporary copy of an object, and notes for the artist. The copy is changed."""
    for modifier in list(stand_in.modifiers):
        if modifier.type in ("ARMATURE", "PARTICLE_SYSTEM") or not modifier.show_viewport:
            stand_in.modifiers.remove(modifier)
    if stand_in.type == "CURVES":
        return hair_curves.as_mesh(stand_in), []
    if stand_in.type == "MESH" and not stand_in.modifiers:
        return _detached(stand_in.data.copy(), stand_in), []
    with ExitStack() as undo:
        keys = stand_in.data.shape_keys if stand_in.type == "MESH" else None
        if keys:
            shared, others = stand_in.data, set(bpy.data.shape_keys)
            stand_in.data = shared.copy()
            undo.callback(bpy.data.meshes.remove, stand_in.data)
            undo.callback(setattr, stand_in, "data", shared)
            stand_in.shape_key_clear()
            bpy.data.batch_remove(set(bpy.data.shape_keys) - others)  # Blender 4 leaves the cleared keys in the file
            _move_vertices(stand_in.data, objects.read_vectors(keys.reference_key.points, "co"))
        if stand_in.type == "MESH" and any(modifier.type == "NODES" for modifier in stand_in.modifiers):
            hair_curves.add_meshing(stand_in, undo)
        mesh = objects.evaluated_mesh(stand_in)
        notes = list(_animated_modifiers(stand_in, frames))
        if keys:
            shapes = _shapes(stand_in, mesh, keys.key_blocks[1:])
            _add_keys(mesh, keys, shapes)
            if lost := len(keys.key_blocks) - 1 - len(shapes):
                notes.append(f"The modifiers of {stand_in.name} remesh it, so {lost} of its shape keys were left out")
    return _detached(mesh, stand_in), notes


def add_back_faces(mesh: Mesh) -> None:
    """Give each face a reversed twin, for the renderers that draw only one side of a face."""
    work = bmesh.new()
    try:
        work.from_mesh(mesh, use_shape_key=bool(mesh.shape_keys), shape_key_index=0)
        twins = bmesh.ops.duplicate(work, geom=work.faces[:])["geom"]
        bmesh.ops.reverse_faces(work, faces=[twin for twin in twins if isinstance(twin, bmesh.types.BMFace)])
        work.to_mesh(mesh)
    finally:
        work.free()


def transform(mesh: Mesh, matrix: Matrix) -> None:
    """Apply a uniform scale, which may also mirror. The faces keep facing outwards."""
    normals = objects.read_vectors(mesh.corner_normals, "vector") if mesh.has_custom_normals else None
    mesh.transform(matrix, shape_keys=True)
    if matrix.is_negative:
        mesh.flip_normals()
        if normals is not None:  # flipping keeps each face's first corner, and reverses the order of the others
            order = [corner for face in mesh.polygons for corner in (face.loop_start, *face.loop_indices[:0:-1])]
            mesh.normals_split_custom_set(normals[order] @ np.array(matrix.to_3x3().normalized()).T)
    mesh.update()


def _detached(mesh: Mesh, thing: Object) -> Mesh:
    """The mesh without the original's animation, and with the materials that the object overrides."""
    for holder in filter(None, (mesh, mesh.shape_keys)):
        holder.animation_data_clear()
    for index, slot in enumerate(thing.material_slots):
        if slot.link == "OBJECT":
            mesh.materials[index] = slot.material
    return mesh


def _animated_modifiers(thing: Object, frames: range) -> Iterator[str]:
    """Compare the modifiers' result at a few frames of the clip, since a file can hold only one."""
    if frames and thing.modifiers:
        first, *others = (_geometry(thing)[0] for _ in clips.visit(frames[:: max(len(frames) // 4, 1)]))
        if any(other.shape != first.shape or np.abs(other - first).max(initial=0) > STILL_M for other in others):
            yield f"The modifiers of {thing.name} change during the clip, and were exported as they are at this frame"


def _geometry(thing: Object) -> tuple[np.ndarray, np.ndarray]:
    """The positions and the faces' corners that the modifiers give."""
    result = thing.evaluated_get(bpy.context.evaluated_depsgraph_get())
    try:
        mesh = result.to_mesh()
        return objects.positions(mesh), objects.corners(mesh)
    finally:
        result.to_mesh_clear()


def _shapes(thing: Object, mesh: Mesh, keys: Sequence[bpy.types.ShapeKey]) -> dict[str, np.ndarray]:
    """The positions that the modifiers give to each key. `thing` has no keys, and `mesh` is its result at rest.

    Some modifiers, such as Decimate and Weld, give each shape other faces. Those keys pass through the modifiers as
    attributes instead, which Blender interpolates to the new vertices. Only remeshing loses attributes too.
    """
    rest, corners = objects.positions(thing.data), _geometry(thing)[1]
    shapes, offsets, rebuilds = {}, {}, any(modifier.type in REBUILDING for modifier in thing.modifiers)
    for key in keys:
        points = objects.read_vectors(key.points, "co")
        if not rebuilds:
            _move_vertices(thing.data, points)
            shape, its_corners = _geometry(thing)
            if len(shape) == len(mesh.vertices) and np.array_equal(its_corners, corners):
                shapes[key.name] = shape
                continue
        offsets[key.name] = points - rest
    if offsets:
        _move_vertices(thing.data, rest)
        for index, moves in enumerate(offsets.values()):
            objects.set_attribute(thing.data, OFFSETS.format(index), moves)
        carrier = objects.evaluated_mesh(thing)
        for index, name in enumerate(offsets):
            if attribute := carrier.attributes.get(OFFSETS.format(index)):
                shapes[name] = objects.positions(mesh) + objects.read_vectors(attribute.data, "vector")
        bpy.data.meshes.remove(carrier)
    return {key.name: shapes[key.name] for key in keys if key.name in shapes}


def _add_keys(mesh: Mesh, keys: bpy.types.Key, shapes: Mapping[str, np.ndarray]) -> None:
    holder = bpy.data.objects.new("FaceFit", mesh)  # only an object can add a key
    made = {keys.reference_key.name: holder.shape_key_add(name=keys.reference_key.name)}
    for name, shape in shapes.items():
        made[name] = holder.shape_key_add(name=name, from_mix=False)
        objects.write(made[name].points, "co", shape)
    for name, key in made.items():
        key.relative_key = made.get(keys.key_blocks[name].relative_key.name, key.relative_key)
        for setting in KEY_SETTINGS:
            setattr(key, setting, getattr(keys.key_blocks[name], setting))
    bpy.data.objects.remove(holder)


def _move_vertices(mesh: Mesh, positions: np.ndarray) -> None:
    objects.write(mesh.attributes["position"].data, "vector", positions)
    mesh.update()

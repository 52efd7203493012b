"""Small builders of Blender data from arrays.

The core has +Y up and the face looking along +Z. Blender has +Z up, and its Front view sees a face looking along -Y.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import bpy
import numpy as np
from mathutils import Matrix

from ..core.model.morphable import MorphableModel

AXES = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]], np.float32)  # core to Blender
CORNERS = ".corner_vert"  # the attribute in which Blender keeps the vertex of each face's corner
# These are sRGB's names in Blender's own OCIO configuration, then in those of ACES from newest to oldest.
SRGB_NAMES = ("sRGB", "sRGB Encoded Rec.709 (sRGB)", "sRGB - Texture", "Utility - sRGB - Texture")


def to_blender(vectors: np.ndarray) -> np.ndarray:
    return vectors @ AXES.T


def to_core(vectors: np.ndarray) -> np.ndarray:
    return vectors @ AXES


def affine(linear: np.ndarray, shift: np.ndarray) -> Matrix:
    return Matrix.Translation(shift) @ Matrix(linear.tolist()).to_4x4()


def read_vectors(items: bpy.types.bpy_prop_collection, field: str) -> np.ndarray:
    values = np.empty((len(items), 3), np.float32)
    items.foreach_get(field, values.ravel())
    return values


def read_uvs(layer: bpy.types.MeshUVLoopLayer) -> np.ndarray:
    values = np.empty((len(layer.uv), 2), np.float32)
    layer.uv.foreach_get("vector", values.ravel())
    return values


def write(items: bpy.types.bpy_prop_collection, field: str, values: np.ndarray) -> None:
    items.foreach_set(field, np.ascontiguousarray(values, np.float32 if values.dtype.kind == "f" else np.int32).ravel())


def new_mesh(name: str, model: MorphableModel, vertices: np.ndarray) -> bpy.types.Mesh:
    mesh = bpy.data.meshes.new(name)
    fill_mesh(mesh, model.faces, vertices)
    set_attribute(mesh, "segment", model.segments.astype(int))
    return mesh


def fill_mesh(mesh: bpy.types.Mesh, faces: np.ndarray, vertices: np.ndarray) -> None:
    """Give an empty mesh these faces, shaded smooth."""
    used = faces >= 0
    mesh.vertices.add(len(vertices))
    mesh.loops.add(int(used.sum()))
    mesh.polygons.add(len(faces))
    write(mesh.attributes["position"].data, "vector", to_blender(vertices))
    write(mesh.attributes[CORNERS].data, "value", faces[used])
    write(mesh.polygons, "loop_start", np.cumsum(used.sum(1)) - used.sum(1))
    mesh.update(calc_edges=True)
    mesh.shade_smooth()


def positions(mesh: bpy.types.Mesh) -> np.ndarray:
    """Read the positions from the attribute, which is much faster than `vertices`. An empty mesh may lack it."""
    return read_vectors(mesh.attributes["position"].data, "vector") if mesh.vertices else np.empty((0, 3), np.float32)


def evaluated_mesh(thing: bpy.types.Object) -> bpy.types.Mesh:
    """A new mesh with the object's modifiers applied, which the caller removes."""
    graph = bpy.context.evaluated_depsgraph_get()
    return bpy.data.meshes.new_from_object(thing.evaluated_get(graph), preserve_all_data_layers=True, depsgraph=graph)


def corners(mesh: bpy.types.Mesh) -> np.ndarray:
    """Return the vertex index of each face corner."""
    vertices = np.empty(len(mesh.loops), np.int32)
    if attribute := mesh.attributes.get(CORNERS):  # The attribute is much faster, but Edit Mode hides it.
        attribute.data.foreach_get("value", vertices)
    else:
        mesh.loops.foreach_get("vertex_index", vertices)
    return vertices


def quads(mesh: bpy.types.Mesh) -> np.ndarray | None:
    """Return the faces as (F, 4), with -1 as a triangle's last corner, or None if the mesh has an n-gon."""
    vertices, starts = corners(mesh), np.empty(len(mesh.polygons), np.int32)
    mesh.polygons.foreach_get("loop_start", starts)
    counts = np.diff(starts, append=len(vertices))
    if (counts > 4).any():
        return None
    if (counts == 4).all():
        return vertices.reshape(-1, 4)
    faces = np.full((len(counts), 4), -1, np.int32)
    faces[np.arange(4) < counts[:, None]] = vertices
    return faces


def has_topology(mesh: bpy.types.Mesh, model: MorphableModel) -> bool:
    return has_faces(mesh, model.faces, len(model.mean))


def has_faces(mesh: bpy.types.Mesh, wanted: np.ndarray, vertex_count: int) -> bool:
    """Whether the mesh has these faces in any winding, since a mirrored head gets its normals flipped."""
    faces = quads(mesh) if len(mesh.vertices) == vertex_count else None
    if faces is None:
        return False
    return np.array_equal(faces, wanted) or np.array_equal(np.sort(faces), np.sort(wanted))


def set_attribute(mesh: bpy.types.Mesh, name: str, values: np.ndarray) -> None:
    """Write a point attribute of integers, floats or vectors, creating it if needed."""
    kind = "FLOAT_VECTOR" if values.ndim == 2 else "FLOAT" if values.dtype.kind == "f" else "INT"
    attribute = mesh.attributes.get(name) or mesh.attributes.new(name, kind, "POINT")
    write(attribute.data, "vector" if values.ndim == 2 else "value", values)


def new_object(
    name: str, data: bpy.types.ID | None, collection: bpy.types.Collection, *, hidden: bool = False
) -> bpy.types.Object:
    made = bpy.data.objects.new(name, data)
    collection.objects.link(made)
    if hidden:
        hide(made)
    return made


def hide(thing: bpy.types.Object) -> None:
    """Hide the object in the viewport. It stays evaluated, so that a hidden camera still follows its parent."""
    if thing.visible_get():
        thing.hide_set(True)


def unhide(thing: bpy.types.Object) -> None:
    if thing.name in bpy.context.view_layer.objects:
        thing.hide_set(False)


def retire(thing: bpy.types.Object) -> None:
    """Keep the object in the scene, but hide it in the viewport and in renders."""
    hide(thing)
    thing.hide_render = True


def remove(thing: bpy.types.Object | None) -> None:
    if thing:
        data = None if thing.type == "EMPTY" else thing.data
        bpy.data.objects.remove(thing)
        if data and not data.users:
            bpy.data.batch_remove([data])


def packed_image(name: str, data: bytes, suffix: str, *, is_data: bool = False) -> bpy.types.Image:
    """Make a packed image from an encoded file's bytes. Blender decodes them only when it first needs the pixels."""
    image = bpy.data.images.new(name, 1, 1)
    image.filepath_raw = f"//textures/{bpy.path.clean_name(image.name)}{suffix}"
    image.pack(data=data, data_len=len(data))
    image.source = "FILE"
    if is_data:
        image.colorspace_settings.is_data = True  # picks whatever the colour configuration calls Non-Color
    else:
        set_srgb(image)
    return image


def set_srgb(image: bpy.types.Image) -> None:
    space = image.colorspace_settings
    names = space.bl_rna.properties["name"].enum_items
    space.name = next((name for name in SRGB_NAMES if name in names), space.name)


@contextmanager
def editable(thing: bpy.types.Object) -> Iterator[None]:
    """Edit Mode and dynamic topology work on their own copy of the mesh, so step out of them for a moment."""
    mode = thing.mode
    if mode != "EDIT" and not thing.use_dynamic_topology_sculpting:
        yield
        return
    bpy.ops.object.mode_set(mode="OBJECT")
    try:
        yield
    finally:
        if bpy.context.view_layer.objects.active.visible_get():
            bpy.ops.object.mode_set(mode=mode)

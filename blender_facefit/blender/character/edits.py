"""Detects the artist's edits, so that FaceFit replaces or removes only what is still as it made it."""

from __future__ import annotations

import bpy

from .. import objects
from ..project import records

DIGEST, FACE_COUNT = "facefit_digest", "facefit_faces"
HEAT_COLOURS = "FaceFit Heat"
OWN_ATTRIBUTES = {"position", "sharp_face", "segment", "normal_deviation", HEAT_COLOURS}


def seal_image(image: bpy.types.Image) -> None:
    image[DIGEST] = records.digest(image.packed_file.data)


def is_painted(image: bpy.types.Image) -> bool:
    """Whether the image was painted, or was saved to a file, where it may have been edited."""
    packed = image.packed_file
    return not packed or image.is_dirty or records.digest(packed.data) != image.get(DIGEST)


def seal_mesh(mesh: bpy.types.Mesh) -> None:
    mesh[DIGEST], mesh[FACE_COUNT] = records.digest(objects.positions(mesh).tobytes()), len(mesh.polygons)


def added_attributes(mesh: bpy.types.Mesh) -> set[str]:
    """Return the names of the attributes beyond FaceFit's own, including UV maps and colour attributes."""
    return {name for name, _ in mesh.attributes.items() if not name.startswith(".")} - OWN_ATTRIBUTES


def has_edited_mesh(thing: bpy.types.Object) -> bool:
    if thing.type != "MESH" or thing.mode != "OBJECT":
        return True
    mesh = thing.data
    if added_attributes(mesh) or mesh.shape_keys or thing.vertex_groups:
        return True
    moved = mesh.get(DIGEST) != records.digest(objects.positions(mesh).tobytes())
    return moved or mesh.get(FACE_COUNT, len(mesh.polygons)) != len(mesh.polygons)


def is_built_on(thing: bpy.types.Object, home: bpy.types.Collection | None) -> bool:
    """Whether the artist has added to the object, or taken it into a collection of their own."""
    added = thing.modifiers or thing.constraints or thing.material_slots or thing.children
    animated = thing.animation_data or getattr(thing.data, "animation_data", None)
    return bool(added or animated or set(thing.users_collection) - {home})

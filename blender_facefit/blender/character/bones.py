"""Edits an armature's bones, and the vertex groups that bind a mesh to them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import bpy
import numpy as np
from mathutils import Euler, Quaternion

WEIGHT_LEVELS = 255  # Weights are quantised because Blender sets one value per call, for any number of vertices.


@contextmanager
def editing(data: bpy.types.Armature) -> Iterator[bpy.types.ArmatureEditBones]:
    """Enter Edit Mode, the only mode in which bones can move. A temporary scene leaves the artist's mode and selection
    alone, and works even if their rig is hidden."""
    if data.is_editmode:
        yield data.edit_bones
        return
    scene, thing = bpy.data.scenes.new("FaceFit"), bpy.data.objects.new("FaceFit", data)
    try:
        scene.collection.objects.link(thing)
        layer = scene.view_layers[0]
        layer.objects.active = thing
        with bpy.context.temp_override(scene=scene, view_layer=layer, active_object=thing, object=thing):
            bpy.ops.object.mode_set(mode="EDIT")
            try:
                yield data.edit_bones
            finally:
                bpy.ops.object.mode_set(mode="OBJECT")
    finally:
        bpy.data.batch_remove([thing, scene])


def rotation_channel(bone: bpy.types.PoseBone, turns: Sequence[Quaternion]) -> tuple[str, np.ndarray]:
    """Return the bone's rotation data path for its rotation mode, and (N, k) values with no flips between frames."""
    mode, values = bone.rotation_mode, []
    quaternion, euler = Quaternion(), Euler()
    for turn in turns:
        quaternion = -turn if turn.dot(quaternion) < 0 else turn
        if mode == "QUATERNION":
            values.append(quaternion[:])
        elif mode == "AXIS_ANGLE":
            values.append((quaternion.angle, *quaternion.axis))
        else:
            euler = quaternion.to_euler(mode, euler)
            values.append(euler[:])
    field = {"QUATERNION": "rotation_quaternion", "AXIS_ANGLE": "rotation_axis_angle"}.get(mode, "rotation_euler")
    return bone.path_from_id(field), np.array(values)


def read_weights(thing: bpy.types.Object) -> np.ndarray:
    """Return the (groups, N) weights of all vertex groups."""
    weights = np.zeros((len(thing.vertex_groups), len(thing.data.vertices)), np.float32)
    for row, vertex in enumerate(thing.data.vertices):
        for member in vertex.groups:
            weights[member.group, row] = member.weight
    return weights


def set_weights(group: bpy.types.VertexGroup, weights: np.ndarray) -> None:
    """Fill a new group."""
    levels = np.rint(weights * float(WEIGHT_LEVELS))
    for level in np.unique(levels[levels > 0]):
        group.add(np.flatnonzero(levels == level).tolist(), level / WEIGHT_LEVELS, "REPLACE")


def set_aside(thing: bpy.types.Object, name: str) -> None:
    """Free a vertex group's name for a bone by renaming the group to `NAME Region` and updating its users."""
    if not (group := thing.vertex_groups.get(name)):
        return
    group.name = f"{name} Region"
    keys = thing.data.shape_keys.key_blocks if thing.data.shape_keys else ()
    for user in (*thing.modifiers, *thing.particle_systems, *keys):
        for field in user.bl_rna.properties:
            if (
                "vertex_group" in field.identifier
                and field.type == "STRING"
                and getattr(user, field.identifier) == name
            ):
                setattr(user, field.identifier, group.name)


def skins(thing: bpy.types.Object) -> list[bpy.types.ArmatureModifier]:
    return [modifier for modifier in thing.modifiers if modifier.type == "ARMATURE" and modifier.object]

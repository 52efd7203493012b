"""Export proxies: the temporary objects that an exporter is shown in place of the scene's.

In the scene the rig is a child of the head, constraints and drivers move things, and any object may be mirrored. A file
needs each skinned mesh under its armature or at the root, plain keyframes that start at zero, the format's own unit,
and no negative scale. So each object's geometry and motion are baked into a proxy that meets those needs.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import bpy
import numpy as np
from bpy.types import Object
from mathutils import Matrix

from .. import objects, project
from ..character import head
from . import belongings, clips, export_meshes, hair_curves

MIRROR = Matrix.Diagonal((-1, 1, 1, 1))


@dataclass(frozen=True)
class Proxy:
    thing: Object  # the temporary object, which has the original's name and data of its own
    motion: clips.Motion  # of the original
    skin: Object | None  # the original's armature


@contextmanager
def made_for(things: Sequence[Object], frames: range) -> Iterator[tuple[dict[Object, Proxy], list[str]]]:
    """A proxy at rest for each of the head's belongings, and notes for the artist. Only the proxies are selected."""
    layer = bpy.context.view_layer
    notes: list[str] = []
    with ExitStack() as undo:
        undo.callback(layer.update)
        layer.update()
        undo.callback(setattr, layer.objects, "active", layer.objects.active)
        layer.objects.active = None  # or an exporter would take it out of its mode
        for other in [thing for thing in layer.objects if thing.select_get()]:
            undo.callback(other.select_set, True)
            other.select_set(False)
        for thing in (thing for thing in things if thing.type in belongings.SHAPES):
            # Otherwise the original would be deformed at each frame too.
            undo.callback(setattr, thing, "hide_viewport", thing.hide_viewport)
            thing.hide_viewport = True
        with ExitStack() as copies:
            stand_ins = [_stand_in(thing, copies) for thing in things]
            motions = dict(zip(things, clips.sample(stand_ins, frames)))
            data = {thing: _data(stand_in, frames, notes, undo) for thing, stand_in in zip(things, stand_ins)}
        for shared, own in {thing.data: data[thing] for thing in things if thing.data}.items():
            _borrow_name(own, shared, undo)
        proxies = {}
        for thing in things:
            proxy, motion = _new_proxy(thing, data[thing], undo), motions[thing]
            if surface := hair_curves.surface_of(thing):
                hair_curves.bind(proxy, thing, surface)
                motion = replace(motion, keys=motions[surface].keys if surface in motions else {})
            skin = belongings.skin_of(surface or thing, things[0]) if proxy.type == "MESH" else None
            proxies[thing] = Proxy(proxy, motion, skin if skin in things else None)
        layer.update()
        for each in proxies.values():
            each.thing.select_set(True)
        yield proxies, notes


@contextmanager
def posed(
    proxies: Mapping[Object, Proxy], frames: range, *, per_metre: float, for_gltf: bool
) -> Iterator[list[Object]]:
    """Scale, parent and animate the proxies, and give them in the order in which to export them.

    An object's data is multiplied by a matrix C, which holds the file's unit and any mirroring. Its world matrix W
    becomes G W C⁻¹, where G scales the scene to the file's unit. So each vertex ends at G W v, as it should.
    """
    with ExitStack() as undo:
        whole = Matrix.Scale(per_metre * _metres_per_unit(next(iter(proxies)), undo), 4)
        worlds, poses = {}, {}
        for original, proxy in proxies.items():
            change = Matrix.Scale(per_metre, 4) @ (MIRROR if proxy.motion.world[0].is_negative else Matrix())
            if proxy.thing.instance_collection:  # the instanced objects are not ours to change
                change = Matrix()
            worlds[original] = [whole @ world @ change.inverted() for world in proxy.motion.world]
            if proxy.thing.type == "ARMATURE":
                poses[original] = _transform_bones(proxy, change)
            elif proxy.thing.type == "MESH" and change != Matrix():
                export_meshes.transform(proxy.thing.data, change)
        bpy.context.view_layer.update()
        for original, proxy in proxies.items():
            thing, (parent, bone) = proxy.thing, _parent(original, proxies, for_gltf)
            spaces = worlds[parent] if parent else [Matrix()] * len(worlds[original])
            thing.parent = proxies[parent].thing if parent else None
            if bone:  # Blender hangs an object from the bone's tail
                thing.parent_type, thing.parent_bone = "BONE", bone
                tail = Matrix.Translation((0, thing.parent.data.bones[bone].length, 0))
                spaces = [space @ pose @ tail for space, pose in zip(spaces, poses[parent][bone])]
            if proxy.skin:
                thing.modifiers.new("Armature", "ARMATURE").object = proxies[proxy.skin].thing
            local = [space.inverted_safe() @ world for space, world in zip(spaces, worlds[original])]
            channels = clips.transform_channels(thing, local) | _pose_channels(thing, poses.get(original, {}))
            clips.bake(thing, channels, undo)
            if thing.type == "MESH" and (keys := thing.data.shape_keys):
                clips.bake(keys, _key_channels(keys, proxy.motion), undo)
        if frames:
            clips.play_from_zero(frames, undo)
        bpy.context.view_layer.update()
        # Blender's FBX importer overlooks an armature that comes after another one's meshes.
        yield sorted((proxy.thing for proxy in proxies.values()), key=lambda thing: thing.type != "ARMATURE")


def replace_mesh(proxy: Object, mesh: bpy.types.Mesh, undo: ExitStack) -> None:
    """Give a proxy another temporary mesh, such as a level of detail, under the name of the one that it has."""
    undo.callback(bpy.data.meshes.remove, mesh)
    undo.callback(setattr, proxy, "data", proxy.data)
    _borrow_name(mesh, proxy.data, undo)
    proxy.data = mesh


def _stand_in(thing: Object, undo: ExitStack) -> Object:
    """A visible copy that shares the object's data and animation. Blender does not evaluate a hidden object."""
    copy = thing.copy()
    undo.callback(bpy.data.objects.remove, copy)
    copy.pop(project.RIG, None)  # or it would be taken for a copy of the head that needs a rig
    _borrow_name(copy, thing, undo)
    bpy.context.scene.collection.objects.link(copy)
    copy.hide_viewport = False
    return copy


def _data(stand_in: Object, frames: range, notes: list[str], undo: ExitStack) -> bpy.types.ID | None:
    if stand_in.type == "EMPTY":
        return None
    if stand_in.type == "ARMATURE":
        data = stand_in.data.copy()
        undo.callback(bpy.data.armatures.remove, data)
        data.animation_data_clear()
        data.pose_position = "POSE"
        return data
    mesh, its_notes = export_meshes.applied(stand_in, frames)
    undo.callback(bpy.data.meshes.remove, mesh)
    hair_curves.replace_hair_shaders(mesh, undo)
    notes += its_notes
    return mesh


def _new_proxy(thing: Object, data: bpy.types.ID | None, undo: ExitStack) -> Object:
    proxy = objects.new_object("FaceFit", data, bpy.context.scene.collection)
    undo.callback(bpy.data.objects.remove, proxy)
    _borrow_name(proxy, thing, undo)
    if data is None:
        proxy.instance_collection, proxy.instance_type = thing.instance_collection, thing.instance_type
    return proxy


def _borrow_name(borrower: bpy.types.ID, original: bpy.types.ID, undo: ExitStack) -> None:
    name = original.name
    if not original.library:
        original.name = "FaceFit"
        undo.callback(setattr, original, "name", name)
    borrower.name = name
    undo.callback(setattr, borrower, "name", "FaceFit")


def _metres_per_unit(owner: Object, undo: ExitStack) -> float:
    """FaceFit builds a head with a Blender unit as a metre, and an artist may or may not have scaled it to the scene's
    unit since. Take the reading that is nearer life size. Only some exporters heed the scene's unit, so reset it."""
    units = bpy.context.scene.unit_settings
    if (unit := units.scale_length) == 1:
        return 1
    undo.callback(setattr, units, "scale_length", unit)
    units.scale_length = 1
    size = abs((owner.matrix_world @ head.frame(owner)).determinant()) ** (1 / 3)
    return unit if size and abs(np.log(size * unit)) < abs(np.log(size)) else 1


def _transform_bones(proxy: Proxy, change: Matrix) -> dict[str, list[Matrix]]:
    """Multiply the rest pose by `change`, and return the pose matrices that then deform the skin as before."""
    data, inverse = proxy.thing.data, change.inverted()
    if change != Matrix():
        data.transform(change)
    for bone in data.bones:
        bone.use_relative_parent = False
    moves = proxy.motion.bones
    return {
        bone.name: [change @ move @ inverse @ bone.matrix_local for move in moves[bone.name]] for bone in data.bones
    }


def _pose_channels(thing: Object, poses: Mapping[str, list[Matrix]]) -> dict[str, np.ndarray]:
    channels: dict[str, np.ndarray] = {}
    for name, matrices in poses.items():
        bone = thing.data.bones[name]
        above = poses[bone.parent.name] if bone.parent else [Matrix()] * len(matrices)
        rest_above = bone.parent.matrix_local if bone.parent else Matrix()
        bases = [
            bone.convert_local_to_pose(
                matrix, bone.matrix_local, parent_matrix=parent, parent_matrix_local=rest_above, invert=True
            )
            for matrix, parent in zip(matrices, above)
        ]
        channels |= clips.transform_channels(thing.pose.bones[name], bases)
    return channels


def _key_channels(keys: bpy.types.Key, motion: clips.Motion) -> dict[str, np.ndarray]:
    """Give each shape key its first value, and return the (frames, 1) table of each data path."""
    channels = {}
    for key in keys.key_blocks[1:]:
        values = motion.keys.get(key.name, [0])
        key.value, channels[key.path_from_id("value")] = values[0], np.resize(values, (len(motion.world), 1))
    return channels


def _parent(thing: Object, proxies: Mapping[Object, Proxy], for_gltf: bool) -> tuple[Object | None, str]:
    """The original whose proxy is the parent of this one's, and the name of the bone if it hangs from one."""
    if skin := proxies[thing].skin:
        return None if for_gltf else skin, ""  # glTF ignores a skinned mesh's parents
    if thing.type == "ARMATURE" and not for_gltf:  # Blender cannot read an FBX with one armature under another
        return None, ""
    ancestors = belongings.ancestors(thing)
    for child, parent in zip([thing, *ancestors], ancestors):
        if parent in proxies and not proxies[parent].skin:
            is_on_bone = child.parent_type == "BONE" and child.parent_bone in proxies[parent].motion.bones
            return parent, child.parent_bone if is_on_bone else ""
        if (
            parent in proxies and thing.type != "ARMATURE"
        ):  # a skinned mesh has no place in a file, but its armature has
            return proxies[parent].skin, ""
    return None, ""

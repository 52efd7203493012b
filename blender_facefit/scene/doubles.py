"""Which objects go out with a head, and the doubles of them that an exporter is shown.

In the scene the rig is a child of the head, and constraints and drivers move things. A file wants each skinned mesh
under its armature, or at the root, and plain motion. So each object gets a double that shares its data, has the parent
that the format wants, and copies the original's motion for the exporter to sample.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

import bpy
import numpy as np
from bpy.types import Object

from . import bones, companions, head, project

SHAPES = {"MESH", "CURVE", "SURFACE", "FONT"}


def belongings(owner: Object) -> list[Object]:
    """The head and its companions; the armatures that they are skinned or parented to; and whatever renders among the
    children of any of those."""
    found = dict.fromkeys(companions.with_head(owner))
    ours = {project.gaze_target(owner)}
    for warp in filter(project.is_eye_warp, owner.modifiers):
        ours |= {warp.object_from, warp.object_to}
    waiting = list(found)
    for thing in waiting:
        armatures = [modifier.object for modifier in bones.skins(thing)] + _ancestors(thing)
        children = (child for child in thing.children if child not in ours and _is_shown(child))
        for other in (*(each for each in armatures if each.type == "ARMATURE"), *children):
            if other not in found and project.present(other):
                found[other] = None
                waiting.append(other)
    return list(found)


def skin_of(thing: Object, owner: Object) -> Object | None:
    """A file binds a mesh to one armature. The artist's own outranks FaceFit's."""
    armatures = [modifier.object for modifier in bones.skins(thing) if project.present(modifier.object)]
    return min(armatures, key=lambda each: each == owner.get(project.RIG), default=None)


def lost_skins(things: Sequence[Object]) -> Iterator[str]:
    for thing in things:
        if len({modifier.object for modifier in bones.skins(thing)} & set(things)) > 1:
            kept = skin_of(thing, things[0])
            assert kept
            yield f"A file binds a mesh to one armature, so {thing.name} was exported skinned to {kept.name} alone"


def is_animated(things: Sequence[Object]) -> bool:
    """Whether anything that moves them has an action."""
    movers = list(things)
    for thing in movers:
        keys = getattr(thing.data, "shape_keys", None)
        motions = [holder.animation_data for holder in (thing, keys) if holder and holder.animation_data]
        if any(motion.action or any(not track.mute for track in motion.nla_tracks) for motion in motions):
            return True
        rules = [
            *thing.constraints,
            *(rule for bone in (thing.pose.bones if thing.pose else ()) for rule in bone.constraints),
        ]
        drivers = [curve.driver for motion in motions for curve in motion.drivers]
        if any("frame" in driver.expression for driver in drivers):
            return True
        others = [thing.parent, *(getattr(rule, "target", None) for rule in rules)]
        others += [target.id for driver in drivers for variable in driver.variables for target in variable.targets]
        movers += [other for other in set(others) if isinstance(other, Object) and other not in movers]
    return False


@contextmanager
def standing_in(
    things: Sequence[Object], meshes: Mapping[Object, bpy.types.Mesh], *, for_gltf: bool
) -> Iterator[list[Object]]:
    """Doubles of `belongings`, under the originals' names and alone selected. `meshes` replace the originals'."""
    layer, owner = bpy.context.view_layer, things[0]
    with ExitStack() as undo:
        undo.callback(layer.update)
        layer.update()
        undo.callback(setattr, layer.objects, "active", layer.objects.active)
        layer.objects.active = None  # or an exporter would take it out of its mode
        for other in [thing for thing in layer.objects if thing.select_get()]:
            undo.callback(other.select_set, True)
            other.select_set(False)
        scaler = _in_metres(owner, undo)
        doubles = {thing: _double(thing, meshes.get(thing), scaler, undo) for thing in things}
        undo.callback(layer.update)
        for thing in (thing for thing in things if thing.type == "MESH"):  # or each frame would be deformed twice
            undo.callback(setattr, thing, "hide_viewport", thing.hide_viewport)
            thing.hide_viewport = True
        skins = {thing: skin for thing in things if (skin := skin_of(thing, owner)) in doubles}
        for thing, double in doubles.items():
            for modifier in [each for each in double.modifiers if each.type == "ARMATURE"]:
                if thing in skins and modifier.object == skins[thing]:
                    modifier.object = doubles[skins[thing]]
                else:
                    double.modifiers.remove(modifier)
            if thing in skins:
                double.parent = None if for_gltf else doubles[skins[thing]]  # glTF ignores a skinned mesh's parents
            elif for_gltf or thing.type != "ARMATURE":  # Blender cannot read an FBX with one armature under another
                _hang(thing, doubles, skins)
        layer.update()
        for double in doubles.values():
            double.select_set(True)
        # Blender's FBX importer overlooks an armature that comes after another one's meshes.
        yield sorted(doubles.values(), key=lambda double: double.type != "ARMATURE")


def _is_shown(thing: Object) -> bool:
    """Not a camera, a lamp or a photo. Plain empties and armatures are kept for what hangs from them."""
    is_holder = thing.type == "ARMATURE" or (thing.type == "EMPTY" and not thing.data)
    return is_holder or (thing.type in SHAPES and not thing.hide_render)


def _ancestors(thing: Object) -> list[Object]:
    return [thing.parent, *_ancestors(thing.parent)] if thing.parent else []


def _in_metres(owner: Object, undo: ExitStack) -> Object | None:
    """FaceFit builds a head with a Blender unit as a metre, and an artist may or may not have scaled it to the scene's
    unit since. Some exporters heed that unit and some don't, so give them all the reading that is nearer life size.
    Returns an empty with the scale that it takes, if any."""
    units = bpy.context.scene.unit_settings
    unit, size = units.scale_length, abs((owner.matrix_world @ head.frame(owner)).determinant()) ** (1 / 3)
    if unit == 1:
        return None
    undo.callback(setattr, units, "scale_length", unit)
    units.scale_length = 1
    if not size or abs(np.log(size * unit)) >= abs(np.log(size)):
        return None
    scaler = bpy.data.objects.new("FaceFit", None)
    undo.callback(bpy.data.objects.remove, scaler)
    scaler.scale = (unit,) * 3
    return scaler


def _double(thing: Object, mesh: bpy.types.Mesh | None, scaler: Object | None, undo: ExitStack) -> Object:
    double = thing.copy()
    undo.callback(bpy.data.objects.remove, double)
    double.pop(project.RIG, None)  # or it would be taken for a copy of the head that needs a rig
    _borrow_name(double, thing, undo)
    bpy.context.scene.collection.objects.link(double)
    double.animation_data_clear()
    double.animation_data_create()  # the USD exporter samples the bones only of an object that has this
    double.parent, double.hide_viewport, double.hide_select, double.hide_render = None, False, False, False
    if mesh:
        double.data = mesh
        _borrow_name(mesh, thing.data, undo)
    elif thing.type == "MESH" and not thing.data.shape_keys:
        _apply_modifiers(double, undo)
    _follow(double, thing)
    if scaler:
        rule = double.constraints.new("COPY_TRANSFORMS")
        rule.target, rule.mix_mode = scaler, "BEFORE_FULL"
    for bone in double.pose.bones if double.pose else ():
        rule = _follow(bone, thing)
        rule.subtarget, rule.owner_space, rule.target_space = bone.name, "POSE", "POSE"
    return double


def _follow(follower: Object | bpy.types.PoseBone, target: Object) -> bpy.types.Constraint:
    for rule in list(follower.constraints):
        follower.constraints.remove(rule)
    rule = follower.constraints.new("COPY_TRANSFORMS")
    rule.target = target
    return rule


def _borrow_name(double: bpy.types.ID, original: bpy.types.ID, undo: ExitStack) -> None:
    if not original.library:
        name, original.name = original.name, "FaceFit"
        double.name = name
        undo.callback(setattr, original, "name", name)
        undo.callback(setattr, double, "name", "FaceFit")


def _apply_modifiers(double: Object, undo: ExitStack) -> None:
    """glTF and FBX apply the modifiers of all meshes or of none, and to apply them drops the shape keys."""
    skins = [modifier for modifier in bones.skins(double) if modifier.show_viewport]
    if not (others := [modifier for modifier in double.modifiers if modifier.type != "ARMATURE"]):
        return
    for modifier in skins:
        modifier.show_viewport = False
    graph, shared = bpy.context.evaluated_depsgraph_get(), double.data
    double.data = bpy.data.meshes.new_from_object(
        double.evaluated_get(graph), preserve_all_data_layers=True, depsgraph=graph
    )
    undo.callback(bpy.data.meshes.remove, double.data)
    undo.callback(setattr, double, "data", shared)
    _borrow_name(double.data, shared, undo)
    for modifier in others:
        double.modifiers.remove(modifier)
    for modifier in skins:
        modifier.show_viewport = True


def _hang(thing: Object, doubles: Mapping[Object, Object], skins: Mapping[Object, Object]) -> None:
    """From the double of its nearest ancestor that has one. A skinned mesh has no place of its own in a file, so its
    armature stands in for it."""
    double = doubles[thing]
    for child, parent in zip([thing, *_ancestors(thing)], _ancestors(thing)):
        if parent in skins and thing.type != "ARMATURE":
            double.parent = doubles[skins[parent]]
            return
        if parent in doubles and parent not in skins:
            double.parent = doubles[parent]
            if child.parent_type == "BONE":
                double.parent_type, double.parent_bone = "BONE", child.parent_bone
            return

"""The body's bones, which join the head's own armature so that there is one skeleton.

As in `armature`, each change is applied as a delta from where FaceFit last put a bone, which keeps the artist's edits.
"""

from __future__ import annotations

import bpy
import numpy as np
from mathutils import Vector

from ...core.body import humanoid
from ...core.body.figure import Body
from ...core.model.skeleton import NECK
from .. import objects
from . import armature, bones, head

ENDS = "facefit_body_ends"  # an armature's property: each body bone's head and tail as last set, in the head's frame
GROUND = "facefit_ground"  # an armature's property: where its origin was last put, in the head's frame


def is_humanoid(rig: bpy.types.Object | None) -> bool:
    return bool(rig and ENDS in rig.data)


def place(owner: bpy.types.Object, rig: bpy.types.Object, body: Body, *, new_pose: bool) -> None:
    """Add or move the body's bones. `new_pose` says that the rest pose has changed, and the bones' rolls with it."""
    before = {name: np.reshape(pair, (2, 3)) for name, pair in rig.data.get(ENDS, {}).items()}
    after = {name: objects.to_blender(pair.astype(float)) for name, pair in body.bones.items()}
    if before and all(np.abs(pair - before[name]).max() < armature.SAME_M for name, pair in after.items()):
        return
    # A stock clip gives the hips' height above the armature's origin, so that has to be on the ground.
    _move_origin(owner, rig, Vector(objects.to_blender(body.ground)))
    into_rig = armature.into_rig(owner, rig, head.frame(owner))
    with bones.editing(rig.data) as edited:
        for name, pair in after.items():
            if not before:
                bone = edited.new(name)
                bone.head, bone.tail = (into_rig @ Vector(end) for end in pair)
                bone.parent = edited.get(humanoid.PARENTS[name])
                roll = None
            elif bone := edited.get(name):
                start, end = (into_rig.to_3x3() @ Vector(move) for move in pair - before[name])
                roll = None if new_pose else bone.z_axis.copy()
                bone.head, bone.tail = bone.head + start, bone.tail + end
            if bone:
                bone.align_roll(roll or into_rig.to_3x3() @ Vector(objects.to_blender(np.array(humanoid.z_axis(name)))))
        if not before:
            edited[NECK].parent = edited[humanoid.CHEST]
    rig.data[ENDS] = {name: pair.ravel().tolist() for name, pair in after.items()}


def remove(owner: bpy.types.Object, rig: bpy.types.Object) -> bool:
    """Remove the body's bones, unless the artist has built on them. Return whether they are gone."""
    if not is_humanoid(rig):
        return True
    ours = [bone for bone in rig.pose.bones if bone.name in humanoid.BONES]
    held = {child.name for bone in ours for child in bone.children} - {*humanoid.BONES, NECK}
    if held or any(bone.constraints for bone in ours) or any(it.parent_bone in humanoid.BONES for it in rig.children):
        return False
    with bones.editing(rig.data) as edited:
        for bone in [bone for bone in edited if bone.name in humanoid.BONES]:
            edited.remove(bone)
    _move_origin(owner, rig, Vector())
    del rig.data[ENDS], rig.data[GROUND]
    return True


def _move_origin(owner: bpy.types.Object, rig: bpy.types.Object, origin: Vector) -> None:
    """Move the armature's origin to a point in the head's frame, and leave its bones where they are."""
    into_rig = armature.into_rig(owner, rig, head.frame(owner)).to_3x3()
    shift = into_rig @ (origin - Vector(rig.data.get(GROUND, (0, 0, 0))))
    rig.data.transform(objects.affine(np.eye(3), -shift))
    rig.location += rig.matrix_basis.to_3x3() @ shift
    rig.data[GROUND] = origin

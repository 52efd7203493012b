"""Attaches the head to the artist's own armature.

The head rides on their neck bone, and its Head bone adds the turn of theirs. So their clips move it, and a take, the
jaw and the eyes still play on top. Their armature is not changed.
"""

from __future__ import annotations

import re

import bpy
import numpy as np
from mathutils import Matrix

from ...core.model import neck
from ...core.model.skeleton import HEAD
from ...core.values.errors import FaceFitError
from .. import objects, project
from ..project import Person, stored
from . import armature, body, bones, head, sharing

# The head bone of Mixamo, Unreal, VRoid, Biped and Character Creator, with any prefix; and that of Rigify.
HEAD_BONE = re.compile(r"(.*[\W_])?head|DEF-spine\.006", re.IGNORECASE)
CONSTRAINT, MASK = "Body", "Neck Cap"


def _why_not(person: Person, theirs: bpy.types.Object) -> str:
    if problem := project.why_no_head(person):
        return problem
    if not armature.can_pose(person.head):
        return f"{person.head.name} has no FaceFit rig"
    if body.of(person.head):
        return "Take FaceFit's body off first"
    if theirs.type != "ARMATURE" or theirs in person.head.children_recursive:
        return f"{theirs.name} is not the armature of a body"
    return ""


def _head_bone(theirs: bpy.types.Object) -> bpy.types.Bone | None:
    """Return the deforming bone that is named as a head is, and is nearest to the root."""
    named = [bone for bone in theirs.data.bones if bone.use_deform and HEAD_BONE.fullmatch(bone.name)]
    return min(named, key=lambda bone: len(bone.parent_recursive), default=None)


def attach(person: Person, theirs: bpy.types.Object, bone_name: str = "") -> None:
    """Move the head so that its skull's joint lies on that of their rest pose, and make it follow."""
    project.require(_why_not(person, theirs))
    skull = theirs.data.bones.get(bone_name) if bone_name else _head_bone(theirs)
    if not skull:
        raise FaceFitError(f"{theirs.name} has no bone named {bone_name or 'Head'}: select its head bone in Pose Mode")
    project.require("" if skull.parent else f"The bone {skull.name} has no parent, which would be the neck")
    owner = person.head
    armature.own(owner)
    rig = armature.rig_of(owner)
    assert rig
    bpy.context.view_layer.update()
    joint = owner.matrix_basis @ rig.matrix_parent_inverse @ rig.matrix_basis @ rig.data.bones[HEAD].head_local
    _hang(owner, theirs, skull.parent)
    owner.location += theirs.matrix_world @ skull.head_local - joint

    # Their bones may have any axes. An empty on their head bone turns as that does, but has the head's own axes.
    constraints = rig.pose.bones[HEAD].constraints
    turn = constraints.get(CONSTRAINT) or constraints.new("COPY_ROTATION")
    if not project.present(turn.target):
        turn.target = objects.new_object(f"{owner.name} Turn", None, owner.users_collection[0], hidden=True)
    _hang(turn.target, theirs, skull)
    turn.target.matrix_basis = owner.matrix_basis
    turn.name, turn.mix_mode, turn.owner_space, turn.target_space = CONSTRAINT, "BEFORE", "CUSTOM", "CUSTOM"
    turn.space_object = owner
    if not project.why_no_body(person):
        _open_neck(person)


def _hang(thing: bpy.types.Object, theirs: bpy.types.Object, bone: bpy.types.Bone) -> None:
    """Parent to a bone so that, in the rest pose, the object's own transform is its world's. Blender uses the tail."""
    thing.parent, thing.parent_type, thing.parent_bone = theirs, "BONE", bone.name
    tail = theirs.matrix_world @ bone.matrix_local @ Matrix.Translation((0, bone.length, 0))
    thing.matrix_parent_inverse = tail.inverted()


def _open_neck(person: Person) -> None:
    """Level the end of the neck, as a sculpt that later fits keep, and hide its cap with a Mask modifier."""
    owner, model = person.head, stored.model(person)
    with objects.editable(owner):
        if not head.is_intact(owner, model) or MASK in owner.vertex_groups:
            return
        sharing.own_mesh(person)
        head.displace(owner, head.frame(owner), neck.levelling(model, head.sculpted(owner)), {})
        bones.set_weights(owner.vertex_groups.new(name=MASK), np.isin(np.arange(len(model.mean)), neck.cap(model)))
    mask = owner.modifiers.new(MASK, "MASK")
    mask.vertex_group, mask.invert_vertex_group = MASK, True

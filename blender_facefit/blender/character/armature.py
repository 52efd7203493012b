"""The rig: an armature that is a child of the head, so that the head stays the one object to move, and a gaze target
that follows the Head bone.

Like the head's mesh, the armature records where FaceFit last put its bones and applies each change as a delta from
there, which preserves the artist's edits. Skin weights are written only once.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

import bpy
import numpy as np
from mathutils import Matrix, Quaternion, Vector

from ...core.geometry.mesh import unit
from ...core.model.morphable import MorphableModel
from ...core.model.skeleton import EYE_BONES, HEAD, JAW, NECK, PARENTS, joints_of, skeleton_of
from ...core.values.landmarks import CHIN
from .. import objects, project
from . import bones
from .head import frame as frame_of
from .head import given

ENDS = "facefit_ends"  # an armature's property: each bone's head and tail as last set, in the head's frame
BOUND = "facefit_bound"  # a property that marks a mesh as having been given skin weights
TARGET_AT_REST = Vector((0, -0.5, 0))  # with the target here, both eyes look straight ahead
HEAD_BONE_M, EYE_BONE_M = 0.14, 0.03
SAME_M = 1e-6
NECK_SHARE = 0.35  # the fraction of the skull's rotation that the neck bone makes
NECK_LOCATION = f'pose.bones["{NECK}"].location'
POSE_PATHS = {NECK_LOCATION} | {
    f'pose.bones["{name}"].rotation_{kind}' for name in (NECK, HEAD) for kind in ("quaternion", "euler", "axis_angle")
}


def rig_of(head: bpy.types.Object) -> bpy.types.Object | None:
    """FaceFit's armature for this head, if it is in the scene."""
    rig = head.get(project.RIG)
    return rig if project.present(rig) and rig.type == "ARMATURE" and not project.borrows_rig(head) else None


def can_pose(head: bpy.types.Object) -> bool:
    """Whether the head has its rig, with the Neck and Head bones."""
    rig = rig_of(head)
    return bool(rig and NECK in rig.data.bones and HEAD in rig.data.bones)


def add(head: bpy.types.Object, model: MorphableModel) -> None:
    """Give a head a rig, unless it has or has had one, or the artist has skinned it."""
    if project.RIG in head or BOUND in head.data or bones.skins(head):
        return
    name, ends, frame = f"{head.name} Rig", _ends(model, given(head)), frame_of(head)
    head[project.RIG] = rig = objects.new_object(name, bpy.data.armatures.new(name), head.users_collection[0])
    rig.parent, rig.matrix_parent_inverse, rig.show_in_front = head, frame, True
    with bones.editing(rig.data) as edited:
        for bone_name, (start, end) in ends.items():
            bone = edited.new(bone_name)
            bone.head, bone.tail, bone.parent = start, end, edited.get(PARENTS.get(bone_name, ""))
            bone.align_roll((0, -1, 0) if bone_name in (NECK, HEAD) else (0, 0, -1))  # A rotation about +X is a nod.
    rig.data[ENDS] = {bone_name: pair.ravel().tolist() for bone_name, pair in ends.items()}
    objects.hide(rig)
    if EYE_BONES[0] in ends:
        _aim_eyes(head, rig, frame)
        _drop_warps(head)
    bind(head, head, lambda: named(model, skeleton_of(model).weights))


def named(model: MorphableModel, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Return the rows of (J, N) skin weights by their bones' names."""
    return dict(zip(skeleton_of(model).names, weights))


def bind(thing: bpy.types.Object, head: bpy.types.Object, weights: Callable[[], Mapping[str, np.ndarray]]) -> None:
    """Skin a mesh to the head's rig. This happens only once, so the artist's changes stay."""
    if not (rig := rig_of(head)) or bones.skins(thing) or BOUND in thing.data:
        return
    with objects.editable(thing):
        write_weights(thing, weights())
    thing.data[BOUND] = True
    thing.modifiers.new("Rig", "ARMATURE").object = rig
    thing.modifiers.move(len(thing.modifiers) - 1, 0)  # It goes before the artist's modifiers, such as a subdivision.


def write_weights(thing: bpy.types.Object, weights: Mapping[str, np.ndarray]) -> None:
    """Add a vertex group for each bone."""
    for name, values in weights.items():
        bones.set_aside(thing, name)
        bones.set_weights(thing.vertex_groups.new(name=name), values)


def place(head: bpy.types.Object, model: MorphableModel) -> None:
    """Move the bones to the joints of the shape that the head has been given."""
    if not (rig := rig_of(head)):
        return
    neutral, frame = given(head), frame_of(head)
    before = {name: np.reshape(pair, (2, 3)) for name, pair in rig.data.get(ENDS, {}).items()}
    after = {name: pair for name, pair in _ends(model, neutral).items() if name in before and name in rig.data.bones}
    in_place = sum((rig.data.bones[name].head_local - Vector(before[name][0])).length < SAME_M for name in after)
    if rig.parent == head and rig.matrix_basis.is_identity and in_place:
        # The rig has no transform of its own, so it and the gaze target follow the mesh's frame.
        if (target := project.gaze_target(head)) and target.parent == head:
            target.matrix_parent_inverse = frame @ rig.matrix_parent_inverse.inverted() @ target.matrix_parent_inverse
        rig.matrix_parent_inverse = frame
    if any(np.abs(pair - before[name]).max() > SAME_M for name, pair in after.items()):
        linear = into_rig(head, rig, frame).to_3x3()
        with bones.editing(rig.data) as edited:
            for name, pair in after.items():
                if bone := edited.get(name):
                    start, end = (linear @ Vector(move) for move in pair - before[name])
                    bone.head, bone.tail = bone.head + start, bone.tail + end
                rig.data[ENDS][name] = pair.ravel().tolist()


def own(head: bpy.types.Object) -> None:
    """Give a duplicated head its own rig, unless the two heads share their mesh and so move as one."""
    rig, target = head.get(project.RIG), project.gaze_target(head)
    if not project.present(rig) or rig.type != "ARMATURE":
        return
    if project.borrows_rig(head):
        theirs = rig
        head[project.RIG] = rig = _copy(theirs, "Rig", head)
        if target and project.present(target) and target.parent == theirs.parent:
            head[project.GAZE] = mine = _copy(target, "Gaze", head)
            rules = (rule for bone in rig.pose.bones for rule in bone.constraints)
            for link in (*rules, *(link for rule in mine.constraints for link in getattr(rule, "targets", ()))):
                if getattr(link, "target", None) in (target, theirs):
                    link.target = mine if link.target == target else rig
    for thing in (head, *head.children):  # Its hair and lashes may be copies that still use the original's rig.
        for modifier in bones.skins(thing):
            if (other := modifier.object.parent) and other != head and other.get(project.RIG) == modifier.object:
                modifier.object = rig
    if rig.data.users > 1:
        sharers = (other for other in bpy.data.objects if (its := rig_of(other)) and its.data == rig.data)
        if any(other.data != head.data for other in sharers):
            rig.data = rig.data.copy()


def restore(head: bpy.types.Object) -> None:
    """Relink the rig and the gaze target of a restored head, since they may have been deleted with it."""
    for thing in (head.get(project.RIG), project.gaze_target(head)):
        if thing and not project.present(thing) and not project.borrows_rig(head):
            head.users_collection[0].objects.link(thing)
            objects.hide(thing)


def borrowers(head: bpy.types.Object) -> list[bpy.types.Object]:
    """Return the copies of this head that were made without a rig of their own, and so are still driven by its rig."""
    rig = rig_of(head)
    return [other for other in bpy.data.objects if rig and other.get(project.RIG) == rig and project.borrows_rig(other)]


def is_on_a_body(head: bpy.types.Object) -> bool:
    """Whether the head is on FaceFit's body or the artist's, which its neck has to stay joined to."""
    if (rig := rig_of(head)) and (neck := rig.data.bones.get(NECK)) and neck.parent:
        return True
    if any(skin.object != rig_of(head) for skin in bones.skins(head)):
        return True
    holder = head
    while holder.parent and holder.parent.type == "EMPTY" and not holder.constraints:  # An empty is not a body.
        holder = holder.parent
    return bool(holder.parent or holder.constraints)


def anchored_shifts(head: bpy.types.Object, rotations: np.ndarray) -> np.ndarray:
    """Return the (N, 3) skull translations for `pose_channels` that keep the base of the neck in place."""
    rig, from_core = _posable(head)
    foot, pivot = ((np.linalg.inv(from_core) @ [*rig.data.bones[name].head_local, 1])[:3] for name in (NECK, HEAD))
    shares = np.array([Quaternion().slerp(Matrix(turn).to_quaternion(), NECK_SHARE).to_matrix() for turn in rotations])
    return foot + shares @ (pivot - foot) - rotations @ pivot


def pose_channels(head: bpy.types.Object, rotations: np.ndarray, shifts: np.ndarray) -> dict[str, np.ndarray]:
    """Convert N skull motions in the core's space, x -> rotations[n] @ x + shifts[n], to (N, k) values for each data
    path of an Action on the rig. The neck makes NECK_SHARE of each rotation, and the whole translation."""
    rig, from_core = _posable(head)
    motions = np.tile(np.eye(4), (len(rotations), 1, 1))
    motions[:, :3, :3], motions[:, :3, 3] = rotations, shifts
    neck, skull = (np.array(rig.data.bones[name].matrix_local) for name in (NECK, HEAD))
    # This works in the neck bone's space. A bone moves its skin by rest @ pose @ rest^-1, on top of its parent's move.
    into_neck, joint = np.linalg.inv(neck) @ from_core, np.linalg.inv(neck) @ skull
    motions = into_neck @ motions @ np.linalg.inv(into_neck)
    pivot, axes = Vector(joint[:3, 3]), Matrix(joint[:3, :3]).to_quaternion()
    places, neck_turns, head_turns = [], [], []
    for motion in map(Matrix, motions):
        whole = motion.to_quaternion()
        share = Quaternion().slerp(whole, NECK_SHARE)
        places.append(motion @ pivot - share @ pivot)
        neck_turns.append(share)
        head_turns.append(axes.inverted() @ share.inverted() @ whole @ axes)
    turns = (
        bones.rotation_channel(rig.pose.bones[name], each) for name, each in ((NECK, neck_turns), (HEAD, head_turns))
    )
    return {NECK_LOCATION: np.array(places), **dict(turns)}


def _posable(head: bpy.types.Object) -> tuple[bpy.types.Object, np.ndarray]:
    """The rig, and the (4, 4) matrix from the core's space into its own."""
    rig = rig_of(head)
    project.require("" if can_pose(head) else f"{head.name} has no FaceFit rig")
    assert rig
    return rig, np.array(into_rig(head, rig, frame_of(head)) @ objects.affine(objects.AXES, np.zeros(3)))


def _ends(model: MorphableModel, neutral: np.ndarray) -> dict[str, np.ndarray]:
    """Each bone's (2, 3) head and tail, in Blender's axes."""
    starts = {name: objects.to_blender(joint) for name, joint in joints_of(model, neutral).items()}
    tails = {
        NECK: starts[HEAD],
        HEAD: starts[HEAD] + [0, 0, HEAD_BONE_M],
        JAW: objects.to_blender(model.landmarks.at(neutral, model.triangles)[CHIN]),
    }
    for name in starts.keys() & set(EYE_BONES):
        tails[name] = starts[name] + EYE_BONE_M * unit(np.array(TARGET_AT_REST) - starts[name])
    return {name: np.array([start, tails[name]], float) for name, start in starts.items()}


def _aim_eyes(head: bpy.types.Object, rig: bpy.types.Object, frame: Matrix) -> None:
    """Make the eye bones track a gaze target. A head from before the rig keeps its target, which may be animated. A
    target that the artist has reparented does not follow the skull."""
    target = project.gaze_target(head)
    if target and target.parent not in (head, None) and project.gaze_target(target.parent) == target:
        head[project.GAZE] = target = _copy(target, "Gaze", head)  # The head was duplicated without its target.
    if not target:
        head[project.GAZE] = target = objects.new_object(
            f"{head.name} Gaze", None, rig.users_collection[0], hidden=True
        )
        target.empty_display_type, target.empty_display_size = "CIRCLE", 0.02
        target.parent, target.matrix_parent_inverse, target.location = head, frame, TARGET_AT_REST
    if target.parent == head:
        # A constraint is used, as a child of the bone would jump when the joint moves or the rig's scale is applied.
        ride = target.constraints.new("ARMATURE").targets.new()
        ride.target, ride.subtarget = rig, HEAD
        target.constraints.move(len(target.constraints) - 1, 0)
    for name in EYE_BONES:
        track = rig.pose.bones[name].constraints.new("DAMPED_TRACK")
        track.name, track.target, track.track_axis = "Gaze", target, "TRACK_Y"


def _drop_warps(head: bpy.types.Object) -> None:
    """Remove the Warp modifiers that turned the eyeballs before the rig existed, and their unused empties."""
    for warp in [modifier for modifier in head.modifiers if project.is_eye_warp(modifier)]:
        empties = (warp.object_to, warp.object_from)
        head.modifiers.remove(warp)
        for empty in filter(None, empties):
            users = bpy.data.user_map(subset=[empty], value_types={"OBJECT"})[empty]
            if not users and not empty.animation_data:
                objects.remove(empty)


def into_rig(head: bpy.types.Object, rig: bpy.types.Object, frame: Matrix) -> Matrix:
    """Return the matrix from the frame that the head was built in to the rig's space."""
    if rig.parent == head:
        return (rig.matrix_parent_inverse @ rig.matrix_basis).inverted() @ frame
    return rig.matrix_world.inverted() @ head.matrix_world @ frame


def _copy(thing: bpy.types.Object, title: str, head: bpy.types.Object) -> bpy.types.Object:
    made = thing.copy()
    made.name, made.parent, made.matrix_parent_inverse = f"{head.name} {title}", head, thing.matrix_parent_inverse
    head.users_collection[0].objects.link(made)
    objects.hide(made)
    return made

"""The rig moves the head, its lashes and its hair, whatever the artist has done to them."""

import bpy
import numpy as np
import pytest
from mathutils import Matrix, Vector

from blender_facefit import api
from blender_facefit.blender import objects, project
from blender_facefit.blender.character import armature, bones, companions, head, lashes, teeth
from blender_facefit.core.geometry.camera import rotation_matrix
from blender_facefit.core.model import openings
from blender_facefit.core.model.morphable import Part

TURN, SHIFT = rotation_matrix(np.array([0.2, 0.6, -0.1])), np.array([0.01, -0.02, 0.03])


def seen(thing, owner):
    """As Blender evaluates it, in the core's space."""
    thing = thing.evaluated_get(bpy.context.evaluated_depsgraph_get())
    back = np.array((owner.matrix_world @ head.frame(owner)).inverted() @ thing.matrix_world)
    return objects.to_core(objects.positions(thing.data) @ back[:3, :3].T + back[:3, 3])


def pose(owner, rotation, shift):
    for path, values in armature.pose_channels(owner, rotation[None], shift[None]).items():
        armature.rig_of(owner).path_resolve(path)[:] = values[0]


def assert_turns(owner, model):
    """Everything above the ears moves as the skull was told to, the eyeballs included, and the eyes are in place."""
    things = companions.with_head(owner)
    pose(owner, np.eye(3), np.zeros(3))
    rests = [seen(thing, owner) for thing in things]
    assert np.abs(rests[0] - head.sculpted(owner)).max() < 2e-5
    rig = armature.rig_of(owner)
    back = (owner.matrix_world @ head.frame(owner)).inverted() @ rig.matrix_world
    centres = objects.to_core(np.array([back @ rig.data.bones[name].head_local for name in ("Eye.L", "Eye.R")]))
    assert centres == pytest.approx(openings.eye_centres(model, head.given(owner)), abs=1e-4)
    pose(owner, TURN, SHIFT)
    for thing, rest in zip(things, rests):
        high = (rest[:, 1] > -0.02) & (rest[:, 2] > 0) | (thing == teeth.of(owner))
        assert np.abs(seen(thing, owner) - rest @ TURN.T - SHIFT)[high].max() < 2e-4, thing.name


def select(*things):
    for thing in bpy.context.view_layer.objects:
        thing.hide_set(False)
        thing.select_set(thing in things)
    bpy.context.view_layer.objects.active = things[0]


def test_the_skull_moves_as_it_is_told_and_the_neck_shares_the_turn(person, model):
    rig = armature.rig_of(person.head)
    assert set(rig.data.bones.keys()) == {"Neck", "Head", "Jaw", "Eye.L", "Eye.R"}
    assert len(companions.with_head(person.head)) == 4 and not person.head.data.shape_keys.animation_data
    assert_turns(person.head, model)
    neck, skull = (rig.pose.bones[name].rotation_quaternion.angle for name in ("Neck", "Head"))
    assert 0.1 < neck < skull < 0.5
    spin = np.array([rotation_matrix(np.array([0, angle, 0])) for angle in np.linspace(-2.5, 2.5, 30)])
    turns = armature.pose_channels(person.head, spin, np.zeros((30, 3)))['pose.bones["Head"].rotation_quaternion']
    assert (turns[1:] * turns[:-1]).sum(1).min() > 0.9


@pytest.mark.parametrize("how", ["moved", "head", "all", "mesh", "mirrored"])
def test_the_rig_fits_after_a_transform_and_a_new_shape(person, model, how):
    owner, placing = person.head, Matrix.Translation((0, 0, 1.7)) @ Matrix.Rotation(1, 4, "Z") @ Matrix.Scale(2, 4)
    if how == "mesh":
        owner.data.transform(placing, shape_keys=True)
    else:
        owner.matrix_world = placing @ Matrix.Diagonal((-1 if how == "mirrored" else 1, 1, 1, 1))
        select(*companions.with_head(owner), armature.rig_of(owner)) if how == "all" else select(owner)
        if how != "moved":
            bpy.ops.object.transform_apply()
    person.segments["Eyes"].strength = person.neck.strength = 2
    assert_turns(owner, model)


@pytest.mark.parametrize("how", ["head", "meshes", "scene"])
def test_a_copy_of_the_head_gets_a_rig_of_its_own(person, model, how):
    original, scene = person.head, bpy.context.scene
    if how == "scene":
        bpy.ops.scene.new(type="FULL_COPY")
        person = api.people()[0]
    else:
        select(*companions.with_head(original)[: 1 if how == "head" else 3])
        bpy.ops.object.duplicate()
        person.head = bpy.context.active_object
    person.head.location.x += 1
    person.segments["Eyes"].strength = 2
    assert_turns(person.head, model)
    bpy.context.window.scene = scene
    assert np.abs(seen(original, original) - head.sculpted(original)).max() < 2e-5
    assert_turns(original, model)


def test_the_lids_and_lashes_follow_the_gaze(person, model):
    def heights():
        lid = model.landmarks.at(seen(person.head, person.head), model.triangles)[386, 1]
        return np.array([lid, seen(lashes.of(person.head), person.head)[:800, 1].mean()])

    rest = heights()
    for height in (0.15, -0.15):
        project.gaze_target(person.head).location.z = height
        assert ((heights() - rest) * np.sign(height)).min() > 0.001


def test_edited_bones_and_weights_stay_and_the_artist_stays_in_their_mode(person, model, refit):
    rig, row = armature.rig_of(person.head), int(np.flatnonzero(model.parts == Part.TONGUE)[0])
    with bones.editing(rig.data) as edited:
        edited["Eye.L"].head.y += 0.004
        edited.new("Horn").tail = (0, 0, 0.2)
    person.head.vertex_groups["Jaw"].add([row], 0.125, "REPLACE")
    bpy.ops.facefit.select_rig()
    refit(person)
    assert bpy.context.mode == "POSE" and bpy.context.active_object == rig and len(bpy.data.scenes) == 1
    centre = objects.to_blender(openings.eye_centres(model, head.given(person.head))[0])
    assert (rig.data.bones["Eye.L"].head_local - Vector(centre))[:] == pytest.approx((0, 0.004, 0), abs=1e-4)
    assert "Horn" in rig.data.bones and person.head.vertex_groups["Jaw"].weight(row) == 0.125


def test_a_deleted_rig_stays_deleted(person, refit):
    select(armature.rig_of(person.head))
    bpy.ops.object.delete()
    refit(person)
    assert not armature.rig_of(person.head) and "ARMATURE" not in {thing.type for thing in bpy.context.scene.objects}

"""The lashes stay on the lids, whatever happens to the head."""

import bmesh
import bpy
import numpy as np
import pytest
from mathutils import Matrix

from blender_facefit import api
from blender_facefit.blender import objects
from blender_facefit.blender.character import head, lashes, shape
from blender_facefit.core.model import rig
from blender_facefit.core.model.lashes import grow

CLOSE_M = 1e-4  # about a lash's width


def seen(owner):
    """The lashes as Blender evaluates them, in the core's space."""
    thing = lashes.of(owner).evaluated_get(bpy.context.evaluated_depsgraph_get())
    back = np.array((owner.matrix_world @ head.frame(owner)).inverted() @ thing.matrix_world)
    return objects.to_core(objects.positions(thing.data) @ back[:3, :3].T + back[:3, 3])


def off(owner, model, blink=1):
    """How far each vertex is from that of lashes grown afresh, with the left eye shut this far."""
    owner.data.shape_keys.key_blocks["eyeBlinkLeft"].value = blink
    rest, moves = grow(model, head.sculpted(owner), rig.shape_keys(model, head.given(owner)))
    return seen(owner) - rest - blink * moves["eyeBlinkLeft"]


def is_seated(owner, model):
    return all(np.abs(off(owner, model, blink)).max() < CLOSE_M for blink in (1, 0))


def select(*things):
    for thing in bpy.context.view_layer.objects:
        thing.select_set(thing in things)
    bpy.context.view_layer.objects.active = things[0]


def shift(thing, moves):
    for items in (thing.data.vertices, *(key.points for key in thing.data.shape_keys.key_blocks)):
        objects.write(items, "co", objects.read_vectors(items, "co") + objects.to_blender(moves))
    thing.data.update()


def lift_the_eyes(owner, model):
    shift(owner, (model.segments == 0)[:, None] * [0, 0.001, 0])


def test_lashes_blink_with_the_head_and_follow_sliders_and_fits(person, model, refit, reopen):
    thing, before = lashes.of(person.head), seen(person.head)
    assert (thing.name, thing.parent) == (f"{person.head.name} Lashes", person.head) and is_seated(person.head, model)
    person.segments["Eyes"].strength = 2
    assert is_seated(person.head, model)
    refit(person)
    person = reopen()
    assert is_seated(person.head, model) and np.abs(seen(person.head) - before).max() > 0.001


@pytest.mark.parametrize("how", ["head", "both", "mesh"])
def test_lashes_follow_after_an_applied_transform(person, model, refit, how):
    owner, placing = person.head, Matrix.Translation((0, 0, 1.7)) @ Matrix.Rotation(1, 4, "Z") @ Matrix.Scale(2, 4)
    if how == "mesh":
        owner.data.transform(placing, shape_keys=True)
    else:
        owner.matrix_world = placing
        select(owner, *([lashes.of(owner)] if how == "both" else []))
        bpy.ops.object.transform_apply()
    lift_the_eyes(owner, model)
    refit(person)
    assert is_seated(owner, model)


def test_lashes_catch_up_with_sculpted_lids_unless_the_artist_has_moved_them(person, model, refit):
    before = seen(person.head)
    lift_the_eyes(person.head, model)
    shape.seat_companions(person)
    assert (seen(person.head) - before).mean(0) == pytest.approx([0, 0.001, 0], abs=CLOSE_M)
    lift_the_eyes(person.head, model)
    shift(lashes.of(person.head), np.array([0, 0.001, 0]))
    refit(person)
    assert np.abs(off(person.head, model)).max() < 2 * CLOSE_M


def test_an_edit_of_the_lashes_rides_along_until_they_are_rebuilt(person, model, refit):
    thing = lashes.of(person.head)
    edit = (np.arange(len(thing.data.vertices)) % 8 > 5)[:, None] * [0, 0, 0.003]
    shift(thing, edit)
    thing.data.materials[0] = mine = bpy.data.materials.new("Mine")
    refit(person)
    assert np.abs(off(person.head, model) - edit).max() < CLOSE_M and thing.data.materials[0] == mine
    mesh = bmesh.new()
    mesh.from_mesh(thing.data)
    bmesh.ops.delete(mesh, geom=mesh.verts[:8])
    mesh.to_mesh(thing.data)
    rest, grown = head.rest_positions(thing), grow(model, head.sculpted(person.head), 0 * model.expressions)[0]
    person.segments["Eyes"].strength = 2
    moves = objects.to_core(head.rest_positions(thing) - rest)
    wanted = (grow(model, head.sculpted(person.head), 0 * model.expressions)[0] - grown)[8:]
    assert np.abs(moves - wanted).mean() < np.abs(wanted).mean() / 3
    person.segments["Eyes"].strength = 1
    assert np.abs(head.rest_positions(thing) - rest).max() < 1e-6
    assert api.rebuild_lashes(person) != thing and is_seated(person.head, model)
    assert thing.name in bpy.context.scene.objects and thing.hide_render and thing.data.materials[0] == mine


@pytest.mark.parametrize("by_hand", [True, False])
def test_deleted_lashes_stay_deleted(person, refit, reopen, by_hand):
    select(lashes.of(person.head))
    bpy.ops.object.delete() if by_hand else bpy.data.objects.remove(lashes.of(person.head))
    person = reopen()
    refit(person)
    api.restore(person)
    assert not [thing for thing in bpy.context.scene.objects if "Lashes" in thing.name]


@pytest.mark.parametrize("how", ["head", "both", "scene"])
def test_a_copy_of_the_head_has_lashes_of_its_own(person, model, refit, how):
    original, scene = person.head, bpy.context.scene
    if how == "scene":
        bpy.ops.scene.new(type="FULL_COPY")
        person = api.people()[0]
    else:
        select(original, *([lashes.of(original)] if how == "both" else []))
        bpy.ops.object.duplicate()
        person.head = bpy.context.active_object
    assert how == "head" or is_seated(person.head, model)
    refit(person)
    assert person.head != original and is_seated(person.head, model)
    bpy.context.window.scene = scene
    assert is_seated(original, model)


def test_a_new_head_leaves_no_other_lashes_in_view(person, model):
    bpy.data.objects.remove(person.head)
    api.restore(person)
    shown = [thing for thing in bpy.context.scene.objects if "Lashes" in thing.name and not thing.hide_render]
    assert shown == [lashes.of(person.head)] and is_seated(person.head, model)

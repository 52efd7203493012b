"""What the artist has done is still there after a new fit."""

import bmesh
import bpy
import numpy as np
import pytest

from blender_facefit import api
from blender_facefit.scene import head, objects, shape


def sculpt(thing):
    """A bump on the chin, on the mesh and all its shape keys, as Sculpt Mode makes it. Returns the offsets."""
    points = head.given(thing)
    bump = np.exp(-((points - [0, -0.1, 0.08]) ** 2).sum(1) / 0.02**2)[:, None] * [0, 0, 0.008]
    for items in (thing.data.vertices, *(key.points for key in thing.data.shape_keys.key_blocks)):
        objects.write(items, "co", objects.read_vectors(items, "co") + objects.to_blender(bump))
    assert bump.max() > 0.002
    return bump


def test_a_sculpt_survives_a_real_refit_and_a_new_texture(person):
    thing, bump, before = person.head, sculpt(person.head), shape.fitted(person)
    old_texture = person.colour.packed_file.data
    person.method, person.stiffness = "merge", 8
    assert bpy.ops.facefit.merge() == {"FINISHED"}
    assert person.head == thing and np.abs(shape.fitted(person) - before).max() > 0.0005
    assert head.sculpted(thing) - shape.fitted(person) == pytest.approx(bump, abs=1e-6)
    api.texture(person)
    assert person.colour.packed_file.data != old_texture and person.colour.users > 1
    assert head.sculpted(thing) - shape.fitted(person) == pytest.approx(bump, abs=1e-6)


def test_names_transforms_modifiers_materials_and_shape_keys_stay(person, refit):
    thing = person.head
    thing.name, thing.location = "Hero", (1, 2, 3)
    thing.modifiers.new("Smooth", "SUBSURF")
    thing.data.materials[0] = bpy.data.materials.new("Mine")
    own = thing.shape_key_add(name="Horn", from_mix=False)
    own.points[7].co.z += 0.02
    own.value = 0.5
    wanted = refit(person)
    assert person.head == thing and (thing.name, thing.location[:]) == ("Hero", (1, 2, 3))
    assert "Smooth" in thing.modifiers and thing.data.materials[0].name == "Mine" and own.value == 0.5
    assert (own.points[7].co - thing.data.vertices[7].co)[:] == pytest.approx((0, 0, 0.02), abs=1e-6)
    assert head.sculpted(thing) == pytest.approx(wanted, abs=1e-6)


def test_an_applied_transform_stays(person, refit):
    thing, bump = person.head, sculpt(person.head)
    thing.location, thing.rotation_euler, thing.scale = (0, 0, 1.7), (0, 0, 1), (2, 2, 2)
    thing.select_set(True)
    bpy.ops.object.transform_apply()
    wanted = refit(person)
    assert head.sculpted(thing) == pytest.approx(wanted + bump, abs=1e-4)
    assert head.frame(thing).translation[:] == pytest.approx((0, 0, 1.7), abs=1e-4)


def test_an_edit_in_progress_in_edit_mode_stays(person, refit):
    bpy.ops.object.mode_set(mode="EDIT")
    mesh = bmesh.from_edit_mesh(person.head.data)
    mesh.verts.ensure_lookup_table()
    mesh.verts[5].co.x += 0.01
    wanted = refit(person)
    assert person.head.mode == "EDIT"
    bpy.ops.object.mode_set(mode="OBJECT")
    wanted[5, 0] += 0.01
    assert head.sculpted(person.head) == pytest.approx(wanted, abs=1e-6)


def test_an_untouched_texture_is_replaced_and_a_painted_one_kept(person, refit, reopen):
    painted, count = person.colour, len(bpy.data.images)
    painted.pixels[:4] = (1, 0, 1, 1)
    painted.pack()
    person, name = reopen(), "Person colour"
    refit(person)
    assert bpy.data.images[name].pixels[:3] == (1, 0, 1) and bpy.data.images[name].users
    assert person.colour.name in person.notice and len(bpy.data.images) == count + 1
    assert person.normal.users > 1


def test_a_changed_topology_gives_a_new_object_and_says_so(person, refit):
    old, mesh = person.head, bmesh.new()
    mesh.from_mesh(old.data)
    bmesh.ops.poke(mesh, faces=mesh.faces[:1])
    mesh.to_mesh(old.data)
    before = objects.read_vectors(old.data.vertices, "co")
    wanted = refit(person)
    assert person.head != old and head.sculpted(person.head) == pytest.approx(wanted, abs=1e-6)
    assert (objects.read_vectors(old.data.vertices, "co") == before).all()
    assert old.name in person.notice and "topology" in person.notice


def test_a_sculpted_fit_is_kept_beside_the_new_one(person, refit):
    photo = person.photos[0]
    old = photo.fit_object
    old.data.vertices[0].co.x += 0.01
    photo.lock_focal = True
    refit(person)
    assert photo.fit_object != old and old.name in person.notice


def test_a_locked_region_holds_through_a_refit(person, refit, model):
    before = head.given(person.head)
    person.segments["Nose"].locked = True
    wanted, nose, ears = refit(person), model.segments == 1, model.regions["ears"] > 0.5
    assert head.given(person.head)[nose] == pytest.approx(before[nose], abs=1e-6)
    assert head.given(person.head)[ears] == pytest.approx(wanted[ears], abs=1e-6)

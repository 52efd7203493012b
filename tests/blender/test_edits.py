"""What the artist has done is still there after a new fit."""

from dataclasses import replace

import bmesh
import bpy
import numpy as np
import pytest

from blender_facefit import api
from blender_facefit.blender import objects, results
from blender_facefit.blender.character import head, shape, sharing
from blender_facefit.core.values.delivery import Delivery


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


@pytest.mark.parametrize("scale", [(-1, 1, 1), (-1, -1, -1), (-2, 1, 1.5)])
def test_sliders_and_fits_go_the_right_way_after_an_applied_mirror(person, refit, scale):
    thing, bump = person.head, sculpt(person.head)
    thing.scale = scale
    thing.select_set(True)
    bpy.ops.object.transform_apply()
    thing.data.flip_normals()
    person.segments["Nose"].strength = 2
    refit(person)
    wanted = objects.to_blender(head.given(thing) + bump) * scale
    seen = thing.evaluated_get(bpy.context.evaluated_depsgraph_get()).data
    assert person.head == thing and np.abs(objects.positions(seen) - wanted).max() < 1e-4


def duplicate_object(person):
    bpy.context.view_layer.objects.active = person.head
    person.head.select_set(True)
    bpy.ops.object.duplicate()
    return bpy.context.active_object, person


def carry_on_with_the_duplicate(person):
    original, (person.head, _) = person.head, duplicate_object(person)
    return original, person


def copy_scene(person):
    bpy.ops.scene.new(type="FULL_COPY")
    return person.head, api.people()[0]


def copy_scene_with_linked_meshes(person):
    original, copy = copy_scene(person)
    copy.head.data = original.data
    return original, copy


def looks(thing):
    maps = {image["facefit_map"]: image.packed_file.data for image in sharing.images_of(thing)}
    return maps, objects.positions(thing.data).tobytes()


@pytest.mark.parametrize(
    "copy", [duplicate_object, carry_on_with_the_duplicate, copy_scene, copy_scene_with_linked_meshes]
)
def test_reconstructing_one_of_two_copies_leaves_the_other_as_it_was(person, refit, copy):
    other, worked_on = copy(person)
    before = looks(other)
    assert other != worked_on.head and len(before[0]) == 3
    refit(worked_on)
    assert looks(other) == before
    assert looks(worked_on.head)[0]["colour"] == worked_on.colour.packed_file.data != before[0]["colour"]
    counts = len(bpy.data.images), len(bpy.data.materials)
    refit(worked_on)
    assert (len(bpy.data.images), len(bpy.data.materials)) == counts and not worked_on.notice


def test_a_map_in_a_shared_node_group_changes_for_one_head_alone(person, refit):
    group = bpy.data.node_groups.new("Mine", "ShaderNodeTree")
    group.nodes.new("ShaderNodeTexImage").image = person.colour
    person.head.data.materials[0].node_tree.nodes.new("ShaderNodeGroup").node_tree = group
    other, _ = duplicate_object(person)
    before = sharing.images_of(other)
    refit(person)
    assert sharing.images_of(other) == before
    assert sharing.images_of(person.head) == {person.colour, person.normal, person.roughness}


def test_removing_a_photo_from_a_copied_scene_leaves_the_original_its_objects(person):
    _, copy = copy_scene(person)
    api.remove_photo(copy.photos[0])
    photo = person.photos[0]
    assert photo.fit_object and photo.camera and photo.plane.data == photo.image and not copy.notice


def delete_a_face(thing):
    mesh = bmesh.new()
    mesh.from_mesh(thing.data)
    bmesh.ops.delete(mesh, geom=mesh.faces[:1], context="FACES_ONLY")
    mesh.to_mesh(thing.data)


EDITS = {
    "sculpted": lambda thing: setattr(thing.data.vertices[0], "co", (0, 0, 0)),
    "cut": delete_a_face,
    "painted": lambda thing: thing.data.color_attributes.new("Mine", "BYTE_COLOR", "POINT"),
    "weighted": lambda thing: thing.vertex_groups.new(),
    "modified": lambda thing: thing.modifiers.new("Smooth", "SUBSURF"),
    "shaded": lambda thing: thing.data.materials.append(bpy.data.materials.new("Mine")),
    "animated": lambda thing: thing.keyframe_insert("location"),
    "scaled": lambda thing: setattr(thing, "scale", (1, 1, 1)),
    "filed": lambda thing: bpy.context.scene.collection.objects.link(thing),
}


@pytest.mark.parametrize("edit", EDITS)
def test_removing_a_photo_keeps_a_fit_that_was_edited(person, edit):
    count, name = len(bpy.data.objects), person.photos[0].fit_object.name
    EDITS[edit](person.photos[0].fit_object)
    api.remove_photo(person.photos[0])
    assert name in bpy.context.scene.objects and name in person.notice
    assert len(bpy.data.objects) == count - 3


def test_an_edited_fit_is_kept_when_its_photo_no_longer_fits(person, result):
    fit = person.photos[0].fit_object
    EDITS["sculpted"](fit)
    lost = replace(result, fits=(None, *result.fits[1:]), reasons=("no face found", None, None))
    list(results.apply_fits(person, range(3), Delivery(lost, {}), {}))
    assert not person.photos[0].fit_object and fit.name in bpy.context.scene.objects and fit.name in person.notice

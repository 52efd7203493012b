"""What a result looks like in Blender."""

import bpy
import numpy as np
import pytest
from bpy_extras.object_utils import world_to_camera_view
from mathutils import Vector

from blender_facefit import api
from blender_facefit.blender import objects, project
from blender_facefit.blender.character import head, heat
from blender_facefit.blender.photos import gallery
from blender_facefit.core.model.morphable import Part
from blender_facefit.core.values.errors import FaceFitError


def evaluated(thing):
    mesh = thing.evaluated_get(bpy.context.evaluated_depsgraph_get()).data
    return objects.read_vectors(mesh.vertices, "co")


def through(camera, thing, size, step=97):
    """Photo pixels of the object's vertices by Blender's own projection, with the photo fitted into the frame."""
    points, scene = evaluated(thing)[::step], bpy.context.scene
    shares = np.array([world_to_camera_view(scene, camera, thing.matrix_world @ Vector(p))[:2] for p in points])
    frame = np.array([scene.render.resolution_x, scene.render.resolution_y])
    return (shares - 0.5) * [1, -1] * frame / (frame / size).min() + np.array(size) / 2


def test_the_head_is_life_size_upright_and_faces_the_front_view(person, model):
    mesh, points = person.head.data, evaluated(person.head)
    left, right = (points[model.parts == part].mean(0) for part in (Part.EYE_LEFT, Part.EYE_RIGHT))
    assert left - right == pytest.approx([0.063, 0, 0], abs=0.009)
    nose = points[points[:, 1].argmin()]
    assert abs(nose[0]) < 0.01 and nose[2] < left[2]
    assert not mesh.validate() and {len(face.vertices) for face in mesh.polygons} == {4}
    assert mesh.uv_layers and mesh.materials and person.colour.packed_file
    assert mesh.shape_keys.key_blocks.keys()[1:] == list(model.expression_names)


@pytest.mark.parametrize("frame", [(1920, 1080), (400, 1000)])
def test_cameras_line_the_head_and_each_fit_up_on_the_photo(person, result, model, frame):
    bpy.context.scene.render.resolution_x, bpy.context.scene.render.resolution_y = frame
    person.head.location, person.head.rotation_euler = (1, 2, 3), (0.3, 0.2, 1)
    gallery.place_cameras(person)
    for photo, fit, pose in zip(person.photos, result.fits, result.head.poses):
        gallery.show_fit(photo)
        wanted = fit.pose.camera.project(model.express(model.shape(fit.identity), fit.pose.expression))[::97]
        assert through(photo.fit_camera, photo.fit_object, fit.size) == pytest.approx(wanted, abs=0.1)
        wanted = pose.camera.project(result.head.vertices)[::97]
        assert through(photo.camera, person.head, fit.size) == pytest.approx(wanted, abs=0.1)


def test_each_photo_has_a_plane_a_thumbnail_and_its_ratings(person, result):
    for row, photo in enumerate(person.photos):
        width, height = photo.plane.data.size
        assert width / height == pytest.approx(photo.size[0] / photo.size[1], rel=0.01)
        assert np.ptp(photo.image.preview.image_pixels_float[:]) > 0.5
        assert [rating.weight for rating in photo.ratings] == pytest.approx(result.merged.weights[row])
        assert {"normal_deviation", "segment"} <= set(photo.fit_object.data.attributes.keys())
    assert len(person.head.data.attributes["confidence"].data) == len(result.head.vertices)


def test_the_heat_map_comes_and_goes(person):
    meshes = [person.head.data, person.photos[0].fit_object.data]
    person.heat_map = "normal_deviation"
    for mesh in meshes:
        angles = [item.value for item in mesh.attributes["normal_deviation"].data]
        colours = mesh.color_attributes.active_color.data
        assert colours[int(np.argmin(angles))].color_srgb[:3] == pytest.approx(heat.RAMP[0], abs=0.05)
        assert colours[int(np.argmax(angles))].color[0] > colours[int(np.argmin(angles))].color[0]
    person.heat_map = "NONE"
    assert not any(mesh.color_attributes for mesh in meshes)


def test_a_photos_expression_goes_on_and_comes_off(person, result):
    keys = person.head.data.shape_keys.key_blocks[1:]
    assert bpy.ops.facefit.use_expression() == {"FINISHED"}
    assert [key.value for key in keys] == pytest.approx(result.head.poses[0].expression, abs=1e-6)
    bpy.ops.facefit.clear_expression()
    assert not any(key.value for key in keys)


def test_the_eyes_look_ahead_and_follow_their_target(person, model):
    rest = evaluated(person.head)
    assert objects.to_core(rest) == pytest.approx(head.given(person.head), abs=1e-5)
    bpy.ops.facefit.select_gaze()
    bpy.context.view_layer.objects.active.location.x += 0.2
    moves, eyes = evaluated(person.head) - rest, np.isin(model.parts, (Part.EYE_LEFT, Part.EYE_RIGHT))
    assert np.abs(moves[model.segments != 0]).max() < 1e-6
    assert moves[eyes][rest[eyes, 1].argmin(), 0] > 0.003


def test_export_leaves_the_heat_map_on_and_names_the_file_for_its_format(person, tmp_path):
    person.heat_map = "confidence"
    bpy.ops.facefit.export(filepath=str(tmp_path / "my.head.fbx"), format="glb")
    assert (tmp_path / "my.head.glb").read_bytes().startswith(b"glTF")
    assert heat.COLOURS in person.head.data.attributes


def test_a_project_from_a_newer_release_is_left_alone(person):
    person.version += 1
    before = head.given(person.head)
    person.symmetry = 1
    assert "newer FaceFit" in person.notice and (head.given(person.head) == before).all()
    with pytest.raises(FaceFitError, match="newer FaceFit"):
        api.reconstruct(person)


def test_deleted_objects_are_named_and_restored(person):
    shape = head.given(person.head)
    bpy.data.objects.remove(person.head)
    bpy.data.objects.remove(person.photos[1].fit_object)
    project.gallery(person).objects.unlink(person.photos[0].plane)
    assert project.deleted(person) == ["the head", "obama.jpg's plane", "obama2.jpg's fit"]
    with pytest.raises(RuntimeError, match="head was deleted"):
        bpy.ops.facefit.texture()
    bpy.ops.facefit.restore()
    assert not project.deleted(person)
    assert head.given(person.head) == pytest.approx(shape) and person.head.data.materials
    assert all(photo.camera.parent == person.head for photo in person.photos)

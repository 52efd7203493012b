"""A camera that the artist has adjusted stays as they have it."""

import bpy
import numpy as np
import pytest

from blender_facefit.blender import objects
from blender_facefit.blender.photos import cameras
from blender_facefit.blender.project import stored

ADJUSTMENTS = {
    "moved": lambda camera: setattr(camera, "location", (1, -2, 0.5)),
    "nudged": lambda camera: setattr(camera.rotation_euler, "z", camera.rotation_euler.z + 0.01),
    "zoomed": lambda camera: setattr(camera.data, "lens", camera.data.lens + 1),
    "shifted": lambda camera: setattr(camera.data, "shift_x", 0.3),
    "keyed": lambda camera: camera.keyframe_insert("location"),
    "parented": lambda camera: setattr(camera, "parent", objects.new_object("Crane", None, camera.users_collection[0])),
}


def state(camera):
    return camera.parent, np.array(camera.matrix_basis).tolist(), camera.data.lens, camera.data.shift_x


@pytest.mark.parametrize("how", ADJUSTMENTS)
def test_the_scenes_camera_stays_and_the_photo_gets_another(person, refit, how):
    camera, photo = bpy.context.scene.camera, person.photos[0]
    assert camera == photo.camera
    ADJUSTMENTS[how](camera)
    before = state(camera)
    person.segments["Nose"].strength = 1.2
    refit(person)
    assert bpy.context.scene.camera == camera != photo.camera and state(camera) == before
    assert photo.camera.location[:] == pytest.approx(objects.to_blender(stored.camera(photo).position), abs=1e-5)


def test_a_camera_that_only_went_along_with_the_head_is_still_the_photos(person, refit, reopen):
    person.head.location, person.head.rotation_euler, person.head.scale = (1, 2, 3), (0, 0.2, 1), (2, 2, 2)
    person.head.select_set(True)
    bpy.ops.object.transform_apply()
    person = reopen()
    count = 2 * len(person.photos)
    refit(person)
    assert len(bpy.data.cameras) == count and not any(cameras.is_adjusted(photo.camera) for photo in person.photos)

"""The plain shape controls, the export destinations, and the camera with its lights."""

import bpy
import numpy as np
import pytest
from bpy_extras.object_utils import world_to_camera_view
from mathutils import Vector

from blender_facefit import api
from blender_facefit.blender import objects
from blender_facefit.blender.character import head, shape
from blender_facefit.blender.export.exporters import SUFFIXES
from blender_facefit.blender.project.destinations import DESTINATIONS
from blender_facefit.core.values.figure import FACE_CONTROLS

# For each control, two landmarks that it moves apart.
SPANS = {"weight": (58, 288), "jaw_width": (172, 397), "chin_length": (17, 152), "cheekbones": (117, 346)}
SPANS |= {"nose_size": (168, 4), "nose_width": (129, 358), "lips": (0, 17)}


def test_each_control_moves_its_feature_both_ways_and_leaves_no_trace_at_zero(person, model):
    def span(name):
        return np.linalg.norm(
            np.subtract(*model.landmarks.at(head.sculpted(person.head), model.triangles)[[*SPANS[name]]])
        )

    for name in FACE_CONTROLS:
        lengths = []
        for value in (-1, 1, 0):
            setattr(person.face, name, value)
            lengths.append(span(name))
        assert lengths[0] < lengths[2] < lengths[1] and lengths[1] - lengths[0] > 0.001, name
    assert head.sculpted(person.head) == pytest.approx(head.given(person.head), abs=1e-6)


def test_a_control_outlasts_a_new_fit(person, refit):
    person.face.nose_size = 0.7
    change = head.sculpted(person.head) - shape.fitted(person)
    fitted = refit(person)
    assert head.sculpted(person.head) == pytest.approx(fitted + change, abs=1e-5) and np.abs(change).max() > 0.002


def test_a_destination_sets_the_density_and_names_a_format_that_is_written(add_on):
    person = api.add_person()
    for name, density in (("GODOT", "medium"), ("PRINT", "medium"), ("UNREAL", "high")):
        person.destination = name
        assert person.density == density
    assert {f".{each.suffix}" for each in DESTINATIONS.values()} <= set(SUFFIXES)


def test_the_camera_frames_the_head_and_what_the_artist_changed_stays(person):
    scene, before = bpy.context.scene, len(bpy.data.objects)
    camera = api.set_up_studio(person)
    key, fill = (bpy.data.objects[f"Person {name}"] for name in ("Key", "Fill"))
    key.location.z, fill.data.energy, person.head.location.x = 3, 1, 2
    assert api.set_up_studio(person) == camera == scene.camera and len(bpy.data.objects) == before + 4
    assert key.location.z == 3 and key.location.x < 0 and fill.data.energy == 1 and fill.location.x > 2
    bpy.context.view_layer.update()
    points = [person.head.matrix_world @ Vector(point) for point in objects.positions(person.head.data)[::50]]
    seen = np.array([world_to_camera_view(scene, camera, point)[:2] for point in points])
    assert seen.min() > 0 and seen.max() < 1 and np.ptp(seen[:, 1]) > 0.5

"""A portrait camera and three-point lighting for a person."""

from __future__ import annotations

import bpy
from mathutils import Vector

from .. import objects
from ..project import Person
from . import head

STUDIO = "facefit_studio"  # a property of the camera and of each lamp: which of them it is
PLACED = "facefit_placed_at"  # their property: the location and rotation that FaceFit last gave them
LENS_MM, SENSOR_MM = 85, 36
# For each kind of body: the height of the picture's middle above the eyes, and the picture's height, in metres.
FRAMINGS = {"head": (-0.015, 0.42), "bust": (-0.09, 0.68), "full": (-0.75, 2.25)}
CAMERA_DIRECTION = (0.25, -1, 0.04)
# Each lamp's direction from the subject, its power in watts at one metre, and its size as a share of its distance.
LAMPS = {"Key": ((-0.6, -1, 0.55), 15, 0.7), "Fill": ((1, -0.8, 0.05), 6, 1.0), "Rim": ((0.6, 1, 0.7), 6, 0.4)}
LAMP_DISTANCE = 2.5  # in heights of the picture


def set_up(person: Person, scene: bpy.types.Scene) -> bpy.types.Object:
    """Add the camera and the lamps, or aim those that the artist has not moved. Return the camera."""
    above, span = FRAMINGS[person.body]
    space = person.head.matrix_world @ head.frame(person.head)
    middle, span = space @ Vector((0, -0.03, above)), span * space.median_scale

    def place(title: str, direction: tuple[float, float, float], distance: float) -> tuple[bpy.types.Object, bool]:
        thing = next((each for each in person.id_data.objects if each.get(STUDIO) == title), None)
        if thing and list(thing[PLACED]) != [*thing.location, *thing.rotation_euler]:
            return thing, False
        if not thing:
            name = f"{person.id_data.name} {title}"
            data = bpy.data.lights.new(name, "AREA") if title in LAMPS else bpy.data.cameras.new(name)
            thing = objects.new_object(name, data, person.id_data)
        away = (space.to_3x3() @ Vector(direction)).normalized()
        thing.location, thing.rotation_euler = middle + distance * away, away.to_track_quat("Z", "Y").to_euler()
        thing[STUDIO], thing[PLACED] = title, [*thing.location, *thing.rotation_euler]
        return thing, True

    distance = LAMP_DISTANCE * span
    for title, (direction, watts, size) in LAMPS.items():
        lamp, is_ours = place(title, direction, distance)
        if is_ours:
            _set_unless_edited(lamp.data, energy=watts * distance**2, size=size * distance)
    camera, is_ours = place("Camera", CAMERA_DIRECTION, span * LENS_MM / SENSOR_MM)
    if is_ours:
        camera.data.sensor_fit = "VERTICAL"
        _set_unless_edited(camera.data, lens=LENS_MM, sensor_height=SENSOR_MM)
    scene.camera = camera
    return camera


def _set_unless_edited(data: bpy.types.ID, **values: float) -> None:
    for name, value in values.items():
        if data.get(f"facefit_{name}", getattr(data, name)) == getattr(data, name):
            setattr(data, name, value)
            data[f"facefit_{name}"] = getattr(data, name)

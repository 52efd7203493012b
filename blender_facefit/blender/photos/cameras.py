"""Cameras that match a photo or a video. One that the artist has adjusted is theirs, and is never placed again."""

from __future__ import annotations

import bpy
import numpy as np
from mathutils import Matrix

from ...core.geometry.camera import Camera
from .. import objects
from ..animation import actions
from ..character import head

PLACED = "facefit_placed"  # a camera object's property: its matrix and its `OPTICS`, as FaceFit last set them
PARENT = "facefit_parent"  # a camera object's property: the parent that FaceFit last gave it
OPTICS = ("lens", "shift_x", "shift_y", "sensor_width", "sensor_height")
SENSOR_MM = 36
TOLERANCE = 2e-4  # in metres or rotation matrix entries; above rounding error, and below any manual nudge


def new(name: str, image: bpy.types.Image | None, collection: bpy.types.Collection) -> bpy.types.Object:
    data = bpy.data.cameras.new(name)
    data.clip_start, data.display_size, data.show_background_images = 0.01, 0.1, True
    data.show_passepartout = False
    background = data.background_images.new()
    background.image, background.frame_method, background.alpha = image, "FIT", 1
    thing = objects.new_object(name, data, collection, hidden=True)
    remember(thing, thing.matrix_basis, data.lens)
    return thing


def matrix_of(camera: Camera) -> Matrix:
    return objects.affine(objects.AXES @ camera.rotation.T, objects.to_blender(camera.position))


def place(
    thing: bpy.types.Object, camera: Camera, size: tuple[int, int], parent: bpy.types.Object | None, frame: Matrix
) -> None:
    """Match the object to `camera`, with the whole photo in view. `frame` maps model space into the parent's space."""
    thing.parent, thing.matrix_parent_inverse, thing.matrix_basis = parent, frame, matrix_of(camera)
    if thing.data.users > 1:  # A linked duplicate must keep its own lens.
        thing.data = thing.data.copy()
    data, render = thing.data, bpy.context.scene.render
    narrower = size[0] * render.resolution_y <= size[1] * render.resolution_x
    data.sensor_fit, side = ("VERTICAL", size[1]) if narrower else ("HORIZONTAL", size[0])
    data.sensor_width, data.sensor_height = (SENSOR_MM * length / max(size) for length in size)
    data.lens = camera.focal * SENSOR_MM / max(size)
    data.shift_x = (size[0] / 2 - camera.principal[0]) / side
    data.shift_y = (camera.principal[1] - size[1] / 2) / side
    remember(thing, thing.matrix_basis, data.lens)


def remember(thing: bpy.types.Object, matrix: Matrix, lens: float) -> None:
    """Record the matrix and the optics that FaceFit set, so that the artist's changes can be detected."""
    thing[PLACED] = [*np.ravel(matrix).tolist(), lens, *(getattr(thing.data, name) for name in OPTICS[1:])]
    thing[PARENT] = thing.parent


def placed_location(thing: bpy.types.Object) -> list[float]:
    return list(thing[PLACED])[3:12:4]


def is_adjusted(thing: bpy.types.Object) -> bool:
    """Whether it is the artist's own camera, or they have moved, animated or zoomed it since FaceFit placed it."""
    if PLACED not in thing or thing.constraints or thing.parent not in (None, thing.get(PARENT)):
        return True
    if thing.data.type != "PERSP" or any(map(actions.has_own_animation, (thing, thing.data))):
        return True
    matrix, optics = np.split(np.array(thing[PLACED]), [16])
    if not np.allclose([getattr(thing.data, name) for name in OPTICS], optics, TOLERANCE, TOLERANCE):
        return True
    if actions.plays_a_take(thing) or np.allclose(np.ravel(thing.matrix_basis), matrix, 0, TOLERANCE):
        return False
    if not thing.parent or thing.parent.type != "MESH":
        return True
    # Apply Transform on the head rewrites its children's matrices without moving them, so compare in the head's frame.
    on_head = head.frame(thing.parent).inverted() @ thing.matrix_parent_inverse @ thing.matrix_basis
    return not np.allclose(np.ravel(on_head), matrix, 0, 5 * TOLERANCE)

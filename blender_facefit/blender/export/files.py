"""Writes a result that was made outside Blender as a .blend with the whole project, and as exports."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import bpy

from ...core.export.staging import check_room
from ...core.values.delivery import Delivery, StandIn
from ...core.values.errors import FaceFitError
from .. import events, project, results
from ..character import body, shape
from ..photos import gallery, viewport
from ..project import stored
from . import exporters, portable


def write_delivery(delivery: Delivery, folder: Path, formats: Sequence[str], home: Path) -> list[str]:
    """Build a new project from the delivery and save it with `save_scene`. Whatever Blender has open is closed."""
    return save_scene(build_scene(delivery), folder, formats, home)


def build_scene(delivery: Delivery) -> project.Person:
    """Build the whole project in a new file. Whatever Blender has open is closed."""
    result = delivery.result
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    events.register()
    scene = bpy.context.scene
    sizes = (size for size, pose in zip(result.sizes, result.head.poses) if pose)
    scene.render.resolution_x, scene.render.resolution_y = next(filter(None, sizes))
    person = project.add_person(scene)
    for index, photo in enumerate(result.photos):
        cutout = delivery.cutouts.get(index)
        gallery.add(person, replace(cutout, jpeg=b"") if cutout else StandIn(photo, problem="Not read"))
    stored.adopt(person, result.photos, result.settings)
    rows = range(len(result.photos))
    inputs = {row: stored.fit_inputs(person.photos[row]) for row in rows if result.fits[row]}
    deque(results.apply_head(person, rows, delivery, inputs), 0)
    for entry, photo in zip(person.photos, result.photos):
        stored.set_pins(entry, photo.pins)
    for row in reversed(rows):
        if result.reasons[row]:
            gallery.remove(person, row)
    if result.settings.visemes:
        shape.add_visemes(person)
    body.choose(person, result.settings.body, result.settings.figure)
    _present(scene, person)
    return person


def save_scene(person: project.Person, folder: Path, formats: Sequence[str], home: Path) -> list[str]:
    """Write `folder`/head.<format> for each format. `home` is the folder that they will be moved to.

    Returns what the exports have to say, such as what a format could not hold."""
    earlier = person.notice.splitlines()
    for suffix in formats:
        path = folder / f"head.{suffix}"
        if suffix != "blend":
            exporters.export_head(person.head, path)
            continue
        try:
            with portable.paths_from(home):
                bpy.ops.wm.save_as_mainfile(
                    filepath=str(path.absolute()), copy=True, compress=True, relative_remap=False
                )
        except RuntimeError as error:
            check_room(folder)
            raise FaceFitError(f"Could not write {path}: {str(error).strip()}") from error
    return [line for line in person.notice.splitlines() if line not in earlier]


def _present(scene: bpy.types.Scene, person: project.Person) -> None:
    """Open on the textured head, with the first photo's camera ready to render."""
    bpy.context.view_layer.objects.active = person.head
    scene.camera = next((entry.camera for entry in person.photos if entry.posed), None)
    for area in bpy.data.screens["Layout"].areas:
        if area.type == "VIEW_3D":
            viewport.face_person(area, person)

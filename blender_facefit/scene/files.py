"""Writes a result that was made outside Blender as a .blend with the whole project, and as exports."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from pathlib import Path

import bpy

from ..core.values.delivery import Delivery, StandIn
from ..core.values.errors import FaceFitError
from ..core.values.results import Result
from . import events, export, photos, project, results, stored, viewport


def write_scene(result: Result, folder: Path, formats: Sequence[str]) -> None:
    """Write `folder`/head.<format> for each format. Whatever Blender has open is closed."""
    from ..core.output.encode import delivery  # needs Pillow, which Blender's own Python lacks

    write_delivery(delivery(result, with_stand_ins="blend" in formats), folder, formats)


def write_delivery(delivery: Delivery, folder: Path, formats: Sequence[str]) -> None:
    result = delivery.result
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    events.register()
    scene = bpy.context.scene
    sizes = (size for size, pose in zip(result.sizes, result.head.poses) if pose)
    scene.render.resolution_x, scene.render.resolution_y = next(filter(None, sizes))
    person = project.add_person(scene)
    for stand_in in delivery.stand_ins or [StandIn(photo, problem="Not read") for photo in result.photos]:
        photos.add(person, stand_in)
    stored.adopt(person, result.photos, result.settings)
    rows = range(len(result.photos))
    inputs = {row: stored.fit_inputs(person.photos[row]) for row in rows if result.fits[row]}
    deque(results.apply_head(person, rows, delivery, inputs), 0)
    for entry, photo in zip(person.photos, result.photos):
        stored.set_pins(entry, photo.pins)
    _present(scene, person)
    for suffix in formats:
        path = folder / f"head.{suffix}"
        if suffix != "blend":
            export.export_head(person.head, path)
            continue
        try:
            bpy.ops.wm.save_as_mainfile(filepath=str(path.absolute()), copy=True, compress=True, relative_remap=False)
        except RuntimeError as error:
            raise FaceFitError(f"Could not write {path}: {str(error).strip()}") from error


def _present(scene: bpy.types.Scene, person: project.Person) -> None:
    """Open on the textured head, with the first photo's camera ready to render."""
    bpy.context.view_layer.objects.active = person.head
    scene.camera = next((entry.camera for entry in person.photos if entry.posed), None)
    for area in bpy.data.screens["Layout"].areas:
        if area.type == "VIEW_3D":
            viewport.face_person(area, person)

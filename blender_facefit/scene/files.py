"""Writes a result that was made outside Blender as a .blend with the whole project, and as exports."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import bpy

from ..core.output.staging import check_room
from ..core.system.parallel import release_memory
from ..core.values.delivery import Delivery, StandIn
from ..core.values.errors import FaceFitError
from . import events, export, photos, project, results, stored, viewport


def write_delivery(delivery: Delivery, folder: Path, formats: Sequence[str], home: Path) -> None:
    """Write `folder`/head.<format> for each format. `home` is the folder that they will be moved to. Whatever Blender
    has open is closed."""
    save_scene(build_scene(delivery), folder, formats, home)


def build_scene(delivery: Delivery) -> project.Person:
    """The whole project in a new file. Whatever Blender has open is closed."""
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
    for row in reversed(rows):
        if result.reasons[row]:
            photos.remove(person, row)
    _present(scene, person)
    return person


def save_scene(person: project.Person, folder: Path, formats: Sequence[str], home: Path) -> None:
    """Write `folder`/head.<format> for each format. `home` is the folder that they will be moved to."""
    _relate_paths(person, home)
    for suffix in formats:
        release_memory()
        path = folder / f"head.{suffix}"
        if suffix != "blend":
            export.export_head(person.head, path)
            continue
        try:
            bpy.ops.wm.save_as_mainfile(filepath=str(path.absolute()), copy=True, compress=True, relative_remap=False)
        except RuntimeError as error:
            check_room(folder)
            raise FaceFitError(f"Could not write {path}: {str(error).strip()}") from error


def _relate_paths(person: project.Person, home: Path) -> None:
    """The file is made to be passed on, so it says where the photos are from its own folder, and no more."""
    for entry in person.photos:
        path = Path(entry.path)
        # Blender reads ".." without following links, and the file may be opened by either name of a linked folder.
        entry.path, entry.beside = (
            relative_path(path, home),
            relative_path(path.parent.resolve() / path.name, home.resolve()),
        )
    if person.model == "FILE":
        person.model_file = person.fitted_model = relative_path(Path(person.model_file), home)
    # The Shading workspace has a file browser, which would be saved showing the user's home folder.
    for space in (space for screen in bpy.data.screens for area in screen.areas for space in area.spaces):
        if space.type == "FILE_BROWSER" and space.params:
            # Blender saves the whole buffer, with whatever lies past the end of the text.
            space.params.directory = b"/" * len(space.params.directory)
            space.params.directory = b"//"


def relative_path(path: Path, home: Path) -> str:
    on_one_drive = path.drive.lower() == home.absolute().drive.lower()
    return "//" + (Path(os.path.relpath(path, home)).as_posix() if on_one_drive else path.name)


def _present(scene: bpy.types.Scene, person: project.Person) -> None:
    """Open on the textured head, with the first photo's camera ready to render."""
    bpy.context.view_layer.objects.active = person.head
    scene.camera = next((entry.camera for entry in person.photos if entry.posed), None)
    for area in bpy.data.screens["Layout"].areas:
        if area.type == "VIEW_3D":
            viewport.face_person(area, person)

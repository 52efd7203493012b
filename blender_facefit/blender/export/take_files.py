"""Blender's part in `facefit track`: it opens the head, and later saves it with the take."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import bpy

from ...core.values.delivery import Delivery
from ...core.values.errors import FaceFitError
from ...core.values.take import Performer, Take
from .. import events, project
from ..animation import take_video, takes
from ..animation.take_state import why_no_arkit_keys
from ..character import hair, shape, textures, uvs
from ..photos import gallery
from ..project import schema, stored
from . import files


def open_head(source: Delivery | Path, video: Path) -> Performer | str:
    """Open a new head or a .blend, and return its Performer, or its model's name if that has yet to be prepared."""
    person = files.build_scene(source) if isinstance(source, Delivery) else _opened(source)
    project.require(why_no_arkit_keys(person))
    if stored.why_no_model(person) == stored.NOT_LOADED:
        return project.fitted_model(person)
    images = {"colour": person.colour, "hair": person.hair_map}
    return replace(
        takes.performer(person, video),
        layout=textures.edited_layout(person) if person.colour and uvs.LAYOUT in person.colour else None,
        hair=schema.read_hair(person.hair_shape)[0] if person.hair_shape and hair.of(person.head) else None,
        maps={kind: image.packed_file.data for kind, image in images.items() if image and image.packed_file},
    )


def save_take(
    take: Take, density: str | None, visemes: bool, folder: Path, formats: Sequence[str], home: Path
) -> list[str]:
    """Apply the take, save the files and return notes. A scene with no Actions gets the video's rate and size."""
    scene, footage = bpy.context.scene, take.footage
    person = project.active_person(scene)
    assert person and footage
    if not bpy.data.actions:  # nothing is timed by the old rate
        scene.render.fps = math.ceil(round(footage.rate, 2))
        scene.render.fps_base, scene.frame_end = scene.render.fps / footage.rate, scene.frame_start
        scene.render.resolution_x, scene.render.resolution_y = footage.size
        gallery.place_cameras(person)
    person.density = density or person.density
    if visemes:
        shape.add_visemes(person)
    deque(takes.put(person, take, footage.path), 0)
    scene.frame_set(scene.frame_start)
    for area in bpy.data.screens["Layout"].areas if "Layout" in bpy.data.screens else ():
        if area.type == "VIEW_3D":
            take_video.watch(area.spaces.active, person)
    return [*person.notice.splitlines(), *files.save_scene(person, folder, formats, home)]


def _opened(path: Path) -> project.Person:
    events.register()
    try:
        bpy.ops.wm.open_mainfile(filepath=str(path), use_scripts=False)
    except RuntimeError as error:
        raise FaceFitError(f"Cannot open {path.name} as a .blend: {str(error).strip()}") from error
    events.upgrade_projects()
    if not (person := project.active_person(bpy.context.scene)):
        raise FaceFitError(f"{path.name} holds no FaceFit head")
    return person

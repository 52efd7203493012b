"""Connects the project to Blender: what happens when a control changes, and when a file is opened or saved.

This is loaded when the add-on is enabled, so whatever needs numpy is imported by the function that uses it.
"""

from __future__ import annotations

import atexit
from collections.abc import Callable
from functools import partial
from typing import Any

import bpy

from ..core.values.errors import FaceFitError
from . import project, properties, viewport
from .project import Person


def _change_shape(how: str, person: Person, context: bpy.types.Context) -> None:
    """Blender would only print an error, so the panel shows it."""
    from . import shape

    if person.shape:
        try:
            project.require(project.why_closed(person))
            {"remerge": shape.remerge, "reshape": shape.show, "lock": shape.lock}[how](person)
        except FaceFitError as error:
            person.notice = str(error)


def _follow_selection(person: Person, context: bpy.types.Context) -> None:
    if viewport.looked_at(context.space_data, person):
        from . import photos

        photos.look_through(context.area, person)


def _switch_heat_map(person: Person, context: bpy.types.Context) -> None:
    from . import heat

    heat.switch(person)


@bpy.app.handlers.persistent
def _before_saving(path: str, *_: Any) -> None:
    if path:  # the startup file has none
        project.remember_paths(path)


@bpy.app.handlers.persistent
def upgrade_projects(*_: Any) -> None:
    """Bring whatever an earlier release saved up to date."""
    for collection in bpy.data.collections:
        if project.is_outdated(collection.facefit):
            from . import migrations, shape

            migrations.upgrade(collection.facefit)
            shape.add_rig(collection.facefit)


# Undo can lead back to before the add-on was enabled.
HANDLERS: dict[str, Callable[..., None]] = {
    "save_pre": _before_saving,
    **dict.fromkeys(("load_post", "undo_post", "redo_post"), upgrade_projects),
    **({"blend_import_post": upgrade_projects} if bpy.app.version >= (4, 3) else {}),
}


def register() -> None:
    if hasattr(bpy.types.Collection, "facefit"):  # a script may have written a scene before it enabled the add-on
        return
    atexit.register(unregister)  # the bpy module hangs on its way out while properties are registered
    properties.REACTIONS.update({how: partial(_change_shape, how) for how in ("remerge", "reshape", "lock")})
    properties.REACTIONS.update(select=_follow_selection, heat_map=_switch_heat_map)
    properties.register()
    for name, handler in HANDLERS.items():
        getattr(bpy.app.handlers, name).append(handler)
    bpy.app.timers.register(upgrade_projects)  # the open file is out of reach while an add-on is being enabled


def unregister() -> None:
    atexit.unregister(unregister)
    if bpy.app.timers.is_registered(upgrade_projects):
        bpy.app.timers.unregister(upgrade_projects)
    for name, handler in HANDLERS.items():
        getattr(bpy.app.handlers, name).remove(handler)
    properties.unregister()

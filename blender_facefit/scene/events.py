"""Connects the project to Blender: what happens when a control changes, and when a file is saved.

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


HANDLERS: dict[str, Callable[..., None]] = {"save_pre": _before_saving}


def register() -> None:
    if hasattr(bpy.types.Collection, "facefit"):  # a script may have written a scene before it enabled the add-on
        return
    atexit.register(unregister)  # the bpy module hangs on its way out while properties are registered
    properties.REACTIONS.update({how: partial(_change_shape, how) for how in ("remerge", "reshape", "lock")})
    properties.REACTIONS.update(select=_follow_selection, heat_map=_switch_heat_map)
    properties.register()
    for name, handler in HANDLERS.items():
        getattr(bpy.app.handlers, name).append(handler)


def unregister() -> None:
    atexit.unregister(unregister)
    for name, handler in HANDLERS.items():
        getattr(bpy.app.handlers, name).remove(handler)
    properties.unregister()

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
from . import project
from .photos import originals, viewport
from .project import Person, properties


def _change_shape(how: str, person: Person, context: bpy.types.Context) -> None:
    """Update the shape after a control changes. Errors go to the panel, since Blender would only print them."""
    from .character import shape

    if person.shape:
        try:
            project.require(project.why_closed(person))
            {"remerge": shape.remerge, "reshape": shape.show, "lock": shape.lock}[how](person)
        except FaceFitError as error:
            person.notice = str(error)


def _change_body(how: str, person: Person, context: bpy.types.Context) -> None:
    from .character import body

    try:
        if how == "body":
            body.follow(person)
        elif project.present(person.head) and (thing := body.of(person.head)):
            body.paint(person, thing)
    except FaceFitError as error:
        person.notice = str(error)


def _change_face(person: Person, context: bpy.types.Context) -> None:
    from ..core.body import face_targets
    from . import job_runner, jobs
    from .character import face_controls

    try:
        project.require(project.why_no_face_controls(person))
        if not face_targets.is_prepared():  # The extension's zip has them, and any other install waits for them once.
            job_runner.run(person, jobs.prepare_face_targets())
        face_controls.apply(person)
    except FaceFitError as error:
        person.notice = str(error)


def _follow_selection(person: Person, context: bpy.types.Context) -> None:
    if viewport.looked_at(context.space_data, person):
        from .photos import gallery

        gallery.look_through(context.area, person)


def _switch_heat_map(person: Person, context: bpy.types.Context) -> None:
    from .character import heat

    heat.switch(person)


@bpy.app.handlers.persistent
def remember_paths(path: str, *_: Any) -> None:
    if path:  # The startup file has no path.
        project.remember_paths(path)


@bpy.app.handlers.persistent
def _unload_photos(*_: Any) -> None:
    originals.unload_all()


@bpy.app.handlers.persistent
def _show_photos(*_: Any) -> None:
    originals.show_all()


@bpy.app.handlers.persistent
def _rig_copies(scene: bpy.types.Scene, graph: bpy.types.Depsgraph) -> None:
    """Give a duplicated head its own rig, or it would swing about the original's animated neck."""
    for thing in [update.id.original for update in graph.updates if isinstance(update.id, bpy.types.Object)]:
        if project.borrows_rig(thing) and thing[project.RIG].animation_data and not thing.library:
            from .character import armature

            armature.own(thing)


@bpy.app.handlers.persistent
def upgrade_projects(*_: Any) -> None:
    """Bring whatever an earlier release saved up to date."""
    for collection in bpy.data.collections:
        if project.is_outdated(collection.facefit):
            from .character import shape
            from .project import migrations

            migrations.upgrade(collection.facefit)
            shape.add_rig(collection.facefit)


HANDLERS: tuple[tuple[str, Callable[..., None]], ...] = (
    ("save_pre", remember_paths),
    ("depsgraph_update_post", _rig_copies),
    # Undo can lead back to before the add-on was enabled.
    *((event, upgrade_projects) for event in ("load_post", "undo_post", "redo_post")),
    *([("blend_import_post", upgrade_projects)] if bpy.app.version >= (4, 3) else []),
    # An autosave runs no handler, so a recovered file refers to the temporary files of an earlier session.
    *((event, _unload_photos) for event in ("save_pre", "load_post")),
    *((event, _show_photos) for event in ("save_post", "save_post_fail", "load_post", "undo_post", "redo_post")),
)


def register() -> None:
    if hasattr(bpy.types.Collection, "facefit"):  # a script may have written a scene before it enabled the add-on
        return
    atexit.register(unregister)  # the bpy module hangs on its way out while properties are registered
    properties.REACTIONS.update({how: partial(_change_shape, how) for how in ("remerge", "reshape", "lock")})
    properties.REACTIONS.update({how: partial(_change_body, how) for how in ("body", "clothes")})
    properties.REACTIONS.update(face=_change_face, select=_follow_selection, heat_map=_switch_heat_map)
    properties.register()
    for name, handler in HANDLERS:
        getattr(bpy.app.handlers, name).append(handler)
    bpy.app.timers.register(upgrade_projects)  # the open file is out of reach while an add-on is being enabled


def unregister() -> None:
    atexit.unregister(unregister)
    if bpy.app.timers.is_registered(upgrade_projects):
        bpy.app.timers.unregister(upgrade_projects)
    for name, handler in HANDLERS:
        getattr(bpy.app.handlers, name).remove(handler)
    properties.unregister()

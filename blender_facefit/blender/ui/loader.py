"""Reads the whole photos from their files in the background, for a project that packs only the person."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import bpy

from ...core.values.errors import FaceFitError
from .. import project
from ..photos import originals
from . import live

if TYPE_CHECKING:
    from ...worker.process import Child

POLL_S = 0.1
_reading: list[Child] = []  # at most one
_asked: set[tuple[str, int]] = set()  # These were requested already, so a changed file is not reread forever.


def load() -> None:
    """Start reading the photos that are in view or selected, unless they are already loaded."""
    if bpy.app.background or _reading:
        return
    wanted = [
        entry
        for person in project.people(bpy.context.scene)
        if not project.why_closed(person)
        for entry in person.photos
        if entry.digest and (entry.digest, entry.frame) not in _asked and not project.is_missing(entry)
        if entry.posed or entry == project.active_photo(person) or (entry.plane and entry.plane.visible_get())
        if not originals.file_of(entry).is_file()
    ]
    if wanted:
        from .. import job_runner
        from ..project import stored

        _asked.update((entry.digest, entry.frame) for entry in wanted)
        _reading.append(job_runner.start("read_photos", {"photos": list(map(stored.photo, wanted))}))
        bpy.app.timers.register(_listen, persistent=True)


def _listen() -> float | None:
    from .. import job_runner

    try:
        answers = [values[0] for kind, *values in _reading[0].poll() if kind == "done"]
    except FaceFitError:  # the packed copies stay in view, and the next fit says what is wrong
        answers = [()]
    if not answers:
        return POLL_S
    job_runner.finish(_reading.pop())
    for each in answers[0]:
        if each.jpeg:
            originals.keep(each.photo.digest, each.photo.frame, each.jpeg, each.thumbnail)
    originals.show_all()
    live.redraw()
    return None


@bpy.app.handlers.persistent
def _load_for_a_new_file(*_: Any) -> None:
    _asked.clear()
    load()


def register() -> None:
    bpy.app.handlers.load_post.append(_load_for_a_new_file)


def unregister() -> None:
    bpy.app.handlers.load_post.remove(_load_for_a_new_file)
    if _reading:
        bpy.app.timers.unregister(_listen)
        _reading.pop().close()

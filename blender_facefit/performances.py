"""The errands that give a head a take."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .core.values.take import Take
from .errands import Errand, once_loaded
from .scene import project, stored, takes
from .scene.project import Person
from .scene.take_state import why_no_take


def track(person: Person, video: Path) -> Errand:
    project.require(why_no_take(person))
    if stored.why_no_model(person) == stored.NOT_LOADED:
        return once_loaded(person, partial(track, video=video))
    arguments = {"video": video, "performer": takes.performer(person, video)}
    return Errand("worker.tracking.track", arguments, partial(_apply, video))


def import_take(person: Person, path: Path) -> Errand:
    project.require(why_no_take(person))
    return Errand("worker.tracking.read_take", {"path": path}, partial(_apply, path))


def _apply(source: Path, person: Person, take: Take) -> Iterator[None]:
    project.require(why_no_take(person))
    return takes.put(person, take, source)

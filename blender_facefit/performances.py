"""The errands that give a head a take."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from .core.values.take import Take
from .errands import Errand, load_model
from .scene import project, stored, takes
from .scene.project import Person
from .scene.take_state import why_no_take


def track(person: Person, video: Path) -> Errand:
    project.require(why_no_take(person))
    if stored.why_no_model(person) == stored.NOT_LOADED:
        return replace(load_model(project.fitted_model(person)), then=partial(_tracking, video=video))
    return _tracking(person, video)


def import_take(person: Person, path: Path) -> Errand:
    project.require(why_no_take(person))
    return Errand("worker.tracking.read_take", {"path": path}, partial(_apply, path))


def _tracking(person: Person, video: Path) -> Errand:
    arguments = {"video": video, "performer": takes.performer(person, video)}
    return Errand("worker.tracking.track", arguments, partial(_apply, video))


def _apply(source: Path, person: Person, take: Take) -> Iterator[None]:
    project.require(why_no_take(person))
    return takes.put(person, take, source)

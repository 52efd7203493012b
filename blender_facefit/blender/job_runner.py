"""Sends a job request to the child process, and takes its answer into the project.

The panel runs a request without blocking, and `run` blocks. Either way the project changes only when the answer comes.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import bpy

from ..core.values.delivery import ChangedPhotos
from ..worker import standby
from ..worker.process import Child
from . import project
from .host import ADD_ON, IS_EXTENSION
from .project import Person


@dataclass(frozen=True)
class JobRequest:
    task: str  # a function in worker.tasks
    arguments: Mapping[str, Any]
    apply: Callable[[Person, Any], Iterator[None]]  # in steps, between which the window may redraw
    rows: Sequence[int] = ()  # its photos in the person's list
    then: Callable[[Person], JobRequest] | None = None  # what this one only prepares for
    on_change: Callable[[Person, list[int]], JobRequest] | None = None  # asked if these photos' files changed
    earlier_notice: str = ""  # what the jobs that prepared for it had to say


def start(task: str, arguments: Mapping[str, Any], *, quiet: bool = True) -> Child:
    """End it with `finish`, or with its `close`. One that is not `quiet` prints to this process's terminal."""
    libraries, online = None, True  # installed by pip, with its libraries beside it
    if IS_EXTENSION:
        libraries = Path(bpy.utils.extension_path_user(ADD_ON, path="libraries", create=True))
        online = bpy.app.online_access
    if quiet:
        return standby.start(task, arguments, libraries=libraries, online=online)
    return Child(task, arguments, libraries=libraries, online=online, quiet=False)


def finish(child: Child, *, gently: bool = False) -> None:
    """The process stays for the next job. If it is still at work it is ended at once, unless `gently`."""
    if child.is_busy and not gently:
        child.close()
    else:
        standby.keep(child)


def answer(request: JobRequest) -> Any:
    child = start(request.task, request.arguments)
    try:
        return deque(child.wait(), 1)[0][1]
    finally:
        finish(child)


def run(person: Person, request: JobRequest) -> None:
    while following := follow_up(person, request, outcome := answer(request)):
        request = following
    deque(finishing(person, request, outcome), 0)


def follow_up(person: Person, request: JobRequest, outcome: Any) -> JobRequest | None:
    """The job that this answer calls for. None if it is the one that was wanted, which `finishing` then applies."""
    if request.on_change and isinstance(outcome, ChangedPhotos):
        return request.on_change(person, [request.rows[index] for index in outcome.indices])
    if not request.then:
        return None
    person.notice = ""
    deque(finishing(person, request, outcome), 0)
    return replace(request.then(person), earlier_notice=person.notice)


def finishing(person: Person, request: JobRequest, outcome: Any) -> Iterator[None]:
    """The steps that put an answer into the project."""

    def retell() -> Iterator[None]:
        for line in request.earlier_notice.splitlines():
            project.tell(person, line)
        yield

    return chain(request.apply(person, outcome), retell())

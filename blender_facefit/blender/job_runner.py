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
    apply: Callable[[Person, Any], Iterator[None]]  # applies the answer in steps, between which the window may redraw
    rows: Sequence[int] = ()  # the indices of the job's photos in the person's list
    then: Callable[[Person], JobRequest] | None = None  # makes the next request, if this job only prepares for it
    on_change: Callable[[Person, list[int]], JobRequest] | None = None  # makes the request for changed photo files
    earlier_notice: str = ""  # the notices of the jobs that prepared for this one


def start(task: str, arguments: Mapping[str, Any], *, quiet: bool = True) -> Child:
    """Start a task, to be ended by `finish` or `Child.close`. Unless `quiet`, it prints to this process's terminal."""
    libraries, online = None, True  # A pip install has its libraries beside it.
    if IS_EXTENSION:
        libraries = Path(bpy.utils.extension_path_user(ADD_ON, path="libraries", create=True))
        online = bpy.app.online_access
    if quiet:
        return standby.start(task, arguments, libraries=libraries, online=online)
    return Child(task, arguments, libraries=libraries, online=online, quiet=False)


def finish(child: Child, *, gently: bool = False) -> None:
    """Keep the child process for the next job. A busy one is ended at once instead, unless `gently` is set."""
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
    """Return the next request that this answer calls for, or None if the answer is final and `finishing` applies it."""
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

"""Keeps one child process alive between jobs, with its libraries loaded and its results for the last photos cached."""

from __future__ import annotations

import atexit
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .process import Child

MARGIN_S = 10  # This keeps a call from going to a child that is about to exit from idleness.
_waiting: list[tuple[Child, float]] = []  # at most one child, with the time at which it became idle


def start(task: str, arguments: Mapping[str, Any], *, libraries: Path | None = None, online: bool = True) -> Child:
    """Run the task in the waiting child if that has the same libraries and environment, or else in a new one."""
    from .process import IDLE_S, Child  # This needs numpy, which disabling an unused add-on should not load.

    if _waiting:
        child, since = _waiting[0]
        alike = child.surroundings == (libraries, online, dict(os.environ))
        if alike and time.time() - since < IDLE_S - MARGIN_S and child.process.poll() is None:
            _waiting.clear()
            child.call(task, arguments)
            return child
        dismiss()
    return Child(task, arguments, libraries=libraries, online=online)


def keep(child: Child) -> None:
    """Keep the child for the next job instead of closing it. It drops any task at its next report of progress."""
    if child.process.poll() is not None:
        child.close()
        return
    dismiss()
    child.abandon()
    _waiting.append((child, time.time()))


@atexit.register
def dismiss() -> None:
    while _waiting:
        _waiting.pop()[0].close()

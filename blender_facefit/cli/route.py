"""The command line's one route to Blender: calls by name to the functions of `blender.export.requests`."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.export.staging import check_room
from ..core.system.libraries import would_load
from ..core.system.quiet import STDOUT, silenced
from ..core.values.errors import FaceFitError
from .console import interruption_put_off

if TYPE_CHECKING:
    from ..worker.process import Child

Blender = Callable[..., Any]  # takes a function's name and its arguments
TASK = "blender.export.requests.serve"


@contextmanager
def to_blender(host: Blender | None, scratch: Path) -> Iterator[Blender]:
    """`host` is the Blender that runs this command, if one does.

    Otherwise the bpy module gets a process of its own, which loads while the fit runs. In this process, both its
    loading and its exporters would hold the interpreter's lock."""
    # Where bpy cannot load, importing it here names the missing system library before the long wait.
    if host is None and ("bpy" in sys.modules or not would_load("bpy")):
        from ..blender.export.requests import answer as host
    if host:
        yield partial(_undisturbed, host)
        return
    from ..worker.process import Child

    with closing(Child(TASK, {"name": "warm_up", "arguments": ()}, inside=scratch)) as child:
        yield partial(_ask, child, scratch)


def _undisturbed(host: Blender, name: str, *arguments: Any) -> Any:
    """Blender would print an interruption inside its exporters as a traceback, and call it their failure."""
    with interruption_put_off(), silenced(STDOUT):
        return host(name, *arguments)


def _ask(child: Child, scratch: Path, name: str, *arguments: Any) -> Any:
    child.call(TASK, {"name": name, "arguments": arguments})
    try:
        return deque(child.wait(), 1)[0][1]
    except FaceFitError:
        check_room(scratch)  # on a full disk the child cannot even say why it failed
        raise

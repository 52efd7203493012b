"""The command line's one route to Blender: calls by name to the functions of `blender.export.requests`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from ..core.system.libraries import would_load
from ..core.system.quiet import STDOUT, silenced
from .console import interruption_put_off

Blender = Callable[..., Any]  # takes a function's name and its arguments


def to_blender(host: Blender | None) -> Blender:
    """Return the function that calls into Blender. `host` is the Blender that runs this command, if one does.

    Otherwise the bpy module loads at the first call, so that its memory does not come on top of the fit's. Loading it
    in a second process during the fit saves no time on two cores.
    """
    if host is None and "bpy" not in sys.modules and not would_load("bpy"):
        _in_this_process("load")  # This names the missing system library before the long wait.
    return partial(_undisturbed, host or _in_this_process)


def _in_this_process(name: str, *arguments: Any) -> Any:
    from ..blender.export.requests import answer

    return answer(name, *arguments)


def _undisturbed(blender: Blender, name: str, *arguments: Any) -> Any:
    """Call Blender quietly with Ctrl+C deferred, since its exporters would print a traceback and report a failure."""
    with interruption_put_off(), silenced(STDOUT):
        return blender(name, *arguments)

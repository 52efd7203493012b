"""The command line as Blender's child process runs it, for `blender --command facefit`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..core.values.errors import FaceFitError
from ..worker.tasks import Parent
from .program import main


def command(parent: Parent, argv: Sequence[str]) -> int:
    """Run the command line, and send the calls that need bpy back to the parent Blender."""

    def blender(function: str, *arguments: Any) -> Any:
        parent.send("scene", function, arguments)
        problem, value = parent.wait()
        if problem:
            raise FaceFitError(problem)
        return value

    return main(list(argv), blender)

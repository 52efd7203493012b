"""The command line as Blender's child process runs it, for `blender --command facefit`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..core.values.errors import FaceFitError
from ..core.values.results import Result
from ..worker.tasks import Parent
from .program import main


def command(parent: Parent, argv: Sequence[str]) -> int:
    """The part that needs bpy is handed back to Blender."""

    def blender(function: str, *arguments: Any) -> Any:
        parent.send("scene", function, arguments)
        problem, value = parent.wait()
        if problem:
            raise FaceFitError(problem)
        return value

    def write_scene(result: Result, folder: Path, formats: Sequence[str], home: Path) -> None:
        from ..core.output.encode import delivery

        blender("write_delivery", delivery(result, with_stand_ins="blend" in formats), folder, formats, home)

    return main(list(argv), write_scene, blender)

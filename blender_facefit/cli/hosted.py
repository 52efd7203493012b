"""The command line as Blender's child process runs it, for `blender --command facefit`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ..core.values.errors import FaceFitError
from ..core.values.results import Result
from ..worker.tasks import Parent
from .program import main


def command(parent: Parent, argv: Sequence[str]) -> int:
    """The part that needs bpy is handed back to Blender."""

    def write_scene(result: Result, folder: Path, formats: Sequence[str], home: Path) -> None:
        from ..core.output.encode import delivery

        parent.send("scene", delivery(result, with_stand_ins="blend" in formats), folder, formats, home)
        if problem := parent.wait()[0]:
            raise FaceFitError(problem)

    return main(list(argv), write_scene=write_scene)

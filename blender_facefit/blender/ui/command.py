"""`blender --command facefit`: the command line runs in the child process, and Blender writes the scene for it."""

from __future__ import annotations

import sys
from typing import Any

import bpy

from ...core.system.quiet import STDOUT, silenced
from ...core.values.errors import FaceFitError

_handles: list[Any] = []


def execute(argv: list[str]) -> int:
    from .. import job_runner
    from ..export.requests import answer

    child = job_runner.start("cli.hosted.command", {"argv": argv}, quiet=False)
    try:
        for kind, *values in child.wait():
            if kind == "scene":
                try:
                    with silenced(STDOUT):
                        child.reply("", answer(values[0], *values[1]))
                except FaceFitError as error:
                    child.reply(str(error), None)
        return values[0]
    except FaceFitError as error:
        print(f"facefit: {error}", file=sys.stderr)
        return 1
    finally:
        child.close()


def register() -> None:
    _handles.append(bpy.utils.register_cli_command("facefit", execute))


def unregister() -> None:
    bpy.utils.unregister_cli_command(_handles.pop())

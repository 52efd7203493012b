"""The `facefit` program."""

from __future__ import annotations

import gc
import os
import shutil
import sys
import traceback
from contextlib import suppress
from pathlib import Path

from .cli.program import main


def run() -> None:
    try:
        status = main()
    except Exception:  # noqa: BLE001 (with bpy loaded, Python's own exit would never end)
        status = 1
        with suppress(OSError):
            traceback.print_exc()
    leave_if_bpy_is_loaded(status)
    gc.freeze()  # or Python would search all of the libraries' objects for garbage on its way out
    sys.exit(status)


def leave_if_bpy_is_loaded(status: int) -> None:
    """The bpy module stops its threads only when Python frees it. Libraries such as scipy keep that from happening,
    and then the process never ends."""
    if bpy := sys.modules.get("bpy"):
        if (scratch := Path(bpy.app.tempdir)).name.startswith("blender_"):  # its own, and not the system's
            shutil.rmtree(scratch, ignore_errors=True)
        with suppress(OSError):  # The reader of a pipe may have gone.
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status)


if __name__ == "__main__":
    run()

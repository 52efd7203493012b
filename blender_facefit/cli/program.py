"""The command line. Exit status: 0 with a head, 1 when none could be made, 2 for a wrong call."""

from __future__ import annotations

import signal
from collections.abc import Sequence

from ..core.system.libraries import naming_missing_libraries
from ..core.system.parallel import reuse_memory
from ..core.values.errors import FaceFitError
from . import batch, reconstruct, track
from .arguments import make_parser
from .console import WrongCall, say, unwinding_on_terminate
from .route import Blender

INTERRUPTED = 128 + signal.SIGINT


def main(argv: Sequence[str] | None = None, blender: Blender | None = None) -> int:
    """Run the command and return its exit status. `blender` runs the calls that need bpy, by default in-process."""
    try:
        arguments = make_parser().parse_args(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    reuse_memory()
    try:
        with unwinding_on_terminate(), naming_missing_libraries():
            {"track": track.run, "batch": batch.run}.get(arguments.command, reconstruct.run)(arguments, blender)
    except FaceFitError as error:
        return _fail(str(error), 2 if isinstance(error, WrongCall) else 1)
    except KeyboardInterrupt:
        return _fail("Stopped.", INTERRUPTED)
    except OSError as error:
        return _fail(f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}")
    return 0


def _fail(message: str, status: int = 1) -> int:
    say(f"facefit: {message}")
    return status

"""Where files are made before they take their place. Needs the standard library alone.

That is a hidden folder inside the one they are for: so they arrive by renaming, only one disk can fill up, and no
picture of the person lies anywhere that the user did not choose.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

from ..values.errors import FaceFitError

UNFINISHED = ".facefit-unfinished"
# Its stdin ends when this process does, however that ends.
JANITOR = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"
PROBE_BYTES = 2**16


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keep other runs out of the folder. If it has to be made and stays empty, it is removed again."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    with ExitStack() as undo:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            undo.callback(os.close, _lock(folder))
        except (BlockingIOError, FileExistsError) as error:
            raise FaceFitError(f"Another FaceFit run is writing to {folder}. Wait, or choose another --out.") from error
        try:
            yield
        finally:
            undo.close()
            with suppress(OSError):
                for path in missing:
                    path.rmdir()


def _lock(folder: Path) -> int:
    """A descriptor that holds the lock. The system lets go of it even if the process is killed."""
    if sys.platform == "win32":
        return os.open(folder / ".facefit-lock", os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)
    import fcntl

    with ExitStack() as undo:
        descriptor = os.open(folder, os.O_RDONLY)
        undo.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        undo.pop_all()
    return descriptor


@contextmanager
def unfinished(folder: Path) -> Iterator[Path]:
    """An empty scratch folder inside a `claimed` one. It is removed afterwards, even after `kill -9`."""
    scratch = folder / UNFINISHED
    shutil.rmtree(scratch, ignore_errors=True)  # what a power cut left
    janitor = [sys.executable, "-I", "-S", "-c", JANITOR, str(scratch)]
    try:
        with subprocess.Popen(janitor, stdin=subprocess.PIPE, start_new_session=True) as process:
            try:
                scratch.mkdir()
                yield scratch
            finally:
                process.communicate()
    except OSError as error:
        raise FaceFitError(f"Could not write to {folder}: {error.strerror or error}") from error
    except FaceFitError as error:
        raise FaceFitError(str(error).replace(f"{os.sep}{UNFINISHED}", "")) from error


def check_room(folder: Path) -> None:
    """Raise the system's own error if the disk is full. Blender's writers stop short there, some without a word."""
    with TemporaryFile(dir=folder) as probe:
        probe.write(bytes(PROBE_BYTES))

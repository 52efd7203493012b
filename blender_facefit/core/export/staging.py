"""The scratch folder where output files are made before they are moved. Needs the standard library alone.

It is hidden inside the output folder, so files arrive by renaming, only one disk can fill up, and no picture of the
person lies anywhere that the user did not choose.
"""

from __future__ import annotations

import errno
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

from ..values.errors import FaceFitError

UNFINISHED, LOCK = ".facefit-unfinished", ".facefit-lock"
NO_LOCKS = {errno.ENOTSUP, errno.ENOLCK, errno.EBADF}  # how SMB and NFS shares say that they cannot lock a folder
# The janitor process waits for its stdin to end, which it does when this process ends in any way.
JANITOR = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"
PROBE_BYTES = 2**16


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keep other runs out of the folder. If it has to be made and stays empty, it is removed again."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    with ExitStack() as undo:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            undo.enter_context(_locked(folder))
        except (BlockingIOError, FileExistsError) as error:
            raise FaceFitError(f"Another FaceFit run is writing to {folder}. Wait, or choose another --out.") from error
        except OSError as error:
            raise FaceFitError(f"Could not write to {folder}: {error.strerror or error}") from error
        try:
            yield
        finally:
            undo.close()
            with suppress(OSError):
                for path in missing:
                    path.rmdir()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Hold a lock that the system lets go of even if the process is killed or the power is cut."""
    with ExitStack() as undo:
        if sys.platform == "win32":
            lock = folder / LOCK
            with suppress(PermissionError):  # Windows refuses to remove the file while another run has it open
                lock.unlink(missing_ok=True)
            file = lock.open("xb")
            undo.callback(_remove, lock)
            undo.enter_context(file)
        else:
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            undo.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                if error.errno not in NO_LOCKS:
                    raise
        yield


def _remove(lock: Path) -> None:
    with suppress(OSError):  # the next run may have taken it already
        lock.unlink()


@contextmanager
def unfinished(folder: Path) -> Iterator[Path]:
    """An empty scratch folder inside a `claimed` one. It is removed afterwards, even after `kill -9`."""
    scratch = folder / UNFINISHED
    shutil.rmtree(scratch, ignore_errors=True)  # a power cut may have left one
    janitor = [sys.executable, "-I", "-S", "-c", JANITOR, str(scratch)]
    try:
        # The janitor must outlive a Ctrl+C or a closed terminal. Windows ignores the session, and needs the flag.
        flags = getattr(subprocess, "CREATE_NO_WINDOW", 0)
        with subprocess.Popen(janitor, stdin=subprocess.PIPE, start_new_session=True, creationflags=flags) as process:
            try:
                scratch.mkdir()
                yield scratch
            finally:
                process.communicate()
    except OSError as error:
        if error.errno is None:  # a library that did not load
            raise
        raise FaceFitError(f"Could not write to {folder}: {error.strerror}") from error
    except FaceFitError as error:
        raise type(error)(str(error).replace(f"{os.sep}{UNFINISHED}", "")) from error


def check_room(folder: Path) -> None:
    """Raise the system's own error if the disk is full. Blender's writers stop short there, some without a word."""
    with TemporaryFile(dir=folder) as probe:
        probe.write(bytes(PROBE_BYTES))

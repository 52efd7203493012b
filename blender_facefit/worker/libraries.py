"""The extension's libraries, unpacked for the child process. Needs the standard library alone."""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
import tarfile
import time
from contextlib import suppress
from pathlib import Path

from ..core.system.atomic import new_folder
from ..core.values.errors import FaceFitError

SHARED = "shared"  # the archive of the files that are the same for every Python; each other one is named for its Python
WHOLE = "whole"  # this empty file is written last, and marks a copy as complete
STALE_S = 3600
OLDEST_MACOS, ITS_DARWIN = 14, 23  # MediaPipe's and FFmpeg's libraries need this macOS release, or Darwin version.


def unpacked(archives: Path, home: Path) -> Path:
    """A private copy of the libraries in `home`, which no other add-on can replace. It is made once.

    It is unpacked where it stays, and marked once it is whole. A rename would do the same, but antivirus programs on
    Windows hold new libraries open, and that blocks it.
    """
    needed = _for_this_machine(archives)
    key = hashlib.sha256(" ".join(path.name for path in needed).encode()).hexdigest()[:8]
    ready = min((mark.parent for mark in home.glob(f"{key}-*/{WHOLE}")), default=None)
    for other in set(home.iterdir()) - {ready}:  # an earlier release's copy, or one that was cancelled halfway
        with suppress(OSError):  # another Blender may be removing it too
            if time.time() - other.stat().st_mtime > STALE_S:
                (other / WHOLE).unlink(missing_ok=True)
                shutil.rmtree(other, ignore_errors=True)
    try:
        return ready or _unpack(needed, new_folder(home, f"{key}-"))
    except OSError as error:
        raise FaceFitError(f"Could not unpack FaceFit's libraries into {home}: {error.strerror}") from error


def _for_this_machine(archives: Path) -> list[Path]:
    by_name = {path.name.partition("-")[0]: path for path in archives.glob("*.txz")}
    if SHARED not in by_name:
        raise FaceFitError("This copy of FaceFit has no libraries. Install the zip that is built for your platform.")
    if (python := "{}.{}".format(*sys.version_info)) not in by_name:
        raise FaceFitError(
            f"This Blender runs on Python {python}, and FaceFit has libraries for Python "
            f"{' and '.join(sorted(by_name.keys() - {SHARED}))}. Use a Blender from blender.org: "
            "Linux distributions build theirs on other Pythons."
        )
    if sys.platform == "darwin" and int(os.uname().release.partition(".")[0]) < ITS_DARWIN:
        raise FaceFitError(f"FaceFit's libraries need macOS {OLDEST_MACOS} or later.")
    return [by_name[SHARED], by_name[python]]


def _unpack(archives: list[Path], folder: Path) -> Path:
    try:
        for path in archives:
            with tarfile.open(path, "r:xz") as archive:
                archive.extraction_filter = lambda member, folder: member  # The add-on's own files are trusted.
                archive.extractall(folder)
        (folder / WHOLE).touch()
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return folder

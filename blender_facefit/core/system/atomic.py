"""Writing a file so that it is either whole or absent. Needs the standard library alone."""

from __future__ import annotations

import os
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# On Windows a file cannot be renamed while a virus scanner or an indexer has it open, as they do with each new file.
MOVE_WAITS_S = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6) if sys.platform == "win32" else ()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path beside `path`, which takes its place only if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield scratch
        move(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def move(source: Path, target: Path) -> None:
    """Rename a file, in place of any that has the new name."""
    for wait in MOVE_WAITS_S:
        try:
            return os.replace(source, target)
        except PermissionError:
            time.sleep(wait)
    os.replace(source, target)


def new_folder(parent: Path, prefix: str) -> Path:
    """A folder with a unique name and the usual permissions. One from `tempfile` is for its owner alone, and on
    Windows its files stay so after they have been moved out of it."""
    folder = parent / f"{prefix}{uuid.uuid4().hex[:8]}"
    folder.mkdir()
    return folder


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A hidden `new_folder`, which is removed afterwards."""
    folder = new_folder(parent, ".facefit-")
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)

"""Paths by which an exported file refers to other files. Needs the standard library alone."""

from __future__ import annotations

import os
from pathlib import Path


def relative_path(path: Path, folder: Path) -> str | None:
    """Return the path from `folder` to `path`, with forward slashes.

    Return None if it climbs to the root or above the user's home folder, because the rest of it would reveal the user's
    name and their clients' folders."""
    path, folder = Path(os.path.abspath(path)), Path(os.path.abspath(folder))
    shared = next((each for each in (folder, *folder.parents) if path.is_relative_to(each)), None)
    if (
        shared is None
        or shared == shared.parent
        or (path.is_relative_to(Path.home()) and shared in Path.home().parents)
    ):
        return None
    return Path(os.path.relpath(path, folder)).as_posix()


def portable_path(path: Path, folder: Path) -> str:
    """The relative path where that gives nothing away, and otherwise just the file's name."""
    return relative_path(path, folder) or path.name

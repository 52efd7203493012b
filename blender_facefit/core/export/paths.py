"""How a file that is passed on refers to other files. Needs the standard library alone."""

from __future__ import annotations

import os
from pathlib import Path


def relative_path(path: Path, folder: Path) -> str | None:
    """The way from `folder` to `path`, with forward slashes.

    None where it climbs to the root or past the user's home folder: the way down from there would spell out their
    name, and their clients' folders."""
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

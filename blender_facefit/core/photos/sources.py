"""From the files and folders that the user gave to a list of photos."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ..job import Photo


def gather(paths: Sequence[Path]) -> list[Photo]:
    return [Photo(file) for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path])]

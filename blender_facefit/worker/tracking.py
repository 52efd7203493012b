"""The child process's tasks for takes."""

from __future__ import annotations

from pathlib import Path

from ..core.track import live_link
from ..core.values.take import Performer, Take
from .tasks import Parent


def track(parent: Parent, video: Path, performer: Performer) -> Take:
    from ..core.track import tracking

    return tracking.track(video, performer, parent.progress)


def read_take(parent: Parent, path: Path) -> Take:
    parent.progress(0.1, f"Reading {path.name}")
    return live_link.read_take(path)

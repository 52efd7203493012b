"""Progress callbacks for long work. Needs the standard library alone."""

from __future__ import annotations

from collections.abc import Callable

Progress = Callable[[float, str], None]  # receives the finished share and a message
Step = Callable[[float], None]  # receives the finished share alone


def quietly(*_: object) -> None:
    pass


def saying(progress: Progress, message: str) -> Step:
    return lambda share: progress(share, message)


def part(step: Step, start: float, end: float) -> Step:
    """Return a callback that maps a subtask's progress onto the range from `start` to `end` of `step`."""
    return lambda share: step(start + share * (end - start))

"""How long work says how far it is. Needs the standard library alone."""

from __future__ import annotations

from collections.abc import Callable

Progress = Callable[[float, str], None]  # hears of the share that is done, and of what is going on
Step = Callable[[float], None]  # hears of the share alone


def quietly(*_: object) -> None:
    pass


def saying(progress: Progress, message: str) -> Step:
    return lambda share: progress(share, message)


def part(step: Step, start: float, end: float) -> Step:
    """For a part of the work that lies between these shares of the whole."""
    return lambda share: step(start + share * (end - start))

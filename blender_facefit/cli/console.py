"""What the commands share: messages, progress and interruptions."""

from __future__ import annotations

import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread

from ..core.system.progress import Progress
from ..core.values.errors import FaceFitError

LINE_S = 1


class WrongCall(FaceFitError):
    """The arguments parse, but do not fit the files."""


def progress_lines(quiet: bool) -> Progress:
    """Return a callback that prints each new message, and a new percentage at most once every LINE_S seconds."""
    last, since = ("", ""), 0.0

    def show(fraction: float, message: str) -> None:
        nonlocal last, since
        line = f"{fraction:4.0%}", message
        if not quiet and line != last and (message != last[1] or time.monotonic() - since > LINE_S):
            say("  ".join(line))
            last, since = line, time.monotonic()

    return show


@contextmanager
def counting_seconds(tell: Callable[[str], None], message: str) -> Iterator[None]:
    """Report the elapsed time while the block runs, for work with no progress of its own, such as Blender's exports."""
    started, done = time.monotonic(), Event()

    def count() -> None:
        while not done.wait(LINE_S):
            tell(f"{message}: {time.monotonic() - started:.0f} s")

    counter = Thread(target=count, daemon=True)
    try:  # The thread starts inside the `try`, since Ctrl+C may come at any moment.
        counter.start()
        tell(message)
        yield
    finally:
        done.set()
        if counter.is_alive():
            counter.join()


def list_files(written: Sequence[Path], removed: Sequence[Path]) -> None:
    for title, paths in (("Removed:", removed), ("Wrote:", written)):
        if paths:
            say("\n  ".join([title, *map(str, paths)]))


def tell_notes(notes: Sequence[str]) -> None:
    for note in notes:
        say(f"Note: {note}")


def say(text: str) -> None:
    """Print to stderr with control characters escaped, since a file name may hold some that a terminal would obey."""
    print("".join(c if c >= " " or c == "\n" else repr(c)[1:-1] for c in text), file=sys.stderr, flush=True)


@contextmanager
def unwinding_on_terminate() -> Iterator[None]:
    """Treat SIGTERM as Ctrl+C, so that scratch files are removed on the way out."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def interruption_put_off() -> Iterator[None]:
    """Defer Ctrl+C and SIGTERM until the block ends."""
    received: list[int] = []
    previous = {
        number: signal.signal(number, lambda number, frame: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        if received:
            raise KeyboardInterrupt

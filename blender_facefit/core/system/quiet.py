"""Hides what native libraries print. Needs the standard library alone."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

STDOUT, STDERR = 1, 2


@contextmanager
def silenced(descriptor: int) -> Iterator[None]:
    """Discard output to a file descriptor. Blender and MediaPipe write straight to one, with no switch to stop it."""
    stream = sys.stdout if descriptor == STDOUT else sys.stderr
    stream.flush()
    saved = os.dup(descriptor)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), descriptor)
        # On a Windows console, Python's own stream raises an error once its descriptor leads anywhere else.
        with (redirect_stdout if descriptor == STDOUT else redirect_stderr)(io.StringIO()):
            yield
    finally:
        stream.flush()
        os.dup2(saved, descriptor)
        os.close(saved)

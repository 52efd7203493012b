"""Lets the window redraw during a long numpy computation that cannot be split into steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait

STEP_S = 0.01


def aside(work: Callable[..., object], *arguments: object) -> Iterator[None]:
    """Run `work` in a thread and yield until it ends. It must not touch Blender's data. Its return value is dropped, so
    this is only for filling a cache."""
    with ThreadPoolExecutor(1) as spare_core:
        coming = spare_core.submit(work, *arguments)
        while wait([coming], STEP_S).not_done:
            yield
    coming.result()
    yield

"""Lets the window redraw during one long piece of numpy's work, which cannot be cut into steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait

STEP_S = 0.01


def aside(work: Callable[..., object], *arguments: object) -> Iterator[None]:
    """Steps that only wait for it. It runs in a thread, so it must not touch Blender's data. Its answer is dropped:
    this is for filling a cache."""
    with ThreadPoolExecutor(1) as spare_core:
        coming = spare_core.submit(work, *arguments)
        while wait([coming], STEP_S).not_done:
            yield
    coming.result()
    yield

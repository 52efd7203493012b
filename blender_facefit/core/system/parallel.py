"""Work on all cores. numpy, scipy and OpenCV release the interpreter's lock, so threads are enough."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import current_thread
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
MAX_THREADS = 8
THREAD_NAME = "facefit-each"


def each(work: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """Within such work the cores are taken already, so a nested call works in turn."""
    items = list(items)
    if len(items) < 2 or current_thread().name.startswith(THREAD_NAME):
        return [work(item) for item in items]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS), THREAD_NAME) as pool:
        return list(pool.map(work, items))


def release_memory() -> None:
    """glibc keeps what each thread has freed, and the next stage's memory would come on top of it."""
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)

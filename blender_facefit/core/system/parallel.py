"""Work on all cores. numpy, scipy and OpenCV release the interpreter's lock, so threads are enough."""

from __future__ import annotations

import ctypes
import gc
import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import current_thread
from typing import TypeVar

from .progress import Step, quietly

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
MAX_THREADS = 8
THREAD_NAME = "facefit-each"
RARE_COLLECTIONS = 100_000  # new objects between collections. Imports make many, and nearly none are garbage.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from malloc.h


def each(work: Callable[[Item], Outcome], items: Iterable[Item], progress: Step = quietly) -> list[Outcome]:
    """Map `work` over `items` on threads; a nested call runs serially, since the cores are taken. `progress` gets the
    finished share, in the calling thread. If it raises, the items that have not begun are dropped."""
    items = list(items)

    def collect(coming: Iterable[Outcome]) -> list[Outcome]:
        outcomes = []
        for outcome in coming:
            outcomes.append(outcome)
            progress(len(outcomes) / len(items))
        return outcomes

    if len(items) < 2 or current_thread().name.startswith(THREAD_NAME):
        return collect(map(work, items))
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS), THREAD_NAME)
    try:
        return collect(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


def reuse_memory() -> None:
    """Make glibc reuse freed memory. By default it maps and clears fresh pages for each large array, a tenth of a job's
    time, and keeps a heap per thread. This affects the whole process, so only our own programs may call it."""
    gc.set_threshold(RARE_COLLECTIONS)
    if sys.platform == "linux":
        for option, value in ((M_MMAP_THRESHOLD, 2**25), (M_TRIM_THRESHOLD, 2**28), (M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)


def release_memory() -> None:
    """Return freed memory to the system. glibc would keep it, and Blender's would come on top."""
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)

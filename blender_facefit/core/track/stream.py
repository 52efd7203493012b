"""Work on a video's frames on all cores, with only a few of them in memory."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack

import cv2

from ..system.parallel import MAX_THREADS, THREAD_NAME, Item, Outcome

LONGEST_SILENCE = 15  # the most items between two progress reports


def in_order(work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
    """Map `work` over `items` on threads, in order. Unlike an executor's `map`, it reads only a few items ahead."""
    threads = min(os.cpu_count() or 1, MAX_THREADS)
    pending: deque[Future[Outcome]] = deque()
    with ExitStack() as undo, ThreadPoolExecutor(threads, THREAD_NAME) as pool:
        undo.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)  # OpenCV's own threads would only spin while they wait for a core.
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def reporting(items: Iterable[Item], count: int, progress: Callable[[float], None]) -> Iterator[Item]:
    """Yield the items, and report progress at each hundredth. `count` may be a guess, or 0 if it is unknown."""
    for done, item in enumerate(items):
        if done % max(min(count // 100, LONGEST_SILENCE), 1) == 0:
            progress(min(done / count, 1) if count else 0)
        yield item

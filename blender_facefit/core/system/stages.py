"""The stages of a job, their times and their shares of its progress."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

from .progress import Progress, Step, saying

STAGES = {
    "model": 0.03,
    "observe": 0.12,
    "fit": 0.12,
    "merge": 0.01,
    "refine": 0.27,
    "whole": 0.08,
    "texture": 0.32,
}


class Stages:
    """Times each stage, and turns its own progress into the job's."""

    def __init__(self, progress: Progress, last: str) -> None:
        self.timings: dict[str, float] = {}
        self._progress, self._total = progress, self._before(last) + STAGES[last]

    @staticmethod
    def _before(stage: str) -> float:
        return sum(list(STAGES.values())[: list(STAGES).index(stage)])

    @contextmanager
    def __call__(self, stage: str, message: str) -> Iterator[Step]:
        started = time.perf_counter()
        step = saying(self.progress_of(stage), message)
        step(0)
        # The stages run photos side by side, which is faster than threads within each small matrix product.
        with threadpool_limits(1, "blas"):
            yield step
        self.timings[stage] = time.perf_counter() - started

    def progress_of(self, stage: str) -> Progress:
        start, share = self._before(stage) / self._total, STAGES[stage] / self._total
        return lambda fraction, message: self._progress(min(start + fraction * share, 1), message)

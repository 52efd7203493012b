"""Answers that are kept from one job for the next. Needs the standard library alone."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Answer = TypeVar("Answer")


class Memo:
    """Threads may share one, each with keys of its own."""

    def __init__(self) -> None:
        self._answers: dict[Hashable, Any] = {}
        self._asked: set[Hashable] = set()

    def get(self, key: Hashable, make: Callable[[], Answer]) -> Answer:
        self._asked.add(key)
        if key not in self._answers:
            self._answers[key] = make()
        return self._answers[key]

    def sweep(self) -> None:
        """Forget what was not asked for since the last sweep, so that one job's worth is all that stays."""
        self._answers, self._asked = {key: kept for key, kept in self._answers.items() if key in self._asked}, set()

"""Memoisation of results from one job to the next. Needs the standard library alone."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import fields, is_dataclass
from hashlib import blake2b
from typing import Any, TypeVar

Answer = TypeVar("Answer")


def key_of(*values: Any) -> Hashable:
    """Return a hashable key of the values' content, including arrays and the compared fields of dataclasses."""
    return tuple(map(_key, values))


def _key(value: Any) -> Hashable:
    if isinstance(value, Mapping):
        return key_of(*value.items())
    if isinstance(value, tuple | list):
        return key_of(*value)
    if is_dataclass(value) and type(value).__eq__ is not object.__eq__:
        return key_of(*(getattr(value, field.name) for field in fields(value) if field.compare))
    return (value.shape, blake2b(value.tobytes()).digest()) if getattr(value, "ndim", 0) else value


class Memo:
    """A cache of results by key. Threads may share one as long as they use different keys."""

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

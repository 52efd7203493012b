"""Numbered messages in a folder. Unlike a pipe, it can be polled on every platform with no thread and no blocking."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .wire import pack, unpack


class Mailbox:
    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self._sent = itertools.count()
        self._read = 0

    def send(self, *message: Any) -> None:
        path = self._folder / f"{self._name}-{next(self._sent)}"
        draft = path.with_suffix(".draft")
        draft.write_bytes(pack(message))
        draft.replace(path)

    def has_mail(self) -> bool:
        return (self._folder / f"{self._name}-{self._read}").exists()

    def receive(self) -> Iterator[tuple[Any, ...]]:
        """The messages that have arrived since the last call."""
        while (path := self._folder / f"{self._name}-{self._read}").exists():
            self._read += 1
            message = unpack(path.read_bytes())
            path.unlink()  # it may hold photos, which a crash should not leave lying about
            yield message

"""Numbered messages in a folder. Unlike a pipe, it can be polled on every platform with no thread and no blocking.

A message is announced by an empty marker file, which is made once the message has been written and closed. Renaming a
draft would not do: on Windows the new name appears while the file is still open, and a prompt reader is refused.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from .wire import pack, unpack

READY = ".ready"


class Mailbox:
    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self._sent = itertools.count()
        self._read = 0

    def send(self, *message: Any) -> None:
        path = self._path(next(self._sent))
        path.write_bytes(pack(message))
        path.with_suffix(READY).touch(exist_ok=False)

    def has_mail(self) -> bool:
        return self._path(self._read).with_suffix(READY).exists()

    def receive(self) -> Iterator[tuple[Any, ...]]:
        """The messages that have arrived since the last call."""
        while self.has_mail():
            path = self._path(self._read)
            self._read += 1
            message = unpack(path.read_bytes())
            # A message may hold photos, which a crash should not leave lying about. Windows refuses to remove a file
            # that the sender or a virus scanner has open, and such a file goes with the folder.
            for used in (path, path.with_suffix(READY)):
                with suppress(PermissionError):
                    used.unlink()
            yield message

    def _path(self, number: int) -> Path:
        return self._folder / f"{self._name}-{number}"

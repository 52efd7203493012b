"""The parent's handle on a child process."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..core.values.errors import FaceFitError
from .mailbox import Mailbox

POLL_S = 0.01
IDLE_S = 600  # a child that gets no call for this long leaves, and gives its memory back
FINAL_MESSAGES = ("done", "error", "dropped")  # each call ends with one of these messages


class Child:
    """Calls functions in `tasks`, one at a time. The process ends with `close`, when it has long been idle, or when
    this one does, however it ends."""

    def __init__(
        self,
        task: str,
        arguments: Mapping[str, Any],
        *,
        libraries: Path | None = None,
        online: bool = True,
        quiet: bool = True,
    ) -> None:
        """`libraries` is where the child may unpack the extension's own; with None it uses this Python's."""
        self._temporary = tempfile.TemporaryDirectory(prefix="facefit-", ignore_cleanup_errors=True)
        folder = Path(self._temporary.name)
        self._inbox, self._outbox = Mailbox(folder, "out"), Mailbox(folder, "in")
        self._calls, self._unanswered = Mailbox(folder, "call"), 0
        self.surroundings = libraries, online, dict(os.environ)
        self.call(task, arguments)
        self._log, self._refusal = folder / "log", folder / "refusal"
        # The child sees none of Blender's packages. Its numpy has no BLAS, which is slow and unsafe in threads.
        isolation = ["-I", "-S"] if libraries else ["-P"]
        start = [str(Path(__file__).with_name("start.py")), str(folder), str(libraries or "")]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, *isolation, "-X", "utf8", *start],
                stdin=subprocess.PIPE,
                stdout=log if quiet else None,
                stderr=log if quiet else None,
                env=os.environ | ({} if online else {"FACEFIT_OFFLINE": "1"}),
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0) if quiet else 0,
            )

    @property
    def is_busy(self) -> bool:
        return self._unanswered > 0

    def call(self, task: str, arguments: Mapping[str, Any]) -> None:
        """Start a task. It replaces any call that is still unanswered."""
        self._calls.send(task, dict(arguments))
        self._unanswered += 1

    def abandon(self) -> None:
        if self.is_busy:
            self.call("rest", {})

    def poll(self) -> Iterator[tuple[Any, ...]]:
        """The messages so far, each a kind and its values. The last is ("done", value); a failure raises instead."""
        status = self.process.poll()
        for message in self._inbox.receive():
            is_stale = self._unanswered > 1
            self._unanswered -= message[0] in FINAL_MESSAGES
            if is_stale:
                continue
            if message[0] == "error":
                raise FaceFitError(message[1])
            yield message
            if message[0] == "done":
                return
        if status is not None:
            if self._refusal.exists():
                raise FaceFitError(self._refusal.read_text("utf-8"))
            log = self._log.read_text("utf-8", "replace").strip()
            print(log, file=sys.stderr)
            cause = f"it was ended by signal {-status}" if status < 0 else log.rpartition("\n")[2] or f"status {status}"
            raise FaceFitError(f"The fitting process stopped unexpectedly: {cause}")

    def wait(self) -> Iterator[tuple[Any, ...]]:
        """Every message, blocking between them."""
        while True:
            for message in self.poll():
                yield message
                if message[0] == "done":
                    return
            time.sleep(POLL_S)

    def reply(self, *message: Any) -> None:
        self._outbox.send(*message)

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()
        self._temporary.cleanup()

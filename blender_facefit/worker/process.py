"""Blender's handle on the child process."""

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

POLL_S = 0.02


class Child:
    """One call of a function in `tasks`. The process ends with `close`, or when this one does, however it ends."""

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
        self._outbox.send(task, dict(arguments))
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

    def poll(self) -> Iterator[tuple[Any, ...]]:
        """The messages so far, each a kind and its values. The last is ("done", value); a failure raises instead."""
        status = self.process.poll()
        for message in self._inbox.receive():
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

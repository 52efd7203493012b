"""Downloads one file, with verification and retries. Needs the standard library alone until a download starts."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..values.errors import FaceFitError

RETRIES = 3

_listeners: list[Callable[[str], None]] = []


@contextmanager
def announcing(listener: Callable[[str], None]) -> Iterator[None]:
    """Within the block, announce downloads to `listener` as well as to stderr, which a GUI's user does not see."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.pop()


def download(url: str, sha256: str, path: Path, what: str, by_hand: str) -> None:
    """`what` names the download to the user, and `by_hand` is what to put in FACEFIT_MODELS in its place."""
    instead = f"or put {by_hand} in the folder that FACEFIT_MODELS names"
    if os.environ.get("FACEFIT_OFFLINE") == "1":
        raise FaceFitError(
            f"FaceFit has to download {what}, and online access is off. "
            f"Turn on Preferences > System > Network > Allow Online Access, {instead}."
        )
    import pooch
    import requests

    pooch.get_logger().disabled = True
    print(news := f"Downloading {what}, once", file=sys.stderr)
    for listener in _listeners:
        listener(news)
    store = pooch.Pooch(path.parent, "", {path.name: sha256}, {path.name: url}, retry_if_failed=RETRIES)
    try:
        store.fetch(path.name, progressbar=sys.stderr.isatty())
    except requests.RequestException as error:
        raise FaceFitError(
            f"Could not download {what} ({type(error).__name__}). Check the connection and try again, {instead}."
        ) from error
    except ValueError as error:
        raise FaceFitError(f"The download of {what} arrived damaged. Try again, {instead}.") from error

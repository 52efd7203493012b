"""Faults of the installation, as opposed to those of the input. Needs the standard library alone."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ..values.errors import FaceFitError

DEBIAN_PACKAGES = "libgl1 libegl1 libgles2 libglib2.0-0 libxi6 libxkbcommon0 libsm6 libxrender1 libxfixes3 libxxf86vm1"


@contextmanager
def naming_missing_libraries() -> Iterator[None]:
    try:
        yield
    except (ImportError, OSError) as error:
        if "cannot open shared object file" not in str(error):
            raise
        install = f"sudo apt-get install {DEBIAN_PACKAGES}"
        raise FaceFitError(f"A system library is missing ({error}). On Debian or Ubuntu, run:\n  {install}") from error

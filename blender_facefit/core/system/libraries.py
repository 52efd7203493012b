"""Faults of the installation, as opposed to those of the input. Needs the standard library alone."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from ..values.errors import FaceFitError

DEBIAN_PACKAGES = "libgl1 libegl1 libgles2 libglib2.0-0 libxi6 libxkbcommon0 libsm6 libxrender1 libxfixes3 libxxf86vm1"


def would_load(module: str) -> bool:
    """Whether a compiled module is there, with the system libraries that it needs as far as `ldd` tells."""
    spec, ldd = find_spec(module), shutil.which("ldd")
    if not (spec and spec.origin):
        return False
    return not ldd or b"not found" not in subprocess.run([ldd, spec.origin], capture_output=True, check=False).stdout


@contextmanager
def naming_missing_libraries() -> Iterator[None]:
    try:
        yield
    except (ImportError, OSError) as error:
        if "cannot open shared object file" not in str(error):
            raise
        install = f"sudo apt-get install {DEBIAN_PACKAGES}"
        raise FaceFitError(f"A system library is missing ({error}). On Debian or Ubuntu, run:\n  {install}") from error

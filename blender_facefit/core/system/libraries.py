"""Faults of the installation, as opposed to those of the input. Needs the standard library alone."""

from __future__ import annotations

import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..values.errors import FaceFitError
from .atomic import replacing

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


def keep_uv_from_reinstalling_bpy() -> None:
    """bpy's wheels for Python 3.11 call themselves cp39 inside, so each `uv run` removes bpy and installs it again.

    That costs a second or two, and breaks any other run that is using it. This corrects the tag in uv's environment.
    """
    if "UV" not in os.environ:
        return
    tag = f"cp3{sys.version_info.minor}"
    for record in Path(sysconfig.get_path("platlib")).glob("bpy-*.dist-info/WHEEL"):
        text = record.read_text()
        if (corrected := re.sub(r"Tag: cp3\d+-cp3\d+", f"Tag: {tag}-{tag}", text)) != text:
            with suppress(OSError), replacing(record) as draft:  # a new file: the old one is linked to uv's cache
                draft.write_text(corrected)

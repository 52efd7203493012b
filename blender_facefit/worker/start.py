"""The child process's first script: `python start.py FOLDER LIBRARIES`. It needs the standard library alone."""

from __future__ import annotations

import hashlib
import importlib
import importlib.util
import os
import shutil
import sys
import tempfile
import threading
import time
import zipfile
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
STALE_S = 3600


def end_with_parent(folder: Path) -> None:
    """The parent holds the other end of stdin, which the system closes even when the parent is killed."""
    # On Windows a library that inspects stdin as it loads would hang behind a pending read, so read a copy.
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def watch() -> None:
        os.read(lifeline, 1)
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def suits_this_python(wheel: Path) -> bool:
    python, abi, _ = wheel.stem.split("-")[-3:]
    if abi == "abi3":
        return int(python.removeprefix("cp3")) <= sys.version_info.minor
    return abi in ("none", f"cp3{sys.version_info.minor}")


def unpack_wheels(source: Path, libraries: Path) -> Path:
    """A private copy of the extension's libraries, which no other add-on can replace. It is made once."""
    wheels = sorted(filter(suits_this_python, source.glob("*.whl")))
    target = libraries / hashlib.sha256(" ".join(wheel.name for wheel in wheels).encode()).hexdigest()[:8]
    if target.is_dir():
        return target
    for old in libraries.iterdir():  # an earlier release's copy, or one that was cancelled halfway
        if time.time() - old.stat().st_mtime > STALE_S:
            shutil.rmtree(old, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=libraries) as draft:
        for wheel in wheels:
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(Path(draft, "all"))
        if not target.is_dir():  # another Blender may have been quicker
            Path(draft, "all").rename(target)
    return target


def main(folder: str, libraries: str) -> None:
    end_with_parent(Path(folder))
    if libraries:
        sys.path.insert(0, str(unpack_wheels(PACKAGE / "wheels", Path(libraries))))
    # Blender names an extension's folder as it likes, so the package is loaded by its path.
    spec = importlib.util.spec_from_file_location("blender_facefit", PACKAGE / "__init__.py")
    assert spec and spec.loader
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    importlib.import_module("blender_facefit.worker.tasks").serve(Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The child process's first script: `python start.py FOLDER LIBRARIES`. It needs the standard library alone."""

from __future__ import annotations

import importlib
import importlib.util
import os
import shutil
import sys
import threading
from pathlib import Path
from types import ModuleType

PACKAGE = Path(__file__).resolve().parents[1]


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


def find_blenders_runtime() -> None:
    """Several libraries need Microsoft's C++ runtime, which Windows need not have. Blender brings it in `blender.crt`,
    where only blender.exe looks by itself. Its Python lies three folders further down, in `VERSION/python/bin`."""
    if sys.platform == "win32":
        for folder in Path(sys.executable).parents[3:4]:
            if (runtime := folder / "blender.crt").is_dir():
                os.add_dll_directory(str(runtime))


def main(folder: Path, libraries: str) -> None:
    end_with_parent(folder)
    find_blenders_runtime()
    # Blender names an extension's folder as it likes, so the package is loaded by its path.
    spec = importlib.util.spec_from_file_location("blender_facefit", PACKAGE / "__init__.py")
    assert spec and spec.loader
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    if libraries:
        try:
            sys.path.append(str(module("worker.libraries").unpacked(PACKAGE / "libraries", Path(libraries))))
        except module("core.values.errors").FaceFitError as error:
            (folder / "refusal").write_text(str(error), "utf-8")  # the mailbox needs the libraries
            sys.exit(1)
    module("worker.tasks").serve(folder)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)  # some libraries' threads would hold up an orderly end


def module(name: str) -> ModuleType:
    return importlib.import_module(f"blender_facefit.{name}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])

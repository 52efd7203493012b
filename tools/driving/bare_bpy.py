"""An extension zip in a Blender with no other library: the bpy module and a chosen numpy, alone in a folder."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

NUMPY_WITHOUT_BLAS = Path(__file__).parents[3] / "shared" / "blender" / "numpy-1.26.4-cp311-cp311-linux_x86_64.whl"
TIMEOUT_S = 1200
INSTALL = """
import os, sys, bpy
bpy.ops.extensions.package_install_files(filepath=sys.argv[1], repo="user_default", enable_on_install=True)
os._exit(0)
"""
JOB = """
import os, pathlib, sys, bpy, addon_utils
assert not bpy.app.online_access
addon_utils.enable("bl_ext.user_default.facefit", default_set=True)
from bl_ext.user_default.facefit import api
person = api.add_person()
api.add_photos(person, pathlib.Path(sys.argv[1]))
head = api.reconstruct(person)
api.export(person, pathlib.Path(sys.argv[2]))
print("keys", len(head.data.shape_keys.key_blocks), flush=True)
os._exit(0)  # bpy 4.2 crashes at exit after any glTF export, with or without FaceFit
"""


class BareBpy:
    def __init__(self, folder: Path, extension: Path, *requirements: str | Path) -> None:
        """`requirements` name a bpy and a numpy. The cache and the models folder are empty."""
        self._folder, self._python = folder, folder / "venv" / "bin" / "python"
        (folder / "BLENDER_USER_RESOURCES").mkdir(parents=True)
        self._run("uv", "venv", "--no-project", "--python", sys.executable, "venv")
        self.install(*requirements)
        self.python(INSTALL, extension.resolve())

    def install(self, *requirements: str | Path) -> None:
        self._run("uv", "pip", "install", "--python", self._python, *requirements)

    def job(self, photos: Path, glb: Path) -> str:
        """Add the photos, reconstruct and export, in a new process."""
        return self.python(JOB, photos.resolve(), glb.resolve())

    def python(self, program: str, *arguments: str | Path, flags: tuple[str, ...] = ()) -> str:
        return self._run(self._python, *flags, "-c", program, *arguments)

    def _run(self, *command: str | Path) -> str:
        own = {name: str(self._folder / name) for name in ("BLENDER_USER_RESOURCES", "FACEFIT_CACHE", "FACEFIT_MODELS")}
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | own
        done = subprocess.run(
            command, cwd=self._folder, env=variables, capture_output=True, text=True, timeout=TIMEOUT_S
        )
        if done.returncode:
            raise RuntimeError(f"{command[0]} ended with status {done.returncode}:\n{done.stdout}{done.stderr}")
        return done.stdout

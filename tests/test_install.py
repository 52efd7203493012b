"""The main job, installed each way that users install it. Run with `uv run pytest -m install`."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pytest

from blender_facefit.core.model.importers.source import read_vertices
from tools import real_blender
from tools.building.extension_libraries import library_archives

pytestmark = pytest.mark.install
ROOT = Path(__file__).parent.parent
FILES = {"head.obj", "head.glb", "head.blend", "texture.png", "preview.png", "report.json"}
OLDEST = ("bpy==4.2.*", "numpy==1.24.*")  # as Blender 4.2 comes
INSTALL_AND_RUN = """
import os, pathlib, sys, bpy
assert bpy.app.version[:2] == (4, 2) and not bpy.app.online_access
bpy.ops.extensions.package_install_files(filepath=sys.argv[1], repo="user_default", enable_on_install=True)
from bl_ext.user_default.facefit import api
person = api.add_person()
api.add_photos(person, pathlib.Path(sys.argv[2]))
head = api.reconstruct(person)
api.export(person, pathlib.Path("head.glb").absolute())
print("keys", len(head.data.shape_keys.key_blocks), flush=True)
os._exit(0)  # bpy 4.2 crashes at exit after any glTF export, with or without FaceFit
"""
IMPORT_THE_CORE = """
import importlib, pkgutil, pooch, tqdm, blender_facefit.core as core
for module in pkgutil.walk_packages(core.__path__, core.__name__ + "."):
    importlib.import_module(module.name)
"""


def run(folder, *command, **variables):
    outside = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV", "UV")}
    options = {"cwd": folder, "env": outside | variables, "capture_output": True, "text": True, "timeout": 1200}
    done = subprocess.run(list(map(str, command)), **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def environment(folder, python, *requirements):
    run(ROOT, "uv", "venv", "--no-project", "--seed", "--python", python, folder / "venv")
    run(folder, "venv/bin/pip", "install", "--no-compile", *requirements)
    return folder / "venv" / "bin"


def check_output(folder, result):
    """Other builds of numpy and of its BLAS round differently, and no more than that."""
    assert {path.name for path in folder.iterdir()} >= FILES
    assert all(photo["used"] for photo in json.loads((folder / "report.json").read_text())["photos"])
    distances = np.linalg.norm(read_vertices((folder / "head.obj").read_bytes()) - result.head.vertices, axis=1)
    assert distances.mean() < 0.0003


def check_command(scripts, folder, result):
    packages = json.loads(run(folder, scripts / "pip", "list", "--format", "json"))
    assert len([package for package in packages if package["name"].startswith("opencv")]) == 1
    run(folder, scripts / "facefit", "example", "--format", "fbx", "--format", "usdz")
    check_output(folder / "facefit-example", result)
    return next(package["version"] for package in packages if package["name"] == "bpy")


def test_the_wheel_on_the_oldest_bpy(result, tmp_path):
    run(ROOT, "uv", "build", "--wheel", "--out-dir", tmp_path)
    scripts = environment(tmp_path, sys.executable, *tmp_path.glob("*.whl"), *OLDEST)
    assert check_command(scripts, tmp_path, result).startswith("4.2.")


def test_a_git_url_on_the_newest_bpy(result, tmp_path):
    scripts = environment(tmp_path, "3.13", f"git+{ROOT.as_uri()}")
    assert tuple(map(int, check_command(scripts, tmp_path, result).split(".")[:2])) >= (5, 1)


def test_the_zip_in_a_real_blender_with_no_network_and_no_checkout(linux_zip, portraits, result, tmp_path):
    shutil.copytree(portraits[0].parent, tmp_path / "photos")
    real_blender.install(tmp_path, linux_zip)
    command = ["blender", "--background", "--command", "facefit", "reconstruct", "photos", "--out", "out"]
    done = real_blender.run(tmp_path, *command)
    assert done.returncode == 0, done.stdout
    check_output(tmp_path / "out", result)


def test_the_zip_on_the_oldest_bpy_with_no_other_library(linux_zip, portraits, tmp_path):
    python = environment(tmp_path, sys.executable, *OLDEST) / "python"
    empty = {name: str(tmp_path / name) for name in ("BLENDER_USER_RESOURCES", "FACEFIT_CACHE", "FACEFIT_MODELS")}
    (tmp_path / "BLENDER_USER_RESOURCES").mkdir()
    assert "keys 53" in run(tmp_path, python, "-c", INSTALL_AND_RUN, linux_zip, portraits[0].parent, **empty)
    assert (tmp_path / "head.glb").stat().st_size > 10**6
    # The zip's libraries are pruned, and have to serve the features that this job did not use as well.
    (libraries,) = (path.parent for path in tmp_path.glob("BLENDER_USER_RESOURCES/**/scipy.libs"))
    run(tmp_path, python, "-c", IMPORT_THE_CORE, PYTHONPATH=os.pathsep.join([str(libraries), str(ROOT)]))


def test_windows_finds_its_libraries_dlls():
    archives = library_archives("windows-x64", zipfile.ZIP_DEFLATED)
    names = [name for path in archives for name in zipfile.ZipFile(path).namelist()]
    assert any(name.startswith("libheif") and name.endswith(".dll") for name in names)
    assert not [name for name in names if name.split("/")[0].endswith(".data")]


def test_the_zip_is_this_release_for_one_platform(linux_zip):
    with zipfile.ZipFile(linux_zip) as archive:
        manifest = tomllib.loads(archive.read("blender_manifest.toml").decode())
    assert manifest["version"] == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert manifest["platforms"] == ["linux-x64"]
    assert linux_zip.stat().st_size < 200e6  # the most that Blender's extension platform takes

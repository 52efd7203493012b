"""The main job, installed each way that users install it. Run with `uv run pytest -m install`."""

import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pytest

from blender_facefit.core.fit.whole.modes import modes_of
from blender_facefit.core.model.importers.source import read_vertices
from blender_facefit.core.model.library import load_model
from blender_facefit.core.system import assets
from tools import real_blender
from tools.build.extension_libraries import PLATFORMS, library_archives, locked_wheels
from tools.driving.bare_bpy import NUMPY_WITHOUT_BLAS, BareBpy

pytestmark = pytest.mark.install
ROOT = Path(__file__).parents[2]
FILES = {"head.obj", "head.glb", "head.blend", "texture.png", "preview.png", "report.json"}
OLDEST = ("bpy==4.2.*", "numpy==1.24.*")  # as Blender 4.2 comes
IMPORT_THE_CORE = """
import importlib, pkgutil, sys
sys.path += sys.argv[1:]
import numpy, onnx, pooch, safetensors.numpy, tqdm, blender_facefit.core as core
for module in pkgutil.walk_packages(core.__path__, core.__name__ + "."):
    importlib.import_module(module.name)
print(numpy.show_config("dicts")["Build Dependencies"]["blas"]["name"])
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
    # Three near-frontal photos hold the ears, skull and neck more loosely than the face.
    outer = modes_of(load_model(result.settings.model)).freedom > 0
    assert distances[~outer].mean() < 0.0003 and distances[outer].mean() < 0.001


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
    blender = BareBpy(tmp_path, linux_zip, *OLDEST)
    assert "keys 53" in blender.job(portraits[0].parent, tmp_path / "head.glb")
    assert (tmp_path / "head.glb").stat().st_size > 10**6
    # The zip's libraries have to serve the features that this job did not use as well, with nothing of Blender's.
    (libraries,) = (path.parent for path in tmp_path.glob("BLENDER_USER_RESOURCES/**/scipy.libs"))
    assert "openblas" in blender.python(IMPORT_THE_CORE, libraries, ROOT, flags=("-I", "-S"))


@pytest.mark.skipif(not NUMPY_WITHOUT_BLAS.is_file(), reason=f"{NUMPY_WITHOUT_BLAS} is missing")
def test_the_zip_on_a_numpy_without_blas_as_blender_builds_it(linux_zip, portraits, tmp_path):
    blender = BareBpy(tmp_path, linux_zip, f"bpy=={importlib.metadata.version('bpy')}", NUMPY_WITHOUT_BLAS)
    assert '"name": "none"' in blender.python("import numpy, json; print(json.dumps(numpy.show_config('dicts')))")
    assert "keys 53" in blender.job(portraits[0].parent, tmp_path / "head.glb")
    assert (tmp_path / "head.glb").stat().st_size > 10**6


def test_uv_leaves_bpy_alone_once_it_is_installed():
    done = subprocess.run(
        ["uv", "sync", "--locked", "--inexact", "--dry-run"], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0 and "bpy" not in done.stderr, done.stderr


def test_windows_finds_its_libraries_dlls():
    names = [name for path in library_archives("windows-x64", 0) for name in names_in(path)]
    assert any(name.startswith("libheif") and name.endswith(".dll") for name in names)
    assert not [name for name in names if name.split("/")[0].endswith(".data")]
    assert max(map(len, names)) <= 120  # the extension's folder takes up to 140 of a path's 260 characters


def names_in(path):
    with tarfile.open(path) as archive:
        return archive.getnames()


def test_the_zip_carries_the_notices_of_all_that_it_holds(linux_zip):
    with zipfile.ZipFile(linux_zip) as archive:
        notice, names = archive.read("NOTICE.md").decode(), archive.namelist()
        assert "USC Institute for Creative Technologies" in archive.read("licences/ICT-FaceKit.txt").decode()
        assert tomllib.loads(archive.read("blender_manifest.toml").decode())["copyright"]
    assert "Lisa DeBruine and Benedict Jones" in notice and "CC BY 4.0" in notice
    carried = [net for net in assets.CATALOGUE if f"models/{net.name}" in names]
    others = {name for name in names if name.startswith("models/")} - {f"models/{net.name}" for net in carried}
    assert len(others) == 3 and all("makehuman" in name for name in others) and assets.ANNY.credit in notice
    assert all(f"| {net.title} | {net.credit} |" in notice for net in carried)
    for library in ("av", "numpy", "scipy", "opencv-python-headless", "mediapipe", "pillow_heif"):
        assert f"| licences/{library}/ |" in notice
    for pointer in re.findall(r"licences/[\w.-]*[\w/]", notice):
        assert any(name.startswith(pointer) for name in names), pointer


@pytest.mark.parametrize("platform", PLATFORMS)
def test_every_library_inside_pyav_has_its_notice(platform):
    (wheel,) = (wheel for wheel in locked_wheels(platform, (3, 11)) if wheel.name.startswith("wheels/av-"))
    with zipfile.ZipFile(assets.fetch(wheel)) as archive:
        inside = re.findall(r"(?m)^av(?:\.libs|/\.dylibs)/([\w+]+)", "\n".join(archive.namelist()))
    notice = (ROOT / "licences" / "FFmpeg-and-codecs.txt").read_text("utf-8")
    assert inside and not [name for name in inside if name not in notice]


def test_the_zip_is_this_release_for_one_platform(linux_zip):
    with zipfile.ZipFile(linux_zip) as archive:
        manifest = tomllib.loads(archive.read("blender_manifest.toml").decode())
    assert manifest["version"] == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert manifest["platforms"] == ["linux-x64"]
    assert linux_zip.stat().st_size <= 300e6

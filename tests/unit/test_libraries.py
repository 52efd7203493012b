"""The extension's libraries, from small archives in the zip's layout."""

import errno
import io
import os
import shutil
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from blender_facefit.core.values.errors import FaceFitError
from blender_facefit.worker import libraries, process

PYTHON = "{}.{}".format(*sys.version_info)


def pack(folder, *names):
    folder.mkdir(exist_ok=True)
    for name in names:
        with tarfile.open(folder / f"{name}-abc.txz", "w:xz") as archive:
            archive.addfile(tarfile.TarInfo(f"library/{name}.txt"), io.BytesIO())
    return folder


@pytest.fixture
def archives(tmp_path):
    return pack(tmp_path / "archives", "shared", "3.11", "3.13")


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


def test_they_are_unpacked_once_even_where_an_antivirus_blocks_every_rename(archives, home, monkeypatch):
    def blocked(*paths, **options):
        raise PermissionError(errno.EACCES, "Access is denied")

    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, blocked)
    folder = libraries.unpacked(archives, home)
    assert {path.stem for path in (folder / "library").iterdir()} == {"shared", PYTHON}
    assert [libraries.unpacked(archives, home)] == [folder] == list(home.iterdir())


def test_a_copy_that_was_cancelled_halfway_is_never_used_and_goes_later(archives, home):
    half = libraries.unpacked(archives, home)
    (half / libraries.WHOLE).unlink()
    whole = libraries.unpacked(archives, home)
    assert whole != half and half.exists()  # for now it may be another Blender's, at work
    for folder in (half, whole):
        os.utime(folder, (0, 0))
    assert [libraries.unpacked(archives, home)] == [whole] == list(home.iterdir())


def test_a_full_disk_names_the_folder_and_leaves_nothing(archives, home, monkeypatch):
    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tarfile.TarFile, "makefile", full)
    with pytest.raises(FaceFitError, match=f"{home}: No space left"):
        libraries.unpacked(archives, home)
    assert not list(home.iterdir())


@pytest.mark.parametrize("minor", [12, 14])
def test_another_python_is_named_as_the_cause(minor, archives, home, monkeypatch):
    monkeypatch.setattr(libraries, "sys", SimpleNamespace(version_info=(3, minor, 0), platform="linux"))
    with pytest.raises(
        FaceFitError, match=f"Python 3.{minor}, .* Python 3.11 and 3.13. Use a Blender from blender.org"
    ):
        libraries.unpacked(archives, home)


def test_macos_13_is_named_as_the_cause(archives, home, monkeypatch):
    monkeypatch.setattr(libraries, "sys", SimpleNamespace(version_info=sys.version_info, platform="darwin"))
    monkeypatch.setattr(os, "uname", lambda: SimpleNamespace(release="22.6.0"))
    with pytest.raises(FaceFitError, match="macOS 14 or later"):
        libraries.unpacked(archives, home)


@pytest.mark.parametrize(
    ("python", "cause"), [("3.9", f"^This Blender runs on Python {PYTHON},"), (PYTHON, "No module named 'numpy'")]
)
def test_the_child_reports_its_refusal_and_never_falls_back_on_blenders_numpy(
    python, cause, home, tmp_path, monkeypatch
):
    package = tmp_path / "facefit"
    shutil.copytree(Path(process.__file__).parents[1], package, ignore=shutil.ignore_patterns("data", "__pycache__"))
    pack(package / "libraries", "shared", python)
    monkeypatch.setattr(process, "__file__", str(package / "worker" / "process.py"))
    child = process.Child("prepare_model", {"model": "makehuman"}, libraries=home)
    with pytest.raises(FaceFitError, match=cause):
        list(child.wait())
    child.close()

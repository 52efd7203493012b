"""What Windows and macOS do differently, acted out on any system."""

import errno
import io
import os
import re
import stat
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from blender_facefit.blender.export import sidecars
from blender_facefit.core.export import staging
from blender_facefit.core.system import assets, atomic, quiet
from blender_facefit.core.values.errors import FaceFitError
from blender_facefit.worker import start
from blender_facefit.worker.mailbox import Mailbox
from tools.build import openssl
from tools.build.extension_libraries import PLATFORMS, ROOT, locked_wheels


def refuse(*arguments, **options):
    raise PermissionError(errno.EACCES, "The process cannot access the file because it is being used by another")


def test_mail_arrives_once_though_no_file_can_be_renamed_or_removed(tmp_path, monkeypatch):
    for name in ("rename", "replace", "unlink"):
        monkeypatch.setattr(os, name, refuse)
    sender, reader = Mailbox(tmp_path, "out"), Mailbox(tmp_path, "out")
    for number in range(2):
        sender.send("progress", number)
    assert list(reader.receive()) == [("progress", 0), ("progress", 1)] and not reader.has_mail()


def test_mail_is_not_seen_before_its_file_is_closed(tmp_path, monkeypatch):
    reader, write, early = Mailbox(tmp_path, "out"), Path.write_bytes, []
    monkeypatch.setattr(Path, "write_bytes", lambda *arguments: (write(*arguments), early.append(reader.has_mail())))
    Mailbox(tmp_path, "out").send("done")
    assert early == [False] and list(reader.receive()) == [("done",)] and not list(tmp_path.iterdir())


def test_a_move_waits_for_a_virus_scanner_but_not_for_ever(tmp_path, monkeypatch):
    attempts = iter([refuse, refuse, os.replace, refuse, refuse, refuse])
    monkeypatch.setattr(os, "replace", lambda *paths: next(attempts)(*paths))
    monkeypatch.setattr(atomic, "MOVE_WAITS_S", (0, 0))
    with atomic.replacing(tmp_path / "file") as draft:
        draft.write_text("first")
    with pytest.raises(PermissionError), atomic.replacing(tmp_path / "file") as draft:
        draft.write_text("second")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["first"]


def test_a_scratch_folder_is_no_more_private_than_any_other(tmp_path):
    """On Windows, Python turns the mode 0o700 into permissions that the folder's files inherit and keep."""
    (tmp_path / "usual").mkdir()
    with atomic.scratch_folder(tmp_path) as scratch:
        assert stat.S_IMODE(scratch.stat().st_mode) == stat.S_IMODE((tmp_path / "usual").stat().st_mode)
    assert not scratch.exists()


def test_the_worker_finds_the_cpp_runtime_that_blender_brings(tmp_path, monkeypatch):
    (tmp_path / "blender.crt").mkdir()
    added = []
    monkeypatch.setattr(os, "add_dll_directory", added.append, raising=False)
    for python in (tmp_path / "4.5/python/bin/python.exe", "/python.exe", tmp_path / "venv/python.exe"):
        monkeypatch.setattr(start, "sys", SimpleNamespace(platform="win32", executable=python))
        start.find_blenders_runtime()
    assert added == [str(tmp_path / "blender.crt")]


def test_on_windows_only_a_lock_that_is_still_open_keeps_a_run_out(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "sys", SimpleNamespace(platform="win32"))
    (tmp_path / staging.LOCK).touch()  # as after a power cut
    with staging.claimed(tmp_path), monkeypatch.context() as windows:
        windows.setattr(os, "unlink", refuse)
        with pytest.raises(FaceFitError, match="Another FaceFit run"), staging.claimed(tmp_path):
            pass
    assert not list(tmp_path.iterdir())


def test_a_network_share_without_locks_can_be_written_to(tmp_path, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    monkeypatch.setattr("fcntl.flock", unsupported)
    with staging.claimed(tmp_path / "out"):
        assert (tmp_path / "out").is_dir()


def test_a_folder_that_only_seems_writable_is_a_clear_error(tmp_path, monkeypatch):
    """On Windows `os.access` calls every folder writable."""
    monkeypatch.setattr(os, "mkdir", refuse)
    with pytest.raises(FaceFitError, match="Could not write to"), staging.claimed(tmp_path / "out"):
        pass


def test_nothing_is_printed_to_a_windows_console_while_it_is_silenced(monkeypatch):
    console = SimpleNamespace(write=refuse, flush=lambda: None)
    monkeypatch.setattr(sys, "stdout", console)
    with quiet.silenced(quiet.STDOUT):
        print("FBX export starting")
    assert sys.stdout is console


def test_an_export_replaces_its_own_file_under_another_case_and_leaves_the_finders_out(tmp_path):
    source, folder = tmp_path / "source", tmp_path / "folder"
    source.mkdir()
    (source / "Head.png").write_text("first")
    sidecars.move_in(source, folder)
    (folder / "Head.png").rename(folder / "head.png")  # as a disk that ignores case would show it
    for name in ("head.png", "._head.png"):
        (source / name).write_text("second")
    sidecars.move_in(source, folder)
    assert (folder / "head.png").read_text() == "second" and not (folder / "._head.png").exists()


@pytest.mark.install
def test_the_linux_zip_has_no_openssl_1_1_and_its_opencv_still_loads(linux_zip, tmp_path):
    with zipfile.ZipFile(linux_zip) as extension:
        (name,) = (name for name in extension.namelist() if name.startswith("libraries/shared"))
        with tarfile.open(fileobj=io.BytesIO(extension.read(name)), mode="r|xz") as archive:
            for member in archive:
                assert not re.search(r"lib(ssl|crypto)", member.name)
                if member.name.startswith(("cv2/", "opencv_python_headless.libs/")):
                    archive.extract(member, tmp_path)
    script = "import cv2; print(cv2.__file__, open('/proc/self/maps').read())"
    loaded = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert loaded.stdout.startswith(str(tmp_path)) and not openssl.IS_LIBRARY.search(loaded.stdout)


@pytest.mark.install
@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_notice_names_the_source_of_the_codecs_in_each_wheel(platform):
    notice = (ROOT / "licences" / "FFmpeg-and-codecs.txt").read_text("utf-8")
    locked = {each["name"]: each["version"] for each in tomllib.loads((ROOT / "uv.lock").read_text())["package"]}
    assert all(f"\n{name} {locked[name]}" in notice for name in ("av", "pillow-heif", "opencv-python-headless"))
    releases = set()
    for wheel in locked_wheels(platform, (3, 11)):
        with zipfile.ZipFile(assets.fetch(wheel)) as archive:
            for name in archive.namelist():
                if re.search(r"avutil[-.]\d|libavutil-", name):
                    releases |= {
                        b"ffmpeg-%s.tar" % each
                        for each in re.findall(rb"FFmpeg version (\d[\d.]*)", archive.read(name))
                    }
                elif "libx265" in name:
                    releases |= {
                        b"x265_%s.tar" % each for each in re.findall(rb"(\d\.\d)\+\d+-\w{7}\0", archive.read(name))
                    }
    assert len(releases) >= 2 and not [release for release in releases if release.decode() not in notice]

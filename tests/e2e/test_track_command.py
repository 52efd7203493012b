"""`facefit track` loses nothing that is in its folder, and passes on none of this computer's paths."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import acted
import bpy
import pytest
import zstandard

from blender_facefit import api
from blender_facefit.blender import project
from blender_facefit.cli.program import main
from blender_facefit.core import pipeline
from blender_facefit.core.system import assets


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def made(portraits, result, acting, tmp_path_factory):
    """A folder with the photos, a short clip, and the head that `reconstruct` wrote to `art`."""
    folder = tmp_path_factory.mktemp("client-secret")
    shutil.copytree(portraits[0].parent, folder / "photos")
    acted.save(folder / "clip.mp4", acting[:4], with_sound=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "reconstruct", lambda photos, *_, **__: replace(result, photos=tuple(photos)))
        assert main(["reconstruct", str(folder / "photos"), "--out", str(folder / "art"), "--density=low"]) == 0
    return folder


@pytest.fixture
def job(made, tmp_path, monkeypatch, add_on):
    """A copy of that, as the working folder."""
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "client-secret"))
    return Path.cwd()


def track(*options):
    return main(["track", str(Path("clip.mp4").absolute()), "--quiet", *map(str, options)])


def test_no_kind_of_result_replaces_another_unasked(job, capsys):
    before = contents(job / "art")
    assert track("--out", "art") == 1 and "holds a head" in capsys.readouterr().err
    shutil.copytree("art", "other")
    assert track("--out", "art", "--head", "other/head.blend") == 1 and contents(job / "art") == before
    assert track("--out", "art", "--head", "art/head.blend") == 0
    animated = contents(job / "art")
    assert animated.keys() == before.keys() | {"take.csv", "preview.mp4"}
    assert main(["reconstruct", "photos", "--out", "art"]) == 1 and "with a take" in capsys.readouterr().err
    assert track("--out", "art") == 1 and contents(job / "art") == animated
    assert (
        main(["reconstruct", "photos/obama3.jpg", "--out", "art", "--shape-only", "--method=merge", "--overwrite"]) == 0
    )
    removed = capsys.readouterr().err.partition("Removed:")[2].partition("Wrote:")[0].split()
    assert {Path(path).name for path in removed} == animated.keys() - contents(job / "art").keys() > {"take.csv"}


@pytest.mark.parametrize("name", ["head.blend", "mine.blend"])
def test_a_painted_texture_that_the_blend_uses_is_never_removed(job, name):
    bpy.ops.wm.open_mainfile(filepath=str(job / "art" / "head.blend"))
    image = api.people()[0].colour
    image.unpack(method="REMOVE")
    image.filepath, image.pixels[:4] = "//texture.png", (1, 0, 1, 1)
    image.save()
    bpy.ops.wm.save_as_mainfile(filepath=str(job / "art" / name))
    painted = (job / "art" / "texture.png").read_bytes()
    assert track("--head", f"art/{name}", "--out", "art", "--overwrite") == 0
    bpy.ops.wm.open_mainfile(filepath=str(job / "art" / "head.blend"))
    assert (job / "art" / "texture.png").read_bytes() == painted and api.people()[0].colour.pixels[:3] == (1, 0, 1)


def test_a_run_does_not_write_over_its_own_input(job, capsys):
    shutil.copy("clip.mp4", "art/preview.mp4")
    assert main(["track", "art/preview.mp4", "--head", "art/head.blend", "--out", "art", "--overwrite"]) == 1
    assert "needs" in capsys.readouterr().err and Path("art/preview.mp4").read_bytes() == Path("clip.mp4").read_bytes()


@pytest.mark.parametrize("far", [False, True])
def test_a_take_names_its_files_from_its_own_folder_and_no_folder_above(job, tmp_path, monkeypatch, far):
    bpy.ops.wm.open_mainfile(filepath=str(job / "art" / "head.blend"))
    bpy.data.images.load(str(job / "art" / "normal.png")).use_fake_user = True
    bpy.ops.wm.save_as_mainfile(filepath=str(job / "art" / "mine.blend"))  # which stores absolute paths
    monkeypatch.setenv("FACEFIT_CACHE", str(assets.cache_folder()))
    monkeypatch.setattr(Path, "home", lambda: job)
    out = tmp_path / "delivery" if far else job / "takes" / "one"
    assert track("--head", job / "art" / "mine.blend", "--out", out) == 0
    files = contents(out)
    files["head.blend"] = (
        zstandard.ZstdDecompressor().stream_reader(files["head.blend"], read_across_frames=True).read()
    )
    for secret in ("client-secret", tmp_path.name, tmp_path.parent.name):
        assert [name for name, content in files.items() if secret.encode() in content] == [], secret
    bpy.ops.wm.open_mainfile(filepath=str(out / "head.blend"))
    photo, (sound,), image = api.people()[0].photos[0], bpy.data.sounds, bpy.data.images["normal.png"]
    up = "" if far else "../../"
    assert json.loads(files["report.json"])["take"]["path"] == f"{up}clip.mp4" and sound.filepath == f"//{up}clip.mp4"
    assert photo.path == photo.beside == ("//obama.jpg" if far else "//../../photos/obama.jpg")
    assert project.is_missing(photo) == far == bool(image.packed_file) and image.size[0] == 1024

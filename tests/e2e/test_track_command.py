"""`facefit track` loses nothing that is in its folder, and passes on none of this computer's paths."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import acted
import av
import bpy
import numpy as np
import pytest
import zstandard

from blender_facefit import api
from blender_facefit.blender import project
from blender_facefit.blender.animation.take_state import video_camera
from blender_facefit.cli.program import main
from blender_facefit.core import pipeline
from blender_facefit.core.system import assets
from blender_facefit.core.track.live_link import read_take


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


def test_the_command_tracks_with_a_given_head(blend, clip, tmp_path, add_on):
    out, before = tmp_path / "out", blend.read_bytes()
    video = shutil.copy(clip, tmp_path)
    assert main(["track", video, "--head", str(blend), "--out", str(out), "--quiet"]) == 0
    assert blend.read_bytes() == before
    assert {path.name for path in out.iterdir()} == {"head.blend", "head.glb", "take.csv", "preview.mp4", "report.json"}
    assert json.loads((out / "report.json").read_text())["take"]["frames"] == acted.FRAMES
    take = read_take(out / "take.csv")
    assert len(take.times) == acted.FRAMES and take.weights[acted.BLINK, 0] > 0.8
    with av.open(str(out / "preview.mp4")) as film:
        assert film.streams.audio
        person, head = np.hsplit(next(film.decode(video=0)).to_ndarray(format="gray").astype(float), 2)
        assert film.streams.video[0].frames == acted.FRAMES
    assert np.abs(person - head)[100:300, 130:270].mean() < 12

    bpy.ops.wm.open_mainfile(filepath=str(out / "head.blend"))
    scene, head = bpy.context.scene, api.people()[0].head
    assert (scene.render.fps, scene.frame_end, scene.camera) == (acted.RATE, acted.FRAMES, video_camera(head))
    assert scene.camera.data.background_images[0].image.filepath == "//../clip.mp4"
    assert not any(map(api.project.is_missing, api.people()[0].photos))
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.context.scene.render.fps = acted.RATE
    bpy.ops.import_scene.gltf(filepath=str(out / "head.glb"))
    keyed = [thing for thing in bpy.data.objects if getattr(thing.data, "shape_keys", None)]
    head = max(keyed, key=lambda thing: len(thing.data.shape_keys.key_blocks))
    blink = head.data.shape_keys.key_blocks["eyeBlinkLeft"]
    assert max(bpy.context.scene.frame_set(acted.BLINK + late) or blink.value for late in (0, 1)) > 0.8


def test_the_command_makes_the_head_too_and_tracks_again_in_its_folder(acting, tmp_path, add_on):
    video, out = str(acted.save(tmp_path / "short.mp4", acting[20:40])), tmp_path / "out"
    assert main(["track", video, "--out", str(out), "--quiet", "--texture-size", "1024", "--hair", "painted"]) == 0
    names = {path.name for path in out.iterdir()}
    assert {"head.obj", "texture.png", "head.blend", "head.glb", "take.csv", "preview.mp4"} <= names
    assert main(["track", video, "--out", str(out), "--quiet", "--head", str(out / "head.blend")]) == 0
    assert {path.name for path in out.iterdir()} == names
    assert json.loads((out / "report.json").read_text())["photos"][0]["used"]


def test_the_command_names_a_wrong_head(clip, tmp_path, capsys, add_on):
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "empty.blend"))
    for head, cause in ((tmp_path / "empty.blend", "holds no FaceFit head"), (clip, "Cannot open clip.mp4")):
        assert main(["track", str(clip), "--head", str(head), "--out", str(tmp_path / "out")]) == 1
        assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()

"""The command as users call it, and its promises about the output folder."""

import errno
import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from blender_facefit.cli import console
from blender_facefit.cli.program import main
from blender_facefit.core import pipeline
from blender_facefit.core.geometry.camera import Camera
from blender_facefit.core.model.importers.source import read_vertices
from blender_facefit.core.photos.sources import gather
from blender_facefit.core.system import assets, libraries
from blender_facefit.core.values.errors import FaceFitError

COMMAND = [sys.executable, "-m", "blender_facefit"]
VERSION_1 = Path(__file__).parents[1] / "saved" / "version_1"
OWNER = "Private Owner 51.5N"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def unpacked(folder):
    import zstandard

    files = contents(folder)
    blend = zstandard.ZstdDecompressor().stream_reader(files["head.blend"], read_across_frames=True).read()
    return files | {"head.blend": blend}


def vertices(folder):
    return read_vertices((folder / "head.obj").read_bytes())


@pytest.fixture(scope="module")
def made(portraits, stranger, tmp_path_factory):
    """A whole run on a folder as people have them. Gives the photos' folder, the output folder and the process."""
    photos = tmp_path_factory.mktemp("private-folder") / "Мои фото 写真"
    photos.mkdir()
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = OWNER
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSMapDatum: OWNER}
    exif[ExifTags.Base.Orientation] = 6
    images = [Image.open(path) for path in portraits]
    images[0].transpose(Image.Transpose.ROTATE_90).save(photos / "1.PNG", exif=exif, compress_level=1)
    images[1].transpose(Image.Transpose.ROTATE_270).save(photos / "2 sideways.tif")
    for name, source in {"3.JPG": portraits[2], "4 copy.jpg": portraits[2], "5.jpg": stranger}.items():
        shutil.copy(source, photos / name)
    for name in ("6 broken.jpg", ".DS_Store", "._3.JPG", "3.xmp"):
        (photos / name).write_bytes(b"rubbish")
    out = photos.with_name("out")
    call = [*COMMAND, "reconstruct", photos, "--out", out, "--texture-size", "1024", "--format", "fbx"]
    home = photos.with_name("private-owner")
    home.mkdir()
    variables = os.environ | {"HOME": str(home), "FACEFIT_CACHE": str(assets.cache_folder())}
    done = subprocess.run(call, capture_output=True, text=True, timeout=600, env=variables)
    assert done.returncode == 0, done.stderr
    return photos, out, done


@pytest.fixture
def again(made, result, portraits, tmp_path, monkeypatch):
    """Runs the command into a copy of that output folder, with a result that is made already."""
    shutil.copytree(made[1], tmp_path, dirs_exist_ok=True)
    shape = replace(result, textures=None, draw_preview=None)
    monkeypatch.setattr(pipeline, "reconstruct", lambda *_, preview, **options: result if preview else shape)

    def blender(name, delivery=None, folder=None, formats=(), home=None):
        for kind in formats:
            (folder / f"head.{kind}").write_text("new")
        return []

    def run(*options, blender=blender):
        return main(["reconstruct", str(portraits[0]), "--out", str(tmp_path), *options], blender)

    return run


def test_every_file_is_written_and_named(made):
    _, out, done = made
    for name in ("head.obj", "head.glb", "head.blend", "texture.png", "preview.png", "report.json"):
        assert (out / name).stat().st_size > 1000
        assert str(out / name) in done.stderr
    assert done.stdout == ""


def test_the_report_says_what_ran_and_why_photos_were_left_out(made):
    report = json.loads((made[1] / "report.json").read_text())
    assert (report["version"], report["model"]) == (1, "makehuman")
    assert report["landmarker"] and report["timings"]["fit"] > 0
    assert [photo["used"] for photo in report["photos"]] == [True] * 3 + [False] * 3
    for photo, cause in zip(report["photos"][3:], ["same picture as 3.JPG", "someone else", "not a readable"]):
        assert cause in photo["reason"]
        assert photo["reason"] in made[2].stderr
    assert sum(photo["weights"]["nose"] for photo in report["photos"]) == pytest.approx(1, abs=1e-4)


def test_each_fitted_photo_is_graded_in_the_report_and_on_the_terminal(made):
    report = json.loads((made[1] / "report.json").read_text())
    for photo in report["photos"][:3]:
        line = next(line for line in made[2].stderr.splitlines() if photo["path"] in line)
        assert photo["grade"] in ("good", "fair")
        assert line.startswith(f"{photo['grade'].title()}, {photo['quality']['normal']['face']:.1f} degrees")
        assert line.endswith(photo["grade_reason"])
    assert [photo["grade"] for photo in report["photos"][3:]] == [None] * 3
    assert [photo["hidden"] for photo in report["photos"][:3]] == [[], ["thing"], []]  # a microphone
    assert (report["filled_in"], report["texture_photo"]) == ([], None)


def test_the_best_photo_gives_the_texture_and_the_report_names_the_glasses(shared, tmp_path, capsys):
    large, small, out = shared / "photos/wild/glasses/0.jpg", tmp_path / "small.png", tmp_path / "out"
    ImageOps.contain(Image.open(large), (200, 200)).rotate(8).save(small)
    options = ["--out", str(out), "--method=merge", "--texture-size=1024", "--texture-photo", "best"]
    assert main(["reconstruct", str(small), str(large), *options], lambda *_: []) == 0
    report = json.loads((out / "report.json").read_text())
    assert report["photos"][0]["grade_reason"] == "the face is small"
    assert report["texture_photo"] == 1 and f"best-rated photo, {large}" in capsys.readouterr().err
    assert "glasses" in report["photos"][1]["hidden"] and "skin behind glasses" in report["filled_in"]


def test_the_untidy_folder_gives_the_same_head_as_the_clean_files(made, result):
    assert np.linalg.norm(vertices(made[1]) - result.head.vertices, axis=1).max() < 0.0003


def test_a_sideways_photo_gets_a_camera_for_its_stored_pixels(made, result):
    photo, upright = json.loads((made[1] / "report.json").read_text())["photos"][1], result.head.poses[1].camera
    stored = Camera(*(np.array(photo["camera"][key]) for key in ("rotation", "translation", "focal_px", "principal")))
    across, down = upright.project(result.head.vertices[::500]).T
    assert stored.project(result.head.vertices[::500]) == pytest.approx(np.c_[photo["size"][0] - down, across], abs=0.5)


def test_no_exif_data_reaches_the_output(made):
    files = unpacked(made[1])
    assert OWNER.encode() in (made[0] / "1.PNG").read_bytes()
    assert b"JFIF" in files["head.blend"]
    assert [name for name, content in files.items() if OWNER.encode() in content] == []


def test_the_same_input_gives_the_same_head(portraits, tmp_path):
    for name in "ab":
        assert main(["reconstruct", *map(str, portraits[:2]), "--out", str(tmp_path / name), "--shape-only"]) == 0
    assert sorted(contents(tmp_path / "a")) == ["hair.obj", "head.obj", "report.json"]
    assert np.array_equal(vertices(tmp_path / "a"), vertices(tmp_path / "b"))


def test_a_second_run_replaces_only_its_own_files(again, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert again() == 0
    assert [(tmp_path / name).read_text() for name in ("head.blend", "notes.txt")] == ["new", "mine"]


def test_a_changed_file_is_replaced_only_when_asked(again, tmp_path, capsys):
    (tmp_path / "head.blend").write_text("sculpted")
    before = contents(tmp_path)
    assert again() == 1
    assert "head.blend" in capsys.readouterr().err
    assert contents(tmp_path) == before
    assert again("--overwrite") == 0
    assert (tmp_path / "head.blend").read_text() == "new"


@pytest.mark.parametrize("writer", ["head.obj", "head.blend", "head.glb"])
def test_a_full_disk_is_named_and_changes_nothing(again, tmp_path, monkeypatch, capsys, writer):
    from blender_facefit.blender.export import exporters, requests
    from blender_facefit.core.export import folder

    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device", str(arguments[-1]))

    before = contents(tmp_path)
    if writer == "head.obj":
        monkeypatch.setattr(folder, "write_files", full)
    elif writer == "head.glb":
        monkeypatch.setitem(exporters.EXPORTERS, ".glb", full)
    assert again(blender=full if writer == "head.blend" else requests.answer) == 1
    message = capsys.readouterr().err.splitlines()[-1]
    assert "No space left" in message and str(tmp_path) in message and ".facefit" not in message
    assert contents(tmp_path) == before


def test_a_shape_alone_leaves_nothing_of_the_earlier_head(again, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert again("--shape-only") == 0
    assert sorted(contents(tmp_path)) == ["hair.obj", "head.obj", "notes.txt", "report.json"]


def test_the_hair_lies_beside_the_head_until_a_run_without_it(again, result, tmp_path, monkeypatch):
    assert again() == 0
    assert read_vertices((tmp_path / "hair.obj").read_bytes()) == pytest.approx(result.head.hair.vertices, abs=1e-6)
    assert (
        "mtllib hair.mtl" in (tmp_path / "hair.obj").read_text()
        and "map_d hair.png" in (tmp_path / "hair.mtl").read_text()
    )
    assert np.array_equal(Image.open(tmp_path / "hair.png"), result.textures.hair)
    asked, bald = [], replace(result, head=replace(result.head, hair=None))
    monkeypatch.setattr(pipeline, "reconstruct", lambda photos, settings, **options: asked.append(settings) or bald)
    assert again("--hair", "painted") == 0
    assert asked[0].hair == "painted" and not list(tmp_path.glob("hair.*"))


def test_colours_are_given_in_srgb(again, result, monkeypatch, capsys):
    asked = []
    monkeypatch.setattr(pipeline, "reconstruct", lambda photos, settings, **options: asked.append(settings) or result)
    assert again("--iris-colour", "#00FF80", "--hair-colour", "ff0000") == 0
    assert [*asked[0].texture.iris_colour, *asked[0].texture.hair_colour] == pytest.approx(
        [0, 1, 0.216, 1, 0, 0], abs=1e-3
    )
    assert again("--iris-colour", "blue") == 2 and "hexadecimal" in capsys.readouterr().err


def test_a_shape_alone_does_not_remove_a_changed_file(again, tmp_path, capsys):
    (tmp_path / "head.blend").write_text("sculpted")
    before = contents(tmp_path)
    assert again("--shape-only") == 1
    assert "head.blend" in capsys.readouterr().err and contents(tmp_path) == before


def test_a_second_run_on_a_folder_in_use_is_refused(again, portraits, tmp_path):
    second = []

    def meanwhile(name, *_):
        if name == "load":
            return None
        call = [*COMMAND, "reconstruct", portraits[0], "--out", tmp_path, "--shape-only", "--overwrite"]
        second.append(subprocess.run(call, capture_output=True, text=True))
        return []

    assert again(blender=meanwhile) == 0
    assert second[0].returncode == 1 and "Another FaceFit run" in second[0].stderr
    assert again() == 0


def test_ctrl_c_inside_an_exporter_stops_quietly(again, tmp_path, monkeypatch, capfd):
    from io_scene_gltf2.blender.exp import export

    from blender_facefit.blender.export import requests

    def interrupted(*arguments, save=export.save):
        signal.raise_signal(signal.SIGINT)
        return save(*arguments)

    before = contents(tmp_path)
    monkeypatch.setattr(export, "save", interrupted)
    assert again(blender=requests.answer) == 130
    assert "Traceback" not in "".join(capfd.readouterr()) and contents(tmp_path) == before


def test_the_report_still_has_all_that_version_1_had(made):
    def layout(value):
        if isinstance(value, dict):
            return {(key, *rest) for key, entry in value.items() for rest in layout(entry)}
        if isinstance(value, list):
            return {("list", *rest) for first in value[:1] for rest in layout(first)}
        return {(type(value),)}

    old, new = (json.loads((folder / "report.json").read_text()) for folder in (VERSION_1, made[1]))
    assert old["version"] == new["version"] == 1 and old.keys() <= new.keys()
    for report in (old, new):
        del report["advice"], report["matcher"]  # the one may be empty, and the other null
        report["timings"] = sum(report["timings"].values())  # whatever the stages are called
        report["photos"][0]["ranks"] = dict.fromkeys(report["photos"][0]["ranks"])
    assert layout(old) <= layout(new)


def test_a_folder_that_version_1_wrote_is_taken_over(again, tmp_path):
    report = json.loads((VERSION_1 / "report.json").read_text())
    sums = json.loads((tmp_path / "report.json").read_text())["files"]
    report["files"], report["earlier_files"] = {"head.obj": sums.pop("head.obj")}, sums
    (tmp_path / "report.json").write_text(json.dumps(report))
    assert again("--shape-only") == 0
    assert sorted(contents(tmp_path)) == ["hair.obj", "head.obj", "report.json"]


def test_only_the_report_names_the_folders_or_the_photos_that_were_left_out(made):
    files = unpacked(made[1])
    del files["report.json"]
    for secret in (
        str(made[1].parent),
        made[1].parent.name,
        "private-owner",
        ".facefit-",
        "5.jpg",
        "4 copy",
        "6 broken",
    ):
        assert [name for name, content in files.items() if secret.encode() in content] == [], secret
    assert files["head.blend"].count(b"JFIF\0") == 3


def test_the_blend_finds_its_photos_after_moving_with_them(made, tmp_path):
    import bpy

    from blender_facefit import api
    from blender_facefit.blender import events, project

    shutil.copytree(made[1].parent, tmp_path / "moved")
    events.register()
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "moved" / "out" / "head.blend"))
    found = [project.photo_path(photo) for photo in api.people()[0].photos]
    assert found == [tmp_path / "moved" / made[0].name / name for name in ("1.PNG", "2 sideways.tif", "3.JPG")]


def test_earlier_output_is_not_taken_for_photos(made, portraits, tmp_path):
    shutil.copytree(made[1], tmp_path, dirs_exist_ok=True)
    shutil.copy(portraits[0], tmp_path)
    assert [photo.path.name for photo in gather([tmp_path])] == [portraits[0].name]


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize(
    ("moment", "kill"), [("Fitting", "SIGKILL"), ("Writing", "SIGTERM"), ("head.blend", "SIGKILL")]
)
def test_a_kill_leaves_nothing(moment, kill, portraits, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    call = [*COMMAND, "reconstruct", portraits[1], "--out", tmp_path / "out", "--method=merge", "--texture-size=1024"]
    with subprocess.Popen(call, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        if moment == "head.blend":
            while not any(moment in names for _, _, names in os.walk(tmp_path)):
                assert process.poll() is None
                time.sleep(0.02)
        else:
            next(line for line in process.stderr if moment in line)
        os.killpg(process.pid, signal.Signals[kill])
        assert "Traceback" not in process.stderr.read()
    assert process.returncode
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_with_no_usable_photo_nothing_is_written(tmp_path, capsys):
    Image.new("RGB", (300, 300)).save(tmp_path / "wall.png")
    assert main(["reconstruct", str(tmp_path), "--out", str(tmp_path / "out"), "--shape-only"]) == 1
    assert "wall.png: no face found" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--method", "best"], "invalid choice"),
        (["--model", "nobody"], "no model 'nobody'"),
        (["--eye-distance", "6.3"], "from 30 to 90"),
        (["--face", "other.jpg", "1", "2"], "none of the photos"),
        (["--face", "obama.jpg", "left", "top"], "two numbers"),
        (["--format", "fbx"], "cannot go with"),
    ],
)
def test_a_wrong_call_ends_with_2(options, cause, portraits, tmp_path, capsys):
    assert main(["reconstruct", str(portraits[0]), "--out", str(tmp_path), "--shape-only", *options]) == 2
    assert cause in capsys.readouterr().err


def test_a_missing_system_library_comes_with_the_line_that_installs_it():
    with pytest.raises(FaceFitError, match=r"apt-get install .*libgles2"), libraries.naming_missing_libraries():
        raise OSError("libGLESv2.so.2: cannot open shared object file: No such file or directory")


def test_progress_goes_on_while_blender_writes(monkeypatch):
    monkeypatch.setattr(console, "LINE_S", 0.001)
    lines = queue.Queue()
    with console.counting_seconds(lines.put, "Writing"):
        assert any(lines.get(timeout=60).startswith("Writing: ") for _ in range(2))


def test_a_compiled_module_is_known_to_load_without_loading_it():
    assert libraries.would_load("_ssl") and not libraries.would_load("no_such_module")

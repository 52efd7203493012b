import json
import shutil
from pathlib import Path

import acted
import numpy as np
import pytest
from PIL import Image

from tools import real_blender

pytestmark = pytest.mark.skipif(not real_blender.is_ready(), reason="run `python tools/real_blender.py setup` first")


@pytest.fixture(scope="module")
def seen(tmp_path_factory, linux_zip, portraits, clip):
    folder = tmp_path_factory.mktemp("window")
    shutil.copytree(portraits[0].parent, folder / "photos")
    shutil.copy(clip, folder)
    real_blender.install(folder, linux_zip)
    log = real_blender.drive(folder, Path(__file__).with_name("window_session.py"))
    return json.loads((folder / "seen.json").read_text()) | {"log": log, "folder": folder}


def test_the_buttons_add_a_folder_and_make_a_textured_head(seen, portraits):
    assert seen["photos"] == [path.name for path in portraits]
    assert seen["packed texture"]


def test_a_fit_shows_while_the_job_runs_and_esc_leaves_the_scene_as_it_was(seen):
    assert seen["fit shown at"] < 0.9
    assert seen["cancelled"]


def test_a_textured_draft_stands_in_the_heads_place_while_the_job_runs(seen):
    (x, y), screen = map(int, seen["in the head's place"]), np.asarray(Image.open(seen["folder"] / "fitting.png"))[::-1]
    face = screen[y - 60 : y + 60, x - 40 : x + 40].reshape(-1, 3).astype(float)
    assert (face[:, 0] - face[:, 2]).mean() > 20 and face[:, 0].std() > 15  # skin, with features


@pytest.mark.parametrize("when", ["on release", "after refining", "after redo", "after reopening"])
def test_a_dragged_pin_lands_within_two_pixels(seen, when):
    assert seen["zoomed"] and seen["refining"] and seen["moved mm"] > 0.5
    assert seen["pixels off"][when] < 2


def test_a_brush_stroke_in_sculpt_mode_survives_the_refit(seen):
    assert seen["sculpted mm"] > 0.5 and seen["sculpt lost mm"] < 0.01


def test_one_undo_takes_back_a_drag_and_its_refining(seen):
    assert seen["undone"]


def test_the_other_tools_and_keys_work_on_the_photo(seen):
    assert seen["pins left"] == 0
    assert seen["masked"] and seen["landmark off"] and seen["face off"] < 3
    assert seen["next photo"] and seen["left"]


def test_a_clip_is_tracked_and_plays_behind_the_head(seen):
    assert seen["tracking in the background"] and seen["video"] == "/mnt/clip.mp4" and seen["video size"] == [640, 400]
    (x, y), screen = map(int, seen["beside the head"]), np.asarray(Image.open(seen["folder"] / "video.png"))[::-1]
    # The median ignores the line of the floor's grid, which is drawn over the video.
    assert np.median(screen[y - 8 : y + 8, x - 8 : x + 8], (0, 1)) == pytest.approx(acted.GREEN, abs=3)
    jaws = [jaw for _, jaw in seen["played"]]
    assert len(set(jaws)) > 2 and max(jaws) > 0.25


def test_a_button_adds_a_body_with_no_download(seen):
    assert seen["body"] == "bust"


def test_no_panel_or_overlay_raised(seen):
    assert "Traceback" not in seen["log"] and "bpy.rna" not in seen["log"]

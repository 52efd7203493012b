import json
import shutil

import acted
import av
import bpy
import numpy as np
import pytest
from bpy_extras.object_utils import world_to_camera_view
from mathutils import Vector
from scipy.spatial.transform import Rotation

from blender_facefit import api
from blender_facefit.blender import objects
from blender_facefit.blender.animation import take_video
from blender_facefit.blender.animation.take_state import video_camera
from blender_facefit.blender.character import armature
from blender_facefit.cli.program import main
from blender_facefit.core.track.live_link import NAMES, read_take, take_lines
from blender_facefit.core.values.errors import FaceFitError
from blender_facefit.core.values.take import Take


@pytest.fixture
def csv(tmp_path):
    """In two seconds the jaw opens, and the head turns half a radian to its left."""
    share = np.linspace(0, 1, 61)[:, None]
    turns = Rotation.from_rotvec(share * [0, 0.5, 0]).as_matrix()
    take = Take(2 * share[:, 0], NAMES, share * (np.array(NAMES) == "jawOpen"), turns, np.zeros((61, 3)))
    (tmp_path / "nod.csv").write_text("".join(take_lines(take)))
    return tmp_path / "nod.csv"


def weight(head, name, frame):
    bpy.context.scene.frame_set(frame)
    return head.data.shape_keys.key_blocks[name].value


def shown(head):
    return objects.positions(head.evaluated_get(bpy.context.evaluated_depsgraph_get()).data)


@pytest.mark.parametrize("rate", [24, 60])
def test_an_imported_take_keeps_its_own_time_from_the_first_frame(person, csv, rate):
    scene = bpy.context.scene
    scene.render.fps, scene.frame_start, scene.frame_end = rate, 10, 20
    api.import_take(person, csv)
    assert scene.frame_end == 10 + 2 * rate
    assert [weight(person.head, "jawOpen", 10 + rate * at // 2) for at in (0, 1, 4)] == pytest.approx(
        [0, 0.25, 1], abs=1e-4
    )
    bone = armature.rig_of(person.head).pose.bones["Head"]
    assert (bone.matrix @ bone.bone.matrix_local.inverted()).to_euler()[:] == pytest.approx([0, 0, 0.5], abs=1e-4)


def test_an_action_that_the_artist_edited_stays_in_the_file(person, csv, reopen):
    first = api.import_take(person, csv)
    person.head.data.shape_keys.key_blocks["jawOpen"].keyframe_insert("value", frame=500)
    name, second = first.name, api.import_take(person, csv)
    assert second != first and name in person.notice
    reopen()
    assert bpy.data.actions[name].frame_range[1] == 500


def test_a_bad_take_changes_nothing(person, csv):
    csv.write_text(csv.read_text().replace("00:00:01:00.000", "1.0"))
    with pytest.raises(FaceFitError, match="line 32"):
        api.import_take(person, csv)
    assert not bpy.data.actions


def test_a_tracked_head_lies_on_its_video_at_another_frame_rate(person, clip, csv, model, result):
    scene = bpy.context.scene
    scene.render.fps, (scene.render.resolution_x, scene.render.resolution_y) = 2 * acted.RATE, acted.SIZE
    person.head.location = (1, 2, 3)
    api.track(person, clip)
    assert weight(person.head, "eyeBlinkLeft", 1 + 2 * acted.BLINK) > 0.8

    scene.frame_set(1 + 2 * acted.TURNED)
    camera, marks = video_camera(person.head), model.landmarks.at(shown(person.head), model.triangles)
    seen = np.array([world_to_camera_view(scene, camera, person.head.matrix_world @ Vector(at))[:2] for at in marks])
    rest = model.landmarks.at(result.head.vertices, model.triangles)
    true = acted.CAMERA.project(acted.turns()[-1].apply(rest - acted.NECK) + acted.NECK)
    assert np.linalg.norm((seen * [1, -1] + [0, 1]) * acted.SIZE - true, axis=1).mean() < 2.5
    background = camera.data.background_images[0]
    assert background.image.filepath == str(clip) and camera.visible_get()
    assert scene.frame_current - 1 + background.image_user.frame_offset == acted.TURNED
    (sound,) = take_video.strips(scene)
    assert sound.sound.filepath == str(clip) and not sound.mute

    api.import_take(person, csv)
    assert sound.mute and not video_camera(person.head)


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
    assert max(weight(head, "eyeBlinkLeft", acted.BLINK + late) for late in (0, 1)) > 0.8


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

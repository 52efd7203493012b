import acted
import bpy
import numpy as np
import pytest
from bpy_extras.object_utils import world_to_camera_view
from gltf_files import validated
from mathutils import Vector
from scipy.spatial.transform import Rotation

from blender_facefit import api
from blender_facefit.blender import objects
from blender_facefit.blender.animation import take_video
from blender_facefit.blender.animation.take_state import video_camera
from blender_facefit.blender.character import armature
from blender_facefit.blender.export.gltf import Document
from blender_facefit.core.track.live_link import NAMES, take_lines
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


def test_earlier_takes_go_into_a_glb_as_named_clips_and_the_scene_stays(person, csv, tmp_path):
    scene, share = bpy.context.scene, np.linspace(0, 1, 16)[:, None]
    scene.render.fps, scene.frame_end, person.density = 6, 2, "low"
    still = Take(
        share[:, 0] / 2,
        NAMES,
        share * (np.array(NAMES) == "eyeBlinkLeft"),
        np.tile(np.eye(3), (16, 1, 1)),
        np.zeros((16, 3)),
    )
    (tmp_path / "wink.csv").write_text("".join(take_lines(still)))
    for path in (csv, tmp_path / "wink.csv"):
        api.import_take(person, path)
    person.all_takes, end = True, scene.frame_end
    api.export(person, tmp_path / "head.glb")
    assert scene.frame_end == end and not person.head.data.shape_keys.animation_data.nla_tracks
    document, last = Document(tmp_path / "head.glb"), {}
    node = next(row for row, each in enumerate(document.tree["nodes"]) if each["name"] == person.head.name)
    names = document.tree["meshes"][document.tree["nodes"][node]["mesh"]]["extras"]["targetNames"]
    for clip in document.tree["animations"]:
        (sampler,) = (
            clip["samplers"][each["sampler"]]
            for each in clip["channels"]
            if each["target"] == {"node": node, "path": "weights"}
        )
        weights = dict(zip(names, document.read(sampler["output"])[-len(names) :, 0]))
        last[clip["name"]] = [document.read(sampler["input"]).max(), weights["jawOpen"], weights["eyeBlinkLeft"]]
    assert last == {"wink": pytest.approx([0.5, 0, 1], abs=0.01), "nod": pytest.approx([2, 1, 0], abs=0.01)}
    assert validated(tmp_path / "head.glb")["numErrors"] == 0

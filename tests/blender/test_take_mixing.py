"""A take plays right on a head that the artist has rigged, renamed and animated in their own way."""

import bpy
import numpy as np
import pytest
from mathutils import Vector
from scipy.spatial.transform import Rotation

from blender_facefit import api
from blender_facefit.blender import objects
from blender_facefit.blender.animation import takes
from blender_facefit.blender.animation.take_state import video_camera
from blender_facefit.blender.character import armature, bones, head, lashes
from blender_facefit.blender.photos import cameras
from blender_facefit.core.geometry.camera import Camera
from blender_facefit.core.track.live_link import NAMES
from blender_facefit.core.values.take import Footage, Take

LAST = 25  # the take's last frame, at 24 a second
SHARE = np.linspace(0, 1, LAST)[:, None]
TURNS = Rotation.from_rotvec(SHARE * [0.2, 0.6, -0.1])
CAMERA = Camera(np.eye(3), np.array([0, 0, -1.0]), 800.0, np.array([320.0, 200.0]))


@pytest.fixture
def put(person, tmp_path):
    """Gives the person a take in which every key but the tongue rises to 0.8, and the head turns and moves."""

    def apply(*, filmed=False):
        footage = Footage(tmp_path / "clip.mp4", (640, 400), 24, CAMERA, np.ones(LAST, bool), None) if filmed else None
        weights = 0.8 * SHARE * (np.array(NAMES) != "tongueOut")
        take = Take(SHARE[:, 0], NAMES, weights, TURNS.as_matrix(), SHARE * [0.08, 0, 0.03], footage)
        list(takes.put(person, take, tmp_path / "clip.mp4"))

    return apply


def value(thing, name, frame):
    bpy.context.scene.frame_set(frame)
    return thing.data.shape_keys.evaluated_get(bpy.context.evaluated_depsgraph_get()).key_blocks[name].value


def skull(owner, frame):
    """The matrix by which the Head bone moves its skin."""
    bpy.context.scene.frame_set(frame)
    bone = armature.rig_of(owner).pose.bones["Head"]
    return bone.matrix @ bone.bone.matrix_local.inverted()


def shown(thing, frame):
    bpy.context.scene.frame_set(frame)
    return objects.positions(thing.evaluated_get(bpy.context.evaluated_depsgraph_get()).data)


def key_at(key, values):
    for frame, key.value in values.items():
        key.keyframe_insert("value", frame=frame)


@pytest.mark.parametrize("mode", ["QUATERNION", "XYZ", "ZXY", "AXIS_ANGLE"])
def test_the_head_turns_in_any_rotation_mode(person, put, mode):
    for bone in armature.rig_of(person.head).pose.bones:
        bone.rotation_mode = mode
    put()
    wanted = objects.AXES @ TURNS[-1].as_matrix() @ objects.AXES.T
    assert np.array(skull(person.head, LAST).to_3x3()) == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("spelling", ["{}_{}", "{}.{}", "{1}_{0}", "blendShape1.{}_{}"])
def test_respelled_keys_get_their_curves_and_still_follow_a_slider(person, put, spelling):
    keys, names = person.head.data.shape_keys.key_blocks, {}
    for name in NAMES:
        side = next((side for side in ("Left", "Right") if name.endswith(side)), None)
        keys[name].name = names[name] = spelling.format(name.removesuffix(side), side[0]) if side else name.upper()
    blink = objects.read_vectors(keys[names["eyeBlinkLeft"]].points, "co") - head.rest_positions(person.head)
    person.segments["Eyes"].strength = 2
    after = objects.read_vectors(keys[names["eyeBlinkLeft"]].points, "co") - head.rest_positions(person.head)
    put()
    assert np.abs(after - blink).max() > 1e-4 and not person.notice
    assert [value(person.head, names[name], LAST) for name in NAMES[:-1]] == pytest.approx([0.8] * 51)
    assert value(lashes.of(person.head), "eyeBlinkLeft", LAST) == pytest.approx(0.8)


def test_a_key_that_is_gone_is_named(person, put):
    person.head.data.shape_keys.key_blocks["cheekPuff"].name = "Balloon"
    put()
    assert "cheekPuff" in person.notice


def test_a_driven_key_follows_both_its_driver_and_the_take(person, put):
    control = objects.new_object("Control", None, person.id_data)
    driver = person.head.data.shape_keys.key_blocks["jawOpen"].driver_add("value").driver
    variable, driver.expression = driver.variables.new(), "2 * var"
    variable.targets[0].id, variable.targets[0].data_path = control, "location.x"
    for _ in range(2):
        put()
        control.location.x = 0.1
        assert [value(person.head, "jawOpen", frame) for frame in (1, 13, LAST)] == pytest.approx([0.2, 0.4, 0.8])


def test_the_artists_keyed_shapes_go_on_playing_through_two_takes(person, put):
    keys = person.head.data.shape_keys.key_blocks
    key_at(person.head.shape_key_add(name="Horn"), {1: 0, LAST: 1})
    key_at(keys["tongueOut"], {1: 0, LAST: 0.5})
    key_at(keys["jawOpen"], {60: 0, 70: 0.3})
    put()
    key_at(person.head.shape_key_add(name="Tusk"), {1: 1, LAST: 0.25})
    put()
    values = [value(person.head, name, LAST) for name in ("Horn", "tongueOut", "Tusk", "jawOpen")]
    assert values == pytest.approx([1, 0.5, 0.25, 0.8]) and value(person.head, "jawOpen", 70) == pytest.approx(0.3)


@pytest.mark.parametrize("state", ["plain", "tweaking", "solo"])
def test_a_later_nla_strip_plays_after_the_take(person, put, state):
    keys = person.head.data.shape_keys
    key_at(keys.key_blocks["jawOpen"], {100: 0.1, 110: 0.3})
    animation = keys.animation_data
    track = animation.nla_tracks.new()
    strip, animation.action = track.strips.new("Later", 100, animation.action), None
    animation.nla_tracks.active, strip.select, track.is_solo = track, True, state == "solo"
    animation.use_tweak_mode = state == "tweaking"
    assert animation.use_tweak_mode == (state == "tweaking")
    put()
    assert [value(person.head, "jawOpen", frame) for frame in (LAST, 110)] == pytest.approx([0.8, 0.3])
    assert skull(person.head, LAST).to_quaternion().angle > 0.5


def test_on_a_body_the_neck_stays_in_the_collar_and_the_camera_goes_along(person, put):
    def skull_in_the_camera():
        moved = skull(person.head, LAST)
        return np.array(video_camera(person.head).matrix_world.inverted() @ person.head.matrix_world @ moved)

    put(filmed=True)
    wanted, neck = skull_in_the_camera(), armature.rig_of(person.head).pose.bones["Neck"]
    assert (neck.head - neck.bone.head_local).length > 0.05
    body = objects.new_object("Body", bpy.data.armatures.new("Body"), person.id_data)
    with bones.editing(body.data) as edited:
        edited.new("Spine").tail = (0, 0, 1)
    person.head.parent, person.head.parent_type, person.head.parent_bone = body, "BONE", "Spine"
    put(filmed=True)
    assert skull_in_the_camera() == pytest.approx(wanted, abs=1e-4)
    assert (neck.head - neck.bone.head_local).length < 1e-6


@pytest.mark.parametrize("copied", ["before", "after"])
def test_a_lone_copy_does_not_swing_about_the_original(person, put, copied):
    if copied == "after":
        put()
    person.head.select_set(True)
    bpy.ops.object.duplicate()
    copy = bpy.context.active_object
    copy.location += Vector((1, 0, 0))
    rest = shown(copy, 1)
    if copied == "before":
        put()
    assert np.abs(shown(copy, LAST) - (rest if copied == "before" else shown(person.head, LAST))).max() < 1e-4
    assert np.abs(shown(person.head, LAST) - rest).max() > 0.03


def test_tracking_replaces_only_a_camera_of_facefits(person, put):
    scene = bpy.context.scene
    put(filmed=True)
    assert scene.camera == video_camera(person.head)
    scene.camera = mine = objects.new_object("Mine", bpy.data.cameras.new("Mine"), person.id_data)
    mine.parent = person.head
    put(filmed=True)
    assert scene.camera == mine and not cameras.is_adjusted(video_camera(person.head))


def test_a_take_is_adjusted_afterwards_and_stays_on_its_video(person, put, reopen):
    def skull_in_the_camera():
        moved = skull(person.head, 13)
        return np.array(video_camera(person.head).matrix_world.inverted() @ person.head.matrix_world @ moved)

    put(filmed=True)
    person = reopen()
    wanted = skull_in_the_camera()
    person.take_gain, person.take_trim_start, person.take_trim_end, person.take_rotation_only = 0.5, 0.25, 0.25, True
    action, neck = api.adjust_take(person), armature.rig_of(person.head).pose.bones["Neck"]
    assert [value(person.head, name, 13) for name in ("jawOpen", "eyeBlinkLeft")] == pytest.approx([0.2, 0.4])
    assert action.frame_range[:] == pytest.approx((7, 19)) and (neck.head - neck.bone.head_local).length < 1e-6
    assert skull_in_the_camera() == pytest.approx(wanted, abs=1e-3)
    person.take_gain, person.take_trim_start, person.take_trim_end, person.take_rotation_only = 1, 0, 0, False
    api.adjust_take(person)
    assert skull_in_the_camera() == pytest.approx(wanted, abs=1e-5) and value(
        person.head, "jawOpen", LAST
    ) == pytest.approx(0.8)
    assert sorted(bpy.data.actions.keys()) == ["clip Face", "clip Head"]


def test_adjusting_keeps_an_action_that_the_artist_edited(person, put):
    put()
    edited = person.head.data.shape_keys.animation_data.action
    key_at(person.head.data.shape_keys.key_blocks["jawOpen"], {9: 1})
    assert api.adjust_take(person) != edited and edited.use_fake_user and edited.name in person.notice

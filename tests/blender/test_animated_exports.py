"""What moves in the scene moves the same in a file, and what the artist has added goes out with the head."""

import bpy
import numpy as np
import pytest
from gltf_files import gltf_tree, validated
from mathutils import Matrix
from mathutils.kdtree import KDTree

from blender_facefit import api
from blender_facefit.core.geometry.camera import rotation_matrix
from blender_facefit.scene import armature, bones, companions, objects, project

FRAMES = (1, 3, 5)
CLOSE_M = 2e-4
IMPORTERS = {
    "glb": bpy.ops.import_scene.gltf,
    "fbx": lambda filepath: bpy.ops.import_scene.fbx(filepath=filepath, anim_offset=0),
    "usdc": bpy.ops.wm.usd_import,
}


@pytest.fixture
def actor(person):
    """Turns, talks, blinks, frowns and looks about, while the head itself is carried off. Of its keys it has only
    those, for speed."""
    owner, scene, rig = person.head, bpy.context.scene, armature.rig_of(person.head)
    scene.frame_start, scene.frame_end = FRAMES[0], FRAMES[-1]
    used = ("Basis", "jawOpen", "eyeBlinkLeft", "browDownLeft")
    for thing in companions.with_head(owner):
        for key in [key for key in thing.data.shape_keys.key_blocks if key.name not in used]:
            key.driver_remove("value")
            thing.shape_key_remove(key)
    turns = np.array([rotation_matrix(np.array([0.1, 0.3, 0]) * step) for step in range(3)])
    channels = armature.pose_channels(owner, turns, np.outer(range(3), [0.01, 0, 0.02]))
    for step, frame in enumerate(FRAMES):
        for path, values in channels.items():
            rig.path_resolve(path)[:] = values[step]
            rig.keyframe_insert(path, frame=frame)
        for key in owner.data.shape_keys.key_blocks[1:]:
            key.value = step % 2
            key.keyframe_insert("value", frame=frame)
        for thing in (owner, project.gaze_target(owner)):
            thing.location.x += 0.1
            thing.keyframe_insert("location", frame=frame)
    scene.frame_set(2)
    return person


def film(names):
    """Each object's vertices in the world, at each frame."""
    shots = {}
    for frame in FRAMES:
        bpy.context.scene.frame_set(frame)
        for name in names:
            thing = bpy.data.objects[name].evaluated_get(bpy.context.evaluated_depsgraph_get())
            world = np.array(thing.matrix_world)
            shots.setdefault(name, []).append(objects.positions(thing.data) @ world[:3, :3].T + world[:3, 3])
    return {name: np.array(frames) for name, frames in shots.items()}


def assert_comes_back(path, before):
    """A file has other vertices, in another order: they are matched at the first frame, and then have to stay so."""
    bpy.ops.wm.read_homefile(use_empty=True)
    IMPORTERS[path.suffix[1:]](filepath=str(path))
    meshes = sorted(thing.name for thing in bpy.context.scene.objects if thing.type == "MESH")
    names = {name: next(each for each in meshes if each.replace("_", " ").split(".")[0] == name) for name in before}
    after = film(names.values())
    for name, wanted in before.items():
        tree = KDTree(wanted.shape[1])
        for row, point in enumerate(wanted[0].tolist()):
            tree.insert(point, row)
        tree.balance()
        found = after[names[name]][:, ::7]
        rows = [[hit[1] for hit in tree.find_n(point, 3)] for point in found[0].tolist()]
        assert np.abs(wanted[:, rows] - found[:, :, None]).max((0, 3)).min(1).max() < CLOSE_M, name
        assert np.ptp(after[names[name]], axis=1) == pytest.approx(np.ptp(wanted, axis=1), abs=CLOSE_M), name


def add_cube(name, parent, bone=""):
    bpy.ops.mesh.primitive_cube_add(size=0.02)
    cube = bpy.context.active_object
    cube.name = cube.data.name = name
    cube.parent, cube.location = parent, (0.05, 0.02, 0.1)
    if bone:
        cube.parent_type, cube.parent_bone = "BONE", bone
    return cube


def add_body():
    """An armature that bends over."""
    body = objects.new_object("Body", bpy.data.armatures.new("Body"), bpy.context.scene.collection)
    with bones.editing(body.data) as edited:
        spine = edited.new("Spine")
        spine.head, spine.tail = (0, 0, -0.6), (0, 0, -0.2)
    bpy.context.view_layer.update()
    for frame in FRAMES:
        body.pose.bones["Spine"].rotation_quaternion = Matrix.Rotation(0.1 * frame, 3, "X").to_quaternion()
        body.pose.bones["Spine"].keyframe_insert("rotation_quaternion", frame=frame)
    return body


def state():
    things = [(thing.name, thing.parent, thing.select_get(), thing.hide_get()) for thing in bpy.data.objects]
    return things, bpy.data.meshes.keys(), bpy.data.images.keys(), bpy.context.scene.frame_current, bpy.context.mode


@pytest.mark.parametrize("suffix", IMPORTERS)
def test_bones_keys_and_the_artists_objects_come_back_moving_as_they_left(actor, tmp_path, suffix):
    add_cube("Hat", armature.rig_of(actor.head), "Head").modifiers.new("Mirror", "ARRAY")
    add_cube("Label", actor.head)
    add_cube("Sketch", actor.head).hide_render = True
    before = film([*(thing.name for thing in companions.with_head(actor.head)), "Hat", "Label"])
    bpy.context.scene.frame_set(2)
    bpy.ops.facefit.select_rig()
    scene = state()
    api.export(actor, tmp_path / f"h.{suffix}")
    assert state() == scene and not actor.notice
    assert_comes_back(tmp_path / f"h.{suffix}", before)
    assert not [name for name in bpy.data.objects.keys() if "Sketch" in name or "Camera" in name or "Gaze" in name]  # noqa: SIM118


@pytest.mark.parametrize("density", ["high", "low"])
def test_an_animated_glb_is_one_animation_and_passes_the_khronos_validator(actor, tmp_path, density):
    actor.density = density
    api.export(actor, tmp_path / "h.glb")
    tree = gltf_tree(tmp_path / "h.glb")
    (animation,), (skin,) = tree["animations"], tree["skins"]
    moved = {(tree["nodes"][each["target"]["node"]]["name"], each["target"]["path"]) for each in animation["channels"]}
    assert {(thing.name, "weights") for thing in companions.with_head(actor.head)} | {("Eye.L", "rotation")} <= moved
    assert len(skin["joints"]) == 5 and sum("skin" in node for node in tree["nodes"]) == 3
    issues = validated(tmp_path / "h.glb")
    assert issues["numErrors"] == issues["numWarnings"] == 0, issues["messages"][:5]


@pytest.mark.parametrize("suffix", ["glb", "fbx"])
def test_a_head_on_a_bone_of_the_artists_armature_goes_out_with_it(actor, tmp_path, suffix):
    actor.head.parent, actor.head.parent_type, actor.head.parent_bone = add_body(), "BONE", "Spine"
    before = film([thing.name for thing in companions.with_head(actor.head)])
    api.export(actor, tmp_path / f"h.{suffix}")
    assert_comes_back(tmp_path / f"h.{suffix}", before)
    assert any("Spine" in each.bones for each in bpy.data.armatures)


@pytest.mark.parametrize("suffix", ["glb", "fbx"])
def test_the_artists_own_skin_outranks_the_rig_and_they_are_told(actor, tmp_path, suffix):
    owner, body = actor.head, add_body()
    owner.animation_data_clear()
    owner.parent = owner.modifiers.new("Mine", "ARMATURE").object = body
    owner.vertex_groups.new(name="Spine").add(range(len(owner.data.vertices)), 1, "REPLACE")
    api.export(actor, tmp_path / f"h.{suffix}")
    assert "skinned to Body alone" in actor.notice
    owner.modifiers.remove(owner.modifiers["Rig"])
    assert_comes_back(tmp_path / f"h.{suffix}", film([owner.name]))

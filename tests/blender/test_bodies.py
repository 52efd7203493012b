"""The body in the scene and in exports."""

import lzma
from pathlib import Path

import bmesh
import bpy
import numpy as np
import pytest
from gltf_files import gltf_tree, validated
from mathutils import Vector
from mathutils.bvhtree import BVHTree
from scipy.spatial.transform import Rotation

from blender_facefit import api
from blender_facefit.blender import objects
from blender_facefit.blender.character import armature, body, head
from blender_facefit.blender.export import lod
from blender_facefit.core.body import humanoid, tailor, template
from blender_facefit.core.track.live_link import NAMES, take_lines
from blender_facefit.core.values.figure import Figure
from blender_facefit.core.values.take import Take


@pytest.fixture
def dressed(person):
    tailor.prepare()
    body.choose(person, "full", Figure(height=1.8, sex=1))
    return person


def shown(thing):
    """The deformed vertices in world space."""
    evaluated = thing.evaluated_get(bpy.context.evaluated_depsgraph_get())
    world = np.array(evaluated.matrix_world)
    return objects.positions(evaluated.data) @ world[:3, :3].T + world[:3, 3]


def rim_is_covered(person, mesh=None):
    """Whether every level ray outwards from the head's lower rim meets the clothes within a few centimetres."""
    thing = body.of(person.head)
    points = objects.positions(mesh) + person.head.location if mesh else shown(thing)
    tree = BVHTree.FromPolygons(points.tolist(), [face.vertices[:] for face in (mesh or thing.data).polygons])
    rim = shown(person.head)[template.load("full").neck[0]]
    return all(tree.ray_cast(Vector(point), Vector(point - rim.mean(0)), 0.03)[0] for point in rim)


def test_a_body_stands_on_the_origin_with_one_skeleton_and_the_face_as_it_was(person):
    face, camera = shown(person.head), person.photos[0].camera.matrix_world.translation.copy()
    person.figure.height = 1.9
    thing = api.set_body(person, "full")
    rig, points, lift = armature.rig_of(person.head), shown(thing), np.array(person.head.location)
    assert person.figure.height == pytest.approx(1.9) and person.figure.sex > 0.8  # The sex alone was guessed.
    assert points[:, 2].min() == pytest.approx(0, abs=0.003) and shown(person.head)[:, 2].max() == pytest.approx(1.9)
    assert rig.matrix_world.translation.length < 1e-5 and shown(person.head) == pytest.approx(face + lift, abs=1e-5)
    assert np.array(person.photos[0].camera.matrix_world.translation - camera) == pytest.approx(lift, abs=1e-5)
    assert [bone.name for bone in rig.data.bones if not bone.parent] == ["Hips"]
    assert set(rig.data.bones.keys()) == {*humanoid.BONES, "Neck", "Head", "Jaw", "Eye.L", "Eye.R"}
    hands = thing.data.materials[-1].diffuse_color
    assert hands[0] > hands[1] > hands[2] and hands[:3] != pytest.approx(body.SKIN_COLOUR)

    assert api.set_body(person, "head") is None and thing.hide_render and len(rig.data.bones) == 5
    assert shown(person.head) == pytest.approx(face, abs=1e-5) and not armature.is_on_a_body(person.head)


def test_sliders_and_a_change_of_kind_keep_the_artists_edits(dressed, reopen):
    thing, rig = body.of(dressed.head), armature.rig_of(dressed.head)
    thing.data.vertices[7].co.x += 0.01
    hips = rig.data.bones["Hips"].head_local.z
    dressed.figure.height, dressed.figure.top_colour = 1.5, (1, 0, 0)
    assert shown(thing)[:, 2].min() == pytest.approx(0, abs=0.003) and rig.data.bones["Hips"].head_local.z < 0.85 * hips
    assert thing.data.materials[0].diffuse_color[:] == (1, 0, 0, 1)
    body.choose(dressed, "bust")
    assert thing.hide_render and dressed.head.location.length < 1e-5 and rim_is_covered(dressed)
    person = reopen()
    body.choose(person, "full")
    edit = head.sculpted(body.of(person.head)) - head.given(body.of(person.head))
    assert edit[7, 0] == pytest.approx(0.01, abs=1e-5) and np.abs(np.delete(edit, 7, 0)).max() < 1e-5
    wrist = armature.rig_of(person.head).data.bones["LeftForeArm"]
    assert wrist.matrix_local.col[1].x > 0.999 and wrist.matrix_local.col[2].z < -0.999  # a T-pose with Mixamo's roll


def test_the_collar_covers_the_rim_at_each_density_and_through_a_take_over_a_walk(dressed, tmp_path):
    for density, budget in lod.BUDGETS.items():
        mesh = lod.coarse_meshes(dressed.head, density)[0][body.of(dressed.head)]
        assert len(mesh.loop_triangles) <= budget.body_triangles and rim_is_covered(dressed, mesh)
    leg = armature.rig_of(dressed.head).pose.bones["LeftUpLeg"]
    for frame, swing in ((1, 0), (25, 0.3)):
        leg.rotation_quaternion.x = swing
        leg.keyframe_insert("rotation_quaternion", frame=frame)
    turns = Rotation.from_rotvec(np.linspace(0, [0.3, 0.9, 0.2], 31)).as_matrix()
    take = Take(np.linspace(0, 1, 31), NAMES, np.zeros((31, len(NAMES))), turns, np.zeros((31, 3)))
    (tmp_path / "take.csv").write_text("".join(take_lines(take)))
    api.import_take(dressed, tmp_path / "take.csv")
    before = shown(dressed.head), shown(body.of(dressed.head))
    bpy.context.scene.frame_set(25)
    assert np.abs(shown(dressed.head) - before[0]).max() > 0.05 and rim_is_covered(dressed)
    assert (shown(body.of(dressed.head)) - before[1])[:, 1].min() < -0.3  # The foot swings forwards.


def test_a_vrm_is_valid_at_rest_and_for_its_author_alone_whatever_the_scene_shows(dressed, tmp_path):
    rig, owner = armature.rig_of(dressed.head), dressed.head
    rig.pose.bones["LeftArm"].rotation_quaternion.x, owner.rotation_euler.z, owner.location.x = 0.5, 1, 3
    api.set_expression(dressed, "laugh")
    dressed.avatar.title, posed = 'Zoë "<b>"', shown(body.of(owner))
    api.export(dressed, tmp_path / "head.vrm")
    assert shown(body.of(owner)) == pytest.approx(posed) and owner.parent is None
    tree = gltf_tree(tmp_path / "head.vrm")
    vrm, nodes = tree["extensions"]["VRMC_vrm"], {node["name"]: node for node in tree["nodes"]}
    assert vrm["meta"]["name"] == 'Zoë "<b>"' and vrm["meta"]["avatarPermission"] == "onlyAuthor"
    assert not vrm["meta"]["allowRedistribution"] and vrm["meta"]["modification"] == "prohibited"
    assert nodes["Armature"].get("translation", [0] * 3) == pytest.approx([0] * 3, abs=1e-5)
    assert nodes["Armature"].get("rotation", [0, 0, 0, 1]) == pytest.approx([0, 0, 0, 1], abs=1e-5)
    assert nodes["LeftArm"]["rotation"][3] > 0.99 and not any("weights" in mesh for mesh in tree["meshes"])
    assert len(vrm["expressions"]["preset"]["blink"]["morphTargetBinds"]) >= 4  # on the head and on the lashes
    assert validated(tmp_path / "head.vrm")["numErrors"] == 0


def test_what_cannot_be_done_is_refused_with_a_reason(person, tmp_path):
    with pytest.raises(api.FaceFitError, match="needs the full body"):
        api.export(person, tmp_path / "head.vrm")
    with pytest.raises(api.FaceFitError, match="head, bust, full"):
        api.set_body(person, "torso")
    person.head.parent = person.photos[0].fit_object
    with pytest.raises(api.FaceFitError, match="a body of yours"):
        api.set_body(person, "full")
    assert not list(tmp_path.iterdir()) and person.body == "head"


@pytest.mark.parametrize("version", [1, 4])
def test_an_old_project_is_given_a_body_without_its_photos(add_on, tmp_path, version):
    packed = Path(__file__).parents[1] / "saved" / f"version_{version}" / "project.blend.xz"
    (tmp_path / "old.blend").write_bytes(lzma.decompress(packed.read_bytes()))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "old.blend"))
    person = api.people()[0]
    sculpt = head.sculpted(person.head)
    assert api.set_body(person, "full") and rim_is_covered(person)
    assert (head.sculpted(person.head) == sculpt).all()


def test_the_body_follows_a_slider_a_new_fit_and_a_new_head(dressed, refit):
    def collar_width():
        return np.ptp(shown(body.of(dressed.head))[template.load("full").collar[0], 0])

    before, first = collar_width(), dressed.head
    refit(dressed)
    assert collar_width() > 1.02 * before and rim_is_covered(dressed)
    dressed.neck.strength = 3
    assert rim_is_covered(dressed)
    mesh = bmesh.new()
    mesh.from_mesh(first.data)
    bmesh.ops.delete(mesh, geom=mesh.verts[:1])
    mesh.to_mesh(first.data)
    refit(dressed)
    assert dressed.head != first and body.of(first).hide_render and rim_is_covered(dressed)
    assert shown(body.of(dressed.head))[:, 2].min() == pytest.approx(0, abs=0.003)

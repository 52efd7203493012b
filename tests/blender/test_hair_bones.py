"""Long hair has bone chains, which a VRM makes into springs."""

from dataclasses import replace

import bpy
import numpy as np
import pytest
from gltf_files import gltf_tree, validated

from blender_facefit import api
from blender_facefit.blender import jobs, objects
from blender_facefit.blender.character import armature, body, bones, hair
from blender_facefit.core.body import tailor
from blender_facefit.core.export.encode import delivery
from blender_facefit.core.pipeline import reconstruct
from blender_facefit.core.values.figure import Figure
from blender_facefit.core.values.hairstyle import Hairstyle


@pytest.fixture(scope="module")
def long_hair(result):
    settings = replace(result.settings, hairstyle=Hairstyle(length="shoulder"), texture=None)
    return reconstruct(result.photos[:1], settings).head.hair


def give(person, result, grown):
    list(jobs.reconstruct(person).apply(person, delivery(replace(result, head=replace(result.head, hair=grown)))))


def shown(thing):
    return objects.positions(thing.evaluated_get(bpy.context.evaluated_depsgraph_get()).data)


def test_a_chain_swings_the_hair_below_it_and_nothing_else(person, result, long_hair):
    rig = armature.rig_of(person.head)
    assert not [name for name in rig.data.bones.keys() if "Hair" in name]  # noqa: SIM118
    give(person, result, long_hair)
    thing = hair.of(person.head)
    assert [bone.name for bone in rig.data.bones["HairBack3"].parent_recursive] == ["HairBack2", "HairBack1", "Neck"]
    assert bones.read_weights(thing).sum(0) == pytest.approx(1, abs=0.02)
    rest, skin = shown(thing), shown(person.head)
    rig.pose.bones["HairBack1"].rotation_quaternion = (0.97, 0.25, 0, 0)
    moves = np.linalg.norm(shown(thing) - rest, axis=1)
    behind = (np.abs(rest[:, 0]) < 0.015) & (rest[:, 1] > 0) & (rest[:, 2] < -0.15)
    assert moves[behind].mean() > 0.02 and moves[rest[:, 2] > 0.03].max() < 0.001 and (shown(person.head) == skin).all()
    give(person, result, result.head.hair)  # The chains do not make the hair count as edited.
    assert len(hair.of(person.head).data.vertices) == len(result.head.hair.vertices)


def test_a_vrm_has_a_spring_for_each_chain(person, result, long_hair, tmp_path):
    give(person, result, long_hair)
    tailor.prepare()
    body.choose(person, "full", Figure())
    api.export(person, tmp_path / "h.vrm")
    tree = gltf_tree(tmp_path / "h.vrm")
    springs, nodes = tree["extensions"]["VRMC_springBone"]["springs"], tree["nodes"]
    assert len(springs) == np.isfinite(long_hair.chains[:, 0, 0]).sum() >= 3
    for spring in springs:
        joints = [joint["node"] for joint in spring["joints"]]
        assert [nodes[joint]["children"] for joint in joints[:-1]] == [[joint] for joint in joints[1:]]
    assert validated(tmp_path / "h.vrm")["numErrors"] == 0

"""The modelled teeth go wherever the head's own bands do, and an artist's edits of them stay."""

import bpy
import numpy as np
import pytest
from gltf_files import gltf_tree

from blender_facefit import api
from blender_facefit.blender import objects
from blender_facefit.blender.character import armature, head, sharing, teeth
from blender_facefit.core.model import rig
from blender_facefit.core.model.morphable import Segment
from blender_facefit.core.model.teeth import modelled_teeth


def evaluated(thing):
    return objects.to_core(objects.positions(thing.evaluated_get(bpy.context.evaluated_depsgraph_get()).data))


def miss(person, model):
    return evaluated(teeth.of(person.head)) - modelled_teeth(model, evaluated(person.head))


def test_the_teeth_follow_the_jaws_key_its_bone_and_the_visemes(person, model):
    rest = evaluated(teeth.of(person.head))
    api.add_visemes(person)
    for name in ("jawOpen", "viseme_aa"):
        person.head.data.shape_keys.key_blocks[name].value = 0.5
    armature.rig_of(person.head).pose.bones["Jaw"].rotation_quaternion = (1, 0.03, 0, 0)
    assert np.abs(miss(person, model)).max() < 1e-4
    drops = (rest - evaluated(teeth.of(person.head)))[:, 1]
    assert drops[model.dentition.lower].max() > 0.015 and np.abs(drops[~model.dentition.lower]).max() < 1e-4


def test_the_slider_sizes_them_and_an_edit_outlasts_a_refit(person, model, refit):
    thing = teeth.of(person.head)
    width = np.ptp(evaluated(thing)[:, 0])
    person.teeth_size = 0.9
    assert np.ptp(evaluated(thing)[:, 0]) == pytest.approx(0.9 * width, rel=0.01)
    for items in (thing.data.vertices, *(key.points for key in thing.data.shape_keys.key_blocks)):
        items[0].co.x += 0.002
    refit(person)
    left = miss(person, model)
    assert teeth.of(person.head) == thing and left[0, 0] == pytest.approx(0.002, abs=1e-4)
    assert np.abs(left[1:]).max() < 1e-4 and sharing.images_of(thing) == {person.colour}
    assert api.rebuild_teeth(person) != thing and np.abs(miss(person, model)).max() < 1e-4


def test_their_uvs_follow_the_heads_edited_ones(person, refit):
    thing, layer = teeth.of(person.head), person.head.data.uv_layers[0]
    before = objects.read_uvs(thing.data.uv_layers[0])
    objects.write(layer.uv, "vector", objects.read_uvs(layer)[:, ::-1] / 2)
    refit(person)
    assert objects.read_uvs(thing.data.uv_layers[0]) == pytest.approx(before[:, ::-1] / 2, abs=1e-3)


def test_a_low_level_of_detail_uses_the_plain_bands(person, tmp_path):
    person.density = "low"
    api.export(person, tmp_path / "head.glb")
    assert not any("Teeth" in node["name"] for node in gltf_tree(tmp_path / "head.glb")["nodes"])


def test_the_smile_keys_are_the_persons_own(person, model, result, reopen):
    owner = reopen().head
    keys = [owner.data.shape_keys.key_blocks[f"mouthSmile{side}"] for side in ("Left", "Right")]
    moves = sum(objects.to_core(objects.read_vectors(key.points, "co") - head.rest_positions(owner)) for key in keys)
    usual = rig.shape_keys(model, head.given(owner))[model.smile_keys].sum(0)
    mouth = model.segments == Segment.MOUTH
    assert np.abs(result.head.smile).max() > 0.001
    assert (moves - usual)[mouth] == pytest.approx(result.head.smile[mouth], abs=1e-5)

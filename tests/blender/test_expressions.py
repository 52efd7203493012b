"""Presets and visemes."""

import bpy
import numpy as np
import pytest
from gltf_files import gltf_tree

from blender_facefit import api
from blender_facefit.blender import objects
from blender_facefit.blender.character import head
from blender_facefit.blender.ui.tools import KEY_GROUPS
from blender_facefit.core.values.errors import FaceFitError
from blender_facefit.core.values.expressions import PRESETS, VISEMES
from blender_facefit.core.values.landmarks import LOWER_LIP_MIDDLE, UPPER_LIP_MIDDLE


def offsets(thing, name):
    return objects.read_vectors(thing.data.shape_keys.key_blocks[name].points, "co") - head.rest_positions(thing)


def test_mixtures_use_real_keys_and_each_key_has_one_slider(model):
    assert {name for mixture in (PRESETS | VISEMES).values() for name in mixture} <= set(model.expression_names)
    assert sorted(name for group in KEY_GROUPS.values() for name in group) == sorted(
        [*model.expression_names, *VISEMES]
    )


def test_a_preset_replaces_the_last_and_leaves_the_artists_keys(person):
    keys = person.head.data.shape_keys.key_blocks
    person.head.shape_key_add(name="Horn").value = 0.3
    api.set_expression(person, "surprised")
    bpy.ops.facefit.set_expression(name="smile", strength=0.5)
    assert [keys[name].value for name in ("jawOpen", "mouthSmileRight", "Horn")] == pytest.approx([0, 0.3, 0.3])
    with pytest.raises(FaceFitError, match="one of smile"):
        api.set_expression(person, "smirk")


def test_visemes_open_the_lips_as_their_sounds_do_follow_a_fit_and_are_exported(person, model, refit, tmp_path):
    def gap(name):
        heights = model.landmarks.at(offsets(person.head, name), model.triangles)[:, 2]
        return heights[UPPER_LIP_MIDDLE] - heights[LOWER_LIP_MIDDLE]

    api.add_visemes(person)
    api.add_visemes(person)
    refit(person)
    assert gap("viseme_aa") > gap("viseme_E") > gap("viseme_nn") > 0.002 > gap("viseme_PP") and gap("viseme_sil") == 0
    for name, mixture in VISEMES.items():
        mixed = sum(weight * offsets(person.head, each) for each, weight in mixture.items())
        assert np.abs(offsets(person.head, name) - mixed).max() < 1e-6
    api.export(person, tmp_path / "head.glb")
    names = max((mesh["extras"]["targetNames"] for mesh in gltf_tree(tmp_path / "head.glb")["meshes"]), key=len)
    assert names == [*model.expression_names, *VISEMES]

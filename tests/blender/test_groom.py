"""Hair curves stay on the scalp, and the artist's combing stays in them."""

from dataclasses import replace

import bpy
import numpy as np
import pytest
from scipy.spatial import cKDTree

from blender_facefit import api
from blender_facefit.blender import jobs, objects
from blender_facefit.blender.character import groom, hair, head
from blender_facefit.blender.export import belongings
from blender_facefit.blender.export.gltf import Document
from blender_facefit.core.export.encode import delivery
from blender_facefit.core.pipeline import reconstruct
from blender_facefit.core.values.hairstyle import Hairstyle

STYLE = Hairstyle(length="chin", curl="wavy")


@pytest.fixture(scope="module")
def groomed(result):
    settings = replace(result.settings, hair="curves", hairstyle=STYLE, texture=None)
    return reconstruct(result.photos[:1], settings).head.hair


@pytest.fixture
def give(result):
    def apply(person, grown):
        list(jobs.reconstruct(person).apply(person, delivery(replace(result, head=replace(result.head, hair=grown)))))
        return groom.of(person.head)

    return apply


def points(thing, evaluated=False):
    bpy.context.view_layer.update()
    thing = thing.evaluated_get(bpy.context.evaluated_depsgraph_get()) if evaluated else thing
    return objects.read_vectors(thing.data.position_data, "vector")


def higher(grown):
    return replace(grown, groom=replace(grown.groom, points=grown.groom.points + np.float32([0, 0.002, 0])))


def test_curves_are_rooted_in_the_skin_coloured_by_the_map_and_turn_with_the_head(person, groomed, give):
    thing, length = give(person, groomed), groomed.groom.points.shape[1]
    assert (
        len(thing.data.curves) > 300 and thing.data.materials[0].node_tree.nodes[groom.GROWN].image == person.hair_map
    )
    assert np.median(cKDTree(head.rest_positions(person.head)).query(points(thing)[::length])[0]) < 0.008
    rest = points(thing, evaluated=True)
    assert len(rest) > 2 * len(points(thing)) and not thing.modifiers[0].node_warnings
    bone = person.head.find_armature().pose.bones["Head"]
    bone.rotation_mode, bone.rotation_euler = "XYZ", (0, 0.6, 0)
    moves = np.linalg.norm(points(thing, evaluated=True) - rest, axis=1)
    assert np.median(moves) > 0.02 and (moves == 0).mean() < 0.001


def test_untouched_curves_are_grown_again_and_combed_ones_only_follow_the_skin(person, groomed, give, reopen):
    first = points(give(person, groomed))
    person.skull.strength = 1.5
    assert np.abs(points(groom.of(person.head)) - first).max() > 1e-4
    person.skull.strength = 1
    person = reopen()
    thing = give(person, higher(groomed))
    assert np.abs(points(thing) - first - [0, 0, 0.002]).max() < 1e-4
    thing.data.position_data[5].vector.x += 0.01
    combed = points(thing)
    assert np.abs(points(give(person, groomed)) - combed).max() < 1e-5
    assert thing not in belongings.of(person.head)
    api.rebuild_hair(person)
    assert thing.hide_render and np.abs(points(groom.of(person.head)) - first).max() < 1e-4


def test_an_exports_cards_follow_the_combing_and_the_scenes_do_not(person, groomed, give, tmp_path):
    def exported():
        api.export(person, tmp_path / "h.glb")
        file = Document(tmp_path / "h.glb")
        (part,) = next(mesh for mesh in file.tree["meshes"] if mesh["name"].endswith("Hair"))["primitives"]
        return file.read(part["attributes"]["POSITION"])

    thing, length = give(person, groomed), groomed.groom.points.shape[1]
    before, cards = exported(), head.rest_positions(hair.of(person.head))
    blown = np.linspace(0, 0.03, length)[np.arange(len(thing.data.points)) % length, None] * [0, 1, 0]
    objects.write(thing.data.position_data, "vector", points(thing) + blown)
    moves = exported() - before
    assert moves[before[:, 1] < -0.05].mean(0) == pytest.approx([0, 0, -0.025], abs=0.005)
    assert (head.rest_positions(hair.of(person.head)) == cards).all() and "cards" not in person.notice
    thing.data.remove_curves(indices=[0])
    assert np.abs(exported() - before).max() < 1e-6 and thing.name in person.notice


def test_a_fit_without_curves_hides_them_and_deleted_ones_stay_deleted(person, result, groomed, give):
    thing = give(person, groomed)
    assert give(person, result.head.hair) is None and thing.hide_render and hair.of(person.head)
    assert give(person, groomed) == thing and not thing.hide_render
    thing.users_collection[0].objects.unlink(thing)
    assert give(person, higher(groomed)) is None


def test_a_new_texture_is_for_the_style_that_the_hair_was_grown_in(person, groomed, give):
    give(person, groomed)
    person.hair_length = "short"
    assert jobs.texture(person).arguments["settings"].hairstyle == STYLE
    assert jobs.reconstruct(person).arguments["settings"].hairstyle == Hairstyle(length="short")

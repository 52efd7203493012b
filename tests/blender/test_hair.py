"""The hair stays on the head, and the artist's work stays on the hair."""

from dataclasses import replace

import bmesh
import bpy
import numpy as np
import pytest
from mathutils import Matrix
from mathutils.bvhtree import BVHTree

from blender_facefit import api, errands
from blender_facefit.core.output.encode import delivery
from blender_facefit.scene import companions, hair, head, objects, sharing

CLOSE_M = 2e-5


def seen(owner):
    """The hair as Blender evaluates it, in the core's space."""
    thing = hair.of(owner).evaluated_get(bpy.context.evaluated_depsgraph_get())
    back = np.array((owner.matrix_world @ head.frame(owner)).inverted() @ thing.matrix_world)
    return objects.to_core(objects.positions(thing.data) @ back[:3, :3].T + back[:3, 3])


def heights(owner, model):
    """Of every third vertex over the scalp: negative where that pokes through, and NaN over other skin."""
    skin = model.triangles[(model.parts == 0)[model.triangles].all(1)]
    tree, scalp = (
        BVHTree.FromPolygons(head.sculpted(owner).tolist(), skin.tolist()),
        model.regions["scalp"][skin].min(1),
    )
    hits = ((point, *tree.find_nearest(point)) for point in seen(owner)[::3])
    return np.array([np.dot(point - on, up) if scalp[row] > 0.5 else np.nan for point, on, up, row, _ in hits])


def trimmed(whole, keep):
    """Another fit's hair: a little higher, and with only the faces whose vertices are all to be kept."""
    faces = keep[whole.faces].all(1)
    rows, corners = np.unique(whole.faces[faces], return_inverse=True)
    vertices = whole.vertices[rows] + np.float32([0, 0.002, 0])
    return type(whole)(vertices, corners.reshape(-1, 4), whole.uvs[faces], whole.ids[rows], whole.roots[rows])


def select(thing):
    for other in bpy.context.view_layer.objects:
        other.select_set(other == thing)
    bpy.context.view_layer.objects.active = thing


@pytest.fixture
def regrow(result):
    """Gives a person the session's result again, with this hair and a map of another colour."""

    def apply(person, grown):
        textures = replace(result.textures, hair=result.textures.hair // 2 if grown else None)
        answer = replace(result, head=replace(result.head, hair=grown), textures=textures)
        list(errands.reconstruct(person).apply(person, delivery(answer, with_stand_ins=False)))

    return apply


def test_the_hair_has_its_map_and_just_the_keys_that_move_its_roots(person, result):
    thing, grown, keys = hair.of(person.head), result.head.hair, person.head.data.shape_keys.key_blocks
    assert thing.parent == person.head and sharing.images_of(thing) == {person.hair_map}
    assert np.abs(seen(person.head) - grown.vertices).max() < CLOSE_M
    names = thing.data.shape_keys.key_blocks.keys()[1:]
    assert names and "mouthRollUpper" not in names and "eyeLookUpLeft" not in names
    keys[names[0]].value = 1
    moves = objects.to_core(objects.read_vectors(keys[names[0]].points, "co") - head.rest_positions(person.head))
    wanted = grown.vertices + moves[grown.roots] * (grown.roots >= 0)[:, None]
    assert np.abs(seen(person.head) - wanted).max() < CLOSE_M


def test_the_hair_follows_the_skull_also_after_an_applied_transform(person, model):
    before, over = seen(person.head), heights(person.head, model)
    person.head.data.transform(Matrix.Translation((0, 0, 1.7)) @ Matrix.Rotation(1, 4, "Z"), shape_keys=True)
    person.segments["Surround"].strength, person.skull.strength, person.symmetry = 1.2, 1.5, 1
    assert np.abs(seen(person.head) - before).max() > 0.001
    assert (over > 0).sum() > 500 and np.nanmin(heights(person.head, model)[over > 1e-4]) > 0


def test_edits_are_carried_onto_hair_with_other_vertices(person, result, regrow, reopen):
    whole = result.head.hair
    left, right = trimmed(whole, whole.vertices[:, 0] > -0.03), trimmed(whole, whole.vertices[:, 0] < 0.03)
    regrow(person, left)
    thing = hair.of(person.head)
    crown = left.vertices[:, 1] > left.vertices[:, 1].max() - 0.01
    for items in (thing.data.vertices, *(key.points for key in thing.data.shape_keys.key_blocks)):
        objects.write(items, "co", objects.read_vectors(items, "co") + crown[:, None] * [0, 0, 0.01])
    thing.vertex_groups.new(name="Crown").add(np.flatnonzero(crown).tolist(), 1, "REPLACE")
    thing.shape_key_add(name="Mine", from_mix=False).value = 0
    person = reopen()
    regrow(person, right)
    mesh, both = hair.of(person.head).data, np.isin(right.ids, left.ids)
    lifted = np.isin(right.ids, left.ids[crown])
    assert np.array_equal(objects.quads(mesh), right.faces) and lifted.any() and not both.all()
    assert np.array([corner.vector for corner in mesh.uv_layers[0].uv]) == pytest.approx(right.uvs.reshape(-1, 2))
    offsets = seen(person.head) - right.vertices
    assert np.abs(offsets - lifted[:, None] * [0, 0.01, 0])[both].max() < CLOSE_M and np.abs(offsets).max() < 0.0101
    groups = hair.of(person.head).vertex_groups
    weights = [{groups[each.group].name: each.weight for each in vertex.groups} for vertex in mesh.vertices]
    assert np.array_equal(np.array(["Crown" in each for each in weights])[both], lifted[both])
    assert [sum(each.values()) - each.get("Crown", 0) for each in weights] == pytest.approx([1] * len(both), abs=0.01)
    mine = objects.read_vectors(mesh.shape_keys.key_blocks["Mine"].points, "co")
    assert np.abs(mine - objects.positions(mesh)).max() < CLOSE_M


def test_a_painted_map_is_kept_and_an_untouched_one_is_replaced(person, result, regrow):
    thing, first = hair.of(person.head), person.hair_map.packed_file.data
    regrow(person, result.head.hair)
    (image,) = sharing.images_of(thing)
    assert image == person.hair_map and image.packed_file.data != first and not person.notice
    image.pixels[:4] = (1, 0, 1, 1)
    regrow(person, result.head.hair)
    assert sharing.images_of(thing) == {image} and person.hair_map.name in person.notice


def test_hair_with_another_topology_is_left_alone(person, result, regrow):
    thing, mesh = hair.of(person.head), bmesh.new()
    mesh.from_mesh(thing.data)
    bmesh.ops.delete(mesh, geom=mesh.faces[:1], context="FACES_ONLY")
    mesh.to_mesh(thing.data)
    rest = head.rest_positions(thing)
    regrow(person, trimmed(result.head.hair, result.head.hair.vertices[:, 0] > 0))
    assert np.array_equal(head.rest_positions(thing), rest) and thing.name in person.notice


def test_deleted_hair_stays_deleted(person, result, regrow, reopen):
    select(hair.of(person.head))
    bpy.ops.object.delete()
    person = reopen()
    regrow(person, result.head.hair)
    api.restore(person)
    assert not [thing for thing in bpy.context.scene.objects if "Hair" in thing.name] and not person.notice


def test_a_fit_without_hair_takes_it_off_until_the_next_with_hair(person, result, regrow):
    thing, person.hair = hair.of(person.head), "none"
    assert errands.reconstruct(person).arguments["settings"].hair == "none"
    regrow(person, None)
    assert thing not in companions.with_head(person.head) and thing.hide_render and not thing.visible_get()
    person.hair = "mesh"
    regrow(person, result.head.hair)
    assert thing in companions.with_head(person.head) and thing.visible_get() and not thing.hide_render


def test_a_copy_of_the_head_gets_hair_and_a_map_of_its_own(person, result, regrow):
    original, image, whole = person.head, person.hair_map, result.head.hair
    select(original)
    bpy.ops.object.duplicate()
    person.head, half = bpy.context.active_object, trimmed(whole, whole.vertices[:, 0] > 0)
    regrow(person, half)
    assert np.abs(seen(person.head) - half.vertices).max() < CLOSE_M
    assert np.abs(seen(original) - whole.vertices).max() < CLOSE_M
    assert sharing.images_of(hair.of(original)) == {image} != sharing.images_of(hair.of(person.head))


def test_texture_again_gives_the_hair_and_the_irises_the_colours_that_are_set(person, model):
    def pixels(image):
        return np.reshape(image.pixels[:], (*image.size, 4))

    before = seen(person.head)
    person.use_hair_colour, person.hair_colour = True, (0.4, 0.03, 0.02)
    person.use_iris_colour, person.iris_colour = True, (0.02, 0.4, 0.02)
    api.texture(person)
    (image,) = sharing.images_of(hair.of(person.head))
    red, green, _, _ = np.median(pixels(image)[pixels(image)[..., 3] > 0.9], 0)
    assert red > 2 * green and np.abs(seen(person.head) - before).max() < CLOSE_M
    skin = pixels(person.colour)
    assert (skin[..., 1] > 2 * skin[..., 0] + 0.1).sum() > 100


def test_a_heat_map_hides_the_hair_only_while_it_is_shown(person):
    thing, person.heat_map = hair.of(person.head), "confidence"
    assert not thing.visible_get() and thing in companions.with_head(person.head)
    person.heat_map = "NONE"
    assert thing.visible_get()
    thing.hide_set(True)
    for person.heat_map in ("confidence", "NONE"):
        assert not thing.visible_get()


def test_a_new_fit_reaches_hair_that_is_in_edit_mode(person, result, regrow):
    half = trimmed(result.head.hair, result.head.hair.vertices[:, 0] > 0)
    select(hair.of(person.head))
    bpy.ops.object.mode_set(mode="EDIT")
    regrow(person, half)
    assert bpy.context.mode == "EDIT_MESH"
    bpy.ops.object.mode_set(mode="OBJECT")
    assert np.abs(seen(person.head) - half.vertices).max() < CLOSE_M

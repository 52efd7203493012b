"""The hair stays on the head, and the artist's work stays on the hair."""

from dataclasses import replace

import bmesh
import bpy
import numpy as np
import pytest
from mathutils import Matrix
from mathutils.bvhtree import BVHTree

from blender_facefit import api
from blender_facefit.blender import jobs, objects
from blender_facefit.blender.character import bones, companions, hair, head, sharing
from blender_facefit.core.export.encode import delivery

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

    def apply(person, grown, shift=(0, 0, 0)):
        textures = replace(result.textures, hair=result.textures.hair // 2 if grown else None)
        shaped = replace(result.head, vertices=result.head.vertices + np.float32(shift), hair=grown)
        answer = replace(result, head=shaped, textures=textures)
        list(jobs.reconstruct(person).apply(person, delivery(answer)))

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


def sculpt(thing):
    top = objects.positions(thing.data)[:, 2]
    for items in (thing.data.vertices, *(key.points for key in thing.data.shape_keys.key_blocks)):
        objects.write(items, "co", objects.read_vectors(items, "co") + (top > top.max() - 0.01)[:, None] * [0, 0, 0.01])


def remesh(thing, operation):
    mesh = bmesh.new()
    mesh.from_mesh(thing.data)
    operation(mesh)
    mesh.to_mesh(thing.data)


def add_hairpin(thing):
    hairpin = objects.new_object("Hairpin", None, thing.users_collection[0])
    hairpin.parent, hairpin.parent_type, hairpin.parent_vertices[0] = thing, "VERTEX", len(thing.data.vertices) // 2


def add_slot(thing):
    thing.data.materials.append(bpy.data.materials.new("Streak"))
    thing.data.polygons[9].material_index = 1


def add_hat_that_follows_it(thing):
    hat = objects.new_object("Hat", bpy.data.meshes.new("Hat"), thing.users_collection[0])
    hat.modifiers.new("Follow", "SURFACE_DEFORM").target = thing


def paint(thing):
    (image,) = sharing.images_of(thing)
    image.pixels[:4] = (1, 0, 1, 1)


EDITS = {
    "sculpted": sculpt,
    "moved": lambda thing: setattr(thing, "location", (0, 0, 0.004)),
    "cut": lambda thing: remesh(thing, lambda mesh: bmesh.ops.delete(mesh, geom=mesh.verts[:40])),
    "with an n-gon": lambda thing: remesh(
        thing, lambda mesh: bmesh.ops.subdivide_edges(mesh, edges=mesh.edges[:1], cuts=3)
    ),
    "hairpin": add_hairpin,
    "hook": lambda thing: thing.modifiers.new("Hook", "HOOK").vertex_indices_set([3, 4]),
    "uv map": lambda thing: thing.data.uv_layers.new(name="Second"),
    "uvs": lambda thing: setattr(thing.data.uv_layers[0].uv[5], "vector", (0.123, 0.456)),
    "slot": add_slot,
    "group": lambda thing: thing.vertex_groups.new(name="Crown"),
    "weights": lambda thing: thing.vertex_groups["Jaw"].add([7], 0.05, "ADD"),
    "own key": lambda thing: thing.shape_key_add(name="Mine"),
    "sculpted key": lambda thing: setattr(thing.data.shape_keys.key_blocks[1].points[0], "co", (0, 0, 0)),
    "followed": add_hat_that_follows_it,
    "painted": paint,
}


def contents(thing):
    """All that an edit can be in, but for the places of the vertices."""
    mesh = thing.data
    return (
        objects.corners(mesh).tolist(),
        {name: objects.read_uvs(layer).tolist() for name, layer in mesh.uv_layers.items()},
        [face.material_index for face in mesh.polygons[:20]],
        bones.read_weights(thing).tolist(),
        mesh.shape_keys.key_blocks.keys(),
        sharing.images_of(thing),
    )


@pytest.mark.parametrize("edit", EDITS)
def test_edited_hair_rides_on_the_skin_through_a_new_fit_and_back(person, result, regrow, edit):
    whole, thing = result.head.hair, hair.of(person.head)
    EDITS[edit](thing)
    before, rest = contents(thing), head.rest_positions(thing)
    regrow(person, trimmed(whole, whole.vertices[:, 0] > 0), shift=[0, 0.003, 0])
    assert contents(thing) == before and thing.name in person.notice
    assert np.abs(head.rest_positions(thing) - rest - [0, 0, 0.003]).max() < CLOSE_M
    regrow(person, whole)
    assert contents(thing)[:-1] == before[:-1] and np.abs(head.rest_positions(thing) - rest).max() < CLOSE_M


def test_untouched_hair_is_grown_again_in_the_same_object(person, result, regrow, reopen):
    whole = result.head.hair
    left, right = trimmed(whole, whole.vertices[:, 0] > -0.03), trimmed(whole, whole.vertices[:, 0] < 0.03)
    regrow(person, left)
    person.skull.strength = 1.3
    person.skull.strength, hair.of(person.head).name = 1, "Wig"
    person = reopen()
    regrow(person, right)
    thing = hair.of(person.head)
    assert thing.name == "Wig" and np.array_equal(objects.quads(thing.data), right.faces) and not person.notice
    assert objects.read_uvs(thing.data.uv_layers[0]) == pytest.approx(right.uvs.reshape(-1, 2))
    assert np.abs(seen(person.head) - right.vertices).max() < CLOSE_M and sharing.images_of(thing) == {person.hair_map}
    assert np.abs(bones.read_weights(thing).sum(0) - 1).max() < 0.01


def test_the_button_rebuilds_edited_hair_and_keeps_the_old(person, result, regrow, reopen):
    half = trimmed(result.head.hair, result.head.hair.vertices[:, 0] > 0)
    sculpt(hair.of(person.head))
    rest = head.rest_positions(hair.of(person.head))
    regrow(person, half)
    person = reopen()
    old = hair.of(person.head)
    assert bpy.ops.facefit.rebuild_hair() == {"FINISHED"}
    new = hair.of(person.head)
    assert np.abs(seen(person.head) - half.vertices).max() < CLOSE_M and new.modifiers[0].type == "ARMATURE"
    assert sharing.images_of(new) == {person.hair_map} != sharing.images_of(old)
    assert old.name in person.notice and old.name in bpy.context.scene.objects and old.hide_render
    assert np.abs(head.rest_positions(old) - rest).max() < CLOSE_M and new.name == f"{person.head.name} Hair"


def test_a_painted_map_is_kept_and_an_untouched_one_is_replaced(person, result, regrow):
    thing, first = hair.of(person.head), person.hair_map.packed_file.data
    regrow(person, result.head.hair)
    (image,) = sharing.images_of(thing)
    assert image == person.hair_map and image.packed_file.data != first and not person.notice
    image.pixels[:4] = (1, 0, 1, 1)
    regrow(person, result.head.hair)
    assert sharing.images_of(thing) == {image} and person.hair_map.name in person.notice


def test_deleted_hair_stays_deleted(person, result, regrow, reopen):
    select(hair.of(person.head))
    bpy.ops.object.delete()
    person = reopen()
    regrow(person, result.head.hair)
    api.restore(person)
    assert not [thing for thing in bpy.context.scene.objects if "Hair" in thing.name] and not person.notice


def test_a_fit_without_hair_takes_it_off_until_the_next_with_hair(person, result, regrow):
    thing, person.hair = hair.of(person.head), "none"
    assert jobs.reconstruct(person).arguments["settings"].hair == "none"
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

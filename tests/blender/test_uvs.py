"""Maps are baked to the UVs that the head has."""

import bmesh
import bpy
import numpy as np
import pytest

from blender_facefit import api
from blender_facefit.blender import jobs, objects
from blender_facefit.blender.character import textures
from blender_facefit.core.values.errors import FaceFitError


def turn_and_mirror(thing, layer=0):
    """Swap U and V, which both turns and mirrors every island."""
    layer = thing.data.uv_layers[layer]
    objects.write(layer.uv, "vector", 0.05 + 0.9 * objects.read_uvs(layer)[:, ::-1])


def on_the_faces(thing, image, layer=0):
    """The map's value in the middle of each quad."""
    middles = objects.read_uvs(thing.data.uv_layers[layer]).reshape(-1, 4, 2).mean(1)
    pixels = np.empty((*image.size, 4), np.float32)
    image.pixels.foreach_get(pixels.ravel())
    columns, rows = (middles * image.size[0]).astype(int).T
    return pixels[rows, columns, :3]


@pytest.mark.parametrize("step", [api.texture, api.reconstruct])
def test_each_face_keeps_its_colour_and_its_bumps(person, step):
    person.method, person.photos[1].use, person.photos[2].use = "merge", False, False
    step(person)
    colours, normals = (on_the_faces(person.head, image) for image in (person.colour, person.normal))
    turn_and_mirror(person.head)
    assert np.abs(on_the_faces(person.head, person.colour) - colours).mean() > 0.1
    step(person)
    assert np.abs(on_the_faces(person.head, person.colour) - colours).mean() < 0.01
    slopes = on_the_faces(person.head, person.normal)[:, [1, 0]] - 0.5  # U and V have changed places
    assert np.corrcoef(slopes.ravel(), normals[:, :2].ravel() - 0.5)[0, 1] > 0.6


def test_the_layout_is_known_after_a_subdivision_and_on_another_uv_map(person):
    mesh, work = person.head.data, bmesh.new()
    work.from_mesh(mesh)
    bmesh.ops.subdivide_edges(work, edges=work.edges[:400], cuts=1, use_grid_fill=True)
    work.to_mesh(mesh)
    mesh.uv_layers.new(name="Mine")
    turn_and_mirror(person.head, "Mine")
    assert textures.edited_layout(person) is None
    mesh.uv_layers["Mine"].active_render = True
    layout = textures.edited_layout(person)
    assert np.abs(layout.target - 0.05 - 0.9 * layout.source[..., ::-1]).max() < 1e-5


def test_uvs_over_several_tiles_are_refused_unless_those_faces_have_a_material_of_their_own(person):
    mesh = person.head.data
    moved = np.array([face.material_index for face in mesh.polygons]).repeat(4) > 0
    objects.write(mesh.uv_layers[0].uv, "vector", objects.read_uvs(mesh.uv_layers[0]) + moved[:, None] * [1, 0])
    with pytest.raises(FaceFitError, match="several tiles"):
        jobs.texture(person)
    mesh.materials[1] = mesh.materials[2] = bpy.data.materials.new("Mine")
    assert jobs.texture(person).arguments["layout"] is None


def test_maps_for_uvs_that_changed_meanwhile_are_not_used(person):
    request = jobs.texture(person)
    turn_and_mirror(person.head)
    with pytest.raises(jobs.Outdated):
        request.apply(person, {})

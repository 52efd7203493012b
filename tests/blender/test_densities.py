"""A coarse export is the artist's head, with fewer faces."""

from dataclasses import replace

import bmesh
import bpy
import numpy as np
import pytest
from gltf_files import gltf_tree
from mathutils.bvhtree import BVHTree

from blender_facefit import api
from blender_facefit.blender import objects
from blender_facefit.blender.character import companions, hair, head, teeth
from blender_facefit.blender.export import lod
from blender_facefit.blender.project import stored
from blender_facefit.core.geometry.camera import Camera
from blender_facefit.core.geometry.mesh import triangulate, unit
from blender_facefit.core.geometry.raster import rasterise, render
from blender_facefit.core.model.morphable import Part

PIXEL_MM = 0.25
FRONT = Camera(np.eye(3), np.array([0, 0.03, -2.1]), 2000 / PIXEL_MM, np.full(2, 240.0))


def weights(mesh, row):
    return {each.group: each.weight for each in mesh.vertices[row].groups}


@pytest.mark.parametrize(("level", "furthest_m"), [("medium", 0.0005), ("low", 0.001)])
def test_a_density_is_clean_quads_with_every_key_and_weight_and_still_shuts(person, model, level, furthest_m):
    owner, full = person.head, person.head.data
    rest = head.rest_positions(owner)
    brow = objects.to_blender(model.landmarks.at(head.given(owner), model.triangles)[69])
    horn = np.exp(-((rest - brow) ** 2).sum(1) / 0.008**2)
    objects.write(owner.shape_key_add(name="Horn", from_mix=False).points, "co", rest + np.outer(horn, [0, -0.02, 0]))
    objects.set_attribute(full, "row", np.arange(len(full.vertices)))
    meshes, notes = lod.coarse_meshes(owner, level)
    assert set(meshes) == set(companions.with_head(owner)) - {teeth.of(owner)} and not notes
    assert sum(2 * len(mesh.polygons) for mesh in meshes.values()) <= lod.BUDGETS[level].triangles
    for thing, mesh in meshes.items():
        assert objects.quads(mesh).min() >= 0 and not mesh.validate()
        assert mesh.shape_keys.key_blocks.keys() == thing.data.shape_keys.key_blocks.keys()
    mesh, faces = meshes[owner], objects.quads(meshes[owner])
    rows = np.array([item.value for item in mesh.attributes["row"].data])
    assert horn[rows].max() > 0.8 and (np.bincount(faces.ravel()) == 4).mean() > 0.9
    assert all(weights(mesh, index) == weights(full, row) for index, row in enumerate(rows))
    shapes = {key.name: objects.read_vectors(key.points, "co") for key in mesh.shape_keys.key_blocks}
    for key in full.shape_keys.key_blocks:
        assert np.abs(shapes[key.name] - objects.read_vectors(key.points, "co")[rows]).max() < 1e-6
    theirs = {(row, *uv) for row, uv in zip(model.faces.ravel().tolist(), model.uvs.reshape(-1, 2).tolist())}
    assert {(rows[row], *corner.vector) for row, corner in zip(faces.ravel(), mesh.uv_layers[0].uv)} <= theirs

    tree = BVHTree.FromPolygons(shapes["Basis"].tolist(), faces.tolist())
    face = rest[model.regions["face"] > 0.5]
    assert np.quantile([tree.find_nearest(point)[3] for point in face.tolist()], 0.95) < furthest_m
    triangles = faces.ravel()[triangulate(faces)]
    shown = render(objects.to_core(shapes["eyeBlinkLeft"]), triangles, FRONT, (480, 480)).triangles
    square_mm = np.bincount(model.parts[rows[triangles[shown, 0]]], minlength=len(Part)) * PIXEL_MM**2
    assert square_mm[Part.EYE_LEFT] < 1 and square_mm[[Part.TEETH, Part.TONGUE]].sum() < 2 < square_mm[Part.EYE_RIGHT]


def lit(mesh, image, side=256):
    """(texels, 3) the normals that a renderer works out, or those of the bare mesh with no image."""
    frames = lod.frames(mesh)
    raster = rasterise(frames.uvs * side, (side, side))
    axes = raster.image(raster.interpolate(frames.axes.reshape(-1, 3, 9))).reshape(-1, 3, 3)
    if not image:
        return unit(axes[:, 2])
    pixels = np.reshape(image.pixels[:], (side, image.size[0] // side, side, -1, 4)).mean((1, 3))
    return unit(np.einsum("nk,nkc->nc", 2 * pixels.reshape(-1, 4)[:, :3] - 1, axes))


def test_a_low_glb_is_small_and_its_normal_map_makes_up_for_the_faces(person, tmp_path):
    wanted, count, person.density = lit(person.head.data, person.normal), len(person.head.data.polygons), "low"
    api.export(person, tmp_path / "h.glb")
    assert len(person.head.data.polygons) == count and not person.normal.is_dirty
    tree = gltf_tree(tmp_path / "h.glb")
    corners = sum(tree["accessors"][part["indices"]]["count"] for mesh in tree["meshes"] for part in mesh["primitives"])
    assert len(tree["meshes"]) == 3 and corners <= 3 * 10_000 and (tmp_path / "h.glb").stat().st_size < 4e6
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.ops.import_scene.gltf(filepath=str(tmp_path / "h.glb"))
    mesh, image = bpy.data.meshes["Person Head"], next(each for each in bpy.data.images if "normal" in each.name)
    both = wanted.any(1) & lit(mesh, None).any(1)
    baked, bare = (np.arccos((lit(mesh, each) * wanted).sum(1)[both].clip(-1, 1)).mean() for each in (image, None))
    assert baked < np.radians(1.5) and baked < bare / 3


def test_a_mesh_that_cannot_be_reduced_goes_out_whole_and_the_artist_is_told(person, tmp_path):
    thing, work = hair.of(person.head), bmesh.new()
    work.from_mesh(thing.data)
    bmesh.ops.dissolve_edges(work, edges=[next(edge for edge in work.edges if edge.is_manifold)])
    work.to_mesh(thing.data)
    person.density = "low"
    api.export(person, tmp_path / "h.obj")
    assert "not 10,000" in person.notice
    assert len(thing.data.polygons) < (tmp_path / "h.obj").read_text().count("\nf ") < len(thing.data.polygons) + 4000


def test_the_density_of_a_job_becomes_the_persons(person, result):
    stored.adopt(person, result.photos, replace(result.settings, density="medium"))
    assert person.density == stored.settings(person, list(person.photos)).density == "medium"


def test_the_limit_counts_modifiers_and_the_back_faces_of_the_lashes(person, tmp_path):
    person.head.shape_key_clear()  # for speed
    mask, person.density = person.head.modifiers.new("Mask", "MASK"), "low"
    mask.vertex_group, mask.invert_vertex_group, mask.threshold = "Teeth", True, 0.5
    api.export(person, tmp_path / "h.obj")
    faces = [line.split()[1:] for line in (tmp_path / "h.obj").read_text().splitlines() if line.startswith("f ")]
    assert 9_500 < sum(len(face) - 2 for face in faces) <= 10_000 and not person.notice

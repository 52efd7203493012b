"""Coarser meshes: clean, close to the full one, and lit like it."""

import io

import numpy as np
import pytest
from PIL import Image

from blender_facefit.core.export.lod.chords import coarsen
from blender_facefit.core.export.lod.normals import Frames, rebased
from blender_facefit.core.export.lod.palette import paletted_png
from blender_facefit.core.geometry.camera import rotation_matrix
from blender_facefit.core.geometry.mesh import triangulate

SIDE = 24


def tube():
    """Open at both ends, with a UV seam along it and a ridge around it."""
    rows, columns = np.mgrid[: SIDE + 1, :SIDE]
    radii, turns = 1 + 0.5 * (rows == 7), 2 * np.pi * columns / SIDE
    vertices = np.dstack([radii * np.cos(turns), radii * np.sin(turns), rows / 4]).reshape(-1, 3)
    cells = np.dstack([rows[:-1], columns[:-1]]).reshape(-1, 1, 2) + np.array([[0, 0], [0, 1], [1, 1], [1, 0]])
    return vertices, cells[..., 0] * SIDE + cells[..., 1] % SIDE, cells[..., ::-1] / SIDE


@pytest.mark.parametrize("in_triangles", [False, True])
def test_a_tube_keeps_its_ridge_its_ends_and_its_whole_uv_square(in_triangles):
    vertices, faces, uvs = tube()
    if in_triangles:
        corners = triangulate(faces)[:, [0, 1, 2, 2]]
        faces, uvs = np.where([1, 1, 1, 0], faces.ravel()[corners], -1), uvs.reshape(-1, 2)[corners]
    made = coarsen(vertices, faces, uvs, 0 * vertices, np.ones(len(vertices)), 160)
    corners, real = triangulate(made.faces), made.faces >= 0
    assert 120 < len(corners) <= 160 and (real[:, 3] != in_triangles).all()
    assert np.array_equal(faces.ravel()[made.corners][real], made.faces[real])
    assert set(made.faces[real] // SIDE) >= {0, 6, 7, 8, SIDE}
    a, b, c = np.moveaxis(uvs.reshape(-1, 2)[made.corners.ravel()[corners]], 1, 0)
    areas = ((b - a)[:, 0] * (c - a)[:, 1] - (b - a)[:, 1] * (c - a)[:, 0]) / 2
    assert areas.min() >= 0 and areas.sum() == pytest.approx(1)


def test_a_loop_that_only_an_expression_needs_is_kept():
    vertices, faces, uvs = tube()
    moves = vertices * [1, 1, 0] * (np.arange(len(vertices)) // SIDE == 17)[:, None]
    assert set(coarsen(vertices, faces, uvs, moves, np.ones(len(vertices)), 240).faces.ravel() // SIDE) >= {16, 17, 18}


@pytest.mark.parametrize("hand", [1, -1])
def test_a_rebased_normal_map_gives_the_same_normals(hand):
    uvs = np.array([[[0, 0], [1, 0], [1, 1]], [[0, 0], [1, 1], [0, 1]]], float)
    full, coarse = (rotation_matrix(np.array(turn)) * [[1], [hand], [1]] for turn in ([0.3, 0, 1], [0, 0.2, 0.9]))
    normals = np.dstack([np.random.default_rng(0).normal(0, 0.2, (8, 8, 2)), np.ones((8, 8))])
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    made = rebased(normals / 2 + 0.5, *(Frames(uvs, np.tile(axes, (2, 3, 1, 1))) for axes in (full, coarse)))
    assert (2 * made - 1) @ coarse == pytest.approx(normals @ full, abs=1e-5)


def test_the_hairs_map_changes_little_in_256_colours(result):
    pixels = result.textures.hair
    back = np.array(Image.open(io.BytesIO(paletted_png(pixels))).convert("RGBA")).astype(int)
    for alpha in (0, 255):
        assert np.array_equal(back[..., 3] == alpha, pixels[..., 3] == alpha)
    assert np.abs(back - pixels)[pixels[..., 3] > 0].mean(0) == pytest.approx([0] * 4, abs=4)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blender_facefit.core.geometry.camera import Camera, focal_in_mm, focal_in_pixels, rotation_matrix
from blender_facefit.core.geometry.mesh import similarity
from blender_facefit.core.geometry.raster import rasterise, render

seeds = st.integers(0, 10_000)


@given(seeds)
def test_a_similarity_is_recovered(seed):
    random = np.random.default_rng(seed)
    points, rotation, shift = random.normal(size=(12, 3)), rotation_matrix(random.normal(size=3)), random.normal(size=3)
    scale, found, moved = similarity(points, 1.7 * points @ rotation.T + shift)
    assert (scale, *found.ravel(), *moved) == pytest.approx((1.7, *rotation.ravel(), *shift))


def test_a_full_frame_sensor_has_its_own_focal_length():
    assert focal_in_pixels(50, (3600, 2400)) == pytest.approx(5000, rel=1e-4)
    assert focal_in_mm(5000, (2400, 3600)) == pytest.approx(50, rel=1e-4)


@given(seeds)
def test_a_fan_of_triangles_covers_every_pixel(seed):
    centre = np.random.default_rng(seed).uniform(1, 15, 2)
    rim = np.array([[0, 0], [20, 0], [20, 16], [0, 16]])
    corners = np.array([[centre, a, b] for a, b in zip(rim, np.roll(rim, -1, axis=0))])
    raster = rasterise(corners, (20, 16))
    assert set(raster.pixels) == set(range(320))
    rows, columns = np.divmod(raster.pixels, 20)
    assert raster.interpolate(corners) == pytest.approx(np.c_[columns, rows] + 0.5, abs=1e-3)


@given(seeds)
def test_each_pixel_shows_the_nearest_point_that_projects_onto_it(seed):
    camera = Camera(np.eye(3), np.array([0, 0, -2.0]), 40.0, np.array([16.0, 16.0]))
    near = np.array([[-0.5, -0.5, 0], [0.5, -0.5, 0], [0, 0.5, 0]]) + np.random.default_rng(seed).uniform(
        -0.1, 0.1, (3, 3)
    )
    vertices, triangles = np.vstack([near * 2 - [0, 0, 1], near]), np.array([[0, 1, 2], [3, 4, 5]])
    raster = render(vertices, triangles, camera, (32, 32))
    rows, columns = np.divmod(raster.pixels, 32)
    assert camera.project(raster.interpolate(vertices[triangles])) == pytest.approx(
        np.c_[columns, rows] + 0.5, abs=1e-3
    )
    assert set(raster.pixels[raster.triangles == 1]) == set(render(vertices, triangles[1:], camera, (32, 32)).pixels)
    assert not len(render(vertices, triangles[:, ::-1], camera, (32, 32)).pixels)

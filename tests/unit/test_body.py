"""The body's template, its fit to a head, and the guess at its sliders."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from blender_facefit.core.body import figure, guess, tailor, template
from blender_facefit.core.body.template import Surface
from blender_facefit.core.geometry.mesh import triangulate
from blender_facefit.core.model.morphable import Part
from blender_facefit.core.values.errors import FaceFitError
from blender_facefit.core.values.figure import AGES, HEIGHTS_M, Figure
from blender_facefit.core.values.job import LANDMARKERS, Photo

figures = st.builds(Figure, st.floats(*HEIGHTS_M), st.floats(-1, 1), st.floats(*AGES), st.floats(0, 1))


@pytest.fixture(scope="module", params=["bust", "full"])
def shapes(request):
    tailor.prepare()
    return template.load(request.param)


def winding_numbers(points, triangles):
    """1 inside a closed surface and 0 outside it, and in between near an opening (Jacobson et al. 2013)."""
    a, b, c = (triangles[None, :, corner] - points[:, None] for corner in range(3))
    la, lb, lc = (np.linalg.norm(each, axis=2) for each in (a, b, c))
    below = la * lb * lc + (a * b).sum(2) * lc + (b * c).sum(2) * la + (c * a).sum(2) * lb
    return np.arctan2((a * np.cross(b, c)).sum(2), below).sum(1) / (2 * np.pi)


@given(sliders=figures, seed=st.integers(0, 99))
def test_any_body_has_its_height_and_a_collar_around_any_heads_rim(shapes, model, sliders, seed):
    head = model.shape(np.random.default_rng(seed).standard_normal(len(model.identity)))
    body = figure.dressed(shapes, model, head, sliders)
    assert head[model.parts == Part.SKIN, 1].max() - body.ground[1] == pytest.approx(sliders.height, abs=1e-4)
    if Surface.SHOES in shapes.surfaces:
        assert body.vertices[:, 1].min() == pytest.approx(body.ground[1], abs=0.003)
    top = shapes.faces[shapes.surfaces <= Surface.TRIM]
    assert winding_numbers(head[shapes.neck[0, ::8]], body.vertices[top.ravel()[triangulate(top)]]).min() > 0.5
    skin = model.triangles[
        (model.parts[model.triangles] == Part.SKIN).all(1) & (head[model.triangles, 1] < -0.07).all(1)
    ]
    outside, inside = (winding_numbers(body.vertices[ring[::9]], head[skin]) for ring in shapes.collar[[3, -1]])
    assert outside.max() < 0.5 < inside.min()  # The collar's edge turns into the neck, so it leaves no gap.


def test_the_only_skin_of_the_body_is_its_hands(shapes, model):
    weights, bare = figure.skin_weights(shapes, model), np.unique(shapes.faces[shapes.surfaces == Surface.HANDS])
    table = np.array([*weights.values()])
    assert table.sum(0) == pytest.approx(1, abs=0.02) and (table > 0).sum(0).max() <= 4
    assert all("Hand" in name or "ForeArm" in name for name, row in weights.items() if row[bare].any())


def test_a_damaged_template_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setattr(template, "prepared_path", lambda: tmp_path / "body.npz")
    (tmp_path / "body.npz").write_bytes(b"PK\3\4 cut short")
    with pytest.raises(FaceFitError, match="not loaded"):
        template.load("full")
    tailor.prepare()
    assert template.load("full").faces.shape[1] == 4


def test_the_sliders_are_guessed_from_the_photo_and_the_jaw(model, portraits, tmp_path):
    found = guess.guess_figure(model, model.mean, Photo(portraits[0]), LANDMARKERS[0])
    assert found.sex > 0.8 and max(found.top_colour) < 0.1  # a man in a dark suit, with a white shirt
    Image.new("RGB", (99, 99)).save(tmp_path / "blank.png")
    for photo in (None, Photo(tmp_path / "blank.png"), Photo(tmp_path / "gone.jpg")):
        assert guess.guess_figure(model, model.mean, photo, LANDMARKERS[0]) == replace(Figure(), height=1.69)
    jowly = model.mean * np.where(model.mean[:, 1:2] < -0.04, [1.1, 1, 1], 1)
    assert guess.guess_figure(model, jowly, None, LANDMARKERS[0]).build > 0.4

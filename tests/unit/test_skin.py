"""The skin prior, on drawn photos: what it takes out, what it keeps and what it fills in."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blender_facefit.core.imaging.lighting import LUMINANCE, to_linear, to_srgb
from blender_facefit.core.texture import pyramid
from blender_facefit.core.values.landmarks import BROWS
from blender_facefit.core.values.observation import Label
from tests.unit.test_texture import FOREHEAD, LEFT_CHEEK, RIGHT_CHEEK, SIDE, SKIN, Baked, draw, marks, repaint, stroke

JAW, OTHER_JAW, UPPER_CHEEK, OTHER_UPPER_CHEEK = 135, 364, 101, 330


def changed(view, change):
    seen, pose = view
    return replace(seen, crop=replace(seen.crop, pixels=to_srgb(change(to_linear(seen.crop.pixels))))), pose


def spot(view, landmark, sigma):
    offsets = np.dstack(np.indices((SIDE, SIDE))[::-1]) - view[0].landmarks[landmark, :2]
    return np.exp(-0.5 * (offsets**2).sum(-1) / sigma**2)[..., None]


def hue(colour):
    return colour / colour.sum()


def test_bounced_colour_and_a_highlight_go(model):
    view = draw(model, 0)
    bounce, shine = 1 + spot(view, JAW, 14) * [0.5, -0.3, -0.3], 0.3 * spot(view, 108, 8)
    baked = Baked(model, [changed(view, lambda light: light * bounce + shine)])
    assert hue(baked.near(JAW, 0.004)) == pytest.approx(hue(baked.near(OTHER_JAW, 0.004)), abs=0.03)
    added, left = 0.3 / SKIN, baked.near(108, 0.004) / baked.near(337, 0.004) - 1
    assert (left < added / 3).all()


def test_a_birthmark_stays(model):
    view, stain = draw(model, 0), np.array([0.75, 0.4, 0.55])
    mark = spot(view, UPPER_CHEEK, 18) > 0.5
    baked = Baked(model, [changed(view, lambda light: np.where(mark, light * stain, light))])
    assert baked.near(UPPER_CHEEK, 0.004) / baked.near(OTHER_UPPER_CHEEK, 0.004) == pytest.approx(stain, abs=0.15)


def test_skin_under_a_blindfold_has_brows_and_grain(model):
    view = draw(model, 0)
    baked = Baked(model, [repaint(view, stroke(view, [70, 9, 300], 70), (0, 0, 255), Label.THING)])
    cheek = baked.near(LEFT_CHEEK)
    for brow in BROWS:
        assert baked.near(marks(model)[brow].mean(0), 0.004) @ LUMINANCE < 0.75 * cheek @ LUMINANCE
    assert hue(baked.near(FOREHEAD)) == pytest.approx(hue(cheek), abs=0.03)
    nape = baked.colours[(baked.points[:, 2] < -0.02) & (baked.points[:, 1] < -0.11)] @ LUMINANCE
    assert 0.01 < np.median(np.abs(nape / np.median(nape) - 1)) < 0.08


@pytest.mark.parametrize("reflectance", [0.12, 1.5], ids=["dark", "fair"])
def test_the_tone_is_the_photos(model, reflectance):
    baked = Baked(model, [draw(model, 0, lamp=(0, 0.23, 0.66), exposure=reflectance * 0.75)])
    cheeks = (baked.near(LEFT_CHEEK) + baked.near(RIGHT_CHEEK)) / 2
    assert cheeks @ LUMINANCE == pytest.approx(reflectance * SKIN @ LUMINANCE, rel=0.15)


def test_a_face_is_not_darker_for_turning_its_shaded_side_to_the_camera(model):
    even, split = (Baked(model, [draw(model, -20, lamp=lamp)]) for lamp in ((0, 0, 0), (1.5, 0, 0.2)))
    assert split.near(RIGHT_CHEEK) @ LUMINANCE > 0.4 * even.near(RIGHT_CHEEK) @ LUMINANCE


@settings(max_examples=20)
@given(st.integers(0, 99), st.integers(0, 100), st.integers(1, 25))
def test_what_lies_in_a_hole_has_no_effect_and_the_hole_is_filled(seed, start, side):
    values = 1 + cv2.blur(np.random.default_rng(seed).uniform(-0.1, 0.1, (128, 128, 3)).astype(np.float32), (9, 9))
    weights, spoilt = np.ones((128, 128), np.float32), values.copy()
    hole = np.s_[start : start + side, 40 : 40 + side]
    weights[hole], spoilt[hole] = 0, 50
    filled = pyramid.collapse(pyramid.decompose(spoilt, weights)[0], 128)
    assert np.abs(filled - values).max() < 0.05

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blender_facefit.core.fit.matching import flow, vgg
from blender_facefit.core.photos.decode import read_photo
from blender_facefit.core.values.job import Photo


def unwrap(pixels):
    return SimpleNamespace(pixels=np.ascontiguousarray(pixels), trust=np.ones(pixels.shape[:2], np.float32), zoom=2.0)


def skin(seed, tone=(190, 140, 120), shift=(0, 0), light=1.0):
    grain = cv2.GaussianBlur(np.random.default_rng(seed).normal(0, 0.15, (140, 140)), (0, 0), 1)
    grain = cv2.warpAffine(grain, np.array([[1.0, 0, shift[0]], [0, 1, shift[1]]]), (140, 140), flags=cv2.INTER_CUBIC)
    return unwrap((np.exp(grain)[10:-10, 10:-10, None] * light * np.array(tone)).clip(0, 255).astype(np.uint8))


@settings(max_examples=10)
@given(st.floats(-4, 4), st.floats(-4, 4), st.sampled_from([(190, 140, 120), (70, 45, 35)]))
def test_flow_finds_a_shift_under_other_light_on_any_skin(right, down, tone):
    side_light = np.linspace(0.5, 1.1, 120)[:, None] * [1, 0.9, 1.1]
    found = flow.match(flow.describe(skin(0, tone)), flow.describe(skin(0, tone, (right, down), side_light)), 6)
    assert found.trust.sum() > 200
    assert np.median(2 * found.shifts, axis=0) == pytest.approx([right, down], abs=0.15)


def test_flow_trusts_little_between_different_skins():
    same, other = (flow.match(flow.describe(skin(0)), flow.describe(skin(seed)), 6) for seed in (0, 1))
    assert other is None or other.trust.sum() < 0.25 * same.trust.sum()


def test_flow_finds_nothing_where_the_views_do_not_overlap():
    left, right = skin(0), skin(0)
    left.trust[:, 60:] = right.trust[:, :60] = 0
    assert flow.match(flow.describe(left), flow.describe(right), 4) is None


def test_relocalisation_follows_the_strongest_activation_down():
    finest = np.zeros((32, 64))
    finest[21, 6] = finest[3, 50] = 1
    levels = [finest.reshape(32 >> k, 1 << k, 64 >> k, 1 << k).max((1, 3)) for k in range(5)]
    assert vgg.relocalise(levels).tolist() == [[21, 6], [3, 50]]


@pytest.mark.parametrize("shift", [-3, 2, 5])
def test_vgg_keypoints_follow_a_shifted_face(portraits, shift):
    pixels = read_photo(Photo(portraits[0])).pixels
    first, second = (vgg.describe(unwrap(pixels[150:374, left : left + 224])) for left in (380, 380 - shift))
    found = vgg.match(first, second, 6)
    assert len(found.trust) >= 10
    assert np.median(2 * found.shifts, axis=0) == pytest.approx([shift, 0], abs=0.3)

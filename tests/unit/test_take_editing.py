import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from blender_facefit.core.track.editing import adjusted, keyframes
from blender_facefit.core.values.take import Take


@given(st.integers(0, 999), st.integers(1, 300))
def test_the_kept_keyframes_give_the_curve_within_the_tolerance(seed, count):
    random = np.random.default_rng(seed)
    times, values = np.cumsum(random.uniform(0.5, 2, count)), np.cumsum(random.normal(0, 0.01, count))
    kept = keyframes(times, values, 0.01)
    assert np.abs(np.interp(times, times[kept], values[kept]) - values).max() <= 0.01


def test_a_blink_needs_five_keyframes():
    assert np.flatnonzero(keyframes(np.arange(100), np.eye(100)[40], 0.005)).tolist() == [0, 39, 40, 41, 99]


def test_smoothing_calms_the_face_and_the_head_but_not_a_blink():
    random, times = np.random.default_rng(0), np.arange(200) / 30
    weights = np.c_[0.5 + random.normal(0, 0.05, 200), np.eye(200)[80]]
    turns = Rotation.from_rotvec(random.normal([0, 0.5, 0], 0.02, (200, 3))).as_matrix()
    take = adjusted(Take(times, ("jawOpen", "eyeBlinkLeft"), weights, turns, np.zeros((200, 3))), 1.5, 0.1)
    assert take.weights[:, 0].mean() == pytest.approx(0.75, abs=0.02) and take.weights[:, 0].std() < 0.03
    assert np.array_equal(take.weights[:, 1], weights[:, 1]) and np.linalg.det(take.rotations) == pytest.approx(1)
    assert Rotation.from_matrix(take.rotations).as_rotvec().std(0).max() < 0.01

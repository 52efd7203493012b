"""Each quicker way gives what the plain way does."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blender_facefit.core.imaging.resample import reduced
from blender_facefit.core.model import derived
from blender_facefit.core.nets import dino, parts
from blender_facefit.core.photos.decode import read_photo
from blender_facefit.core.values.job import Photo


@pytest.fixture
def doubled(tmp_path, monkeypatch):
    """A kept function, and the models that it has really been worked out for."""
    monkeypatch.setenv("FACEFIT_CACHE", str(tmp_path / "cache"))
    calls = []

    @derived.kept_on_disk
    def twice(model):
        calls.append(model)
        return 2 * model.mean, model.parts

    return twice, calls


def test_a_derivation_is_made_once_for_each_model(model, doubled):
    (twice, calls), other = doubled, replace(model, mean=model.mean + 1)
    for one in (model, other, model, other):
        mean, kinds = twice(one)
        assert np.array_equal(mean, 2 * one.mean) and np.array_equal(kinds, one.parts)
    assert len(calls) == 2


@pytest.mark.parametrize("fault", ["empty", "cut short", "a wrong byte", "other code"])
def test_a_derivation_that_cannot_be_trusted_is_made_again(model, doubled, tmp_path, monkeypatch, fault):
    twice, calls = doubled
    twice(model)
    (file,) = tmp_path.rglob("*.npz")
    whole = file.read_bytes()
    if fault == "other code":
        monkeypatch.setattr(derived, "_version", lambda: "next")
    else:
        spoilt = whole[:5000] + bytes([whole[5000] ^ 255]) + whole[5001:]
        file.write_bytes({"empty": b"", "cut short": whole[:5000], "a wrong byte": spoilt}[fault])
    for _ in range(2):
        assert np.array_equal(twice(model)[0], 2 * model.mean)
    assert len(calls) == 2


def test_a_derivation_needs_no_room_in_the_cache(model, doubled, tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "derived").write_text("in the folder's way")
    assert np.array_equal(doubled[0](model)[0], 2 * model.mean)


@given(st.integers(0, 10_000), st.integers(200, 700), st.integers(200, 700), st.floats(1, 9))
def test_a_reduced_image_is_the_mean_over_each_pixels_area(seed, width, height, ratio):
    """Detail of about one reduced pixel shows a shift, a wrong blur and aliasing alike."""
    noise = np.random.default_rng(seed).normal(size=(height, width)).astype(np.float32)
    image, size = cv2.GaussianBlur(noise, (0, 0), ratio), (round(width / ratio), round(height / ratio))
    exact = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    assert (reduced(image, size) - exact)[1:-1, 1:-1].std() < 0.1 * exact.std()


def test_merged_tokens_change_the_map_of_parts_about_as_a_shift_by_one_of_its_pixels_does(portraits, monkeypatch):
    squares = [read_photo(Photo(path)).pixels for path in portraits]
    squares = [reduced(pixels[: min(pixels.shape[:2]), : min(pixels.shape[:2])], (450, 450)) for pixels in squares]

    def labels(start):
        cut = slice(start, start + parts.SIDE)
        return np.array([parts.probabilities(np.ascontiguousarray(square[cut, cut])).argmax(2) for square in squares])

    merged, features = labels(0), dino.patch_features
    monkeypatch.setattr(dino, "patch_features", lambda pixels: features(pixels, {}))
    plain, shifted = labels(0), labels(2)  # the map has half the size
    assert 0 < (merged != plain).mean() < 1.2 * (shifted[:, :-1, :-1] != plain[:, 1:, 1:]).mean()

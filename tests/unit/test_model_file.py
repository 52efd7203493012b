"""The prepared model file, which users keep."""

from pathlib import Path

import numpy as np
import pytest

from blender_facefit.core.model import library
from blender_facefit.core.model.morphable import Part, Segment
from blender_facefit.core.model.store import read_model, save_model
from blender_facefit.core.values.errors import FaceFitError

# Written by save_model as it first was. Never write it again: it stands for the files that users have.
VERSION_1 = Path(__file__).parents[1] / "saved" / "model_version_1.npz"


def counting(start, *shape):
    return np.arange(start, start + np.prod(shape), dtype=np.float32).reshape(shape)


def test_a_file_of_version_1_opens_whole():
    model = library.load_model(str(VERSION_1))
    assert (model.name, model.expression_names, model.threshold_deg) == ("tiny", ("jawOpen", "tongueOut"), 7.5)
    assert list(model.parts) == [
        *(Part.SKIN, Part.EYE_LEFT, Part.EYE_RIGHT, Part.TEETH, Part.TONGUE, Part.MOUTH, Part.SOCKET)
    ]
    assert list(model.segments[:4]) == [Segment.EYES, Segment.NOSE, Segment.MOUTH, Segment.SURROUND]
    assert model.faces.tolist() == [[0, 1, 2, 3], [4, 5, 6, -1]]
    assert model.mirror.tolist() == [6, 5, 4, 3, 2, 1, 0]
    assert model.landmarks.triangles.tolist() == [2, 0]
    assert model.regions.keys() == {"face", "ears"}
    for found, expected in [
        (model.mean, counting(100, 7, 3)),
        (model.identity, counting(200, 3, 7, 3)),
        (model.expressions, counting(300, 2, 7, 3)),
        (model.uvs, counting(400, 2, 4, 2)),
        (model.regions["face"], counting(500, 7)),
        (model.regions["ears"], counting(600, 7)),
        (model.landmarks.weights, counting(700, 2, 3)),
        (model.colour_mean, counting(800, 7, 3)),
        (model.colour_modes, counting(900, 1, 7, 3)),
    ]:
        np.testing.assert_array_equal(found, expected, strict=True)


def test_version_1_is_still_written_as_it_was(tmp_path):
    save_model(read_model(VERSION_1), tmp_path / "again.npz")
    with np.load(VERSION_1) as old, np.load(tmp_path / "again.npz") as new:
        assert set(new) == set(old)
        for key in old:
            np.testing.assert_array_equal(new[key], old[key], strict=True)


@pytest.mark.parametrize(("key", "value"), [("mirror", np.arange(3)), ("faces", np.zeros((2, 4))), ("uvs", None)])
def test_a_file_outside_the_schema_names_the_key(key, value, tmp_path):
    with np.load(VERSION_1) as file:
        arrays = dict(file) | {key: value}
    np.savez(tmp_path / "a.npz", **{key: value for key, value in arrays.items() if value is not None})
    with pytest.raises(FaceFitError, match=f"not a readable .* {key}"):
        library.load_model(str(tmp_path / "a.npz"))


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:3000], lambda data: bytes(900) + data[900:]])
def test_a_damaged_model_in_the_cache_is_made_again_and_the_users_own_is_not(damage, tmp_path, monkeypatch):
    monkeypatch.setenv("FACEFIT_CACHE", str(tmp_path))
    monkeypatch.delenv("FACEFIT_MODELS", raising=False)
    monkeypatch.setattr(library, "_convert", lambda name: read_model(VERSION_1))
    damaged = damage(VERSION_1.read_bytes())
    library.prepared_path("makehuman").write_bytes(damaged)
    assert library.load_model("makehuman").name == "tiny"
    (tmp_path / "own.npz").write_bytes(damaged)
    with pytest.raises(FaceFitError, match=r"own\.npz is not a readable"):
        library.load_model(str(tmp_path / "own.npz"))
    assert (tmp_path / "own.npz").read_bytes() == damaged

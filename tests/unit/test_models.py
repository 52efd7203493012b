import numpy as np
import pytest

from blender_facefit.core.fit.detail import detail_space
from blender_facefit.core.fit.finish.scale import eye_distance
from blender_facefit.core.geometry.mesh import area_normals, similarity
from blender_facefit.core.model.library import load_model
from blender_facefit.core.model.morphable import Part, Segment
from blender_facefit.core.model.store import FORMAT_VERSION, read_model, save_model
from blender_facefit.core.values.errors import FaceFitError
from blender_facefit.core.values.landmarks import NOSE_TIP, OUTER_LIPS


@pytest.fixture(params=["makehuman", "ict"])
def built_in(request):
    if request.param == "ict":
        request.getfixturevalue("shared_models")
    return load_model(request.param)


def test_a_built_in_model_is_a_life_size_head(built_in):
    assert (len(built_in.identity), len(built_in.expression_names)) == (100, 52)
    assert set(built_in.parts) == set(Part) and set(built_in.segments) == set(Segment)
    assert eye_distance(built_in, built_in.mean) == pytest.approx(0.063, abs=0.002)
    assert built_in.uvs.min() >= 0 and built_in.uvs.max() <= 1
    assert 4 < built_in.threshold_deg < 12


def test_landmarks_lie_on_their_features(built_in):
    marks = built_in.landmarks.at(built_in.mean, built_in.triangles)
    assert marks[NOSE_TIP, 2] == pytest.approx(built_in.mean[:, 2].max(), abs=0.002)
    segments = built_in.segments[built_in.triangles[built_in.landmarks.triangles, 0]]
    assert set(segments[OUTER_LIPS]) == {Segment.MOUTH} and set(segments[468:]) == {Segment.EYES}


def test_the_default_head_is_all_quads(model):
    assert (model.faces >= 0).all()


@pytest.mark.parametrize("seed", range(3))
def test_detail_folds_nothing_and_leaves_the_eyes_alone(model, seed):
    space, face = detail_space(model), model.triangles[(model.regions["face"][model.triangles] > 0.5).all(1)]
    shape = np.r_[np.zeros(100), np.random.default_rng(seed).normal(size=space.size - 100)]
    vertices = space.vertices(shape)
    turned = (area_normals(vertices, face) * area_normals(model.mean, face)).sum(1) <= 0
    assert np.abs(vertices - model.mean).max() > 0.001 and turned.mean() < 1e-3
    eyes = np.isin(model.parts, [Part.EYE_LEFT, Part.EYE_RIGHT])
    scale, rotation, shift = similarity(model.mean[eyes].astype(float), vertices[eyes].astype(float))  # the gauge's
    assert np.abs(scale * model.mean[eyes] @ rotation.T + shift - vertices[eyes]).max() < 1e-6


def test_a_prepared_model_opens_whole(model, tmp_path):
    save_model(model, tmp_path / "head.npz")
    again = load_model(str(tmp_path / "head.npz"))
    arrays = [name for name, value in vars(model).items() if isinstance(value, np.ndarray)]
    assert len(arrays) >= 10 and all(np.array_equal(getattr(again, name), getattr(model, name)) for name in arrays)
    assert (again.expression_names, again.regions.keys()) == (model.expression_names, model.regions.keys())


def test_a_newer_or_broken_model_file_names_the_cause(tmp_path):
    np.savez(tmp_path / "newer.npz", version=FORMAT_VERSION + 1)
    (tmp_path / "broken.npz").write_bytes(b"PK\x03\x04 cut short")
    with pytest.raises(FaceFitError, match="newer FaceFit"):
        read_model(tmp_path / "newer.npz")
    with pytest.raises(FaceFitError, match="not a readable"):
        read_model(tmp_path / "broken.npz")

import pickle

import foreign_files
import numpy as np
import pytest
from scipy import sparse

from blender_facefit.core.geometry.camera import rotation_matrix
from blender_facefit.core.geometry.mesh import similarity, vertex_areas
from blender_facefit.core.model.importers.foreign import import_model
from blender_facefit.core.model.importers.pickled import read_arrays
from blender_facefit.core.model.morphable import Part
from blender_facefit.core.model.skeleton import skeleton_of
from blender_facefit.core.model.store import read_model, save_model
from blender_facefit.core.pipeline import reconstruct
from blender_facefit.core.values.errors import FaceFitError
from blender_facefit.core.values.job import Photo, Settings, TextureSettings


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def flame(model, folder):
    """The imported model, and which of the default model's vertices it has."""
    foreign_files.write_flame(folder / "generic_model.pkl", foreign_files.flame_entries(model))
    return import_model(folder / "generic_model.pkl"), foreign_files.flame_vertices(model)[0]


@pytest.fixture(scope="module")
def basel(model, folder):
    foreign_files.write_basel(folder / "model2019_bfm.h5", model)
    return import_model(folder / "model2019_bfm.h5"), foreign_files.basel_vertices(model)[0]


@pytest.fixture(params=["flame", "basel"])
def imported(request):
    return request.getfixturevalue(request.param)


def test_shapes_keep_their_order_size_and_spread(imported, model):
    foreign, kept = imported
    shift = foreign.mean - model.mean[kept]
    assert np.ptp(shift, axis=0).max() < 1e-6
    assert np.abs(shift).max() < 0.005
    assert (foreign.identity**2).sum(0) == pytest.approx((model.identity[:, kept] ** 2).sum(0), rel=0.02, abs=1e-9)


def test_landmarks_segments_and_threshold_are_found(imported, model):
    foreign, kept = imported
    shift = (foreign.mean - model.mean[kept]).mean(0)
    found, known = (one.landmarks.at(one.mean, one.triangles) for one in (foreign, model))
    assert np.median(np.linalg.norm(found - shift - known, axis=1)) < 0.0025
    assert (foreign.segments == model.segments[kept]).mean() > 0.9
    assert 0.5 < foreign.threshold_deg / model.threshold_deg < 2


def test_uvs_do_not_fold_and_favour_the_face(imported):
    foreign, _ = imported
    uvs = foreign.triangle_uvs.astype(float)
    (a, b), (c, d) = (uvs[:, 1] - uvs[:, 0]).T, (uvs[:, 2] - uvs[:, 0]).T
    areas = (a * d - b * c) / 2
    assert uvs.min() > 0 and uvs.max() < 1
    assert areas.min() > -1e-9
    assert areas[foreign.regions["face"][foreign.triangles[:, 0]] > 0.5].sum() > 0.25
    density = np.bincount(foreign.triangles.ravel(), np.repeat(areas / 3, 3)) / vertex_areas(
        foreign.mean, foreign.triangles
    )
    low, high = np.percentile(density[foreign.regions["face"] > 0.5], [5, 95])
    assert high < 4 * low


def test_flames_joints_turn_the_jaw_and_the_shoulders_about_a_still_skull(flame, model):
    foreign, kept = flame
    moves = dict(zip(foreign.expression_names, foreign.expressions))
    chin = np.argmax(foreign_files.flame_entries(model)["weights"][:, 2] - model.mean[kept, 1])
    arm = model.mean[kept][chin] - foreign_files.JAW_PIVOT
    assert moves["jawPitch"][chin] == pytest.approx(rotation_matrix(np.array([0.12, 0, 0])) @ arm - arm, abs=3e-4)
    turned = np.linalg.norm(moves["neckYaw"], axis=1)
    assert turned[foreign.mean[:, 1] > -0.05].max() < 1e-6
    assert turned.max() > 0.005
    assert (foreign.parts == model.parts[kept]).all()
    assert not moves["eyesYaw"][foreign.parts == Part.SKIN].round(6).any()


def test_flame_keeps_its_own_joints_and_weights_and_basel_gets_what_it_has_parts_for(flame, basel, model, tmp_path):
    (foreign, kept), entries = flame, foreign_files.flame_entries(model)
    save_model(foreign, tmp_path / "flame.npz")
    bones, shift = skeleton_of(read_model(tmp_path / "flame.npz")), (foreign.mean - model.mean[kept]).mean(0)
    assert bones.joints(foreign.mean) == pytest.approx(entries["J"] - foreign_files.OFFSET + shift, abs=1e-5)
    assert np.abs(bones.weights - entries["weights"].T).max() < 1e-6
    assert skeleton_of(basel[0]).names == ("Neck", "Head")


def test_basel_brings_its_colours(basel, model):
    foreign, kept = basel
    assert foreign.colour_mean == pytest.approx(model.colour_mean[kept], abs=0.011)
    assert (foreign.colour_modes**2).sum() == pytest.approx((model.colour_modes[:, kept] ** 2).sum(), rel=0.05)


def test_the_whole_job_gives_the_same_person(imported, model, result, portraits, folder):
    foreign, kept = imported
    save_model(foreign, folder / f"{foreign.name}.npz")
    settings = Settings(model=str(folder / f"{foreign.name}.npz"), texture=TextureSettings(size=1024))
    made = reconstruct([Photo(path) for path in portraits], settings, preview=True)
    face = model.regions["face"][kept] > 0.5
    person = result.head.vertices[kept][face]

    def distance(head):
        scale, rotation, shift = similarity(head[face], person)
        return np.linalg.norm(scale * head[face] @ rotation.T + shift - person, axis=1).mean()

    assert made.reasons == (None,) * 3
    assert distance(made.head.vertices) < 0.75 * distance(foreign.mean)


@pytest.mark.parametrize("protocol", range(6))
def test_arrays_are_read_from_every_pickle_protocol(protocol, tmp_path):
    values = np.arange(12.0).reshape(3, 4)
    arrays = {"c": values, "fortran": np.asfortranarray(values), "big-endian": values.astype(">u4")}
    arrays |= {"csc": sparse.csc_matrix(values), "csr": sparse.csr_matrix(values)}
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(arrays, protocol))
    for array in read_arrays(tmp_path / "a.pkl", tuple(arrays)).values():
        assert np.array_equal(array, values)


def test_loading_calls_nothing_that_the_file_names(tmp_path):
    class Touching:
        def __reduce__(self):
            return (tmp_path / "touched").touch, ()

    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"v_template": Touching()}))
    with pytest.raises(FaceFitError, match="not a readable FLAME model"):
        import_model(tmp_path / "a.pkl")
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("masks.pkl", pickle.dumps({"face": np.arange(3)}), "it has no 'v_template'"),
        ("cut.pkl", pickle.dumps({"v_template": np.arange(300)})[:200], "damaged"),
        ("empty.pkl", b"", "damaged"),
        ("page.h5", b"<html>Please log in</html>", "not a readable Basel model"),
        ("01_MorphableModel.mat", b"MATLAB", "neither a FLAME"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused_with_the_cause(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(FaceFitError, match=message):
        import_model(tmp_path / name)

"""Whole fits on real photos, scored as the benchmark scores them. `PERSON` is in the development set."""

import json
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
from PIL import Image

from blender_facefit.core.fit.finish.scale import eye_distance
from blender_facefit.core.fit.single import fit_photo, is_doubtful
from blender_facefit.core.geometry.camera import pixels_per_metre, yaw_degrees
from blender_facefit.core.geometry.mesh import similarity, vertex_normals
from blender_facefit.core.merge.ranking import merge
from blender_facefit.core.model import rig
from blender_facefit.core.model.morphable import Part
from blender_facefit.core.photos.observe import observe
from blender_facefit.core.pipeline import SHAPE_CROP_SIDE, make_face, reconstruct
from blender_facefit.core.values.errors import FaceFitError
from blender_facefit.core.values.job import Photo, Settings
from blender_facefit.core.values.landmarks import BROW_TOPS, EYE_RINGS
from tools.bench.corrupt import corrupted

SHAPE = Settings(texture=None)
PERSON = "036"
THREE = ("front", "left", "right")


@pytest.fixture
def bench(shared, monkeypatch):
    monkeypatch.syspath_prepend(shared / "bench")
    return import_module("run")


def photos(london, sides, mood="neutral", person=PERSON):
    return [Photo(london / person / f"{mood}_{side}.jpg") for side in sides]


def apart_mm(model, first, second):
    face = model.regions["face"] > 0.5
    scale, rotation, shift = similarity(first[face], second[face])
    return 1000 * np.linalg.norm(scale * first[face] @ rotation.T + shift - second[face], axis=1).mean()


@pytest.fixture(scope="module")
def three_views(london):
    return reconstruct(photos(london, THREE), SHAPE)


def test_a_scan_is_matched_far_better_than_by_the_mean_face(model, shared, bench):
    case = shared / "bench" / "scans" / "james-studio"
    head = reconstruct([Photo(path) for path in sorted(case.glob("photos/*.jpg"))], SHAPE).head
    scores = bench.score(case / "truth.npz", head.vertices.astype(float), model.triangles)
    assert scores["mean_mm"] < 0.5 and scores["normal_deg"] < 4


def test_a_true_profile_is_placed_and_sharpens_the_outline(model, london, bench, three_views):
    result = reconstruct(photos(london, (*THREE, "left_profile")), SHAPE)
    line = np.array(json.loads((london / PERSON / "profile_lines.json").read_text())["right"])
    mean, without, having = (
        bench.profile_error([line], 1000.0 * vertices, model.triangles)
        for vertices in (model.mean, three_views.head.vertices, result.head.vertices)
    )
    assert result.reasons == (None,) * 4 and 72 < yaw_degrees(result.head.poses[3].camera) < 105
    assert having < without < mean
    assert any("profile" in line for line in three_views.head.advice) and not result.head.advice


@pytest.mark.parametrize("person", ["025", "099", "003", "143"], ids=["glossy", "dark", "fringe", "long fringe"])
def test_highlights_and_hair_mislead_neither_the_profiles_nor_the_forehead(model, london, person):
    head = reconstruct(photos(london, (*THREE, "left_profile", "right_profile"), person=person), SHAPE).head
    assert 74 < yaw_degrees(head.poses[3].camera) < 96 and -96 < yaw_degrees(head.poses[4].camera) < -74
    brows = model.landmarks.at(model.mean, model.triangles)[BROW_TOPS, 1].mean()
    forehead = (model.regions["face"] > 0.5) & (model.mean[:, 1] > brows + 0.01)
    fitted, usual = (vertex_normals(vertices, model.triangles)[forehead] for vertices in (head.vertices, model.mean))
    turned = np.degrees(np.arccos((fitted * usual).sum(1).clip(-1, 1)))
    assert turned.max() < 20


def test_a_frontal_photo_with_failed_landmarks_is_not_taken_for_a_profile(model, london):
    front, *sides = observe(photos(london, THREE, person="012"), SHAPE.landmarker, crop_side=SHAPE_CROP_SIDE)
    observations = [corrupted(front, seed=0), *sides]
    fits = [fit_photo(model, seen, SHAPE) for seen in observations]
    head = make_face(model, observations, fits, merge(model, fits, SHAPE.segments), SHAPE)[0]
    assert is_doubtful(fits[0]) and abs(yaw_degrees(head.poses[0].camera)) < 15


def test_rating_the_fits_keeps_a_bad_photo_out_of_the_head(model, london, three_views):
    front, *sides = observe(photos(london, THREE), SHAPE.landmarker, crop_side=SHAPE_CROP_SIDE)
    observations = [corrupted(front, seed=0), *sides]
    fits = [fit_photo(model, one, SHAPE) for one in observations]
    merged = merge(model, fits, SHAPE.segments)
    full, joint = (
        apart_mm(model, make_face(model, observations, fits, merged, settings)[0].vertices, three_views.head.vertices)
        for settings in (SHAPE, replace(SHAPE, method="joint"))
    )
    assert full < 0.9 * joint


def test_narrow_eyes_stay_narrow(model, london):
    result = reconstruct(photos(london, THREE, person="005"), SHAPE)
    pose, seen = result.head.poses[0], result.fits[0].landmarks
    fitted = pose.camera.project(
        model.landmarks.at(rig.posed(model, result.head.vertices, pose.expression), model.triangles)
    )
    heights = [np.ptp(marks[EYE_RINGS, 1], axis=1) / pixels_per_metre(pose.camera) for marks in (fitted, seen)]
    assert heights[0] == pytest.approx(heights[1], abs=0.0008)


def test_a_smile_stays_out_of_the_neutral_head(model, london, three_views):
    head = reconstruct(photos(london, THREE, "smiling"), SHAPE).head
    smile = model.expression_names.index("mouthSmileLeft")
    assert head.poses[0].expression[smile] > 0.25 > 0.1 > three_views.head.poses[0].expression[smile]
    smiling = rig.posed(model, head.vertices, head.poses[0].expression)
    assert apart_mm(model, head.vertices, three_views.head.vertices) < 0.7 * apart_mm(
        model, smiling, three_views.head.vertices
    )


def test_one_photo_says_that_depth_is_a_guess(model, london, three_views):
    head = reconstruct(photos(london, ["front"]), replace(SHAPE, eye_distance_mm=70)).head
    face = model.regions["face"] > 0.9
    assert "depth of the nose is a guess" in head.advice[0]
    assert head.confidence[face].mean() < three_views.head.confidence[face].mean()
    assert (
        three_views.head.confidence[model.regions["scalp"] > 0.9].mean() < 0.2
        and not head.confidence[model.parts == Part.TEETH].any()
    )
    assert eye_distance(model, head.vertices) == pytest.approx(0.07, abs=1e-5)


def test_a_photo_for_texture_only_is_posed_but_leaves_the_shape_alone(london, three_views):
    extra = replace(photos(london, ["front"], "smiling")[0], for_shape=False)
    head = reconstruct([*photos(london, THREE), extra], SHAPE).head
    assert head.poses[3] is not None
    assert head.vertices == pytest.approx(three_views.head.vertices, abs=1e-6)


def test_a_profile_whose_likeliest_start_misses_is_still_posed(london):
    given = photos(london, ["front", "left", "left_profile"], person="025")
    extra = [replace(photo, for_shape=False) for photo in photos(london, ["right", "right_profile"], person="025")]
    front, *_, profile = (pose.camera for pose in reconstruct([*given, *extra], SHAPE).head.poses)
    assert yaw_degrees(profile) == pytest.approx(-80, abs=10)
    assert pixels_per_metre(profile) == pytest.approx(pixels_per_metre(front), rel=0.1)


@pytest.mark.parametrize("method", ["merge", "joint"])
def test_each_method_alone_poses_every_photo(model, portraits, result, method):
    head = reconstruct([Photo(path) for path in portraits], replace(SHAPE, method=method)).head
    assert all(head.poses) and apart_mm(model, head.vertices, result.head.vertices) < apart_mm(
        model, model.mean, result.head.vertices
    )


def test_a_person_with_no_face_in_view_is_not_taken_for_a_profile(portraits, tmp_path):
    with Image.open(portraits[0]) as image:
        image.crop((0, 520, image.width, image.height)).save(tmp_path / "suit.png")
    assert reconstruct([Photo(portraits[0]), Photo(tmp_path / "suit.png")], SHAPE).reasons == (None, "no face found")
    with pytest.raises(FaceFitError, match=r"suit\.png: no face found"):
        reconstruct([Photo(tmp_path / "suit.png")], SHAPE)


def test_profiles_without_landmarks_keep_the_other_photos_lens(shared):
    paths = sorted((shared / "bench/scans/lee-studio").glob("photos/*.jpg"))
    focals = np.array([pose.camera.focal for pose in reconstruct([Photo(path) for path in paths], SHAPE).head.poses])
    assert focals == pytest.approx(np.median(focals), rel=0.2)

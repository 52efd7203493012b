"""Everyday photos through the real nets: things in the way, expressions and hard views."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from blender_facefit.core.fit import profile
from blender_facefit.core.fit.lens import expected_focal
from blender_facefit.core.fit.single import fit_photo
from blender_facefit.core.geometry.camera import focal_in_mm, pixels_per_metre, yaw_degrees
from blender_facefit.core.geometry.mesh import similarity
from blender_facefit.core.imaging.lips import traced_landmarks
from blender_facefit.core.merge.grade import Grade, best_for_texture, grade
from blender_facefit.core.model import rig
from blender_facefit.core.photos.decode import read_photo
from blender_facefit.core.photos.observe import observe
from blender_facefit.core.pipeline import reconstruct
from blender_facefit.core.system import assets
from blender_facefit.core.values.errors import FaceFitError
from blender_facefit.core.values.job import Photo, Settings
from blender_facefit.core.values.observation import Label, Observation
from tools.bench import props

SHAPE = Settings(texture=None)


def look_at(photo):
    return observe([photo], SHAPE.landmarker, crop_side=600)[0]


def labels_at(seen, pixels):
    columns, rows = ((pixels - seen.crop.origin) * seen.crop.scale).astype(int).clip(0, np.array(seen.crop.size) - 1).T
    return seen.crop.labels[rows, columns]


def apart_mm(model, first, second):
    face = model.regions["face"] > 0.5
    scale, rotation, shift = similarity(first[face], second[face])
    return 1000 * np.linalg.norm(scale * first[face] @ rotation.T + shift - second[face], axis=1).mean()


def test_the_parts_of_a_plain_portrait_are_named_and_nothing_is_in_the_way(portraits):
    seen = look_at(Photo(portraits[0]))
    marks = seen.landmarks[:, :2]
    places = {
        Label.SKIN: marks[50],
        Label.EYES: marks[473],
        Label.LIPS: marks[16],
        Label.TEETH: marks[[13, 14]].mean(0),
        Label.BROWS: marks[[52, 105]].mean(0),
        Label.CLOTHES: marks[152] + 0.5 * (marks[152] - marks[10]),
        Label.BACKGROUND: marks[234] + 0.45 * (marks[234] - marks[454]),
    }
    assert labels_at(seen, np.array(list(places.values()))).tolist() == list(places)
    assert seen.crop.usable.mean() > 0.995


@pytest.fixture(scope="module", params=["glasses", "hat", "hand"])
def dressed(request, model, result, tmp_path_factory):
    """A portrait with a prop, and the pixels where the prop hides the head."""
    pose, random = result.head.poses[0], np.random.default_rng(5)
    pixels = read_photo(result.photos[0]).pixels.astype(np.float32)
    stage = props.Stage(model, rig.posed(model, result.head.vertices, pose.expression), pose.camera, pixels)
    if request.param == "glasses":
        props.put_on_glasses(stage, random)
    elif request.param == "hat":
        props.put_on_hat(stage, np.array([40, 70, 150]), random)
    else:
        props.raise_hand(stage, stage.colour_at(np.array([0.035, -0.03, 0])), random)
    path = tmp_path_factory.mktemp("dressed") / "a.png"
    Image.fromarray(stage.pixels.clip(0, 255).astype(np.uint8)).save(path)
    return (
        request.param,
        Photo(path),
        np.argwhere((np.maximum(stage.glasses, stage.things) > 0.99) & np.isfinite(stage.depths))[:, ::-1],
    )


def test_a_thing_in_the_way_is_left_out_and_named(dressed):
    prop, photo, covered = dressed
    result = reconstruct([photo], SHAPE)
    (left, top, right, bottom), mask = result.hidden[0].box, result.hidden[0].mask
    columns, rows = ((covered - [left, top]) / [right - left, bottom - top] * mask.shape[::-1]).astype(int).T
    assert mask[rows, columns].mean() > 0.75
    named = {"glasses": "Glasses were taken off", "hat": "of the hair", "hand": "filled in"}[prop]
    assert any(named in line for line in result.head.advice)
    assert ("glasses" if prop == "glasses" else "thing") in result.hidden[0].kinds
    zones = {
        "glasses": {"skin behind glasses"},
        "hat": {"hair"},
        "hand": {"mouth", "chin", "left cheek", "right cheek"},
    }
    assert zones[prop] & set(result.head.filled_in)


def test_nothing_is_filled_in_that_another_photo_shows(dressed, portraits):
    result = reconstruct([dressed[1], Photo(portraits[2])], replace(SHAPE, method="merge"))
    assert all(result.head.poses) and result.hidden[0].kinds and result.head.filled_in == ()


def test_the_artist_can_overrule_the_map_both_ways(dressed):
    _, photo, covered = dressed
    assert look_at(replace(photo, unmask=np.ones((2, 2), bool))).crop.usable.all()
    assert (labels_at(look_at(replace(photo, mask=np.ones((2, 2), bool))), covered) == Label.THING).all()


def test_real_glasses_and_hats_are_found_and_paint_and_beards_are_not(shared):
    def share(name, label):
        return (look_at(Photo(shared / "photos/wild" / name / "0.jpg")).crop.labels == label).mean()

    assert share("glasses", Label.GLASSES) > 0.005 and share("cap-in-sun", Label.THING) > 0.03
    assert share("beard", Label.BEARD) > 0.015 and share("beard", Label.THING) < 0.001
    seen = look_at(Photo(shared / "photos/wild/face-paint/0.jpg"))
    assert (labels_at(seen, seen.landmarks[:, :2]) < Label.GLASSES).mean() > 0.9


def test_posed_as_its_photo_the_head_has_the_same_lids_and_lips(model, result):
    for photo, pose in zip(result.photos, result.head.poses):
        marks = model.landmarks.at(rig.posed(model, result.head.vertices, pose.expression, pose.smile), model.triangles)
        made, seen = (
            np.linalg.norm(p[[159, 386, 13]] - p[[145, 374, 14]], axis=1)
            for p in (pose.camera.project(marks), traced_landmarks(look_at(photo)))
        )
        assert made == pytest.approx(seen, abs=0.0012 * pixels_per_metre(pose.camera))
        assert pose.expression.min() >= 0 and pose.expression.max() <= 1


def test_shut_eyes_are_a_blink_and_open_at_rest(model, shared):
    head = reconstruct([Photo(min((shared / "bench/scans/lee-studio/photos").glob("*.jpg")))], SHAPE).head
    marks = model.landmarks.at(head.vertices, model.triangles)
    assert head.poses[0].expression[model.expression_names.index("eyeBlinkLeft")] > 0.6
    assert marks[386, 1] - marks[374, 1] > 0.006


def test_a_mirrored_photo_is_found_and_turned_back(model, london, tmp_path):
    photos = [Photo(london / "036" / f"neutral_{side}.jpg") for side in ("front", "left", "right")]
    ImageOps.mirror(Image.open(photos[0].path)).save(tmp_path / "selfie.png")
    clean, mixed = (reconstruct(given, SHAPE).head for given in (photos, [Photo(tmp_path / "selfie.png"), *photos[1:]]))
    assert "selfie.png is a mirror image, and was turned back." in mixed.advice
    assert not any("mirror" in line for line in clean.advice)
    assert apart_mm(model, mixed.vertices, clean.vertices) < 0.4
    assert yaw_degrees(mixed.poses[0].camera) == pytest.approx(-yaw_degrees(clean.poses[0].camera), abs=1)


def test_a_lone_profile_gives_a_likely_face_and_asks_for_the_front(model, london):
    head = reconstruct([Photo(london / "002" / "neutral_left_profile.jpg")], SHAPE).head
    assert 70 < abs(yaw_degrees(head.poses[0].camera)) < 100 and apart_mm(model, head.vertices, model.mean) < 3
    assert any("from the front" in line for line in head.advice) and not any("profile" in line for line in head.advice)


@pytest.mark.parametrize(
    ("size", "scale", "selfie"), [((3024, 4032), 7000, True), ((3024, 4032), 1500, False), ((1000, 1000), 2000, False)]
)
def test_an_untagged_selfie_is_taken_for_a_phones_lens(size, scale, selfie):
    focal = expected_focal(Observation(Photo("a.jpg"), size, None, None), scale)
    assert (focal_in_mm(focal, size) < 32) == selfie


def test_a_photo_is_graded_by_its_worst_fault(model, result):
    fit = replace(result.fits[0], identity=0 * result.fits[0].identity)
    fit = replace(fit, pose=replace(fit.pose, expression=0 * fit.pose.expression))
    camera, scream = fit.pose.camera, np.array(model.expression_names) == "jawOpen"
    spoilt = {
        "hidden": replace(fit, landmarks_used=np.zeros(478, bool)),
        "small": replace(fit, pose=replace(fit.pose, camera=replace(camera, focal=camera.focal / 20))),
        "wide open": replace(fit, pose=replace(fit.pose, expression=0.8 * scream)),
        "unlikely": replace(fit, identity=np.full_like(fit.identity, 3)),
    }
    assert grade(model, fit).word == "good"
    for why, bad in spoilt.items():
        assert grade(model, bad).word == "poor" and why in grade(model, bad).why
    assert best_for_texture(model, [None, *spoilt.values(), fit]) == 5


def test_a_face_whose_nose_and_lips_are_hidden_is_poor_and_its_grade_says_so(model, result):
    fit = result.fits[0]
    masked = replace(
        fit, landmarks_used=fit.landmarks[:, 1] < fit.landmarks[6, 1] + 0.3 * np.ptp(fit.landmarks[[6, 1], 1])
    )
    assert grade(model, masked) == Grade("poor", "the nose and lips are hidden, so the fit guesses them")


def test_a_blurred_face_at_the_edge_is_a_bystander_and_a_sharp_one_is_not(portraits, tmp_path):
    seen, other = (look_at(Photo(path)).crop.pixels for path in (portraits[0], assets.fetch(assets.EXAMPLE_STRANGER)))
    other = cv2.resize(other, seen.shape[1::-1])
    Image.fromarray(np.hstack([seen, other])).save(tmp_path / "both.png")
    with pytest.raises(FaceFitError, match="2 people"):
        look_at(Photo(tmp_path / "both.png"))
    Image.fromarray(np.hstack([seen, cv2.GaussianBlur(other, (0, 0), 5)[:, : seen.shape[1] * 2 // 3]])).save(
        tmp_path / "one.png"
    )
    found = look_at(Photo(tmp_path / "one.png"))
    assert len(found.faces) == 2 and found.landmarks[1, 0] < seen.shape[1]


def test_a_frontal_face_is_not_replaced_by_a_profile_found_beside_it(model, portraits, monkeypatch):
    seen = look_at(Photo(portraits[0]))
    fit = fit_photo(model, seen, SHAPE)
    camera = fit.pose.camera
    beside = replace(fit.pose, camera=replace(camera, translation=camera.translation + np.array([0.14, 0, 0])))
    monkeypatch.setattr(profile, "_search", lambda *_: (1, 1, beside))
    assert profile.fit_lone_profile(model, seen, fit) is fit
    with pytest.raises(FaceFitError, match="could not be placed"):
        profile.fit_lone_profile(model, seen, replace(fit, pose=beside))

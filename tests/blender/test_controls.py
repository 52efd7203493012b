"""Pins, masks and the segments' controls, none of which needs a new fit."""

from dataclasses import replace

import bpy
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from blender_facefit import api
from blender_facefit.blender import jobs, objects
from blender_facefit.blender.character import head
from blender_facefit.blender.photos import pins, strokes
from blender_facefit.blender.project import stored
from blender_facefit.blender.ui import contours, widgets
from blender_facefit.core.fit import drag
from blender_facefit.core.geometry.camera import rotation_matrix
from blender_facefit.core.merge.grade import Grade, best_for_texture, grade
from blender_facefit.core.model import rig
from blender_facefit.core.values.errors import FaceFitError

NOSE_TIP, CHIN, CHEEK = 4, 199, 50
reusing = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=10)


def misses(photo):
    pixels = api.pin_pixels(photo)
    return np.linalg.norm(pixels[:, 0] - pixels[:, 1], axis=1)


def test_pins_in_several_photos_all_land_and_outlast_a_refit_and_a_reopen(person, refit, reopen):
    before = head.given(person.head)
    for photo, landmark, move in zip([*person.photos, person.photos[0]], (NOSE_TIP, CHIN, CHEEK, CHIN), (5, -4, 3, -3)):
        at = api.landmarks(photo)[landmark]
        api.add_pin(photo, at, at + move)
    assert np.abs(head.given(person.head) - before).max() > 0.001
    assert max(misses(photo).max() for photo in person.photos) < 0.5
    refit(person)
    assert [(misses(photo) < 0.5).tolist() for photo in reopen().photos] == [[True, True], [True], [True]]


@reusing
@given(st.tuples(st.floats(-20, 20), st.floats(-20, 20)))
def test_a_pin_follows_the_mouse(person, move):
    photo = person.photos[0]
    at = api.landmarks(photo)[NOSE_TIP]
    if not stored.pins(photo):
        api.add_pin(photo, at)
    api.move_pin(photo, 0, at + move)
    assert api.pin_pixels(photo)[0] == pytest.approx(np.array([at + move] * 2), abs=0.5)


def test_the_wireframe_is_the_head_with_the_photos_expression_also_during_a_drag(person, result, model):
    photo = person.photos[0]
    api.use_expression(person, photo)
    shown = objects.positions(person.head.evaluated_get(bpy.context.evaluated_depsgraph_get()).data)
    wanted = rig.posed(model, result.head.vertices, result.head.poses[0].expression, result.head.smile)
    assert np.abs(np.array([pins.posed_head(photo), objects.to_core(shown)]) - wanted).max() < 1e-5
    lip = api.landmarks(photo)[0]
    dragged = pins.grab(photo, lip)
    dragged.move(lip + 4)
    held = drag.pin_points(dragged.pins).at(dragged.posed, model.triangles)
    assert dragged.poses[0].camera.project(held)[0] == pytest.approx(lip + 4, abs=0.1)


def test_wrong_pin_calls_say_why_and_change_nothing(person):
    photo = person.photos[0]
    for call, message in [
        (lambda: api.add_pin(photo, (1, 1)), "does not cover"),
        (lambda: api.add_pin(photo, api.landmarks(photo)[CHIN], (np.nan, 0)), "not a pixel"),
        (lambda: api.move_pin(photo, 0, (5, 5)), "no pin 0"),
        (lambda: api.disable_landmarks(photo, [478]), "0 to 477"),
    ]:
        with pytest.raises(FaceFitError, match=message):
            call()
    assert not len(api.pin_pixels(photo))


@pytest.mark.parametrize("yaw", [-1.4, -0.6, 0.9, 1.5])
def test_four_pins_place_a_photo_with_no_face(person, model, yaw):
    photo = person.photos[0]
    photo.pose, photo.posed = "", False
    start, vertices = stored.camera(photo), pins.posed_head(photo)
    truth = replace(start, rotation=rotation_matrix(np.array([0.1, yaw, 0.1])), translation=start.translation * 0.8)
    centre, side = truth.project(np.zeros(3)), truth.focal / truth.depth(np.zeros(3))
    spots = centre + side * np.array([[0.04, -0.03], [-0.04, -0.02], [0.03 * np.sign(yaw), 0.07], [0, 0.02]])
    wanted = tuple(drag.pick(model, vertices, truth, spot) for spot in spots)
    stored.set_pins(photo, wanted)
    api.move_pin(photo, 3, wanted[3].pixel)
    assert np.abs(stored.camera(photo).project(vertices) - truth.project(vertices)).max() < 2
    assert jobs.reconstruct(person).arguments["start_poses"].keys() == {0}


def test_only_a_photo_that_changed_is_fitted_again(person):
    def known():
        return set(jobs.reconstruct(person).arguments["known_fits"])

    assert known() == {0, 1, 2}
    person.photos[0].for_texture = False
    api.set_mask(person.photos[1], np.eye(9, dtype=bool))
    assert known() == {0, 2}
    api.disable_landmarks(person.photos[2], [CHIN])
    assert known() == {0}
    given = jobs.reconstruct(person).arguments["photos"]
    assert (given[1].mask == np.eye(9)).all() and given[2].disabled_landmarks == (CHIN,)
    person.active = 1
    bpy.ops.facefit.clear(what="MASK")
    assert known() == {0, 1}


def test_a_stroke_masks_what_it_covers_and_the_eraser_takes_it_back(person):
    photo = person.photos[0]
    for ignore, area in [(True, 200 * 60 + np.pi * 30**2), (False, 0)]:
        stroke = strokes.MaskStroke(photo, ignore=ignore)
        stroke.paint((100, 100), (100, 300), 30)
        stroke.paint((-900, -900), (-500, -500), 30)
        stroke.commit(photo)
        assert stroke.mask.mean() * np.prod(photo.size) == pytest.approx(area, rel=0.03)
    assert stored.mask(photo) is None


def test_each_row_has_a_grade_and_the_best_photo_can_give_the_texture(person, result, model, reopen):
    for photo, fit in zip(reopen().photos, result.fits):
        assert Grade(photo.grade, photo.grade_reason) == grade(model, fit)
        assert widgets.status(photo)[0] == photo.grade.title()
    person, best = api.people()[0], best_for_texture(model, result.fits)
    person.texture_from_best, person.texture_photo = True, person.photos[best - 1].name
    assert jobs.reconstruct(person).arguments["settings"].texture.best
    request = jobs.texture(person)
    list(request.apply(person, {}))
    assert request.arguments["settings"].texture.photo == best and person.photos[best].name in person.notice
    person.photos[best].for_texture = False
    assert jobs.texture(person).arguments["settings"].texture.photo not in (best, None)


def test_forcing_a_fit_changes_its_segment_at_once_and_can_be_taken_back(person, model):
    before = head.given(person.head)
    best = min(person.photos, key=lambda photo: photo.ratings["Nose"].score)
    best.ratings["Nose"].force = "OUT"
    moved = np.linalg.norm(head.given(person.head) - before, axis=1)
    assert best.ratings["Nose"].weight == 0
    assert moved[model.segments == 1].mean() > 10 * moved[model.regions["ears"] > 0.5].mean()
    best.ratings["Nose"].force = "AUTO"
    assert head.given(person.head) == pytest.approx(before, abs=1e-6)


def test_count_measure_and_threshold_choose_the_fits(person, result):
    def weights():
        return [photo.ratings["Eyes"].weight for photo in person.photos]

    eyes = person.segments["Eyes"]
    eyes.use_threshold, eyes.threshold, eyes.measure, eyes.count = True, 1000, "image", 1
    scores = result.merged.quality["image"][:, 0]
    assert weights() == (scores == scores.min()).tolist()
    eyes.count, eyes.threshold = 0, np.sort(scores)[1:].mean()
    assert sorted(weights()) == pytest.approx([0, 1 / 3, 2 / 3])


def test_strength_runs_from_the_average_through_the_fit_to_an_exaggeration(person, model):
    shapes = []
    for strength in (0, 1, 2):
        for segment in person.segments:
            segment.strength = strength
        shapes.append(head.given(person.head))
    assert shapes[1] == pytest.approx((shapes[0] + shapes[2]) / 2, abs=1e-6)
    ratios = (
        np.linalg.norm(shapes[0] - shapes[0][0], axis=1)[1:] / np.linalg.norm(model.mean - model.mean[0], axis=1)[1:]
    )
    assert np.ptp(ratios) < 1e-3


def test_full_symmetry_makes_the_sides_mirror_each_other(person, model):
    person.symmetry = 1
    vertices = head.given(person.head)
    assert np.quantile(np.abs(vertices[model.mirror] * [-1, 1, 1] - vertices), 0.995) < 1e-6


def test_switching_every_photo_off_keeps_the_head_and_says_so(person):
    for photo in person.photos:
        photo.use = False
    assert "No fitted photo" in person.notice and person.head
    with pytest.raises(RuntimeError, match="switched off"):
        bpy.ops.facefit.reconstruct()


@pytest.mark.parametrize(("name", "region"), [("ears", "ears"), ("skull", "scalp"), ("neck", "neck")])
def test_the_ears_skull_and_neck_each_have_a_slider_and_a_lock(person, model, refit, name, region):
    before, part, inside = head.given(person.head), getattr(person, name), model.regions[region] > 0.9
    part.strength = 2
    change = head.given(person.head) - before
    moved = np.linalg.norm(change, axis=1)
    assert moved[inside].max() > 0.001 and moved[(model.regions["face"] > 0.5) | (model.parts > 0)].max() < 1e-6
    assert moved[before[:, 1].argmin() if name == "skull" else before[:, 1].argmax()] < 1e-6
    part.strength = 0
    assert head.given(person.head) - before == pytest.approx(-change, abs=1e-6)
    part.locked, held = True, head.given(person.head)
    refit(person)
    person.segments["Surround"].strength = 1.5
    moved = np.linalg.norm(head.given(person.head) - held, axis=1)
    assert moved[inside].max() < 1e-6 and moved.max() > 0.001


def test_a_pin_on_an_earlobe_moves_that_lobe_alone_in_the_drag_and_after_refining(person, model):
    photo, face = person.photos[0], model.regions["face"] > 0.5
    left, right = ((model.regions["ears"] > 0.5) & (side * model.mean[:, 0] > 0) for side in (1, -1))
    api.merge(person)  # from the stored fits, as the refining after the pin is
    before, camera = head.given(person.head), stored.camera(photo)
    rim = np.flatnonzero(left & (before[:, 0] > np.median(before[left, 0])))
    lobe = before[rim[before[rim, 1].argmin()]] + [0, 0.003, 0]
    api.add_pin(photo, camera.project(lobe), camera.project(lobe - [0, 0.008, 0]))
    pinned = drag.pin_points(stored.pins(photo))
    assert pinned.at(left[:, None] * 1.0, model.triangles) == pytest.approx(1)
    for step in (lambda person: None, api.merge):
        step(person)
        change = head.given(person.head) - before
        moved = np.linalg.norm(change, axis=1)
        assert pinned.at(change, model.triangles)[0] == pytest.approx([0, -0.008, 0], abs=0.001)
        assert misses(photo).max() < 0.5 and moved[right].max() < 1e-4 and moved[face].max() < 2e-4


def test_the_outline_runs_round_the_head_and_both_ears_and_dense_wires_are_faint(person, model):
    photo = person.photos[0]
    pixels = stored.camera(photo).project(pins.posed_head(photo))
    lines = contours.lines(model, np.c_[pixels, np.zeros(len(pixels))])
    assert (
        np.ptp(lines["ears"][..., 0]) == np.ptp(pixels[:, 0]) and lines["outline"][..., 1].min() == pixels[:, 1].min()
    )
    heights = [lines[name][..., 1].mean() for name in ("lids", "nose", "lips", "jaw")]
    assert heights == sorted(heights)
    strengths = contours.wires(model)[1]
    assert strengths[model.regions["eyelids"] > 0.5].mean() < strengths[model.regions["scalp"] > 0.5].mean() / 2

import numpy as np
import pytest

from blender_facefit.core.geometry.camera import Camera, rotation_matrix
from blender_facefit.core.geometry.raster import render
from blender_facefit.core.model import lashes, openings, rig, skeleton, tongue
from blender_facefit.core.model.library import load_model
from blender_facefit.core.model.morphable import Part
from blender_facefit.core.model.teeth import seat_teeth

PIXEL_MM = 0.25
FRONT = Camera(np.eye(3), np.array([0, 0.03, -2.1]), 2000 / PIXEL_MM, np.full(2, 240.0))


@pytest.fixture(params=["makehuman", "ict"])
def any_model(request):
    if request.param == "ict":
        request.getfixturevalue("shared_models")
    return load_model(request.param)


def heads(model):
    return [model.shape(identity) for identity in np.random.default_rng(0).normal(size=(6, len(model.identity)))]


def showing(model, vertices, *parts):
    """Square millimetres of these parts, from the front."""
    raster = render(vertices, model.triangles, FRONT, (480, 480))
    return np.isin(model.parts[model.triangles[raster.triangles, 0]], parts).sum() * PIXEL_MM**2


def keys(model, neutral):
    return dict(zip(model.expression_names, rig.shape_keys(model, neutral)))


def test_a_blink_closes_that_eye_of_any_head(any_model):
    for neutral in heads(any_model):
        shapes = keys(any_model, neutral)
        for side, eye, other in (("Left", *openings.EYES), ("Right", *openings.EYES[::-1])):
            blink = shapes[f"eyeBlink{side}"]
            assert showing(any_model, neutral + blink, eye) < 1
            assert showing(any_model, neutral + blink, other) > 80
        assert showing(any_model, neutral + blink / 2, eye) < 0.7 * showing(any_model, neutral, eye)


def test_lowered_lids_narrow_the_eyes_and_still_blink_but_a_pinned_lid_stays(any_model):
    neutral, eye = heads(any_model)[0], openings.EYES[0]
    lifts = np.tile(-0.002 * (np.arange(16) > 8), (2, 1))[..., None] * [0, 1]
    narrow = openings.move_lids(any_model, neutral, lifts, np.zeros(0, int))
    assert 0.5 < showing(any_model, narrow, eye) / showing(any_model, neutral, eye) < 0.9
    assert showing(any_model, narrow + keys(any_model, narrow)["eyeBlinkLeft"], eye) < 1
    left = neutral[:, 0] > 0
    pinned = openings.move_lids(any_model, neutral, lifts, np.argmax((neutral - narrow)[:, 1] * left)[None])
    assert (pinned[left] == neutral[left]).all() and (pinned[~left] == narrow[~left]).all()


def test_the_lips_of_any_head_meet(any_model):
    for neutral in heads(any_model):
        closed = openings.close_lips(any_model, neutral)
        assert showing(any_model, closed, Part.TEETH, Part.TONGUE) < 2
        assert np.abs(closed - neutral).max() < 0.004
        assert np.abs(openings.close_lips(any_model, closed) - closed).max() < 0.0003


@pytest.mark.parametrize(
    ("name", "way"), [("UpLeft", (0, 1)), ("DownRight", (0, -1)), ("InLeft", (-1, 0)), ("InRight", (1, 0))]
)
def test_a_look_turns_the_eyeball_about_its_own_centre(any_model, name, way):
    neutral, side = heads(any_model)[0], int(name.endswith("Right"))
    ball, centre = any_model.parts == openings.EYES[side], openings.eye_centres(any_model, neutral)[side]
    rest, moves = neutral[ball] - centre, keys(any_model, neutral)[f"eyeLook{name}"][ball]
    assert np.linalg.norm(rest + moves, axis=1) == pytest.approx(np.linalg.norm(rest, axis=1), abs=1e-6)
    assert moves[rest[:, 2].argmax(), :2] @ way > 0.004


def test_the_lower_teeth_and_the_tongue_follow_the_jaw(any_model):
    drop = -keys(any_model, any_model.mean)["jawOpen"][:, 1]
    teeth = drop[any_model.parts == Part.TEETH]
    assert np.abs(teeth).min() < 0.001 and teeth.max() > 0.015
    assert drop[any_model.parts == Part.TONGUE].max() > 0.01


def test_the_tongue_comes_out_between_the_lips(any_model):
    neutral = seat_teeth(any_model, openings.close_lips(any_model, heads(any_model)[0]))
    key = tongue.with_room(any_model, neutral, rig.shape_keys(any_model, neutral))[
        any_model.expression_names.index("tongueOut")
    ]
    for weight in (0.25, 0.5, 0.75, 1):
        posed = neutral + weight * key
        upper, lower = any_model.landmarks.at(posed, any_model.triangles)[[13, 14]]
        middle = posed[(any_model.parts == Part.TONGUE) & (np.abs(posed[:, 0] - upper[0]) < 0.008)]
        above, below = (middle[np.abs(middle[:, 2] - lip[2]) < 0.002, 1] for lip in (upper, lower))
        assert (above < upper[1]).all() and (below > lower[1]).all()
    assert len(above) and len(below)


def test_the_joints_follow_the_head_and_the_jaw_bone_opens_the_mouth_as_its_key_does(any_model):
    bones, neutral = skeleton.skeleton_of(any_model), heads(any_model)[0]
    joints, weights = skeleton.joints_of(any_model, neutral), dict(zip(bones.names, bones.weights))
    assert bones.weights.min() >= 0 and bones.weights.sum(0) == pytest.approx(1, abs=0.002)
    assert bones.joints(neutral)[3:] == pytest.approx(np.array([joints["Eye.L"], joints["Eye.R"]]), abs=5e-4)
    assert bones.joints(1.2 * neutral + 0.1) == pytest.approx(1.2 * bones.joints(neutral) + 0.1, abs=1e-5)
    assert weights["Neck"][(any_model.regions["face"] > 0.9) & (any_model.mean[:, 1] > -0.09)].max() < 0.02
    assert weights["Neck"][any_model.mean[:, 1].argmin()] > 0.99
    key, arms = keys(any_model, neutral)["jawOpen"], neutral - joints["Jaw"]
    turns = (weights["Jaw"][:, None] * (arms @ rotation_matrix(np.radians([d, 0, 0])).T - arms) for d in range(15, 30))
    assert min(np.linalg.norm(turn - key) for turn in turns) < 0.3 * np.linalg.norm(key)


def test_keys_grow_with_the_head(model):
    large, usual = keys(model, 1.2 * model.mean), keys(model, model.mean)
    assert len(large) == 52
    assert np.abs(large["jawOpen"] - 1.2 * usual["jawOpen"]).max() < 1e-5


def test_groups_name_the_regions(model):
    groups = rig.vertex_groups(model)
    assert set(groups) >= {"Face", "Lips", "Eyelids", "Ears", "Scalp", "Neck", "Eye.L", "Eye.R", "Teeth", "Tongue"}
    assert model.mean[groups["Eye.L"] > 0, 0].min() > 0


def test_a_squint_and_a_look_down_push_a_shut_lid_little_further(any_model):
    shapes = keys(any_model, any_model.mean)
    drops = {
        name: -any_model.landmarks.at(shapes[f"eye{name}Left"], any_model.triangles)[386, 1]
        for name in ("Blink", "Squint", "LookDown")
    }
    assert drops["Squint"] + drops["LookDown"] < 0.25 * drops["Blink"]


def test_the_lips_alone_can_bare_the_teeth_as_a_laugh_does(any_model):
    weights = np.char.startswith(any_model.expression_names, "mouthUpperUp") | np.char.startswith(
        any_model.expression_names, "mouthLowerDown"
    )
    marks = any_model.landmarks.at(rig.posed(any_model, any_model.mean, weights), any_model.triangles)
    assert marks[13, 1] - marks[14, 1] > 0.012


def test_lashes_grow_from_the_lids_stay_off_the_eyeballs_and_follow_a_blink(any_model):
    for neutral in heads(any_model)[:3]:
        rest, moves = lashes.grow(any_model, neutral, rig.shape_keys(any_model, neutral))
        left, (centre, radius) = rest[:, 0] > 0, openings.sphere(neutral[any_model.parts == Part.EYE_LEFT])
        assert lashes.faces().max() == len(rest) - 1
        for points in (rest, rest + moves["eyeBlinkLeft"]):
            heights = np.linalg.norm(points[left] - centre, axis=1) - radius
            assert heights.min() > -0.0005 and heights.max() < 0.014
        assert np.median(moves["eyeBlinkLeft"][left, 1]) < -0.004
        assert np.abs(moves["eyeBlinkLeft"][~left]).max() < 0.0002


def test_a_smile_alone_keeps_the_lips_shut_lifts_the_cheeks_and_stays_clear_of_the_teeth(model):
    for shape, own in zip(heads(model), np.random.default_rng(1).normal(size=(3, len(model.smile_modes)))):
        neutral = seat_teeth(model, openings.close_lips(model, shape))
        smile = rig.shape_keys(model, neutral, np.tensordot(own, model.smile_modes, 1))[model.smile_keys].sum(0)
        assert showing(model, neutral + 0.7 * smile, Part.TEETH, Part.TONGUE) < 8
        assert (model.landmarks.at(smile, model.triangles)[[61, 291, 50, 280], 1] > 0.003).all()


def test_a_blink_takes_the_skin_beside_the_lashes_down_with_the_lids_edge(any_model):
    marks, blink = (
        any_model.landmarks.at(any_model.mean, any_model.triangles),
        keys(any_model, any_model.mean)["eyeBlinkLeft"],
    )
    skin = np.flatnonzero(any_model.parts == Part.SKIN)
    above = skin[np.linalg.norm(any_model.mean[skin] - marks[386] - [0, 0.004, 0.002], axis=1).argmin()]
    assert blink[above, 1] < 0.65 * any_model.landmarks.at(blink, any_model.triangles)[386, 1] < 0

from dataclasses import replace

import acted
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.optimize import lsq_linear
from scipy.spatial.transform import Rotation

from blender_facefit.core.export.encode import stand_in
from blender_facefit.core.photos.sources import gather
from blender_facefit.core.solve.bounded import bounded_minimum
from blender_facefit.core.track.stream import in_order
from blender_facefit.core.track.tracking import track
from blender_facefit.core.values.errors import FaceFitError
from blender_facefit.core.values.take import Likeness, Performer


def quietly(fraction, message):
    pass


@pytest.fixture(scope="module")
def performer(result):
    likeness = Likeness(stand_in(result.photos[0]).jpeg, result.fits[0].landmarks / result.sizes[0])
    return Performer(result.settings.model, result.head.vertices, (likeness,), result.settings.landmarker, None)


@pytest.fixture(scope="module")
def take(clip, performer):
    return track(clip, performer, quietly)


def curve(take, name):
    return take.weights[:, take.names.index(name)]


def degrees_off(take):
    return np.degrees((Rotation.from_matrix(take.rotations).inv() * acted.turns()).magnitude())


def test_each_frame_has_its_time(take):
    assert take.times == pytest.approx(np.arange(acted.FRAMES) / acted.RATE)
    assert take.footage.found.all() and take.footage.sound_start == pytest.approx(0, abs=0.01) and not take.notes


def test_a_resting_face_reads_as_zero_and_is_steady(take):
    assert take.weights[acted.STILL].max() < 0.08
    assert np.abs(np.diff(take.weights[acted.STILL], axis=0)).max() < 0.02
    turns = Rotation.from_matrix(take.rotations[acted.STILL])
    assert np.degrees((turns[1:].inv() * turns[:-1]).magnitude()).max() < 0.08


@pytest.mark.parametrize("name", ["jawOpen", "mouthSmileLeft", "browOuterUpLeft", "eyeLookOutLeft", "eyeBlinkRight"])
def test_the_weights_follow_the_face(take, model, name):
    true = acted.weights(model)[:, model.expression_names.index(name)]
    frontal = slice(acted.TURNING)
    assert np.corrcoef(curve(take, name)[frontal], true[frontal])[0, 1] > 0.95
    assert np.abs(curve(take, name) - true)[acted.TURNING :].max() < 0.2
    assert 0.5 < curve(take, name).max() / true.max() < 1.2  # a faint brow reads least


def test_left_is_the_persons_own(take):
    assert curve(take, "browOuterUpLeft").max() > 2 * curve(take, "browOuterUpRight").max()


def test_a_blink_and_a_closure_of_one_frame_are_kept(take):
    assert curve(take, "eyeBlinkLeft")[acted.BLINK - 1 : acted.BLINK + 2] == pytest.approx([0, 1, 0], abs=0.2)
    assert curve(take, "jawOpen")[acted.LIPS_MEET] < 0.04 < 0.2 < curve(take, "jawOpen")[acted.LIPS_MEET + 1]


def test_the_head_turns_as_the_person_does_and_lies_on_them(take, model, result):
    errors = acted.turns().inv() * Rotation.from_matrix(take.rotations)
    assert np.degrees((errors * errors[0].inv()).magnitude()).max() < 1.5 and degrees_off(take).max() < 3
    marks, turn = model.landmarks.at(result.head.vertices, model.triangles), acted.turns()[-1]
    true = acted.CAMERA.project(turn.apply(marks - acted.NECK) + acted.NECK)
    tracked = take.footage.camera.project(marks @ take.rotations[-1].T + take.shifts[-1])
    assert np.linalg.norm(tracked - true, axis=1).mean() < 2


def test_a_hand_a_blackout_and_a_larger_stranger_are_bridged(acting, performer, stranger, tmp_path):
    frames = [frame.copy() for frame in acting]
    other = np.asarray(Image.open(stranger).convert("RGB").crop((330, 80, 850, 760)).resize((306, 400)))
    mouth = tuple(acted.CAMERA.project(np.array([0, -0.075, 0.1])).astype(int).tolist())
    for frame in frames[8:16]:
        cv2.ellipse(frame, mouth, (60, 38), 10, 0, 360, (190, 140, 115), -1)
    for frame in frames[83:87]:
        frame[:] = 0
    for frame in frames:
        frame[:, -306:] = other
    for frame in frames[18:22]:  # a cut to the stranger, in the person's place
        frame[:] = np.roll(frame, 350, 1) * (np.arange(640) < 350)[:, None]
    take = track(acted.save(tmp_path / "busy.mp4", frames), performer, quietly)
    assert not take.footage.found[[*range(18, 22), *range(83, 87)]].any()
    assert take.footage.found[24:83].all() and take.footage.found[acted.TURNED :].all()
    assert take.weights[acted.STILL].max() < 0.15
    assert degrees_off(take).max() < 3 and np.ptp(take.shifts[:, 0]) < 0.02
    assert curve(take, "jawOpen").max() > 0.3
    assert "several people: the take is of the one in the head's photos" in take.notes[0] and "lost" in take.notes[1]


@pytest.mark.parametrize("suffix", [".mkv", ".avi"])
def test_a_video_that_is_cut_short_is_named(acting, performer, tmp_path, suffix):
    video = acted.save(tmp_path / f"part{suffix}", acting[:50])
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    note, *others = track(video, performer, quietly).notes
    assert "cut short" in note and "of 2.0 seconds" in note
    assert all("lost in 1 of" in other for other in others)  # the cut may leave half of a last frame


def test_another_persons_head_rests_and_moves_alike(clip, take, performer, model):
    other = track(clip, replace(performer, vertices=model.mean, likenesses=()), quietly)
    assert other.weights[acted.STILL].max() < 0.08
    for name in ("jawOpen", "mouthSmileLeft", "eyeBlinkLeft"):
        assert np.corrcoef(curve(other, name), curve(take, name))[0, 1] > 0.9


def test_a_smile_that_never_fades_is_a_smile(portraits, performer, tmp_path):
    grin = np.asarray(Image.open(portraits[0]).convert("RGB").crop((200, 0, 800, 600)))
    take = track(acted.save(tmp_path / "grin.mp4", [grin] * 4), performer, quietly)
    assert curve(take, "mouthSmileLeft").min() > 0.3


@pytest.mark.parametrize("person", ["025", "137", "003"])
def test_lips_are_shut_at_rest_however_full(london, person, performer, model, tmp_path):
    still = np.asarray(Image.open(london / person / "neutral_front.jpg"))
    take = track(acted.save(tmp_path / "still.mp4", [still] * 3), replace(performer, vertices=model.mean), quietly)
    assert take.weights.max() < 0.08


def test_a_video_from_the_front_gives_several_frames_for_a_head(acting, tmp_path):
    frames = [photo.frame for photo in gather([acted.save(tmp_path / "front.mp4", acting[:30])])]
    assert len(frames) == 5 and acted.BLINK not in frames


def test_what_cannot_be_tracked_is_refused_with_the_cause(performer, portraits, tmp_path):
    (tmp_path / "text.mp4").write_text("no video")
    empty = acted.save(tmp_path / "empty.mp4", [np.full((64, 64, 3), 90, np.uint8)] * 3)
    causes = {
        "text.mp4": "not a readable video",
        "gone.mp4": "No such file",
        portraits[0]: "one frame",
        empty: "no face",
    }
    for name, cause in causes.items():
        with pytest.raises(FaceFitError, match=cause):
            track(tmp_path / name, performer, quietly)


def test_only_a_few_frames_are_held_at_once():
    taken = []
    doubled = in_order(lambda number: 2 * number, (taken.append(number) or number for number in range(200)))
    assert all(value == 2 * place and len(taken) - place < 20 for place, value in enumerate(doubled))
    assert len(taken) == 200


@given(st.integers(0, 10_000))
def test_the_bounded_minimum_is_scipys(seed):
    random = np.random.default_rng(seed)
    design, wanted = random.normal(size=(30, 4)) @ random.normal(size=(4, 20)), 5 * random.normal(size=30)
    design += 0.3 * random.normal(size=design.shape)
    found = bounded_minimum(design.T @ design, design.T @ wanted, random.integers(0, 3, 20) / 2)
    assert found == pytest.approx(lsq_linear(design, wanted, (0, 1), method="bvls", tol=1e-14).x, abs=1e-6)

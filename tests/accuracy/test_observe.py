"""Finding the person in photos, with the real nets."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter

from blender_facefit.core.photos import identity, views
from blender_facefit.core.photos.observe import observe
from blender_facefit.core.photos.turning import turn_image, turn_points
from blender_facefit.core.system.memo import Memo
from blender_facefit.core.values.errors import FaceFitError
from blender_facefit.core.values.job import Photo, Pin
from blender_facefit.core.values.observation import NOT_NEEDED, Observation

NOSE, CHEEKS = 4, [234, 454]


def look_at(*photos, landmarker="face-mesh"):
    return observe([photo if isinstance(photo, Photo) else Photo(photo) for photo in photos], landmarker, crop_side=512)


def reasons(found):
    return [getattr(seen, "reason", None) for seen in found]


def collage(path, size, *placed):
    """Each of `placed` is a file, its scale, and where its top left corner goes."""
    canvas = Image.new("RGB", size, (110, 120, 130))
    for file, scale, corner in placed:
        image = Image.open(file)
        canvas.paste(image.resize((round(image.width * scale), round(image.height * scale))), corner)
    canvas.save(path, quality=95)
    return path


def face_width(seen):
    return np.linalg.norm(np.subtract(*seen.landmarks[CHEEKS, :2]))


def error(found, expected, seen):
    """As a share of the face's width."""
    return np.linalg.norm(found[:, :2] - expected[:, :2], axis=1).mean() / face_width(seen)


@pytest.fixture(scope="module")
def clean(portraits):
    return look_at(portraits[0])[0]


@pytest.fixture(scope="module")
def pair(portraits, stranger, tmp_path_factory):
    """The stranger, a little larger, and then the person."""
    path = tmp_path_factory.mktemp("pair") / "pair.jpg"
    return collage(path, (1200, 700), (stranger, 0.6, (0, 0)), (portraits[0], 0.6, (620, 0)))


@given(st.integers(-4, 4), st.integers(0, 4), st.integers(0, 2))
def test_points_turn_with_their_pixels(turns, x, y):
    image = np.zeros((3, 5), np.uint8)
    image[y, x] = 1
    column, row = turn_points(np.array([x, y]) + 0.5, (5, 3), turns).astype(int)
    assert turn_image(image, turns)[row, column] == 1


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_photo_on_its_side_with_no_tag_gives_the_same_landmarks_and_crop(turns, clean, portraits, tmp_path):
    Image.fromarray(np.rot90(np.asarray(Image.open(portraits[0])), turns)).save(tmp_path / "a.bmp")
    (seen,) = look_at(tmp_path / "a.bmp")
    assert (seen.size, (seen.quarter_turns + turns) % 4) == (clean.size, 0)
    assert np.array_equal(seen.landmarks, clean.landmarks)
    assert np.array_equal(seen.crop.pixels, clean.crop.pixels)
    assert np.array_equal(seen.crop.origin, clean.crop.origin)


def test_a_profile_on_its_side_gives_the_same_crop(london, tmp_path):
    upright = london / "003" / "neutral_left_profile.jpg"
    Image.open(upright).transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.bmp")
    assert np.array_equal(look_at(tmp_path / "a.bmp")[0].crop.person, look_at(upright)[0].crop.person)


@pytest.mark.parametrize(("corner", "turns"), [((2850, 1900), 0), ((5500, 30), 0), ((700, 3300), 1), ((4100, 900), 2)])
def test_a_face_100_pixels_wide_is_found_in_24_megapixels(corner, turns, clean, portraits, tmp_path):
    scale = 100 / face_width(clean)
    path = collage(tmp_path / "a.jpg", (6000, 4000), (portraits[0], scale, corner))
    Image.open(path).rotate(90 * turns, expand=True).save(path, quality=95)
    (seen,) = look_at(path)
    assert error(seen.landmarks, clean.landmarks[:, :2] * scale + corner, seen) < 0.015


def test_a_photo_of_250_pixels_works(clean, portraits, tmp_path):
    (seen,) = look_at(collage(tmp_path / "a.jpg", (250, 250), (portraits[0], 0.35, (-40, 0))))
    assert error(seen.landmarks, clean.landmarks[:, :2] * 0.35 - [40, 0], seen) < 0.015


def test_both_nets_find_the_same_face(clean, portraits, shared_models):
    (seen,) = look_at(portraits[0], landmarker="face-landmarker")
    assert 0 < error(seen.landmarks, clean.landmarks, seen) < 0.02


def test_bad_photos_are_skipped_and_the_rest_go_on(portraits, tmp_path):
    (tmp_path / "broken.jpg").write_bytes(b"rubbish")
    for name, size in {"wall.png": (1500, 900), "dot.png": (1, 1), "strip.png": (3000, 1)}.items():
        Image.new("RGB", size, "teal").save(tmp_path / name)
    found = reasons(look_at(*sorted(tmp_path.iterdir()), tmp_path / "gone.jpg", portraits[0]))
    assert found[0].startswith("not a readable")
    assert found[1:] == ["no face found"] * 3 + ["the file is missing", None]


def test_someone_else_is_left_out(portraits, stranger):
    assert reasons(look_at(stranger, *portraits)) == [identity.STRANGER, None, None, None]


def test_a_group_photo_gives_the_person_in_common(pair, portraits, stranger, clean):
    seen = look_at(pair, portraits[1])[0]
    assert len(seen.faces) == 2
    assert error(seen.landmarks, clean.landmarks[:, :2] * 0.6 + [620, 0], seen) < 0.015
    assert look_at(pair, stranger)[0].landmarks[NOSE, 0] < 600


def test_where_it_cannot_be_told_the_user_is_asked_and_the_answer_settles_it(pair, portraits, stranger):
    with pytest.raises(FaceFitError, match=r"2 people") as question:
        look_at(pair)
    answers = [tuple(map(float, line.split()[-2:])) for line in str(question.value).splitlines()[1:]]
    noses = [look_at(Photo(pair, face=answer))[0].landmarks[NOSE, :2] for answer in answers]
    assert np.abs(np.subtract(noses, answers)).max() < 40
    with pytest.raises(FaceFitError, match="2 people"):
        look_at(stranger, portraits[0])


def test_a_picked_face_outvotes_the_rest(pair, portraits):
    assert reasons(look_at(Photo(pair, face=(300, 200)), *portraits[1:])) == [None] + [identity.STRANGER] * 2


def test_a_passer_by_is_not_asked_about(portraits, stranger, tmp_path):
    path = collage(tmp_path / "a.jpg", (1200, 700), (stranger, 0.25, (0, 0)), (portraits[0], 0.8, (400, 0)))
    (seen,) = look_at(path)
    assert len(seen.faces) == 2
    assert seen.landmarks[NOSE, 0] > 400


def test_a_photo_with_pins_is_always_kept(portraits, stranger, tmp_path):
    Image.new("RGB", (300, 300)).save(tmp_path / "dark.png")
    pins = (Pin(0, (1, 0, 0), (450.0, 350.0)),) * 4
    found = look_at(Photo(stranger, pins=pins), Photo(tmp_path / "dark.png", pins=pins), *portraits[:2])
    assert reasons(found) == [None] * 4


def test_copies_count_once_and_the_largest_stays(portraits, tmp_path):
    image = Image.open(portraits[0])
    image.resize((image.width // 2, image.height // 2)).save(tmp_path / "sent.jpg", quality=70)
    image.save(tmp_path / "saved.webp")
    found = reasons(look_at(tmp_path / "sent.jpg", portraits[0], tmp_path / "saved.webp", portraits[1]))
    assert found == ["the same picture as obama.jpg", None, "the same picture as obama.jpg", None]


def test_copies_of_a_stranger_do_not_outvote_the_person(portraits, stranger):
    assert reasons(look_at(*[stranger] * 3, *portraits[:2])) == [identity.STRANGER] * 3 + [None] * 2


@pytest.mark.parametrize("person", ["003", "038", "129"])
def test_profiles_and_smiles_of_one_person_all_stay(person, london):
    assert reasons(look_at(*sorted((london / person).glob("*.jpg")))) == [None] * 10


@pytest.mark.parametrize("case", ["james-studio", "lee-wild", "sven"])
def test_renders_and_small_frames_all_stay(case, shared):
    found = look_at(*sorted((shared / "bench" / "scans" / case / "photos").glob("*.jpg")))
    assert all(isinstance(seen, Observation) for seen in found)


def test_a_strangers_profile_leaves_with_them(london):
    views = ["neutral_front", "neutral_left", "neutral_left_profile"]
    own = [london / "003" / f"{view}.jpg" for view in [*views, "smiling_front"]]
    found = reasons(look_at(*own, *(london / "002" / f"{view}.jpg" for view in views)))
    assert found == [None] * 4 + [identity.STRANGER] * 2 + [identity.UNCERTAIN]


def test_of_many_photos_the_sharp_ones_of_every_pose_are_used_and_those_asked_for(london, tmp_path, monkeypatch):
    monkeypatch.setattr(views, "MOST_VIEWS", 4)
    photos = []
    for side in ("front", "left", "right", "left_profile"):
        image = Image.open(london / "037" / f"neutral_{side}.jpg").resize((700, 700))
        for blur in (3, 0, 2):
            photos.append(Photo(tmp_path / f"{side}-{blur}.jpg", face=(350, 350) if len(photos) == 3 else None))
            image.filter(ImageFilter.GaussianBlur(blur)).rotate(4 * blur).save(photos[-1].path, quality=95)
    found = reasons(
        observe([*photos, Photo(london / "002" / "neutral_front.jpg")], "face-mesh", crop_side=512, needed={2})
    )
    used = [photo.path.stem for photo, reason in zip(photos, found) if reason is None]
    assert used == ["front-0", "front-2", "left-3", "left-0", "right-0", "left_profile-0"]
    assert found[0] == NOT_NEEDED and found[-1] == identity.STRANGER


@given(st.lists(st.tuples(st.floats(-80, 80), st.floats(0.5, 1)), min_size=1, max_size=40))
def test_the_chosen_views_fill_the_room_and_leave_no_pose_out(offered):
    yaws = np.array(offered)[:, 0]
    chosen = views.spread([views.Rating(np.array([yaw, 0]), quality, 0.3) for yaw, quality in offered], (13, 0))
    assert len(set(chosen)) == len(chosen) == min(len(offered), views.MOST_VIEWS)
    assert np.abs(yaws[:, None] - yaws[chosen]).min(1).max() < 13


def test_a_memo_keeps_a_crop_through_new_pins_but_not_through_a_new_mask_or_file(portraits, tmp_path):
    path, memo = tmp_path / "a.jpg", Memo()
    path.write_bytes(portraits[0].read_bytes())

    def seen(**said):
        return observe([Photo(path, **said)], "face-mesh", crop_side=512, memo=memo)[0]

    first = seen()
    pinned = seen(pins=(Pin(0, (1, 0, 0), tuple(first.landmarks[NOSE, :2])),))
    assert pinned.crop is first.crop and len(pinned.pins) == 1
    mask = np.array([[True, False]])
    assert seen(mask=mask).crop.usable.mean() < 0.7 * first.crop.usable.mean()
    path.write_bytes(portraits[1].read_bytes())
    assert seen(mask=mask).size != first.size


@given(st.lists(st.sets(st.integers(0, 3), min_size=1), min_size=1, max_size=8))
def test_the_person_is_whoever_is_in_the_most_photos(photos):
    who = [(photo, person) for photo, people in enumerate(photos) for person in people]
    faces = [identity.DescribedFace(photo, np.eye(128)[person], 100, True) for photo, person in who]
    counts = np.bincount([person for _, person in who])
    found = [{who[index][1] for index in group} for group in identity.people(faces)]
    assert sorted(map(tuple, found)) == [(person,) for person in np.flatnonzero(counts == counts.max())]

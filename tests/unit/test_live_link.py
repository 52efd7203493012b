import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from blender_facefit.core.track.live_link import NAMES, read_take, take_lines
from blender_facefit.core.values.errors import FaceFitError
from blender_facefit.core.values.take import Take


def some_take(seed=0, rate=30, count=70):
    random = np.random.default_rng(seed)
    turns = Rotation.from_rotvec(random.uniform(-0.6, 0.6, (count, 3))).as_matrix()
    return Take(np.arange(count) / rate, NAMES, random.random((count, 52)), turns, np.zeros((count, 3)))


TEXT = "".join(take_lines(some_take()))
HEADER, *ROWS = TEXT.splitlines()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("takes") / "take.csv"

    def from_text(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return read_take(path)

    return from_text


def assert_same(take, other):
    assert take.times == pytest.approx(other.times, abs=2e-5)
    assert np.allclose(take.weights, other.weights, atol=1e-5) and np.allclose(
        take.rotations, other.rotations, atol=1e-5
    )


def stamped(*timecodes):
    return "\n".join([HEADER, *(f"{code},{row.partition(',')[2]}" for code, row in zip(timecodes, ROWS))])


@given(st.integers(0, 99), st.sampled_from([12, 23.976, 25, 29.97, 60, 240]), st.integers(1, 70))
def test_a_take_comes_back_as_it_was_written(read, seed, rate, count):
    take = some_take(seed, rate, count)
    assert_same(read("".join(take_lines(take))), take)


def test_the_apps_own_file(shared):
    path = shared / "takes/range-of-motion.csv"
    take = read_take(path)
    assert path.read_text().splitlines()[0] == HEADER
    assert len(take.times) == 4030 and take.times[-1] == pytest.approx(134 + (54.561 - 31.652) / 60)
    assert take.weights[0, take.names.index("jawOpen")] == pytest.approx(0.0190581698)


def test_the_angles_have_the_formats_signs():
    """The head looks to its right and up, and the eyes to the right and down."""
    weights = np.isin(NAMES, ["eyeLookInLeft", "eyeLookOutRight", "eyeLookDownLeft"])[None] * 1.0
    turn = Rotation.from_euler("YXZ", [[-0.3, -0.2, 0.1]])
    assert turn.apply([0, 0, 1])[0, 0] < 0 < turn.apply([0, 0, 1])[0, 1]  # +X is the person's left
    header, row = take_lines(Take(np.zeros(1), NAMES, weights, turn.as_matrix(), np.zeros((1, 3))))
    values = dict(zip(header.strip().split(",")[2:], map(float, row.split(",")[2:])))
    assert [values[f"Head{angle}"] for angle in ("Yaw", "Pitch", "Roll")] == pytest.approx([0.3, 0.2, 0.1])
    assert min(values["LeftEyeYaw"], values["RightEyeYaw"], values["LeftEyePitch"]) > 0.3


SAVED_AGAIN = {
    "semicolons and decimal commas": TEXT.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"([^,\n]+)\.(\d+)", r'"\1,\2"', TEXT),
    "tabs": TEXT.replace(",", "\t"),
    "a title, and empty rows and columns": "sep=,\r\nTake 3,,\r\n" + TEXT.replace("\n", ",,\r\n,,,\r\n"),
    "old line ends": TEXT.replace("\n", "\r"),
    "another spelling": TEXT.replace("BlendShapeCount", "BlendshapeCount").replace("JawOpen", "jaw open "),
    "columns turned round": "\n".join(",".join(line.split(",")[::-1]) for line in TEXT.splitlines()),
    "rows turned round, and one twice": "\n".join([HEADER, *ROWS[::-1], ROWS[0]]),
}


@pytest.mark.parametrize("text", SAVED_AGAIN.values(), ids=SAVED_AGAIN)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_spreadsheet_changes_nothing(read, text, encoding):
    assert_same(read(text, encoding), some_take())


@pytest.mark.parametrize(
    ("timecodes", "times"),
    [
        (["10:00:00:28.000", "10:00:00:29.000", "10:00:01:00.000", "10:00:01:01.000"], np.arange(4) / 30),
        (["10:00:00:23.500", "10:00:00:24.500", "10:00:01:00.500", "10:00:01:01.500"], np.arange(4) / 25),
        (["23:59:59:56.000", "23:59:59:58.000", "00:00:00:00.000", "00:00:00:30.000"], np.array([0, 2, 4, 34]) / 60),
    ],
)
def test_timecodes_of_any_base_over_midnight_and_with_gaps(read, timecodes, times):
    assert read(stamped(*timecodes)).times == pytest.approx(times)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a CSV file from Live Link Face"),
        (HEADER, "no rows"),
        (TEXT.replace("CheekPuff", "Puff"), "no column CheekPuff"),
        (stamped("00:00:00:00.000", "0.5508"), "line 3 has the timecode '0.5508'"),
        (stamped("01:00:00:00.000", "09:00:00:00.000"), "span 8.0 hours"),
        (TEXT.replace(",61,0.", ",61,1.236.", 1), "line 2 has '1.236.* for eyeBlinkLeft"),
        (TEXT.replace(",61,0.", ",61,", 1), "thousands mark"),
        (TEXT[:-200], "line 71 has .* values"),
    ],
    ids=range(8),
)
def test_a_damaged_take_is_refused_with_the_cause(read, text, cause):
    with pytest.raises(FaceFitError, match=cause):
        read(text)


def clock(frames, base=60, start=1000):
    """Timecodes of these frames, counted from a second of the day."""
    parts = (divmod(frame, base) for frame in frames)
    return [f"00:{(start + second) // 60:02}:{(start + second) % 60:02}:{frame:06.3f}" for second, frame in parts]


def test_the_apps_mouth_and_jaw_go_to_the_side_that_its_other_keys_say(shared):
    curves = dict(zip(NAMES, read_take(shared / "takes/range-of-motion.csv").weights.T))
    stretch = curves["mouthStretchLeft"] - curves["mouthStretchRight"]
    assert np.corrcoef(curves["mouthLeft"] - curves["mouthRight"], stretch)[0, 1] > 0.8
    assert np.corrcoef(curves["jawLeft"] - curves["jawRight"], stretch)[0, 1] > 0


def test_the_eyes_turn_as_far_as_the_apps_own_angles_say_and_are_written_so(shared):
    path = shared / "takes/range-of-motion.csv"
    theirs, ours = (np.genfromtxt(lines, delimiter=",", names=True) for lines in (path, take_lines(read_take(path))))
    for name in ("LeftEyeYaw", "LeftEyePitch", "RightEyeYaw", "RightEyePitch"):
        assert np.polyfit(theirs[name], ours[name], 1)[0] == pytest.approx(1, abs=0.04)
    for name in ("MouthLeft", "JawRight", "EyeLookDownLeft"):
        assert ours[name] == pytest.approx(theirs[name], abs=1e-5)


@pytest.mark.parametrize("rest", ["", ",0" * 61])
def test_rows_with_no_face_are_bridged(read, rest):
    rows = [f"{row.partition(',')[0]},0{rest}" if 10 <= place < 13 else row for place, row in enumerate(ROWS)]
    take = read("\n".join([HEADER, *rows]))
    assert take.times == pytest.approx(np.delete(some_take().times, [10, 11, 12]), abs=2e-5) and "3 of" in take.notes[0]


@given(st.sets(st.integers(0, 69), max_size=8), st.sampled_from(["zero", "repeated"]))
def test_rows_with_a_zero_or_a_repeated_timecode_keep_their_place(read, places, how):
    codes = clock(range(0, 140, 2))
    for place in sorted(places - {0} if how == "repeated" else places):
        codes[place] = "00:00:00:00.000" if how == "zero" else codes[place - 1]
    assert_same(read(stamped(*codes)), some_take())


def test_rows_that_were_sorted_by_another_column_are_put_back(read):
    assert_same(read("\n".join([HEADER, *sorted(ROWS, key=lambda row: row.split(",")[5])])), some_take())


@pytest.mark.parametrize(
    ("timecodes", "cause"),
    [
        (["00:00:00:00.000"] * 70, "the same timecode"),
        (["10:00:00:07.000"] * 70, "the same timecode"),
        (clock([*range(0, 80, 2), *range(61, 121, 2)]), "goes back at line 42"),
        (clock(range(0, 70, 2), start=2000) + clock(range(70, 140, 2)), "goes back at line 37"),
        (clock(range(0, 70, 2)) + clock(range(70, 140, 2), start=2000), "jumps by 1000 seconds at line 37"),
        (clock(range(3, 25), base=30), "how many frames make a second"),
    ],
    ids=range(6),
)
def test_timecodes_that_do_not_tell_the_time_are_refused(read, timecodes, cause):
    with pytest.raises(FaceFitError, match=cause):
        read(stamped(*timecodes))


@pytest.mark.parametrize(("frames", "base"), [(range(20, 40), 30), (range(4, 28, 2), 60), (range(25, 45), 60)])
def test_a_take_of_under_a_second_keeps_its_speed(read, frames, base):
    assert read(stamped(*clock(frames, base))).times[-1] == pytest.approx((frames[-1] - frames[0]) / base)

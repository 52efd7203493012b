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

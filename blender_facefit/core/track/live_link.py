"""Takes in the CSV format of Epic's Live Link Face. Needs numpy alone.

Angles are radians. The head's yaw is positive to the person's right, its pitch upwards, and its roll towards the right
shoulder, as Diffeomorphic's reader has them. An eye's yaw is positive to the right and its pitch downwards, as the
app's own files show beside the eyeLook weights.
"""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ..geometry.camera import rotation_matrix
from ..model.rig import GAZES
from ..values.errors import FaceFitError
from ..values.take import Take

SIDES = ("Left", "Right")
EYE_KEYS = ("Blink", "LookDown", "LookIn", "LookOut", "LookUp", "Squint", "Wide")


def _both(*names: str) -> list[str]:
    return [name + side for name in names for side in SIDES]


NAMES = (
    *(f"eye{key}{side}" for side in SIDES for key in EYE_KEYS),
    *("jawForward", "jawRight", "jawLeft", "jawOpen", "mouthClose", "mouthFunnel", "mouthPucker"),
    *("mouthRight", "mouthLeft", *_both("mouthSmile", "mouthFrown", "mouthDimple", "mouthStretch")),
    *("mouthRollLower", "mouthRollUpper", "mouthShrugLower", "mouthShrugUpper"),
    *_both("mouthPress", "mouthLowerDown", "mouthUpperUp", "browDown"),
    *("browInnerUp", *_both("browOuterUp"), "cheekPuff", *_both("cheekSquint", "noseSneer"), "tongueOut"),
)
ANGLES = tuple(part + angle for part in ("Head", "LeftEye", "RightEye") for angle in ("Yaw", "Pitch", "Roll"))
HEAD_ANGLES = ANGLES[:3]
TIMECODE = re.compile(r"(\d\d?):(\d\d?):(\d\d?)[:;](\d{1,3}(?:[.,]\d+)?)")
BASES = (60, 30, 25, 24, 50, 48, 100, 120)  # frames to a timecode's second; the app's own comes first
DAY_S = 86_400
LONGEST_S, LARGEST_MB = 2 * 3600, 250
WEIGHT_RANGE, ANGLE_RANGE = (-1, 2), (-np.pi, np.pi)  # wide enough for weights that an animator has pushed


def take_lines(take: Take) -> Iterator[str]:
    """The header, then a row for each moment. Timecodes start at midnight."""
    columns = [name[0].upper() + name[1:] for name in NAMES] + list(ANGLES)
    yield ",".join(["Timecode", "BlendShapeCount", *columns]) + "\n"
    for time, row, turn in zip(take.times, take.weights, take.rotations):
        weights = dict.fromkeys(NAMES, 0.0) | dict(zip(take.names, row.tolist()))
        values = [*(weights[name] for name in NAMES), *_head_angles(turn)]
        for side, rightwards in zip(SIDES, (1, -1)):
            pitch, outwards = np.radians(sum(weights[f"eyeLook{to}{side}"] * np.array(GAZES[to]) for to in GAZES))
            values += [-rightwards * outwards, pitch, 0]
        seconds, thousandths = divmod(round(time * BASES[0] * 1000), BASES[0] * 1000)
        timecode = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}:{thousandths / 1000:06.3f}"
        yield ",".join([timecode, str(len(values)), *(f"{value:z.6f}" for value in values)]) + "\n"


def read_take(path: Path) -> Take:
    """Columns are found by name, so the file may have been through a spreadsheet. The head turns about the origin."""
    try:
        if path.stat().st_size > LARGEST_MB * 1e6:
            raise FaceFitError(f"it is over {LARGEST_MB} MB")
        content = path.read_bytes()
        return _parse(content.decode(json.detect_encoding(content), "replace"))
    except (FaceFitError, OSError, csv.Error) as error:
        raise FaceFitError(f"Cannot read the take {path.name}: {getattr(error, 'strerror', None) or error}") from error


def _parse(text: str) -> Take:
    rows = _rows(text)
    header = [_plain(cell) for cell in next(rows)[1]]
    wanted = [name for name in (*NAMES, *HEAD_ANGLES) if _plain(name) in header]
    if twice := [name for name in ("Timecode", *wanted) if header.count(_plain(name)) > 1]:
        raise FaceFitError(f"it has two columns named {twice[0]}")
    if missing := [name for name in NAMES if name not in wanted]:
        raise FaceFitError(f"it has no column {missing[0][0].upper()}{missing[0][1:]}")
    places, stamps, values = [header.index(_plain(name)) for name in wanted], [], []
    for line, cells in rows:
        if [_plain(cell) for cell in cells[:2]] == header[:2]:  # the header again, where two files were joined
            continue
        if len(cells) <= max(places) or any(cells[len(header) :]):
            raise FaceFitError(f"line {line} has {len(cells)} values, and the header {len(header)}")
        stamps.append(_timecode(cells[header.index("timecode")], line))
        values.append(np.array([_number(cells[place], name, line) for place, name in zip(places, wanted)], np.float32))
    if not values:
        raise FaceFitError("it has a header but no rows")
    times, kept = np.unique(_seconds(np.array(stamps)), return_index=True)  # the app repeats a timecode now and then
    if times[-1] - times[0] > LONGEST_S:
        raise FaceFitError(f"its timecodes span {(times[-1] - times[0]) / 3600:.1f} hours, so one of them is wrong")
    table = dict.fromkeys(HEAD_ANGLES, np.zeros(len(kept))) | dict(zip(wanted, np.array(values)[kept].T))
    turns = np.array([_head_turn(*angles) for angles in zip(*(table[name] for name in HEAD_ANGLES))])
    return Take(times - times[0], NAMES, np.stack([table[name] for name in NAMES], 1), turns, np.zeros((len(kept), 3)))


def _rows(text: str) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and cells, from the header on, without empty lines."""
    lines = io.StringIO(text, None).readlines()
    first = next(
        (at for at, line in enumerate(lines) if "timecode" in _plain(line) and "jawopen" in _plain(line)), None
    )
    if first is None:
        raise FaceFitError("it is not a CSV file from Live Link Face: no line names Timecode and JawOpen")
    reader = csv.reader(lines[first:], delimiter=max(",;\t|", key=lines[first].count), skipinitialspace=True)
    for cells in reader:
        if any(cells := [cell.strip() for cell in cells]):
            yield first + reader.line_num, cells


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _timecode(text: str, line: int) -> tuple[int, float]:
    """The second of the day, and the frame in it."""
    if not (match := TIMECODE.fullmatch(text)):
        raise FaceFitError(
            f"line {line} has the timecode {text[:40]!r}, where HH:MM:SS:FF.fff belongs. "
            "A spreadsheet keeps it only in a column of text"
        )
    hours, minutes, seconds, frame = match.groups()
    return 3600 * int(hours) + 60 * int(minutes) + int(seconds), float(frame.replace(",", "."))


def _number(text: str, name: str, line: int) -> float:
    """No value reaches a thousand, so a comma can only be the decimal mark."""
    low, high = ANGLE_RANGE if name in HEAD_ANGLES else WEIGHT_RANGE
    try:
        value = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        value = np.nan
    if not low <= value <= high:
        raise FaceFitError(
            f"line {line} has {text[:40]!r} for {name}, where a number from {low:.3g} to {high:.3g} belongs. "
            "A spreadsheet may have changed it, as it does when it takes the decimal point for a thousands mark"
        )
    return value


def _seconds(stamps: np.ndarray) -> np.ndarray:
    """The file does not say how far its frames count. The right base gives rows the most even steps."""
    seconds, frames = stamps.T
    seconds = (seconds - seconds[0] + DAY_S / 2) % DAY_S  # a take may run past midnight
    if not (bases := [base for base in BASES if base > frames.max()]):
        raise FaceFitError(f"a timecode counts to frame {frames.max():.0f}")

    def unevenness(base: int) -> float:
        steps = np.diff(np.unique(seconds * base + frames))
        return float(np.abs(steps - np.median(steps)).sum().round(2)) if len(steps) else 0

    return seconds + frames / min(bases, key=unevenness)


def _head_turn(yaw: float, pitch: float, roll: float) -> np.ndarray:
    about_y, about_x, about_z = map(rotation_matrix, np.array([[0, -yaw, 0], [-pitch, 0, 0], [0, 0, roll]]))
    return about_y @ about_x @ about_z


def _head_angles(turn: np.ndarray) -> Sequence[float]:
    forwards = turn[:, 2]
    return -np.arctan2(forwards[0], forwards[2]), np.arcsin(forwards[1].clip(-1, 1)), np.arctan2(*turn[1, :2])

"""Takes in the CSV format of Epic's Live Link Face. Needs numpy alone.

Angles are radians. The head's yaw is positive to the person's right, its pitch upwards, and its roll towards the right
shoulder, as Diffeomorphic's reader has them. An eye's yaw is positive to the right and its pitch downwards, as the
app's own files show beside the eyeLook weights.

Two things differ from the shape keys, and are converted both ways. The app's MouthLeft and JawLeft move to the
performer's right. Its full eyeLook weight is a larger angle than a full key turns the eye.
"""

from __future__ import annotations

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from ..geometry.camera import rotation_matrix
from ..model.rig import GAZES
from ..values.errors import FaceFitError
from ..values.expressions import ARKIT_NAMES as NAMES
from ..values.expressions import SIDES
from ..values.take import Take
from . import timecodes

ANGLES = tuple(part + angle for part in ("Head", "LeftEye", "RightEye") for angle in ("Yaw", "Pitch", "Roll"))
HEAD_ANGLES, EYE_PITCHES = ANGLES[:3], ("LeftEyePitch", "RightEyePitch")
LARGEST_MB = 250
SWAPPED = {f"{part}{side}": f"{part}{other}" for part in ("jaw", "mouth") for side, other in (SIDES, SIDES[::-1])}
# The degrees that a full weight stands for, by least squares on the eye angles in the app's own files.
APP_GAZES = {"Up": 26.0, "Down": 35.0, "In": 34.5, "Out": 34.5}
GAZE_SCALES = {  # from the app's weight to the shape key's
    f"eyeLook{to}{side}": degrees / math.hypot(*GAZES[to]) for to, degrees in APP_GAZES.items() for side in SIDES
}
WEIGHT_RANGE, ANGLE_RANGE = (-1, 2), (-np.pi, np.pi)  # wide enough for weights that an animator has pushed


def take_lines(take: Take) -> Iterator[str]:
    """The header, then a row for each moment. Timecodes start at midnight."""
    columns = [name[0].upper() + name[1:] for name in NAMES] + list(ANGLES)
    yield ",".join(["Timecode", "BlendShapeCount", *columns]) + "\n"
    for time, row, turn in zip(take.times, take.weights, take.rotations):
        weights = dict.fromkeys(NAMES, 0.0) | dict(zip(take.names, row.tolist()))
        values = [*(weights[SWAPPED.get(name, name)] / GAZE_SCALES.get(name, 1) for name in NAMES), *_head_angles(turn)]
        for side, rightwards in zip(SIDES, (1, -1)):
            pitch, outwards = np.radians(sum(weights[f"eyeLook{to}{side}"] * np.array(GAZES[to]) for to in GAZES))
            values += [-rightwards * outwards, pitch, 0]
        yield ",".join([timecodes.write(time), str(len(values)), *(f"{value:z.6f}" for value in values)]) + "\n"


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
    wanted = [name for name in (*NAMES, *HEAD_ANGLES, *EYE_PITCHES) if _plain(name) in header]
    if twice := [name for name in ("Timecode", *wanted) if header.count(_plain(name)) > 1]:
        raise FaceFitError(f"it has two columns named {twice[0]}")
    if missing := [name for name in NAMES if name not in wanted]:
        raise FaceFitError(f"it has no column {missing[0][0].upper()}{missing[0][1:]}")
    places, stamps, values, empty = [header.index(_plain(name)) for name in wanted], [], [], 0
    for line, cells in rows:
        if [_plain(cell) for cell in cells[:2]] == header[:2]:  # the header again, where two files were joined
            continue
        named = dict(zip(header, cells))
        if re.fullmatch(r"0+([.,]0*)?", named.get("blendshapecount", "")):  # the app saw no face in this frame
            empty += 1
            continue
        if len(cells) <= max(places) or any(cells[len(header) :]):
            raise FaceFitError(f"line {line} has {len(cells)} values, and the header {len(header)}")
        stamps.append(timecodes.read(named.get("timecode", ""), line))
        values.append(np.array([_number(cells[place], name, line) for place, name in zip(places, wanted)], np.float32))
    if not values:
        raise FaceFitError("it has a header but no rows" + " with a face" * bool(empty))
    times, kept = timecodes.timeline(stamps, np.array(values), empty)
    table = dict.fromkeys(HEAD_ANGLES, np.zeros(len(kept))) | dict(zip(wanted, np.array(values)[kept].T))
    if not _has_key_weights(table):
        table |= {name: table[SWAPPED.get(name, name)] * GAZE_SCALES.get(name, 1) for name in NAMES}
    turns = np.array([_head_turn(*angles) for angles in zip(*(table[name] for name in HEAD_ANGLES))])
    weights, longest = np.stack([table[name] for name in NAMES], 1), np.diff(times).max(initial=0)
    notes = [f"{empty} of the take's rows have no face, and are bridged"] if empty else []
    notes += [f"The take has no values for up to {longest:.1f} seconds on end"] if longest > timecodes.GAP_S else []
    return Take(times, NAMES, weights, turns, np.zeros((len(kept), 3)), notes=tuple(notes))


def _has_key_weights(table: Mapping[str, np.ndarray]) -> bool:
    """Return whether the columns hold shape-key weights, as in a take.csv of project format 4. There the eye angles
    match the keys' exactly, while the app's are half as large again."""
    pitches = [
        (table[f"{side}EyePitch"], np.radians(sum(table[f"eyeLook{to}{side}"] * GAZES[to][0] for to in GAZES)))
        for side in SIDES
        if f"{side}EyePitch" in table
    ]
    return bool(pitches) and np.abs(pitches).max() > 0.01 and all(np.allclose(*pair, 0, 1e-4) for pair in pitches)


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


def _number(text: str, name: str, line: int) -> float:
    """Parse a cell and check its range. No value reaches a thousand, so a comma can only be the decimal mark."""
    low, high = ANGLE_RANGE if name in ANGLES else WEIGHT_RANGE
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


def _head_turn(yaw: float, pitch: float, roll: float) -> np.ndarray:
    about_y, about_x, about_z = map(rotation_matrix, np.array([[0, -yaw, 0], [-pitch, 0, 0], [0, 0, roll]]))
    return about_y @ about_x @ about_z


def _head_angles(turn: np.ndarray) -> Sequence[float]:
    forwards = turn[:, 2]
    return -np.arctan2(forwards[0], forwards[2]), np.arcsin(forwards[1].clip(-1, 1)), np.arctan2(*turn[1, :2])

"""Live Link Face's timecodes, HH:MM:SS:FF.fff, and the times of a take's rows. Needs numpy alone."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..values.errors import FaceFitError

PATTERN = re.compile(r"(\d\d?):(\d\d?):(\d\d?)[:;](\d{1,3}(?:[.,]\d+)?)")
BASES = (60, 30, 25, 24, 50, 48, 100, 120)  # frames to a timecode's second; the app's own comes first
SLOWEST_RATE = 23  # rows a second: no capture is slower
DAY_S, LONGEST_S = 86_400, 2 * 3600
GAP_S = 1  # rows further apart than this are not neighbouring frames
JUMP_S = 30  # a longer gap is a jump of the clock, or the join between two takes
SHORTEST_STEP = 0.6  # Sorted rows closer than this share of the usual step come from overlapping stretches.
ADVICE = "Correct it, or split the file there if it holds two takes"


class Timecode(NamedTuple):
    second: int  # of the day
    frame: float
    line: int  # of the file


def write(time: float) -> str:
    """Format seconds since midnight as a timecode at the app's 60 frames per second."""
    seconds, thousandths = divmod(round(time * BASES[0] * 1000), BASES[0] * 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}:{thousandths / 1000:06.3f}"


def read(text: str, line: int) -> Timecode:
    if not (match := PATTERN.fullmatch(text)):
        raise FaceFitError(
            f"line {line} has the timecode {text[:40]!r}, where HH:MM:SS:FF.fff belongs. "
            "A spreadsheet keeps it only in a column of text"
        )
    hours, minutes, seconds, frame = match.groups()
    return Timecode(3600 * int(hours) + 60 * int(minutes) + int(seconds), float(frame.replace(",", ".")), line)


def timeline(stamps: Sequence[Timecode], values: np.ndarray, empty_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Rising times in seconds from 0, and the row that each belongs to. Only a row that stands twice is left out.

    `empty_rows` is how many more the file has with no values. Raises FaceFitError where the times cannot be told."""
    table = np.array(stamps)
    rows = np.sort(np.unique(np.c_[table[:, :2], values], axis=0, return_index=True)[1])
    seconds, frames, lines = table[rows].T
    if len(rows) == 1:
        return np.zeros(1), rows
    stated = ~_is_blank(seconds, frames)
    times = _seconds(seconds[stated], frames[stated])
    if (np.diff(times) <= 0).all() and times[0] > times[-1]:  # a spreadsheet sorted it backwards
        rows, lines, stated, times = rows[::-1], lines[::-1], stated[::-1], times[::-1]
    if np.ptp(times) > LONGEST_S:
        raise FaceFitError(f"its timecodes span {np.ptp(times) / 3600:.1f} hours, so one of them is wrong")
    if (steps := np.diff(times)).min(initial=0) < 0:
        order = np.argsort(times)
        even = np.diff(times[order])
        if not stated.all() or even.min() <= SHORTEST_STEP * np.median(even) or even.max() > GAP_S:
            raise FaceFitError(f"the timecode goes back at line {lines[stated][1:][steps < 0][0]:.0f}. {ADVICE}")
        return times[order] - times.min(), rows[order]  # a spreadsheet sorted it by another column
    if steps.max(initial=0) > JUMP_S + empty_rows / SLOWEST_RATE:
        line = lines[stated][steps.argmax() + 1]
        raise FaceFitError(f"the timecode jumps by {steps.max():.0f} seconds at line {line:.0f}. {ADVICE}")
    # The app repeats a timecode now and then. Such a row, and one with none, lies evenly between its neighbours.
    fresh = np.r_[True, steps > 0]
    known, times = np.flatnonzero(stated)[fresh], times[fresh]
    if len(known) < 2:
        raise FaceFitError("all of its rows have the same timecode, so it does not say how fast they follow each other")
    every, step = np.arange(len(rows)), np.median(np.diff(times) / np.diff(known))
    times = np.interp(every, known, times) + step * (every - every.clip(known[0], known[-1]))
    return times - times[0], rows


def _is_blank(seconds: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Which timecodes are zero because the clock was not set, and not because the take starts or runs at midnight."""
    zero = (seconds == 0) & (frames == 0)
    if zero.all():
        return ~zero
    others = np.flatnonzero(~zero)
    places = np.searchsorted(others, np.arange(len(zero)))
    beside = seconds[others[np.clip([places - 1, places], 0, len(others) - 1)]]
    return zero & ~np.isin(beside, (0, DAY_S - 1)).any(0)


def _seconds(seconds: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Convert timecodes to seconds. The file names no frame rate, so the base with the most even steps is used."""
    from_midnight = not (seconds[0] or frames[0])  # as FaceFit writes them
    seconds = (seconds - seconds[0] + DAY_S / 2) % DAY_S  # a take may run past midnight
    if not (bases := [base for base in BASES if base > frames.max()]):
        raise FaceFitError(f"a timecode counts to frame {frames.max():.0f}")
    steps = {base: np.diff(np.unique(seconds * base + frames)) for base in bases}
    if not len(steps[bases[0]]):
        return seconds + frames / bases[0]
    unevenness = {base: np.abs(each - np.median(each)).sum().round(2) for base, each in steps.items()}
    best, *rivals = (base for base in bases if unevenness[base] == min(unevenness.values()))
    # Within one second, rows one frame apart are as likely to be 30 a second as 60.
    if not from_midnight and any(base <= best / 2 and base / np.median(steps[base]) >= SLOWEST_RATE for base in rivals):
        raise FaceFitError("it is so short that its timecodes do not say how many frames make a second")
    return seconds + frames / best

"""The direction of the hair on its surface, from the roots to the tips.

A photo shows a strand's line, but not which end is its root. So each way of combing the hair gives a directed field,
the one that agrees best with the photos is chosen, and it is then turned to their lines where they show them.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..geometry.mesh import smoothstep, unit
from .gravity import swung
from .rays import AREAS_M2, FAN_ROWS, SHAPE, relaxed
from .sheet import normals_of
from .view import HairView

# These places are in metres from the centre of the skull.
WHORL, FOREHEAD, NAPE = np.array([[0.008, 0.075, -0.06], [0, 0.0, 0.13], [0, -0.1, -0.08]])
PARTINGS = {"left": 0.03, "centre": 0.0, "right": -0.03}  # how far each lies to the person's left
PARTING_HEIGHT_M, SWEEP = 0.13, 0.5  # Parted hair flows from a line this high, and is swept back from the face.
FALLING_M, GRAVITY = (0.075, -0.01), 2.0  # Hair turns to fall straight down between these heights.
USUAL = 0.04  # the lead in mean agreement, from -1 to 1, that it takes to beat the usual combing
FACING, HIDDEN_M = (0.1, 0.4), 0.004
GUESS, SMOOTH_M, HANGING = 0.012, 0.004, 0.2  # the combed field's weight; the smoothing length; hanging hair's weight
NUDGE_M = 0.001


def tangent(ways: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return these directions as unit tangents of the grid of points."""
    normals = normals_of(points)
    return unit(ways - normals * (ways * normals).sum(-1, keepdims=True))


def combed(points: np.ndarray, centre: np.ndarray, parting: str, tie: np.ndarray | None = None) -> np.ndarray:
    """Return the (ROWS, COLUMNS, 3) flow of hair that is combed from this parting, and to the `tie` if it has one."""
    offsets = points - centre
    if parting in PARTINGS:
        source = np.dstack(
            np.broadcast_arrays(PARTINGS[parting], PARTING_HEIGHT_M, offsets[..., 2].clip(WHORL[2] + 0.02))
        )
        source[..., 1] = np.minimum(source[..., 1], offsets[..., 1] + np.abs(offsets[..., 0] - source[..., 0]))
        away = unit(offsets - source) - SWEEP * smoothstep(0, 0.07, offsets[..., 2:]) * [0, 0, 1]
    else:
        away = unit(offsets - WHORL) if parting == "none" else unit(offsets - FOREHEAD) + unit(NAPE - offsets)
    low = smoothstep(*FALLING_M, offsets[..., 1:2])
    pull = [0, -GRAVITY, 0] * low if tie is None else 2 * GRAVITY * (low + 0.1) * unit(tie - points)
    return tangent(away + pull, points)


def measure(views: Sequence[HairView], points: np.ndarray, hangs: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Return the sum over the photos of the strands' doubled angle from `flow`, as weighted complex numbers."""
    normals, total = normals_of(points), np.zeros(SHAPE, complex)
    across = np.cross(normals, flow)
    for view in views:
        camera = view.orientation.camera
        hanging = points + hangs[..., None] * (swung(points, view.rays.centre, camera) - points)
        pixels = camera.project(hanging)
        lines = view.orientation.lines(pixels)
        first, second = ((camera.project(hanging + NUDGE_M * way) - pixels) @ [1, 1j] for way in (flow, across))
        facing = smoothstep(*FACING, (normals * unit(camera.position - points)).sum(-1))
        weights = np.abs(lines) ** 2 * facing * (view.read(points)[1] < HIDDEN_M)
        # Solve for the combination of the two tangents that projects onto the strands' direction in the photo.
        back = np.conj(np.sqrt(lines))
        total += weights * np.exp(2j * np.arctan2(-(first * back).imag, (second * back).imag))
    return total * (1 - (1 - HANGING) * hangs)


def angles_between(points: np.ndarray, flow: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the angle from `flow` to the `other` about the normals, as unit complex numbers."""
    return (flow * other).sum(-1) + 1j * (np.cross(normals_of(points), flow) * other).sum(-1)


def find_flow(
    views: Sequence[HairView],
    points: np.ndarray,
    cover: np.ndarray,
    hangs: np.ndarray,
    combings: dict[str, np.ndarray],
) -> np.ndarray:
    """Return the combing that the photos agree with best, turned to their strands. The first is the usual one."""
    usual = next(iter(combings.values()))
    measured = measure(views, points, hangs, usual) * (cover > 0.5)
    turns = {name: measured * np.conj(angles_between(points, usual, flow)) ** 2 for name, flow in combings.items()}
    total = (np.abs(measured) * AREAS_M2)[:FAN_ROWS].sum() + 1e-9
    scores = {name: (turn.real * AREAS_M2)[:FAN_ROWS].sum() / total for name, turn in turns.items()}
    best = max(combings, key=lambda name: scores[name] + USUAL * (combings[name] is usual))
    flow, weights = combings[best], np.abs(measured) + GUESS
    mean = (turns[best] + GUESS) / weights
    smooth = relaxed(np.dstack([mean.real, mean.imag]), weights, SMOOTH_M)
    angles = np.arctan2(smooth[..., 1:], smooth[..., :1]) / 2
    return np.cos(angles) * flow + np.sin(angles) * np.cross(normals_of(points), flow)

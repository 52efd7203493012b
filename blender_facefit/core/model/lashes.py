"""Eyelashes as thin ribbons of real geometry, which need no transparency in any renderer. Needs numpy alone.

They are a function of the lids' landmarks, so a shape key's lashes are simply those of the head in that shape.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from ..geometry.mesh import smoothstep, unit
from ..values.landmarks import EYE_RINGS, INNER_CORNER
from .morphable import MorphableModel
from .openings import eye_centres
from .skeleton import skeleton_of

COLOUR = (0.025, 0.017, 0.012)  # linear
STEPS = np.array([0, 0.35, 0.7, 1])  # fractions of a lash's length
WIDTHS = np.array([1, 0.85, 0.55, 0.08])
STILL_M = 2e-5  # A shape key that moves no lash further than this is left out.


@dataclass(frozen=True)
class _Row:
    """One lid's lashes. Sizes are chosen by eye, for an adult without make-up."""

    ring: np.ndarray  # indices into the eye's landmark ring, from the inner corner to the outer
    count: int
    length_m: float
    width_m: float
    start_rad: float  # the pitch at the root, above the direction that the lid faces
    curl_rad: float  # the change in pitch from root to tip


ROWS = (
    _Row(np.r_[INNER_CORNER:16, 0], 100, 0.0068, 0.00013, -0.3, 1.0),
    _Row(np.r_[INNER_CORNER:-1:-1], 46, 0.0038, 0.00007, -0.15, -0.7),
)
SPAN = (0.2, 0.98)  # fractions of the way from the inner corner to the outer; no lashes grow by the tear duct
ROOT_M = 0.0002  # the roots' distance in front of the lid's edge
FAN = 0.6  # how far lashes follow the eyeball's curve sideways
SCATTER_RAD, TWIST_RAD = 0.13, 0.6


@cache
def _draws(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each lash's position along the lid, and (4, count) standard normal samples that vary its shape."""
    random = np.random.default_rng(count)
    return np.linspace(*SPAN, count), random.standard_normal((4, count)).clip(-2, 2)


def _ribbons(row: _Row, marks: np.ndarray) -> np.ndarray:
    """Return (shapes, count, steps, 2, 3) vertices for (shapes, 16, 3) lid landmarks, both about the eye's centre."""
    along, (longer, lifted, swept, twisted) = _draws(row.count)
    curves = np.polyfit(np.linspace(0, 1, len(row.ring)), np.eye(len(row.ring)), 5)  # one basis polynomial per landmark
    roots = np.vander(along, len(curves)) @ curves @ marks[:, row.ring]
    facing = unit(roots)
    yaw = FAN * np.arctan2(facing[..., 0], facing[..., 2]) + SCATTER_RAD * swept
    pitch = (np.arcsin(facing[..., 1]) + row.start_rad + SCATTER_RAD * lifted)[..., None] + row.curl_rad * (
        STEPS[1:] + STEPS[:-1]
    ) / 2
    level = np.cos(pitch)
    ways = np.stack([np.sin(yaw)[..., None] * level, np.sin(pitch), np.cos(yaw)[..., None] * level], -1)
    length = row.length_m * (0.4 + 0.6 * smoothstep(0.1, 0.6, along)) * (1 + 0.14 * longer)
    spine = np.cumsum(np.pad(ways * np.diff(STEPS)[:, None], ((0, 0), (0, 0), (1, 0), (0, 0))), 2)
    spine *= length[:, None, None]
    twist = TWIST_RAD * twisted
    across = np.stack([np.cos(yaw) * np.cos(twist), np.sin(twist) + 0 * yaw, -np.sin(yaw) * np.cos(twist)], -1)
    half = across[:, :, None, None] * (row.width_m / 2 * WIDTHS)[:, None, None] * [[-1], [1]]
    return ((roots + ROOT_M * facing)[:, :, None] + spine)[..., None, :] + half


def _grown(rings: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the (shapes, N, 3) lash vertices, given both eyes' landmark rings in each shape."""
    pieces = [centre + _ribbons(row, rings[:, eye] - centre) for eye, centre in enumerate(centres) for row in ROWS]
    return np.concatenate(pieces, 1, dtype=np.float32).reshape(len(rings), -1, 3)


def faces() -> np.ndarray:
    """Return (F, 4) quads. Each ribbon's front face is the outside of its curl, which is what a front view sees."""
    firsts = 2 * (len(STEPS) * np.arange(2 * sum(row.count for row in ROWS))[:, None] + np.arange(len(STEPS) - 1))
    curls_up = np.tile(np.repeat([row.curl_rad > 0 for row in ROWS], [row.count for row in ROWS]), 2)
    return (firsts[..., None] + np.where(curls_up[:, None, None], [0, 1, 3, 2], [1, 0, 2, 3])).reshape(-1, 4)


def weights(model: MorphableModel) -> np.ndarray:
    """Return (J, N) skin weights for the bones of `skeleton_of`. Each lash copies the lid's weights at its root."""
    at_marks = model.landmarks.at(skeleton_of(model).weights.T, model.triangles)[EYE_RINGS]
    at_roots = [
        [np.interp(_draws(row.count)[0], np.linspace(0, 1, len(row.ring)), bone) for bone in ring[row.ring].T]
        for ring in at_marks
        for row in ROWS
    ]
    return np.repeat(np.hstack(at_roots), 2 * len(STEPS), axis=1)


def grow(model: MorphableModel, neutral: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the (N, 3) lashes of a head with eyeballs, and their offsets for each shape key that moves them."""
    rings, centres = model.landmarks.at(neutral, model.triangles)[EYE_RINGS], eye_centres(model, neutral)[::-1]
    moves = model.landmarks.at(offsets, model.triangles)[:, EYE_RINGS]
    moving = {name: move for name, move in zip(model.expression_names, moves) if np.abs(move).max() > STILL_M}
    rest, *posed = _grown(np.array([rings, *(rings + move for move in moving.values())]), centres)
    return rest, {name: shape - rest for name, shape in zip(moving, posed)}

"""A piece of hair: an opaque cap, the outer surface that its cards reach, and the flow that they follow."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ..geometry.mesh import unit
from ..values.observation import Label
from .curl import Locks

LOOSE = 0.45  # the fraction of the hair's thickness that lies outside the cap
APART_M = 0.001  # Cards need this much room. Renderers draw black where they coincide with the cap.
CROP_M = 0.0025  # Up to this much of a close crop is all cards.


class Piece(IntEnum):
    SHELL = 0
    TAIL = 1
    BEARD = 2


@dataclass(frozen=True)
class Sheet:
    """Maps are (ROWS, COLUMNS): from the top down, and once around."""

    skin: np.ndarray  # (ROWS, COLUMNS, 3) what the hair grows from
    cap: np.ndarray  # (ROWS, COLUMNS, 3)
    outer: np.ndarray  # (ROWS, COLUMNS, 3)
    cover: np.ndarray  # from 0 to 1, with the hair's edge at one half
    hangs: np.ndarray  # 1 where the hair hangs free, 0 where it grows from the skin below
    roots: np.ndarray  # see `Hair.roots`
    flow: np.ndarray  # (ROWS, COLUMNS, 3) unit tangents, from the roots to the tips
    locks: Locks
    centre: np.ndarray  # (3,) of the skull, about which hanging hair swings
    step: int = 1  # the stride between the columns that the cap's mesh uses
    piece: Piece = Piece.SHELL
    label: Label = Label.HAIR  # what shows it in the photos; THING for the cloth of a head covering


def cap_depth(thickness: np.ndarray, locks: Locks) -> np.ndarray:
    """Return how far the cap lies under the outer surface. A close crop's cap lies nearly on the skin, which leaves
    room for the cards that soften its outline."""
    return np.maximum(LOOSE * thickness, np.minimum(thickness - APART_M / 2, CROP_M)).clip(0, locks.depth)


def normals_of(points: np.ndarray) -> np.ndarray:
    return unit(np.cross(np.gradient(points, axis=0), np.roll(points, -1, 1) - np.roll(points, 1, 1)))

"""Guides for hair curves. Unlike a card's, each starts on the skin, rises through the cap, and runs to its tip."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..values.observation import Label
from ..values.results import Groom
from .guides import HAIRLINE, at, between_steps, follow, scattered, surface_fields
from .rays import COLUMNS, ROWS
from .sheet import Piece, Sheet
from .tile import uvs_of

POINTS = 14
SPACING_M = 0.0065  # between the roots
LONG_M, SHORT = 0.08, 1.1  # Locks over this length belong to hair that runs on to its hem. Others are this much longer.
LONGEST_M, STEPS = 0.42, 52
LENGTHS = (0.7, 1.0)  # the range of the share of its way that a guide runs, which layers the ends
HEIGHTS = (0.35, 1.15)  # the range of a guide's height, from 0 at the cap to 1 at the outer surface
RISE_M = 0.012  # A guide reaches its height this far along.
TIE_ROWS = 10  # A tail's guides start within these rows of its top.


def make_groom(sheets: Sequence[Sheet]) -> Groom | None:
    """Return the guides of every piece but a head covering."""
    parts = [_guides(sheet, number) for number, sheet in enumerate(sheets) if sheet.label != Label.THING]
    return Groom(*(np.concatenate(arrays).astype(np.float32) for arrays in zip(*parts))) if parts else None


def _guides(sheet: Sheet, number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    locks, (fields, areas), is_tail = sheet.locks, surface_fields(sheet), sheet.piece == Piece.TAIL
    grows = np.broadcast_to(np.arange(ROWS)[:, None] < TIE_ROWS, areas.shape) * 4 if is_tail else sheet.hangs < 0.2
    _, starts, randoms = scattered(0, areas * grows * (sheet.cover > HAIRLINE) / SPACING_M**2)
    length = LONGEST_M if locks.length > LONG_M or is_tail else SHORT * locks.length
    path, counts = follow(fields, starts, np.full(len(starts), length / STEPS), STEPS, randoms, locks.scatter / 2)
    kept = counts > 3
    path, randoms = path[kept], randoms[kept]
    ends = counts[kept] * np.interp(randoms[:, 0] ** 0.5, (0, 1), LENGTHS)
    # The points lie closer together near the root, where the guide bends out of the skin.
    places = ends[:, None] * np.linspace(0, 1, POINTS) ** 1.3
    cells = between_steps(path, places)
    heights = np.interp(randoms[:, 4], (0, 1), HEIGHTS)[:, None] * np.sqrt(
        (places * length / STEPS / RISE_M).clip(0, 1)
    )
    points = at(sheet.cap, cells) + heights[..., None] * at(sheet.outer - sheet.cap, cells)
    points[:, 0] = at(sheet.skin, cells[:, 0])
    shapes = np.tile([locks.width / 3, locks.radius, locks.pitch], (len(points), 1))
    return points, uvs_of(np.dstack([cells[..., 0] % COLUMNS, cells[..., 1]]), number, 0), shapes

"""A ponytail or a bun: the hair behind the head that a side view shows and the shell cannot reach.

Its outline is laid on the head's middle plane and blown up, so that it is about as wide as it is deep.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from ..geometry.camera import view_direction
from ..geometry.mesh import smoothstep, unit
from ..geometry.raster import render
from .rays import ROWS, SHAPE, TURNS
from .sheet import Piece, Sheet, coats, depths
from .shell import ENDS_ROWS
from .view import FAR_M, HairView

CELL_M = 0.003
HEIGHTS_M, BEHIND_M = (0.2, -0.3), (0.03, 0.3)  # the part of the plane that is searched, from the middle of the skull
LEAST_TURN = 0.5  # the sine of a view's turn
NEARLY_SAME_WAY = 0.9  # the cosine of the angle between two views
NARROWEST_M, LEAST_AREA_M2 = 0.015, 0.0012
ROOTED_M = 0.02  # how far the tail extends into the shell
LOOSE_M = 0.008  # A piece that is further than this from a shell of long hair is only that hair's loose ends.
FLATNESS, SMOOTH_ROWS, TIP_ROWS, STEP = 0.85, 1.5, 14, 4


def _outline(view: HairView, others: Sequence[HairView], shell: Sheet, plane: np.ndarray) -> np.ndarray:
    vertices, triangles = coats([shell])
    raster = render(vertices, np.vstack([triangles, triangles[:, ::-1]]), view.camera, view.size)
    shares, behind = view.read(plane)
    columns, rows = np.moveaxis(view.camera.project(plane).clip(0, np.array(view.size) - 1).astype(int), -1, 0)
    hair = shares[..., 0] > 0.5
    free = hair & (behind < -FAR_M / 2) & ~raster.image(np.ones(len(raster.pixels), bool))[rows, columns]
    # Loose side hair also shows past the shell, but a similar view sees background at that place on the plane.
    for other in others:
        if view_direction(other.camera) @ view_direction(view.camera) > NEARLY_SAME_WAY:
            free &= other.read(plane)[0][..., 3] < 0.5
    pieces = ndimage.label(ndimage.binary_opening(free, iterations=round(NARROWEST_M / CELL_M / 2)))[0]
    areas = np.bincount(pieces.ravel(), pieces.ravel() > 0) * CELL_M**2
    largest = (pieces == areas.argmax()) & (areas.max() > LEAST_AREA_M2)
    return ndimage.binary_dilation(largest, iterations=round(ROOTED_M / CELL_M), mask=hair)


def find_tail(hair_views: Sequence[HairView], shell: Sheet) -> Sheet | None:
    view = max(hair_views, key=lambda one: abs(view_direction(one.camera)[0]))
    if abs(view_direction(view.camera)[0]) < LEAST_TURN:
        return None
    heights, backs, centre = np.arange(*HEIGHTS_M, -CELL_M), np.arange(*BEHIND_M, CELL_M), view.rays.centre
    outline = _outline(
        view, hair_views, shell, centre + heights[:, None, None] * [0, 1, 0] + backs[:, None] * [0, 0, -1]
    )
    if not len(rows := np.flatnonzero(outline.any(1))):
        return None
    levels = np.linspace(rows[0], rows[-1], ROWS)

    def along(values: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter1d(np.interp(levels, rows, values[rows]), SMOOTH_ROWS, mode="nearest")[:, None]

    near, far = along(backs[outline.argmax(1)]), along(backs[::-1][outline[:, ::-1].argmax(1)])
    widest = along(ndimage.maximum_filter1d(ndimage.distance_transform_edt(outline).max(1), 5)) * CELL_M
    closed = np.sqrt(smoothstep(-0.1, 3, np.arange(ROWS)))[:, None]
    deep, wide = closed * (far - near + CELL_M) / 2, closed * FLATNESS * widest
    around = np.dstack([wide * np.sin(TURNS), 0 * TURNS, deep * np.cos(TURNS)])
    axis = centre + np.dstack(
        [0 * near, np.interp(levels, np.arange(len(heights)), heights)[:, None], -(near + far) / 2]
    )
    layers = axis + around - depths(np.broadcast_to(wide / 2, SHAPE))[..., None] * unit(around)
    hangs_past_the_shell = (shell.cover[-ENDS_ROWS] > 0.5).any()
    if hangs_past_the_shell and cKDTree(coats([shell])[0]).query(layers.reshape(-1, 3))[0].min() > LOOSE_M:
        return None
    cover = np.broadcast_to(0.35 + 0.65 * (np.arange(ROWS)[::-1, None] / TIP_ROWS).clip(0, 1), SHAPE)
    return Sheet(layers, cover, np.ones(SHAPE), np.full(SHAPE, -1), axis[0, 0] + [0, 0, 0.03], STEP, Piece.TAIL)

"""A ponytail or a bun: the hair behind the head that a side view shows and the shell does not reach.

Its outline is laid on the head's middle plane and blown up, so that it is about as wide as it is deep.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from ..geometry.camera import view_direction
from ..geometry.mesh import smoothstep, unit
from .curl import Locks
from .flow import tangent
from .gravity import swung
from .rays import FAN_ROWS, ROWS, SHAPE, TURNS, Rays
from .sheet import Piece, Sheet, cap_depth
from .view import FAR_M, HairView

CELL_M = 0.003
HEIGHTS_M, BEHIND_M = (0.2, -0.3), (0.0, 0.3)  # the part of the plane that is searched, from the middle of the skull
LEAST_TURN = 0.75  # the sine of a view's turn
NEARLY_SAME_WAY = 0.9  # the cosine of the angle between two views
NARROWEST_M, LEAST_AREA_M2 = 0.015, 0.001
# A tail reaches this far from the shell, and this many times the shell's thickness. Anything less is a tuft.
LEAST_REACH_M, LEAST_REACH = 0.02, 2.0
SHELL_M = 0.004  # The plane is inside the shell where it is this near to one of the shell's points in the image.
ROOTED_M, TIE_M = 0.018, 0.035  # how far the tail extends into the shell, and the longest neck that may join them
FLATNESS, SMOOTH_ROWS, TIP_ROWS, STEP = 0.9, 1.5, 12, 4
BUN = 1.7  # A piece that is less than this many times as tall as it is deep is a bun, which is closed below.
LOCK_WIDTH, LOCK_DEPTH_M = 0.8, 0.005  # the width of its locks against the shell's, and their least depth
BUN_LOCK_M, WINDING = 0.05, 1.5  # the length of a bun's locks, and how far they go round for each unit of drop
# A tail that no photo shows is tied on this row of the shell, and has these heights, depths and radii in metres.
GIVEN_ROW = FAN_ROWS - 3
GIVEN = {
    "ponytail": (
        (0.02, 0, -0.04, -0.1, -0.16, -0.21),
        (0, 0.014, 0.032, 0.028, 0.018, 0.01),
        (0.012, 0.024, 0.024, 0.025, 0.019, 0.008),
    ),
    "bun": ((0.036, 0.025, 0, -0.025, -0.036), (0.012, 0.016, 0.02, 0.016, 0.012), (0.012, 0.027, 0.035, 0.027, 0.012)),
}


def _outline(
    view: HairView, others: Sequence[HairView], shell: np.ndarray, plane: np.ndarray, reach: float
) -> np.ndarray:
    """Return the cells of the plane that the tail covers. `shell` holds the (N, 3) points of the hair on the scalp."""
    plane = swung(plane, view.rays.centre, view.camera)
    shares, behind = view.read(plane)
    hair = shares[..., 0] > 0.5
    inside = hair & (behind > -FAR_M / 2)
    pixels = (view.camera.project(points) * view.pixel_m for points in (shell, plane[hair]))
    inside[hair] |= cKDTree(next(pixels)).query(next(pixels), distance_upper_bound=SHELL_M)[0] < SHELL_M
    free = hair & ~inside
    # Loose side hair also shows past the shell, but a similar view sees background at that place on the plane.
    for other in others:
        if view_direction(other.camera) @ view_direction(view.camera) > NEARLY_SAME_WAY:
            free &= other.read(plane)[0][..., 3] < 0.5
    pieces = ndimage.label(ndimage.binary_opening(free, iterations=round(NARROWEST_M / CELL_M / 2)))[0]
    areas = np.bincount(pieces.ravel(), pieces.ravel() > 0) * CELL_M**2
    largest = (pieces == areas.argmax()) & (areas.max() > LEAST_AREA_M2)
    from_shell, from_tail = (ndimage.distance_transform_edt(~part) * CELL_M for part in (inside, largest))
    # Hair that is not joined to the head's belongs to something else.
    if from_shell[largest].max(initial=0) < reach or (gap := from_shell[largest].min()) > TIE_M:
        return np.zeros_like(largest)
    # A hair tie is not labelled as hair, so the shortest way from the tail to the shell is filled in.
    tie = (from_shell + from_tail <= gap + CELL_M / 2) & (gap > 2 * SHELL_M)
    return ndimage.binary_dilation(largest, iterations=round((gap + ROOTED_M) / CELL_M), mask=hair | tie)


def seen_tail(
    views: Sequence[HairView], outer: np.ndarray, covered: np.ndarray, thickness: float, locks: Locks
) -> Sheet | None:
    """Return the tail that the view furthest round to the side shows behind the shell's `outer` surface."""
    view = max(views, key=lambda one: abs(view_direction(one.camera)[0]))
    if abs(view_direction(view.camera)[0]) < LEAST_TURN:
        return None
    heights, backs, centre = np.arange(*HEIGHTS_M, -CELL_M), np.arange(*BEHIND_M, CELL_M), view.rays.centre
    plane = centre + heights[:, None, None] * [0, 1, 0] + backs[:, None] * [0, 0, -1]
    outline = _outline(view, views, outer[covered], plane, max(LEAST_REACH_M, LEAST_REACH * thickness))
    if not len(rows := np.flatnonzero(outline.any(1))):
        return None
    near, far = backs[outline.argmax(1)][rows], backs[::-1][outline[:, ::-1].argmax(1)][rows]
    widths = ndimage.maximum_filter1d(ndimage.distance_transform_edt(outline).max(1), 5)[rows] * CELL_M
    return _tube(centre, heights[rows], (near + far) / 2, (far - near + CELL_M) / 2, FLATNESS * widths, locks)


def given_tail(rays: Rays, outer: np.ndarray, kind: str, locks: Locks) -> Sheet:
    """Return a usual ponytail or bun on the back of the shell's `outer` surface."""
    (heights, backs, radii), tie = np.array(GIVEN[kind]), outer[GIVEN_ROW, 0] - rays.centre
    return _tube(rays.centre, tie[1] + heights, backs - tie[2], radii, radii, locks)


def _tube(
    centre: np.ndarray, heights: np.ndarray, backs: np.ndarray, depths: np.ndarray, widths: np.ndarray, locks: Locks
) -> Sheet:
    """Loft ellipses of these half depths and half widths, at these falling heights and distances behind `centre`."""
    is_bun, shares = np.ptp(heights) < BUN * 2 * depths.max(), np.linspace(0, 1, ROWS)[:, None]
    levels = heights[0] - np.ptp(heights) * shares
    back, deep, wide = (
        ndimage.gaussian_filter1d(np.interp(-levels, -heights, values), SMOOTH_ROWS, 0, mode="nearest")
        for values in (backs, depths, widths)
    )
    # Each closed end is rounded like an ellipsoid's, over about the tube's own radius.
    ends = np.minimum(shares, 1 - shares if is_bun else 1) * np.ptp(heights) / min(widths.max(), np.ptp(heights) / 3)
    closed = np.sqrt(1.001 - (1 - ends.clip(0, 1)) ** 2)
    around = closed[..., None] * np.dstack([wide * np.sin(TURNS), 0 * TURNS, deep * np.cos(TURNS)])
    outer = centre + np.dstack([0 * back, levels, -back]) + around
    locks = replace(locks, width=LOCK_WIDTH * locks.width, depth=max(LOCK_DEPTH_M, locks.depth - LOCK_DEPTH_M))
    locks = replace(locks, length=min(locks.length, BUN_LOCK_M)) if is_bun else locks
    cap = outer - cap_depth(np.broadcast_to(closed * wide / 2, SHAPE), locks)[..., None] * unit(around)
    cover = np.ones(SHAPE) if is_bun else np.broadcast_to(0.1 + 0.9 * smoothstep(1, 1 - TIP_ROWS / ROWS, shares), SHAPE)
    ways = unit(np.gradient(outer, axis=0)) + is_bun * WINDING * unit(np.roll(outer, -1, 1) - outer)
    flow = tangent(ways, outer)
    return Sheet(cap, cap, outer, cover, np.ones(SHAPE), np.full(SHAPE, -1), flow, locks, centre, STEP, Piece.TAIL)

"""The hair shell around the head: its coverage and its thickness. Where no photo shows the hair, it is filled in from
the mirrored side and from the same height."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from ..geometry.mesh import smoothstep
from .rays import ACROSS, AREAS_M2, FAN_ROWS, ROWS, TURNS, Rays, blurred, relaxed
from .sheet import Sheet, depths
from .view import BACKWARDS, THICKEST_M, HairView

MIRRORED, GUESS = 0.1, 0.03  # the weights of the other side's votes and of the prior, against a photo's 1
HAIRLINE_M = 0.003  # how smooth the coverage is
LEAST_HAIR_M2, LEAST_HOLE_M2 = 0.002, 0.0012
# A head counts as bald if this area of scalp is bare, and the hair's area is under this share of the bare area.
BARE_CROWN_M2, BALD_SHARE = 0.006, 0.03
FACE_RAD, SIDES_RAD, BACK_RAD = (0.5, 0.75), (1.3, 2.2), (1.3, 1.8)  # turns from straight ahead
FRINGE_M = 0.012  # how far a fringe may hang below the top of the brows
ROOTS_M = 0.003  # above the skin, where the first votes are read
USUAL_M, THINNEST_M, STUBBLE_M = 0.008, 0.001, 0.003  # thicknesses: the default, the least, and painted stubble's
OUTLINE, OUTLINE_CELLS = 0.98, 150  # a silhouette ray's least sine with the view; how many such rays suffice
SLOPE_M, BEND_M, USUAL_WEIGHT = 0.002, 0.0055, 0.002
RISE, SHORTEST_RISE_M = 0.9, 0.008  # Hair reaches full thickness within RISE thicknesses of its edge.
FLAT_EDGE_M = 0.008  # Hair lies flat this near to bare skin, or its edge would cast a line of shadow.
STEPS, LETTING_GO, NEAR_BOUND_M = 6, 0.7, 0.004
SIDE_RAD, FULL_M, FULLER_BEHIND_M = 0.2, 0.03, 0.01
HAIRY_SHARE = (0.25, 0.5)  # As hair's share of a row rises through this range, unseen rays become hair.
HIDDEN_CELLS, UNMEASURED_CELLS = 5, 0.5  # how many rays' evidence it takes to overrule plain short hair
ENDS_ROWS = 7  # Hair that continues past the last row fades out over this many rows.
WHORL = np.array([0, 0.085, -0.05])  # from the middle of the skull
TEMPLES_ROWS = 13  # below this row, the front of the scalp is often bare on a full head of hair


def _by_row(values: np.ndarray, weights: np.ndarray, usual: float, cells: float, doubt: float = 1e-4) -> np.ndarray:
    """Return each row's (ROWS, 1) weighted mean, blended with nearby rows so that rows with no data are filled."""
    rows = np.arange(len(values))
    nearness = np.exp(-np.abs(rows[:, None] - rows) / cells)
    return ((nearness @ (values * weights).sum(1) + doubt * usual) / (nearness @ weights.sum(1) + doubt))[:, None]


def _pieces(mask: np.ndarray) -> np.ndarray:
    """Return the area of each cell's connected component. Components wrap around the back of the head."""
    labels = ndimage.label(np.tile(mask, 2))[0]
    return np.maximum(*np.hsplit(np.bincount(labels.ravel(), np.tile(AREAS_M2 * mask, 2).ravel())[labels], 2)) * mask


def _coverage(rays: Rays, votes: np.ndarray) -> np.ndarray:
    yes, no = votes + MIRRORED * votes[..., ACROSS]
    share, known, turns = yes / (yes + no + 1e-9), (yes + no).clip(0, 1), np.abs(TURNS)
    temples = (np.arange(ROWS)[:, None] > TEMPLES_ROWS) & (turns < SIDES_RAD[0] + 0.2)
    scalp = smoothstep(
        *HAIRY_SHARE, _by_row(share, known * (rays.scalp > 0.9) * ~rays.on_ear * ~temples, 1, 3, HIDDEN_CELLS)
    )
    # Under a bald crown, any hair at the sides goes on round the back.
    scalp = np.maximum(scalp, np.vstack([scalp[: FAN_ROWS - 4], np.maximum.accumulate(scalp[FAN_ROWS - 4 :])]))
    sides = (turns > SIDES_RAD[0]) & (turns < SIDES_RAD[1])
    long = smoothstep(*HAIRY_SHARE, _by_row(share, known * sides * (rays.scalp < 0.5) * ~rays.on_ear + 1e-3, 0, 0.7))
    guess = np.maximum(rays.scalp * scalp, long * smoothstep(*BACK_RAD, turns)) * ~rays.on_ear
    weights = yes + no + GUESS * (1 - known)
    cover = relaxed((yes + GUESS * (1 - known) * guess) / weights, weights.clip(0.15, 2), HAIRLINE_M)
    below = smoothstep(0, 0.006, rays.brows - FRINGE_M - rays.at(rays.skull)[..., 1])
    cover *= 1 - below * smoothstep(*FACE_RAD[::-1], turns)
    cover = np.where((cover <= 0.5) & (_pieces(cover <= 0.5) < LEAST_HOLE_M2) & ~rays.on_ear, 1, cover)
    rooted = ndimage.binary_propagation((cover > 0.5) & (rays.scalp > 0.5), mask=cover > 0.5)
    kept = rooted & (_pieces(rooted) > LEAST_HAIR_M2)
    return np.where(kept, cover, np.minimum(cover, 0.45) * ndimage.binary_dilation(kept, iterations=2))


def _radii(rays: Rays, hair_views: Sequence[HairView], cover: np.ndarray, hangs: np.ndarray) -> np.ndarray:
    covered, points = cover > 0.5, rays.at(rays.drape)
    bare = ~covered & (hangs < 0.5)
    gaps = cKDTree(points[bare]).query(points)[0]
    from_edge = (blurred(gaps, 0.7) - FLAT_EDGE_M).clip(0)
    floor = np.maximum(rays.skull, blurred(ndimage.grey_dilation(rays.ear_tops * rays.on_ear * covered, 3), 0.5))
    lying, thickness = rays.drape - rays.skull, np.full(cover.shape, USUAL_M)
    bounds, limits, sideways = np.swapaxes([(one.bound, one.limit, one.sideways) for one in hair_views], 0, 1)
    beyond, room = np.zeros(bounds.shape), bounds.min(0)
    # Hair that stands out much further behind than at the sides is tied, and is left for the tail.
    sides = (np.abs(np.abs(TURNS) - np.pi / 2) < SIDE_RAD) & (room < rays.skull + THICKEST_M)
    fullest = rays.drape + _by_row((room - rays.drape).clip(0), sides, FULL_M, 3) + FULLER_BEHIND_M
    room = np.where(BACKWARDS, np.minimum(room, fullest), room) * covered
    for _ in range(STEPS):
        span = np.maximum(RISE * blurred(thickness + lying, 3), SHORTEST_RISE_M)
        risen = np.sqrt(1 - (1 - (from_edge / span).clip(0, 1)) ** 2) * ~bare
        radii = rays.skull + risen * (lying + thickness)
        pulls = np.array([hair_view.pull(radii, room) for hair_view in hair_views])
        # A bound's weight decays slowly once it has constrained a ray, or the ray would oscillate.
        beyond = np.maximum(
            LETTING_GO * beyond * (radii > bounds - NEAR_BOUND_M), covered * sideways**2 * (radii > bounds)
        )
        goals, pulls = np.where(beyond > pulls, bounds, limits), np.maximum(beyond, pulls) * risen**2
        weights, sums = pulls.sum(0), (pulls * ((goals - rays.skull) / risen.clip(0.2) - lying)).sum(0)
        usual = _by_row(sums / (weights + 1e-9), weights, USUAL_M, 4, UNMEASURED_CELLS)
        # Long hair spreads over the shoulders, but lies no further from the back than from the crown.
        usual = usual - (usual - usual[: FAN_ROWS // 2].mean()).clip(0) * np.cos(TURNS) ** 2
        thickness = relaxed(
            (sums + USUAL_WEIGHT * usual) / (weights + USUAL_WEIGHT), weights + USUAL_WEIGHT, SLOPE_M, BEND_M
        )
    return np.maximum(rays.skull + risen * (lying + thickness), floor + THINNEST_M * (0.4 + risen))


def _is_stubble(hair_views: Sequence[HairView], covered: np.ndarray) -> bool:
    """Return whether the hair is stubble: its silhouette is the skull's, and the scalp shows through it."""
    runs = np.concatenate([one.run[covered & one.known & (one.sideways > OUTLINE)] for one in hair_views])
    flat = (runs > 0).sum() > OUTLINE_CELLS and np.quantile(runs, 0.75) < STUBBLE_M
    return bool(flat) and not any(one.dense for one in hair_views)


def find_shell(rays: Rays, hair_views: Sequence[HairView]) -> Sheet | None:
    votes = np.sum([hair_view.votes(rays.ear_tops + ROOTS_M * rays.scalp) for hair_view in hair_views], 0)
    hair, bare = (np.sum(AREAS_M2 * (vote > 0.5) * (rays.scalp > 0.5)) for vote in votes)
    if hair < BALD_SHARE * bare and bare > BARE_CROWN_M2:
        return None
    cover = _coverage(rays, votes)
    if not (covered := cover > 0.5).any() or _is_stubble(hair_views, covered):
        return None
    loose = covered & (blurred(rays.scalp, 1) < 0.2) & (rays.at(rays.skull)[..., 1] < rays.brows - 0.06)
    hangs = np.maximum.accumulate(ndimage.binary_opening(loose, np.ones((3, 1))), 0).astype(float)
    radii = _radii(rays, hair_views, cover, hangs)
    layers = rays.at(radii - depths(radii - np.where(covered, rays.ear_tops, rays.skull)))
    cover *= np.minimum(np.arange(ROWS)[::-1, None] / ENDS_ROWS, 1)
    roots = np.where((rays.face > 0) & (hangs == 0), rays.nearest, -1)
    return Sheet(layers, cover, blurred(hangs, 1.5), roots, rays.centre + WHORL)

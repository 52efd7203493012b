"""The eyes and the mouth as openings in the skin: how they close, and how lids move. Needs numpy alone."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..geometry.mesh import edges_of, smoothstep
from ..values.landmarks import EYE_RINGS, INNER_CORNER, INNER_LIPS
from .morphable import MorphableModel, Part, mouth_opening

EYES = (Part.EYE_LEFT, Part.EYE_RIGHT)
COLUMNS = 24
EDGE_M = 0.005  # Skin this near to an opening's landmarks may form its outline.
SIDE_M = 0.002
LID_REACH_M, LIP_REACH_M = 0.012, 0.018
WIDE_OPEN_M = 0.025
OVERLAP_M = 0.0004
DEEPEST_SLIDE_M, THIN_LID_M = 0.0025, 0.0014


@dataclass(frozen=True)
class Opening:
    """The skin around an eye or the mouth. Pairs are the upper side and then the lower."""

    rows: np.ndarray  # (N,) vertices, which the other fields index
    edges: tuple[np.ndarray, np.ndarray]
    weights: tuple[np.ndarray, np.ndarray]  # (N,) each vertex's weight for following that side
    corners: np.ndarray  # (2,)
    nearness: np.ndarray  # (N,) each vertex's weight for following the opening as a whole

    def _columns(self, points: np.ndarray) -> np.ndarray:
        ends = points[self.corners, 0]
        return np.linspace(ends.min(), ends.max(), COLUMNS + 2)

    def gaps(self, points: np.ndarray) -> np.ndarray:
        """Return the (COLUMNS,) vertical gaps between the two sides in a front view, plus a small overlap."""
        columns = self._columns(points)[1:-1]
        upper, lower = np.full((2, COLUMNS), np.nan)
        np.fmin.at(upper, *_crossings(points[:, 0], points[:, 1], self.edges[0], columns))
        np.fmax.at(lower, *_crossings(points[:, 0], points[:, 1], self.edges[1], columns))
        return np.nan_to_num(upper - lower + OVERLAP_M)

    def closing(self, points: np.ndarray, upper_share: float) -> np.ndarray:
        """Return the (N,) vertical offsets that close the opening, so that nothing shows between its two sides."""
        closed, columns = points.copy(), self._columns(points)
        follows = (1 - upper_share) * self.weights[1] - upper_share * self.weights[0]
        for _ in range(4):
            gaps = np.convolve(self.gaps(closed).clip(0), [0.25, 0.5, 0.25])
            closed[:, 1] += follows * np.interp(points[:, 0], columns, gaps)
        return closed[:, 1] - points[:, 1]


def _crossings(x: np.ndarray, y: np.ndarray, edges: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the column index and the height of every crossing of an edge with a column."""
    ends = x[edges.T]
    first = np.searchsorted(columns, ends.min(0))
    counts = np.searchsorted(columns, ends.max(0), "right") - first
    edge = np.repeat(np.arange(len(edges)), counts)
    column = np.arange(len(edge)) + (first + counts - np.cumsum(counts))[edge]
    start, end = edges[edge].T
    along = (columns[column] - x[start]) / (x[end] - x[start] + 1e-12)
    return column, y[start] + along * (y[end] - y[start])


def _opening(model: MorphableModel, ring: np.ndarray, wide: np.ndarray, reach: float) -> Opening:
    """Find the opening inside `ring`, whose landmarks run from one corner to the other and back. The upper and lower
    sides are separated by a line along the middle of the opening in the shape `wide`."""
    marks = model.landmarks.at(model.mean, model.triangles)[ring]
    distance = np.linalg.norm(model.mean[:, None] - marks, axis=2).min(1)
    near = (distance < reach) & np.isin(model.parts, [Part.SKIN, Part.SOCKET, Part.MOUTH])
    rows, ends = np.flatnonzero(near), [0, len(ring) // 2]
    edges = np.searchsorted(rows, edges_of(model.triangles[near[model.triangles].all(1)]))
    middles = model.landmarks.at(wide - model.mean, model.triangles)[ring[[ends[1] // 2, -ends[1] // 2]]]
    x, y, _ = (marks[ends] + middles.mean(0)).T
    line = np.polyfit(x, y, 1)
    heights, distance = wide[rows, 1] - np.polyval(line, wide[rows, 0]), distance[rows]
    nearness = smoothstep(reach, EDGE_M / 2, distance)

    def side(above: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outline = (above > SIDE_M / 2) & (distance < 2 * EDGE_M)
        weights = smoothstep(-SIDE_M / 2, SIDE_M, above) * nearness
        return edges[outline[edges].all(1)], weights

    corners = np.linalg.norm(model.mean[rows, None] - marks[ends], axis=2).argmin(0)
    (upper_edges, upper), (lower_edges, lower) = side(heights), side(-heights)
    return Opening(rows, (upper_edges, lower_edges), (upper, lower), corners, nearness)


@lru_cache(maxsize=2)
def opened(model: MorphableModel) -> np.ndarray:
    """Return the mean head with its mouth wide open."""
    upper, lower = model.landmarks.at(model.expressions, model.triangles)[:, INNER_LIPS[[15, 5]], 1].T
    return model.express(model.mean, mouth_opening(model.expression_names, upper - lower, WIDE_OPEN_M))


@lru_cache(maxsize=2)
def lids_of(model: MorphableModel) -> list[Opening]:
    return [_opening(model, ring, model.mean, LID_REACH_M) for ring in EYE_RINGS[::-1]]


def sphere(points: np.ndarray) -> tuple[np.ndarray, float]:
    points = points.astype(float)
    solution = np.linalg.lstsq(np.c_[2 * points, np.ones(len(points))], (points**2).sum(1), rcond=None)[0]
    return solution[:3], float(np.sqrt(solution[3] + solution[:3] @ solution[:3]))


def eye_centres(model: MorphableModel, neutral: np.ndarray) -> np.ndarray:
    """Return the (2, 3) pivots of the left and the right eyeball. The model must have eyeballs."""
    return np.array([sphere(neutral[model.parts == eye])[0] for eye in EYES])


@lru_cache(maxsize=2)
def _lips_of(model: MorphableModel) -> Opening:
    return _opening(model, INNER_LIPS, opened(model), LIP_REACH_M)


def close_lips(model: MorphableModel, neutral: np.ndarray) -> np.ndarray:
    """The head with its lips together. Identity modes alone leave them up to a few millimetres ajar."""
    lips, closed = _lips_of(model), neutral.copy()
    closed[lips.rows, 1] += lips.closing(neutral[lips.rows], 0.4)
    return closed


def move_lids(model: MorphableModel, neutral: np.ndarray, moves: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Slide the lids over the eyeballs in X and Y, by a smooth fit to the `moves` of the right and left eye's (2, 16)
    landmarks. An eye is left alone if its lids include any of the vertices in `held`."""
    moved, marks = neutral.copy(), model.landmarks.at(neutral, model.triangles)[EYE_RINGS, 0]
    upper = np.arange(EYE_RINGS.shape[1]) > INNER_CORNER
    for eye, lids, across, wanted in zip(EYES[::-1], lids_of(model)[::-1], marks, moves):
        if np.isin(lids.rows, held).any():
            continue
        centre, radius = sphere(neutral[model.parts == eye])
        rest, slides = neutral[lids.rows] - centre, np.zeros((len(lids.rows), 3))
        middle, half = across[[0, INNER_CORNER]].mean(), np.ptp(across[[0, INNER_CORNER]]) / 2
        known, along = (((x - middle) / half).clip(-1, 1) for x in (across, neutral[lids.rows, 0]))
        at_marks, at_lids = (
            _lid_curves(known, np.ones(len(known)), upper, ~upper),
            _lid_curves(along, lids.nearness, *lids.weights),
        )
        for axis, curves in enumerate((slice(0, 2), slice(None))):  # In X, the opening only shifts and widens.
            slides[:, axis] = at_lids[:, curves] @ np.linalg.lstsq(at_marks[:, curves], wanted[:, axis], rcond=None)[0]
        slides[:, 2] = _over_ball(rest, slides, radius)
        moved[lids.rows] += slides
    return moved


def _lid_curves(along: np.ndarray, whole: np.ndarray, upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """Return an (N, 6) basis: the opening's offset and slant, and each lid's arch and lean. `along` spans -1 to 1."""
    arch = 1 - along**2
    return np.c_[whole, whole * along, upper * arch, lower * arch, upper * arch * along, lower * arch * along]


def _over_ball(rest: np.ndarray, slides: np.ndarray, radius: float) -> np.ndarray:
    """Return the (N,) depth offsets of sliding lids. They sink back with the eyeball's curve, but come forwards only as
    far as they must to clear it, because their depth was measured."""
    before, across = np.linalg.norm(rest, axis=1), ((rest + slides)[:, :2] ** 2).sum(1)
    as_far, clear = (
        np.sqrt((distance**2 - across).clip(0)) - rest[:, 2]
        for distance in (before, before.clip(0, radius + THIN_LID_M))
    )
    moves = (as_far.clip(None, 0) + clear.clip(0)).clip(-DEEPEST_SLIDE_M, DEEPEST_SLIDE_M)
    return moves * smoothstep(0.2 * radius, 0.5 * radius, rest[:, 2])


def move_eyes(model: MorphableModel, neutral: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Move the right and left eyeball, with their lids, by the (2, 2) `moves` in X and Y."""
    moved = neutral.copy()
    for eye, lids, move in zip(EYES[::-1], lids_of(model)[::-1], moves):
        moved[model.parts == eye, :2] += move
        moved[lids.rows, :2] += lids.nearness[:, None] * move
    return moved

"""What an animator needs of a head: shape keys that suit its shape, named regions, and pivots. Needs numpy alone."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..geometry.camera import rotation_matrix
from ..geometry.mesh import edges_of, smoothstep
from ..values.landmarks import EYE_RINGS, INNER_LIPS
from .morphable import MorphableModel, Part, mouth_opening

EYES = (Part.EYE_LEFT, Part.EYE_RIGHT)
# Degrees about +X and +Y by which a full key turns the left eye.
GAZES = {"Up": (-18, 0), "Down": (22, 0), "In": (0, -25), "Out": (0, 25)}
COLUMNS = 24
EDGE_M = 0.005  # the skin this near to an opening's landmarks may form its outline
SIDE_M = 0.002
LID_REACH_M, LIP_REACH_M = 0.012, 0.018
WIDE_OPEN_M = 0.025
OVERLAP_M = 0.0004
LID_THICKNESS_M = 0.001


@dataclass(frozen=True)
class _Opening:
    """The skin around an eye or the mouth. Pairs are the upper side and then the lower."""

    rows: np.ndarray  # (N,) vertices, which the other fields index
    edges: tuple[np.ndarray, np.ndarray]
    weights: tuple[np.ndarray, np.ndarray]  # (N,) how far each vertex follows that side
    corners: np.ndarray  # (2,)
    nearness: np.ndarray  # (N,) how far each vertex follows the opening as a whole

    def _columns(self, points: np.ndarray) -> np.ndarray:
        ends = points[self.corners, 0]
        return np.linspace(ends.min(), ends.max(), COLUMNS + 2)

    def gaps(self, points: np.ndarray) -> np.ndarray:
        """(COLUMNS,) how far the two sides are from overlapping a little, seen from the front."""
        columns = self._columns(points)[1:-1]
        upper, lower = (_crossings(points[:, 0], points[:, 1], edges, columns) for edges in self.edges)
        gaps = np.fmin.reduce(upper, 0, initial=np.nan) - np.fmax.reduce(lower, 0, initial=np.nan)
        return np.nan_to_num(gaps + OVERLAP_M)

    def closing(self, points: np.ndarray, upper_share: float) -> np.ndarray:
        """(N,) heights to add, so that nothing shows between the two sides."""
        closed, columns = points.copy(), self._columns(points)
        follows = (1 - upper_share) * self.weights[1] - upper_share * self.weights[0]
        for _ in range(4):
            gaps = np.convolve(self.gaps(closed).clip(0), [0.25, 0.5, 0.25])
            closed[:, 1] += follows * np.interp(points[:, 0], columns, gaps)
        return closed[:, 1] - points[:, 1]


def _crossings(x: np.ndarray, y: np.ndarray, edges: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(edges, columns) the height at which each edge crosses each column, or NaN."""
    start, end = edges.T[..., None]
    along = (columns - x[start]) / (x[end] - x[start] + 1e-12)
    return np.where((along >= 0) & (along <= 1), y[start] + along * (y[end] - y[start]), np.nan)


def _opening(model: MorphableModel, ring: np.ndarray, opened: np.ndarray, reach: float) -> _Opening:
    """`ring` is landmarks from one corner to the other and back. In the shape `opened`, a line along the middle
    tells the two sides apart."""
    marks = model.landmarks.at(model.mean, model.triangles)[ring]
    distance = np.linalg.norm(model.mean[:, None] - marks, axis=2).min(1)
    near = (distance < reach) & np.isin(model.parts, [Part.SKIN, Part.SOCKET, Part.MOUTH])
    rows, ends = np.flatnonzero(near), [0, len(ring) // 2]
    edges = np.searchsorted(rows, edges_of(model.triangles[near[model.triangles].all(1)]))
    middles = model.landmarks.at(opened - model.mean, model.triangles)[ring[[ends[1] // 2, -ends[1] // 2]]]
    x, y, _ = (marks[ends] + middles.mean(0)).T
    line = np.polyfit(x, y, 1)
    heights, distance = opened[rows, 1] - np.polyval(line, opened[rows, 0]), distance[rows]
    nearness = smoothstep(reach, EDGE_M / 2, distance)

    def side(above: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outline = (above > SIDE_M / 2) & (distance < 2 * EDGE_M)
        weights = smoothstep(-SIDE_M / 2, SIDE_M, above) * nearness
        return edges[outline[edges].all(1)], weights

    corners = np.linalg.norm(model.mean[rows, None] - marks[ends], axis=2).argmin(0)
    (upper_edges, upper), (lower_edges, lower) = side(heights), side(-heights)
    return _Opening(rows, (upper_edges, lower_edges), (upper, lower), corners, nearness)


def _mouth(model: MorphableModel) -> _Opening:
    upper, lower = model.landmarks.at(model.expressions, model.triangles)[:, INNER_LIPS[[15, 5]], 1].T
    opened = model.express(model.mean, mouth_opening(model.expression_names, upper - lower, WIDE_OPEN_M))
    return _opening(model, INNER_LIPS, opened, LIP_REACH_M)


@lru_cache(maxsize=2)
def _lids(model: MorphableModel) -> list[_Opening]:
    return [_opening(model, ring, model.mean, LID_REACH_M) for ring in EYE_RINGS[::-1]]


def _sphere(points: np.ndarray) -> tuple[np.ndarray, float]:
    points = points.astype(float)
    solution = np.linalg.lstsq(np.c_[2 * points, np.ones(len(points))], (points**2).sum(1), rcond=None)[0]
    return solution[:3], float(np.sqrt(solution[3] + solution[:3] @ solution[:3]))


def eye_centres(model: MorphableModel, neutral: np.ndarray) -> np.ndarray:
    """(2, 3) pivots of the left and the right eyeball, for a model that has them."""
    return np.array([_sphere(neutral[model.parts == eye])[0] for eye in EYES])


def vertex_groups(model: MorphableModel) -> dict[str, np.ndarray]:
    """(V,) weights by name. A group that would be empty is left out."""
    parts = {"Eye.L": Part.EYE_LEFT, "Eye.R": Part.EYE_RIGHT, "Teeth": Part.TEETH, "Tongue": Part.TONGUE}
    groups = {name.capitalize(): weights for name, weights in model.regions.items()}
    groups |= {name: (model.parts == part).astype(np.float32) for name, part in parts.items()}
    return {name: weights for name, weights in groups.items() if weights.any()}


def close_lips(model: MorphableModel, neutral: np.ndarray) -> np.ndarray:
    """The head with its lips together. Identity modes alone leave them up to a few millimetres ajar."""
    lips, closed = _mouth(model), neutral.copy()
    closed[lips.rows, 1] += lips.closing(neutral[lips.rows], 0.4)
    return closed


def move_lids(model: MorphableModel, neutral: np.ndarray, lifts: np.ndarray, held: np.ndarray) -> np.ndarray:
    """The head with the (2, 16) landmarks around its left and right eye raised. The lids slide over the eyeballs.
    An eye is left alone if its lids have any of the vertices `held`."""
    moved, marks = neutral.copy(), model.landmarks.at(neutral, model.triangles)[EYE_RINGS[::-1], 0]
    for eye, lids, across, lift in zip(EYES, _lids(model), marks, lifts):
        if np.isin(lids.rows, held).any():
            continue
        centre, radius = _sphere(neutral[model.parts == eye])
        rest, moves = neutral[lids.rows] - centre, np.zeros((len(lids.rows), 3))
        middle, half = across[[0, 8]].mean(), np.ptp(across[[0, 8]]) / 2
        known, wanted = (((x - middle) / half).clip(-1, 1) for x in (across, neutral[lids.rows, 0]))
        upper = np.arange(len(known)) > 8
        curve = np.linalg.lstsq(_lid_curves(known, np.ones(len(known)), upper, ~upper), lift, rcond=None)[0]
        moves[:, 1] = _lid_curves(wanted, lids.nearness, *lids.weights) @ curve
        moves[:, 2] = _clearance(rest, moves, radius)
        moved[lids.rows] += moves
    return moved


def _lid_curves(along: np.ndarray, whole: np.ndarray, upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """(N, 4) from -1 at one corner to 1 at the other: the opening's height and slant, and the arch of each lid."""
    return np.c_[whole, whole * along, upper * (1 - along**2), lower * (1 - along**2)]


def shape_keys(model: MorphableModel, neutral: np.ndarray) -> np.ndarray:
    """(E, V, 3) offsets from `neutral`, in the order of `model.expression_names`.

    They are the model's own, at this head's size. Those with ARKit's names also turn this head's eyeballs about their
    centres, keep its lids outside them, and close the lids in a blink."""
    offsets = model.expressions * np.float32(np.sqrt(neutral.var(0).sum() / model.mean.var(0).sum()))
    keys = dict(zip(model.expression_names, offsets))
    for eye, side, outwards in zip(EYES, ("Left", "Right"), (1, -1)):
        ball = np.flatnonzero(model.parts == eye)
        if not len(ball) or f"eyeBlink{side}" not in keys:
            continue
        (centre, radius), lids = _sphere(neutral[ball]), _lids(model)[EYES.index(eye)]
        rest, blink = neutral[lids.rows] - centre, keys[f"eyeBlink{side}"]
        # Scaling the whole key keeps the model's own smooth lid; then what gaps are left are closed.
        before, after = (lids.gaps(points)[COLUMNS // 4 : -COLUMNS // 4] for points in (rest, rest + blink[lids.rows]))
        blink *= np.clip(np.median(before / (before - after).clip(1e-4)), 0.3, 1.5)
        blink[lids.rows, 1] += lids.closing(rest + blink[lids.rows], 0.85)
        for name, key in keys.items():
            if name.startswith("eye") and name.endswith(side):
                pitch, yaw = GAZES.get(name.removeprefix("eyeLook").removesuffix(side), (0, 0))
                turn = rotation_matrix(np.radians([pitch, outwards * yaw, 0]))
                key[ball] = (neutral[ball] - centre) @ (turn.T - np.eye(3))
                key[lids.rows, 2] += _clearance(rest, key[lids.rows], radius)
    return offsets


def _clearance(rest: np.ndarray, moves: np.ndarray, radius: float) -> np.ndarray:
    """(N,) how far forwards the lids, measured from the eyeball's centre, must go to slide over it."""
    before, moved = np.linalg.norm(rest, axis=1), rest + moves
    travel = smoothstep(0, 0.004, np.linalg.norm(moves, axis=1))
    # Half way through, a key follows the chord and not the arc, so a lid that travels far needs room to spare.
    wanted = np.minimum(before + 0.6 * LID_THICKNESS_M * travel, radius + LID_THICKNESS_M * (1 + travel))
    depth = np.sqrt((wanted**2 - (moved[:, :2] ** 2).sum(1)).clip(0))
    return (depth - moved[:, 2]).clip(0) * smoothstep(0.2 * radius, 0.5 * radius, rest[:, 2])

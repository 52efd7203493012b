"""The cross-view term: a matched pair of pixels is one surface point seen twice.

The residual is the distance, in UV space, between where the two pixels land on the head.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from ..camera import view_direction
from ..mesh import smoothstep
from .flow import Flow, P
from .reprojection import Reprojection, SharedErrors, Sighting, cauchy
from .state import State
from .unwrap import CHART_TEXEL_M, Chart, Unwrap

MAX_VIEWS = 12
PARTNERS = int(P("PARTNERS", 3))
NOISE_M = P("MN", 0.15) * 1e-3
# Blend shapes only roughly describe a real expression: this share of their movement counts as noise.
EXPRESSION_NOISE = P("EN", 0.1)
OUTLIER_SIGMAS = P("MO", 2.0)


def choose_pairs(state: State, views: Sequence[int], sharpness: np.ndarray) -> list[tuple[int, int]]:
    """Pairs far enough apart to show depth and near enough to look alike, among views spread around the head."""
    directions = np.array([view_direction(pose.camera) for pose in state.poses])
    angles = np.degrees(np.arccos((directions @ directions.T).clip(-1, 1)))
    chosen = sorted(views, key=lambda view: -sharpness[view])[:1]
    while len(chosen) < min(len(views), MAX_VIEWS):
        rest = [view for view in views if view not in chosen]
        chosen.append(max(rest, key=lambda view: (angles[view, chosen].min() + 3) * np.sqrt(sharpness[view])))
    expressions = np.array([pose.expression for pose in state.poses])
    unlike = np.linalg.norm(expressions[:, None] - expressions, axis=2)
    worth = np.interp(angles, [0, 22, 45, 105], [0.1, 1, 0.8, 0]) / (1 + unlike)
    pairs: list[tuple[int, int]] = []
    for a, b in sorted(combinations(sorted(chosen), 2), key=lambda pair: -worth[pair]):
        partners = [sum(view in pair for pair in pairs) for view in (a, b)]
        if worth[a, b] > 0 and (min(partners) < PARTNERS - 1 or max(partners) < PARTNERS):
            pairs.append((a, b))
    return pairs


@dataclass(frozen=True)
class Matches:
    sightings: tuple[Sighting, Sighting]  # whitened
    trust: np.ndarray
    drifts: np.ndarray  # (N, 2, M) whitened

    def term(self, state: State, weight: float, tolerance: float) -> Reprojection:
        """`tolerance` widens the robust loss while the head is still far off."""
        errors = np.linalg.norm(Reprojection(self.sightings).residuals(state).reshape(-1, 2), axis=1)
        gains = np.sqrt(weight * self.trust) * cauchy(errors, OUTLIER_SIGMAS * tolerance)
        sightings = tuple(replace(s, directions=s.directions * gains[:, None, None]) for s in self.sightings)
        if not P("DR", 0):
            return Reprojection(sightings)
        return Reprojection(sightings, SharedErrors.of((self.drifts * gains[:, None, None]).reshape(2 * len(gains), -1)))


def to_matches(state: State, chart: Chart, pair: tuple[int, int], unwraps: Sequence[Unwrap], flow: Flow) -> Matches:
    columns, rows = flow.texels.astype(int).T
    points, centres = chart.points[chart.rows[rows, columns]], np.c_[columns, rows] + 0.5
    moved = [points.at(state.meshes[view]) - points.at(state.neutral) for view in pair]
    squares = NOISE_M**2 + EXPRESSION_NOISE**2 * ((moved[0] - moved[1]) ** 2).sum(1)
    covariances = flow.covariances + (squares / CHART_TEXEL_M**2)[:, None, None] * np.eye(2)
    whiten = np.linalg.inv(np.linalg.cholesky(covariances))
    first, second = (
        Sighting(view, points, unwrap.photo_pixels(places), sign * whiten @ unwrap.to_chart(centres))
        for view, unwrap, places, sign in zip(pair, unwraps, (centres, centres + flow.shifts), (1, -1))
    )
    length = P("DL", 0.025) / CHART_TEXEL_M
    nodes = np.unique(np.round(centres / length) @ [1, 1j]) * length
    bumps = P("DR", 0) * 1e-3 / CHART_TEXEL_M * np.exp(-np.abs((centres @ [1, 1j])[:, None] - nodes) ** 2 / length**2) / 1.25
    drifts = (whiten[..., None] * bumps[:, None, None]).reshape(len(centres), 2, -1)
    return Matches((first, second), flow.trust * smoothstep(0.05, 0.5, points.at(state.space.model.regions["face"])), drifts)

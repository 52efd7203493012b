"""The cross-view term: a matched pair of pixels is one surface point seen twice.

The residual is the distance, in UV space, between where the two pixels land on the head.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any, Protocol

import numpy as np

from ...geometry.camera import view_direction
from ...solve.solver import Cauchy
from ...solve.state import State
from ...system.parallel import each
from ...values.observation import Crop
from ..reach import reach_of
from ..terms.reprojection import Observation2D, Reprojection
from ..visibility import VisibilityBuffer
from . import flow, vgg
from .unwrap import CHART_TEXEL_M, Flow, Unwrap, face_chart

MAX_VIEWS = 12  # matched views are solved together, at a cost that grows faster than their number
PARTNERS = 3  # how many other views each view is matched with
NOISE_M = 0.00015  # a match's standard deviation on the skin, added to the matcher's own
# Blend shapes only roughly describe a real expression: this share of their movement counts as noise.
EXPRESSION_NOISE = 0.1
OUTLIER_SIGMAS = 2.0
LEAST_NOVELTY_DEG = 3  # added to each view's angle from those chosen, so that sharpness decides between like views
# What a pair is worth, by the degrees between its views: close ones show no depth, and distant ones share no skin.
WORTH_BY_ANGLE = {0: 0.1, 22: 1, 45: 0.8, 105: 0}


class Matcher(Protocol):
    def describe(self, unwrap: Unwrap) -> Any: ...

    def match(self, first: Any, second: Any, reach: int) -> Flow | None: ...


MATCHERS: dict[str, Matcher] = {"flow": flow, "vgg16": vgg}


def choose_pairs(state: State, sharpness: np.ndarray) -> list[tuple[int, int]]:
    """Pairs far enough apart to show depth and near enough to look alike, among views spread around the head."""
    directions = np.array([view_direction(camera) for camera in state.cameras])
    angles = np.degrees(np.arccos((directions @ directions.T).clip(-1, 1)))
    chosen = [int(sharpness.argmax())]
    while len(chosen) < min(len(angles), MAX_VIEWS):
        novelty = (angles[chosen].min(0) + LEAST_NOVELTY_DEG) * np.sqrt(sharpness)
        novelty[chosen] = -1
        chosen.append(int(novelty.argmax()))
    unlike = np.linalg.norm(state.deformations[:, None] - state.deformations, axis=2)
    worth = np.interp(angles, list(WORTH_BY_ANGLE), list(WORTH_BY_ANGLE.values())) / (1 + unlike)
    pairs: list[tuple[int, int]] = []
    for a, b in sorted(combinations(sorted(chosen), 2), key=lambda pair: -worth[pair]):
        partners = [sum(view in pair for pair in pairs) for view in (a, b)]
        if worth[a, b] > 0 and (min(partners) < PARTNERS - 1 or max(partners) < PARTNERS):
            pairs.append((a, b))
    return pairs


@dataclass(frozen=True)
class Matches:
    observed: tuple[Observation2D, Observation2D]  # whitened
    trust: np.ndarray

    def term(self, weight: float, tolerance: float, region: np.ndarray) -> Reprojection:
        """Return the matches as a term, weighted by the (V,) `region`. `tolerance` widens the robust loss."""
        weights = weight * self.trust * self.observed[0].points.at(region)
        return Reprojection(self.observed, loss=Cauchy(OUTLIER_SIGMAS * tolerance, weights))


def to_matches(state: State, pair: tuple[int, int], unwraps: Sequence[Unwrap], found: Flow) -> Matches:
    model, chart = state.space.model, face_chart(state.space.model)
    columns, rows = found.texels.astype(int).T
    points, centres = chart.points[chart.rows[rows, columns]], np.c_[columns, rows] + 0.5
    moved = points.at(state.meshes[pair[0]]) - points.at(state.meshes[pair[1]])
    squares = NOISE_M**2 + EXPRESSION_NOISE**2 * (moved**2).sum(1)
    covariances = found.covariances + (squares / CHART_TEXEL_M**2)[:, None, None] * np.eye(2)
    whiten = np.linalg.inv(np.linalg.cholesky(covariances))
    first, second = (
        Observation2D(view, points, unwrap.photo_pixels(places), sign * whiten @ unwrap.to_chart(centres))
        for view, unwrap, places, sign in zip(pair, unwraps, (centres, centres + found.shifts), (1, -1))
    )
    return Matches((first, second), found.trust * points.at(reach_of(model).matches))


def match_searches(
    state: State,
    crops: Sequence[Crop],
    buffers: Sequence[VisibilityBuffer],
    matcher: Matcher,
    zoom: float,
    reach: int,
) -> list[Callable[[], Matches | None]]:
    """A search for each pair of views, to be run beside other work.

    Unwraps have `zoom` texels for each of the chart's, or fewer if the photos are not that sharp."""
    chart = face_chart(state.space.model)
    sharpness = np.array([visibility.pixels_per_metre * crop.scale for visibility, crop in zip(buffers, crops)])
    pairs = choose_pairs(state, sharpness)
    zoom = min(zoom, max(1, float(np.median(sharpness)) * CHART_TEXEL_M))
    views = sorted({view for pair in pairs for view in pair})

    def unwrapped(view: int) -> tuple[Unwrap, Any]:
        unwrap = Unwrap(chart, buffers[view], crops[view], zoom)
        return unwrap, matcher.describe(unwrap)

    prepared = dict(zip(views, each(unwrapped, views)))

    def matched(pair: tuple[int, int]) -> Matches | None:
        unwraps, descriptions = zip(*(prepared[view] for view in pair))
        found = matcher.match(descriptions[0], descriptions[1], reach)
        return to_matches(state, pair, unwraps, found) if found else None

    return [partial(matched, pair) for pair in pairs]

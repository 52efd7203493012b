"""Fits the place and size of the teeth to the photos that show them.

The space between the lips is sampled on the front of the dental arch. Its rows are compared with a template of gum,
upper crowns, darkness and lower crowns, and its columns with a template of the gaps between the front teeth.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from scipy.ndimage import uniform_filter1d

from ...geometry.camera import view_direction
from ...geometry.mesh import smoothstep
from ...imaging.picture import sample
from ...model import rig, teeth
from ...model.morphable import MorphableModel, Part
from ...values.landmarks import LOWER_LIP, OUTER_LIPS, UPPER_LIP
from ...values.observation import Label, Observation
from ...values.results import Pose
from ..terms.smile import usual_smile

STEP_M = 0.00025
ACROSS, UP = np.arange(-72, 73) * STEP_M, np.arange(-72, 57) * STEP_M  # the samples, from the upper biting edge
ARCH_RADIUS_M = 0.024  # the arch's radius of curvature at the front
MIDDLE_M = 0.011  # the half width of the rows that are compared
CROWN_M, GAPS_M = 0.0095, np.array([-0.015, -0.0087, 0, 0.0087, 0.015])  # the usual teeth's height, and their gaps
# Green light, as a share of the upper crowns'. Gums and the inside of the mouth absorb it.
GUM, DARK, LOWER_CROWNS, EDGE_SHADOW, GAP_SHADOW, SHADOW_M = 0.6, 0.25, 0.8, 0.45, 0.15, 0.0005
UPPER_SHIFTS, LOWER_SHIFTS = np.arange(-14, 27) * STEP_M, np.arange(-4, 9) * 2 * STEP_M
MIDLINES, WIDTHS = np.arange(-8, 9) * STEP_M, np.linspace(0.86, 1.14, 15)
# Standard deviations: of each part of a `Bite`, and of a row's and a column's brightness about its template.
UPPER_M, LOWER_M, MIDLINE_M, WIDTH, ROW_NOISE, COLUMN_NOISE = 0.0015, 0.0025, 0.0007, 0.04, 0.14, 0.1
# A smile draws the lips tight over the teeth, and no photo shows how deep those lie. So they are kept behind the lips.
LIP_SURFACE = np.r_[OUTER_LIPS, UPPER_LIP[18:27], LOWER_LIP[18:27]]
BEHIND_M, THINNEST_LIP_M, DEEPEST_M = 0.0015, 0.0005, 0.005
OUTLIER = 3  # the scale of the Cauchy loss on a row, in standard deviations
DIMMEST = 0.6  # An opening with less green light than this share of its surroundings shows no teeth.
FRONTAL, LEAST_ROWS, LIT_PERCENTILE = 0.85, 6, 85  # the cosine of the furthest view that counts


def _between_lips(
    model: MorphableModel, posed: np.ndarray, seen: Observation, pose: Pose
) -> tuple[np.ndarray, np.ndarray]:
    """Return the photo's green light at each sample, and whether that sample lies between the lips."""
    edge = teeth.carried(model, posed, 0, teeth.incisal_edges(model)[0])
    x, y = np.meshgrid(ACROSS, UP)
    pixels = pose.camera.project(edge + np.dstack([x, y, -(x**2) / (2 * ARCH_RADIUS_M)])).reshape(-1, 2)
    green = sample(seen.crop.pixels[..., 1].astype(np.float32), (pixels - seen.crop.origin) * seen.crop.scale)
    inside = sample(seen.crop.shows(Label.TEETH), (pixels - seen.crop.origin) * seen.crop.scale) > 127
    # The pixels beside the lips are part lip, and the upper lip casts a shadow.
    return green.reshape(x.shape), cv2.erode(inside.reshape(x.shape).view(np.uint8), np.ones((9, 1)), anchor=(0, 2)) > 0


def _row_costs(light: np.ndarray, inside: np.ndarray, lower_edge_m: float) -> np.ndarray:
    """Return χ² for each of UPPER_SHIFTS and LOWER_SHIFTS. `lower_edge_m` is where the usual lower teeth end."""
    middle = inside & (np.abs(ACROSS) < MIDDLE_M)
    rows, weights = (light * middle).sum(1) / middle.sum(1).clip(1), middle.sum(1) / (np.abs(ACROSS) < MIDDLE_M).sum()
    above, below = (
        UP - UPPER_SHIFTS[:, None, None],
        UP - UPPER_SHIFTS[:, None, None] - lower_edge_m - LOWER_SHIFTS[:, None],
    )
    behind = DARK + (LOWER_CROWNS - DARK) * smoothstep(SHADOW_M, -SHADOW_M, below)
    behind = behind * (1 - EDGE_SHADOW * smoothstep(-3 * SHADOW_M, 0, above))
    crowns = 1 + (GUM - 1) * smoothstep(0.65 * CROWN_M, 1.1 * CROWN_M, above)
    template = behind + (crowns - behind) * smoothstep(-SHADOW_M, SHADOW_M, above)
    template *= ((template * rows) @ weights / (template**2 @ weights))[..., None]
    return OUTLIER**2 * np.log1p(((template - rows) / ROW_NOISE / OUTLIER) ** 2) @ weights


def _column_costs(light: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Return χ² for each of MIDLINES and WIDTHS."""
    crowns = inside & (UP[:, None] > 0) & (UP[:, None] < CROWN_M)
    columns, weights = (light * crowns).sum(0) / crowns.sum(0).clip(1), (crowns.sum(0) / LEAST_ROWS).clip(0, 1)

    def detail(values: np.ndarray) -> np.ndarray:
        return values - uniform_filter1d(values * weights, 17) / (uniform_filter1d(weights, 17) + 1e-6)

    gaps = MIDLINES[:, None, None] + WIDTHS[:, None] * GAPS_M
    template = -GAP_SHADOW * np.exp(-0.5 * ((ACROSS - gaps[..., None]) / SHADOW_M) ** 2).sum(2)
    return (detail(template) - detail(columns)) ** 2 @ weights / COLUMN_NOISE**2


def _posed(model: MorphableModel, neutral: np.ndarray, expression: np.ndarray, smile: np.ndarray | None) -> np.ndarray:
    posed = model.express(neutral, expression)
    return posed if smile is None else posed + rig.smiling(model, expression, smile)


def _overlap(model: MorphableModel, posed: np.ndarray) -> float:
    """Return how far the teeth reach through the outside of the lips, or the negative of their clearance."""
    lips = model.landmarks.at(posed, model.triangles)[LIP_SURFACE]
    points = teeth.modelled_teeth(model, posed) if model.dentition else posed[model.parts == Part.TEETH]
    behind = np.abs(points[:, :2] - lips[:, None, :2]).max(2) < BEHIND_M
    return float(np.where(behind, points[:, 2] - lips[:, 2:], -1).max())


def _posterior_means(costs: np.ndarray, first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The mean varies smoothly with the photo, where the best candidate would jump."""
    odds = np.exp((costs.min() - costs) / 2)
    return float(odds.sum(1) @ first / odds.sum()), float(odds.sum(0) @ second / odds.sum())


def fit_bite(model: MorphableModel, neutral: np.ndarray, views: Sequence[tuple[Observation, Pose]]) -> teeth.Bite:
    """Return the person's bite, given their head with the usual one."""
    if not all(map(len, teeth.jaws(model))):
        return teeth.Bite()
    heights = (UPPER_SHIFTS[:, None] / UPPER_M) ** 2 + (LOWER_SHIFTS / LOWER_M) ** 2
    widths = (MIDLINES[:, None] / MIDLINE_M) ** 2 + ((WIDTHS - 1) / WIDTH) ** 2
    for seen, pose in views:
        if view_direction(pose.camera)[2] < FRONTAL:
            continue
        posed = model.express(neutral, pose.expression)
        green, inside = _between_lips(model, posed, seen, pose)
        if inside[:, len(ACROSS) // 2].sum() < LEAST_ROWS:
            continue
        if (lit := np.percentile(green[inside], LIT_PERCENTILE)) > DIMMEST * np.median(green):
            light = (green / lit).clip(0, 1)
            upper, lower = (
                teeth.carried(model, posed, jaw, edge) for jaw, edge in enumerate(teeth.incisal_edges(model))
            )
            heights, widths = (
                heights + _row_costs(light, inside, (lower - upper)[1]),
                widths + _column_costs(light, inside),
            )
    found = teeth.Bite(
        *_posterior_means(heights, UPPER_SHIFTS, LOWER_SHIFTS), *_posterior_means(widths, MIDLINES, WIDTHS)
    )
    seated = teeth.seat_teeth(model, neutral, found)
    smile = next((pose.smile for _, pose in views), None)
    expressions = [
        usual_smile(model),
        *(pose.expression for _, pose in views if pose.expression[model.smile_keys].any()),
    ]
    overlap = max(_overlap(model, _posed(model, seated, weights, smile)) for weights in expressions)
    return replace(found, deeper_m=float(np.clip(overlap + THINNEST_LIP_M, 0, DEEPEST_M)))

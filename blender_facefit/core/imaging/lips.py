"""The inner edges of the lips. The landmarker leaves shut lips up to 7 mm apart, full ones the furthest, and misses the
edge of a parted lip by up to 3 mm."""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

from ..values.landmarks import EYE_RINGS, INNER_LIPS, OUTER_LIPS
from ..values.observation import Label, Observation
from .picture import sample, shade_and_hues

UPPER, LOWER = INNER_LIPS[:10:-1], INNER_LIPS[1:10]
MIDDLE, STEPS = slice(2, 7), 12
PARTED = (0.1, 0.75)  # shares of the way between the landmarks that show the mouth's inside: shut, and as they say
EYE_CORNERS_MM, TRACED_MM = 90, (2, 4)  # the usual distance between the outer corners; gaps at which tracing sets in
ALONG = np.linspace(-0.8, 0.8, 9)  # each landmark's place between the corners of the mouth
INWARDS_MM = np.linspace(-4, 4, 33)
ON_LIP, IN_MOUTH = np.array([0.4, 0.55, 0.7]), np.array([0.35, 0.5, 0.65])  # where the two colour models are sampled
COLOUR_SPREAD, ALONG_SPREAD, EVIDENCE_PER_MM = 0.15, 0.3, 0.4  # the kernel's bandwidths; the log odds of a sure column
# An edge's offset from the landmarks is a sum of three curves, whose amplitudes have these means and deviations in mm.
CURVES = np.sqrt(1 - ALONG**2) * np.array([ALONG**0, ALONG, 2 * ALONG**2 - 0.5])
USUAL_MM, SPREADS_MM = np.array([0.3, 0, 0]), np.array([1.2, 0.8, 0.7])
SCORES = np.stack(np.meshgrid(np.linspace(-3, 3, 19), *[np.linspace(-2, 2, 7)] * 2), -1).reshape(-1, 3)


def traced_landmarks(seen: Observation) -> np.ndarray:
    """(478, 2) with the lips only as far apart as the segmentation has them, and on the edges that the colours show."""
    assert seen.landmarks is not None
    marks, crop = (seen.landmarks[:, :2] - seen.crop.origin) * seen.crop.scale, seen.crop
    inside = (
        sample(crop.shows(Label.TEETH), np.linspace(marks[UPPER[MIDDLE]], marks[LOWER[MIDDLE]], STEPS)).mean() / 255
    )
    closing = np.interp(inside, PARTED, [0.5, 0]) * (marks[LOWER] - marks[UPPER])
    upper, lower = marks[UPPER] + closing, marks[LOWER] - closing
    across = (marks[EYE_RINGS[1, 0]] - marks[EYE_RINGS[0, 0]]) / EYE_CORNERS_MM
    down = across[::-1] * [-1, 1]
    gaps = (lower - upper) @ down / (down @ down)
    if traced := np.interp(gaps[MIDDLE].mean(), TRACED_MM, [0, 1]):
        falls = traced * _edge_offsets(crop.pixels, upper, lower, marks[OUTER_LIPS[:10:-1]], down)
        rises = traced * _edge_offsets(crop.pixels, lower, upper, marks[OUTER_LIPS[1:10]], -down)
        room = gaps.clip(0) / np.maximum(falls + rises, gaps.clip(1e-6))  # The edges may meet, but not cross.
        upper, lower = upper + np.outer(room * falls, down), lower - np.outer(room * rises, down)
    marks[UPPER], marks[LOWER] = upper, lower
    return marks / crop.scale + crop.origin


def _edge_offsets(
    pixels: np.ndarray, edge: np.ndarray, opposite: np.ndarray, outer: np.ndarray, inwards: np.ndarray
) -> np.ndarray:
    """Return how many mm inside its (9, 2) landmarks a lip ends: the posterior mean, given kernel density estimates of
    the lip's colours and the mouth's. `inwards` is a step of 1 mm towards the `opposite` edge."""

    def features(points: np.ndarray) -> np.ndarray:
        places = np.broadcast_to(ALONG / ALONG_SPREAD, points.shape[:2])
        return np.dstack([shade_and_hues(pixels, points) / COLOUR_SPREAD, places]).reshape(-1, 4)

    samples = features(edge + INWARDS_MM[:, None, None] * inwards)
    lip, mouth = (
        logsumexp(-cdist(samples, features(edge + shares[:, None, None] * (end - edge)), "sqeuclidean") / 2, 1)
        for shares, end in ((ON_LIP, outer), (IN_MOUTH, opposite))
    )
    odds = np.tanh((lip - mouth) / 2).reshape(len(INWARDS_MM), -1)
    odds *= INWARDS_MM[:, None] < (opposite - edge) @ inwards / (inwards @ inwards)  # The other lip says nothing.
    totals = 2 * EVIDENCE_PER_MM * (np.cumsum(odds, 0) - odds / 2) * (INWARDS_MM[1] - INWARDS_MM[0])
    offsets = (USUAL_MM + SCORES * SPREADS_MM) @ CURVES
    evidence = sum(np.interp(offset, INWARDS_MM, total) for offset, total in zip(offsets.T, totals.T))
    return softmax(evidence - (SCORES**2).sum(1) / 2) @ offsets

"""Puts the eyes and their lids where the photos show them.

The outline of the eyes is much of a likeness, and the landmarks trace it well. The joint fit gives them too little
weight to hold so small a thing, and leaves narrow eyes up to 3 mm too wide.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...geometry.camera import Camera, view_direction
from ...model.morphable import Segment
from ...model.openings import move_eyes, move_lids
from ...solve.state import State
from ...values.landmarks import EYE_RINGS, IRISES
from ..rounds import View
from ..terms.smile import smile_width, usual_smile
from .rims import Rims, openness
from .warp import carried

FURTHEST_M, FURTHEST_EYEBALL_M = 0.004, 0.0015
WARP_M = 0.006  # the reach of a lid's move, on a model with no eyeballs
FRONTAL_POWER = 6  # the exponent on the cosine of the view's angle
# Weights, against the 1 of a photo from the front with the face at rest:
DOUBT, EYEBALL_DOUBT = 0.03, 0.4  # the weights of the joint fit's own lids and eyeballs
SMILING = 0.15  # the weight of a broad smile, which narrows each person's eyes differently


def _frontal(camera: Camera) -> float:
    return max(float(view_direction(camera)[2]), 0) ** FRONTAL_POWER


def _warped(neutral: np.ndarray, marks: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Warp the lids by Gaussian process interpolation, for a model whose eyes are part of the skin's surface."""
    marks, moves = marks.reshape(-1, 3), np.pad(moves.reshape(-1, 2), ((0, 0), (0, 1)))
    return neutral + carried(neutral, marks, moves, [WARP_M])


def fit_lids(state: State, used: Sequence[View]) -> np.ndarray:
    """Return the neutral head with its lids fitted to the photos. Blinks, smiles and side views get low weight, and a
    photo whose eyes the merge dropped gets none."""
    model, neutral, views = (
        state.space.model,
        state.neutral,
        [(view.observation, camera) for view, camera in zip(used, state.cameras)],
    )
    shown = [pair for pair, view in zip(views, used) if pair[0].landmarks is not None and view.kept[Segment.EYES]]
    if not shown:
        return neutral
    pinned = model.triangles[[pin.triangle for seen, _ in views for pin in seen.pins]]
    marks, offsets, weights = model.landmarks.at(neutral, model.triangles), [], []
    narrowing = model.landmarks.at(np.tensordot(usual_smile(model), model.expressions, 1), model.triangles)[
        EYE_RINGS, :2
    ]
    for seen, camera in shown:
        rims, smile = Rims(seen, camera, marks), smile_width(seen)
        weight = rims.trust * _frontal(camera) * SMILING ** min(smile, 1)
        weight[np.c_[EYE_RINGS, IRISES]] *= openness(rims.heights)[:, None]
        moves = rims.offsets(marks) * [1, -1]
        moves[EYE_RINGS] -= smile * narrowing
        offsets.append(moves.clip(-FURTHEST_M, FURTHEST_M))
        weights.append(weight[:, None])
    sums, total = np.sum(np.multiply(offsets, weights), 0), np.sum(weights, 0)
    if not model.has_eyeballs:
        return neutral if len(pinned) else _warped(neutral, marks[EYE_RINGS], (sums / (total + DOUBT))[EYE_RINGS])
    # The horizontal offset that both irises share is gaze. The remainder is the eyeballs' position.
    across, up = (sums / (total + EYEBALL_DOUBT * np.max(total[IRISES]) + DOUBT))[IRISES[:, 0]].T
    eyeballs = np.c_[across - across.mean(), np.full(2, up.mean())].clip(-FURTHEST_EYEBALL_M, FURTHEST_EYEBALL_M)
    eyeballs *= not len(pinned)
    lids = (sums / (total + DOUBT))[EYE_RINGS] - eyeballs[:, None]
    return move_lids(model, move_eyes(model, neutral, eyeballs), lids, pinned)

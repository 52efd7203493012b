"""Finds hair over the forehead and temples. Its strands, shade and outline would all be taken for the skull's."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from ..geometry.mesh import smoothstep
from ..imaging.picture import LOGARITHM
from ..model.morphable import MorphableModel
from ..system.parallel import each
from ..values.landmarks import BROW_TOPS, EYE_RINGS, NOSE_BASE
from ..values.observation import Crop
from .matching.unwrap import CHART_TEXEL_M, Unwrap, face_chart
from .solve.state import State
from .terms.sight import Sight

# In log levels against the cheeks', the ranges over which a patch comes to count as hair.
DULLER, COARSER = (0.22, 0.42), (0.025, 0.055)
PALLOR = 2.0  # fair hair is hardly darker than skin, but less red. So are highlights, which are brighter.
CREASE_M = 0.005  # anything narrower is a wrinkle
FRINGE_M = 0.012
ENDS_M = 0.007  # how far a fringe's thin ends reach past the rest of it
MAJORITY = (0.6, 0.25)  # shares of the views that see hair, between which skin fades in


@lru_cache(maxsize=2)
def _zones(model: MorphableModel) -> tuple[np.ndarray, np.ndarray]:
    """In the chart: where hair may hang and no brow or beard grows; and the cheeks and nose, which are bare."""
    chart, marks = face_chart(model), model.landmarks.at(model.mean, model.triangles)
    (x, y, _), eyes, nose = chart.at(model.mean).T, marks[EYE_RINGS.ravel()], marks[NOSE_BASE, 1]
    forehead = y > marks[BROW_TOPS, 1].mean() + 0.006
    temples = (np.abs(x) > eyes[:, 0].max() + 0.016) & (y > nose + 0.01)
    cheeks = (np.abs(x) < eyes[:, 0].max()) & (y > nose + 0.01) & (y < eyes[:, 1].min() - 0.005)
    return chart.mask(forehead | temples), chart.mask(cheeks) > 0


@lru_cache(maxsize=2)
def clear_outline(model: MorphableModel) -> np.ndarray:
    """(V,) 0 high on the forehead. Seen from the side, its outline is often hair that stands beyond it."""
    brows = model.landmarks.at(model.mean, model.triangles)[BROW_TOPS, 1].mean()
    return smoothstep(0.028, 0.015, model.mean[:, 1] - brows)


def _disc(radius_m: float) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(radius_m / CHART_TEXEL_M) + 1,) * 2)


def hair_cover(model: MorphableModel, unwrap: Unwrap) -> np.ndarray:
    """In the chart: 1 on hair and close to it, and 0 on bare skin."""
    hanging, cheeks = _zones(model)
    bare = cheeks & (unwrap.trust > 0.5)
    if not bare.any():
        return np.zeros_like(unwrap.trust)
    red, green, _ = cv2.split(cv2.LUT(unwrap.pixels, LOGARITHM))
    glow = cv2.GaussianBlur(green + PALLOR * (red - green), (0, 0), 1)
    grain = cv2.GaussianBlur(np.abs(green - cv2.GaussianBlur(green, (0, 0), 1.2)), (0, 0), 1.5)
    hair = np.maximum(
        smoothstep(*DULLER, np.quantile(glow[bare], 0.25) - glow), smoothstep(*COARSER, grain - np.median(grain[bare]))
    )
    hair = cv2.erode((hair * (unwrap.trust > 0.05)).astype(np.float32), _disc(CREASE_M / 2))
    # Over the brows, it is hair only if much of it hangs nearby.
    nearby = cv2.GaussianBlur(hair * hanging, (0, 0), FRINGE_M / CHART_TEXEL_M)
    hair = hair * np.maximum(hanging, smoothstep(0.05, 0.12, nearby))
    return cv2.dilate(hair, _disc(CREASE_M / 2 + ENDS_M))


def bare_skin(state: State, crops: Sequence[Crop]) -> np.ndarray:
    """(V,) 0 under hair, and otherwise 1. The views vote, since a shadow in one of them looks much like hair."""
    model, chart = state.space.model, face_chart(state.space.model)

    def vote(view: int) -> np.ndarray:
        unwrap = Unwrap(chart, Sight(state, view), crops[view], 1)
        return np.array([hair_cover(model, unwrap) * unwrap.trust, unwrap.trust])

    votes = np.sum(each(vote, range(len(crops))), axis=0)
    hair, seen = (chart.gather(cv2.GaussianBlur(image, (0, 0), 1), len(model.mean)) for image in votes)
    return smoothstep(*MAJORITY, hair / (seen + 1e-6))

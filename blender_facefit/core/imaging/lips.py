"""The inner edges of the lips. The landmarker leaves shut lips up to 7 mm apart, full ones the furthest."""

from __future__ import annotations

import numpy as np

from ..values.landmarks import INNER_LIPS
from ..values.observation import Label, Observation
from .picture import sample

UPPER, LOWER = INNER_LIPS[:10:-1], INNER_LIPS[1:10]
MIDDLE, STEPS = slice(2, 7), 12
PARTED = (0.1, 0.75)  # shares of the way between the landmarks that show the mouth's inside: shut, and as they say


def traced_landmarks(seen: Observation) -> np.ndarray:
    """(478, 2) with the lips only as far apart as the segmentation has them."""
    assert seen.landmarks is not None
    marks, crop = seen.landmarks[:, :2].copy(), seen.crop
    between = (np.linspace(marks[UPPER[MIDDLE]], marks[LOWER[MIDDLE]], STEPS) - crop.origin) * crop.scale
    inside = sample(crop.shows(Label.TEETH), between).mean() / 255
    closing = np.interp(inside, PARTED, [0.5, 0]) * (marks[LOWER] - marks[UPPER])
    marks[UPPER] += closing
    marks[LOWER] -= closing
    return marks

"""Takes the last of a smile out of the mouth at rest.

A smile draws the lips wider and thinner than the shape keys can, so a head from smiling photos goes on smirking.
`tools.learn_smile_rest` measures by how much.
"""

from __future__ import annotations

import numpy as np

from ...geometry.mesh import smoothstep
from ...model import calibration
from ...model.morphable import MorphableModel, Part
from ...values.landmarks import LOWER_LIP, NOSE_WINGS, OUTER_LIPS, UPPER_LIP
from .warp import carried

AROUND_LIPS = [2, 164, 57, 287, 206, 426, 18, 200, 175, 211, 431]  # landmarks under the nose, on the folds and the chin
MOUTH = np.unique(np.r_[OUTER_LIPS, UPPER_LIP, LOWER_LIP, NOSE_WINGS, AROUND_LIPS])
REACHES_M = (0.005, 0.014)  # length scales of the Gaussian process that spreads the moves over the skin
OFF_MIDDLE_M = (0, 0.016)  # distances from the profile line between which the moves fade in


def unsmirk(model: MorphableModel, neutral: np.ndarray, smiling: float) -> np.ndarray:
    if not smiling:
        return neutral
    marks = model.landmarks.at(neutral, model.triangles)[MOUTH]
    moves = smiling * calibration.read("smile_rest")["mouth"]
    soft, moved = np.isin(model.parts, [Part.SKIN, Part.MOUTH]), neutral.copy()
    moved[soft, :2] += carried(neutral[soft], marks, moves, REACHES_M)
    # The line of the profile is left as it is: what a smile leaves there has been taken out already, in depth too.
    return neutral + (moved - neutral) * smoothstep(*OFF_MIDDLE_M, np.abs(neutral[:, :1] - marks[:, 0].mean()))

"""Makes room for the tongue to come out. Needs numpy alone."""

from __future__ import annotations

import numpy as np

from ..geometry.mesh import smoothstep
from ..values.landmarks import LOWER_LIP_MIDDLE, UPPER_LIP_MIDDLE
from .morphable import JAW_KEY, MorphableModel, Part
from .teeth import BITING_EDGES_M

KEY = "tongueOut"
GAP_M = 0.018  # the gap between the lips; a key is linear, and the tip reaches them at half weight
OUT_M, BEND_M = 0.02, 0.045  # lengths from the tip: the part between the lips, and the part that bends towards them
THICKEST_M, DENT_M = 0.008, 0.0015  # A tongue flattens as it comes out, and the upper teeth press into it.
SLICES, MIDDLE_M = 10, 0.01


def with_room(model: MorphableModel, neutral: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Edit the (E, V, 3) shape keys so that `tongueOut` also drops the jaw and aims the tongue between the lips. The
    models' own key pushes it through shut lips. The fit keeps that key, or it would use it to open mouths."""
    tongue = model.parts == Part.TONGUE
    if not (model.has_arkit_keys and KEY in model.expression_names and tongue.any()):
        return offsets
    key, jaw = (offsets[model.expression_names.index(name)] for name in (KEY, JAW_KEY))

    def lips(values: np.ndarray) -> np.ndarray:
        return model.landmarks.at(values, model.triangles)[[UPPER_LIP_MIDDLE, LOWER_LIP_MIDDLE], 1]

    key += jaw * (GAP_M / np.ptp(lips(jaw)))
    posed = (neutral + key)[tongue]
    behind, heights = posed[:, 2].max() - posed[:, 2], posed[:, 1]
    depths = np.linspace(0, BEND_M, SLICES)
    slices = (np.abs(behind - depths[:, None]) < depths[1]) & (np.abs(posed[:, 0] - posed[:, 0].mean()) < MIDDLE_M)
    top, bottom = (np.interp(behind, depths, sign * np.where(slices, sign * heights, -1).max(1)) for sign in (1, -1))
    under_teeth = lips(neutral + key)[0] + BITING_EDGES_M[0] + DENT_M
    wanted = under_teeth - (top - heights) * THICKEST_M / (top - bottom).clip(THICKEST_M)
    key[tongue, 1] += (wanted - heights) * smoothstep(BEND_M, OUT_M, behind)
    return offsets

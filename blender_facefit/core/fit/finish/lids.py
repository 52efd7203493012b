"""Puts the eyelids where the photos show them.

How far the eyes open is much of a likeness, and the landmarks trace it well. The joint fit gives them too little weight
to hold so small a thing, and leaves narrow eyes up to 3 mm too wide.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...geometry.camera import view_direction
from ...geometry.mesh import smoothstep
from ...model.rig import move_lids
from ...values.landmarks import EYE_RINGS
from ...values.observation import Observation
from ..solve.state import State
from ..terms.landmarks import measure_offsets
from ..terms.smile import smile_width

RINGS = EYE_RINGS[::-1]  # the left eye first, as in the rig
OPEN_M = (0.004, 0.0055)  # an eye's height, between a blink and a narrow eye
FURTHEST_M = 0.003
LASHES_M = 0.0006 * (np.arange(RINGS.shape[1]) > 8)  # the upper lid's landmarks lie this far under its edge
DOUBT = 0.05  # against the 1 of a photo from the front, at rest


def fit_lids(state: State, observations: Sequence[Observation]) -> np.ndarray:
    """The state's neutral head, with its lids moved. Blinks, smiles and side views count for little."""
    model = state.space.model
    if not model.has_eyeballs:
        return state.neutral
    sums, weights = np.zeros(RINGS.shape), np.zeros(RINGS.shape)
    for view, observation in enumerate(observations):
        if observation.landmarks is None:
            continue
        seen = measure_offsets(state, view, observation, None)
        heights = np.ptp(np.einsum("nc,nc->n", seen.axes[:, 1], seen.pixels)[RINGS], axis=1)
        frontal = max(float(view_direction(state.poses[view].camera)[2]), 0) ** 6
        weight = seen.trust[RINGS] * frontal * smoothstep(*OPEN_M, heights)[:, None]
        weight *= smoothstep(0.7, 0, np.array(smile_width(observation)))
        sums += weight * (LASHES_M - seen.offsets[RINGS, 1]).clip(-FURTHEST_M, FURTHEST_M)
        weights += weight
    pinned = model.triangles[[pin.triangle for observation in observations for pin in observation.photo.pins]]
    return move_lids(model, state.neutral, sums / (weights + DOUBT), pinned)

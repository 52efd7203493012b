"""Where on the head each kind of evidence counts. Needs numpy alone."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..geometry.mesh import smoothstep, spread_evenly
from ..geometry.products import squared_distances
from ..model.derived import kept_on_disk
from ..model.morphable import MorphableModel, Part


@dataclass(frozen=True)
class Reach:
    """(V,) masks and weights, one per kind of evidence, so that each term's region can change independently."""

    shading: np.ndarray  # bool: the colour model holds only well within the face
    chart: np.ndarray  # bool: what is unwrapped for matching, a little more than is matched
    matches: np.ndarray  # weights
    outline: np.ndarray  # weights: contours count above one half
    jaw_line: np.ndarray  # weights: the landmarks of the face's oval may slide along contours above JAW_LINE_SHARE
    detail: np.ndarray  # weights: what may leave the model's modes
    outer: np.ndarray  # weights: what a pin off the face may move

    anchors: np.ndarray  # (ANCHORS,) the vertices that hold the ears, skull and neck still when a pin moves the face

    @property
    def measured(self) -> np.ndarray:
        return np.minimum(self.outline, self.detail)


JAW_LINE_SHARE = 0.3
# A pin on the face says nothing of the back of the head, which the identity modes would otherwise move along with it.
ANCHORS, ANCHOR_M = 80, 0.0004  # how many there are, and the standard deviation of each
WELL_WITHIN, JUST_WITHIN, HALF_WITHIN = 0.9, 0.05, 0.5
OUTER_M, FACE_STEP = (0.006, 0.025), 16  # distances from the face; the stride at which its vertices are sampled


@kept_on_disk
def _from_face(model: MorphableModel) -> np.ndarray:
    face = model.mean[model.regions["face"] > HALF_WITHIN][::FACE_STEP]
    return np.sqrt(squared_distances(face, model.mean).min(0).clip(0))


@lru_cache(maxsize=2)
def reach_of(model: MorphableModel) -> Reach:
    face, from_face = model.regions["face"], _from_face(model)
    outer = np.maximum(smoothstep(*OUTER_M, from_face), model.regions["ears"]) * (model.parts == Part.SKIN)
    held = np.flatnonzero(outer == 1)
    return Reach(
        shading=face > WELL_WITHIN,
        chart=face > JUST_WITHIN,
        matches=smoothstep(JUST_WITHIN, HALF_WITHIN, face),
        outline=face,
        jaw_line=face,
        detail=face,
        outer=outer,
        anchors=held[spread_evenly(model.mean[held], ANCHORS)[0]] if len(held) else held,
    )

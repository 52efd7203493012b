"""Masks hair over the forehead and temples, whose strands, shade and outline would be taken for the skull's."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from ..geometry.mesh import smoothstep
from ..imaging.kernels import disc
from ..imaging.picture import Picture
from ..model.morphable import MorphableModel
from ..system.parallel import each
from ..values.landmarks import BROW_TOPS
from ..values.observation import Crop, Label
from .visibility import VisibilityBuffer

PIXEL_M = 0.0015
ENDS_M = 0.005  # how far a fringe's thin ends and its shadow reach past the rest of it
GRAZING = (0.2, 0.4)  # cosines of the viewing angle between which a view comes to have a vote
MAJORITY = (0.6, 0.25)  # shares of the views that see hair, between which skin fades in
HIGH_ON_FOREHEAD_M = (0.028, 0.015)  # above the brows


@lru_cache(maxsize=2)
def clear_outline(model: MorphableModel) -> np.ndarray:
    """Return (V,) weights that are 0 high on the forehead, where a side view's silhouette is often hair."""
    brows = model.landmarks.at(model.mean, model.triangles)[BROW_TOPS, 1].mean()
    return smoothstep(*HIGH_ON_FOREHEAD_M, model.mean[:, 1] - brows)


def bare_skin(buffers: Sequence[VisibilityBuffer], crops: Sequence[Crop]) -> np.ndarray:
    """Return (V,) weights, 0 under hair and 1 elsewhere. The views vote, since side hair hides skin in only some."""

    def vote(view: int) -> np.ndarray:
        visibility = buffers[view]
        picture = Picture(crops[view], 1 / (PIXEL_M * visibility.pixels_per_metre))
        pixels = visibility.camera.project(visibility.vertices)
        facing = visibility.clear_view(visibility.vertices, visibility.normals)
        trust = smoothstep(*GRAZING, facing) * picture.usable(pixels)
        return np.array(
            [
                picture.sample(cv2.dilate(picture.share(Label.HAIR), disc(2 * round(ENDS_M / PIXEL_M))), pixels)
                * trust,
                trust,
            ]
        )

    hair, seen = np.sum(each(vote, range(len(crops))), axis=0)
    return smoothstep(*MAJORITY, hair / (seen + 1e-6))

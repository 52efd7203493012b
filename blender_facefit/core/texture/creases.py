"""Removes the marks of a photo's expression, such as smile folds, from its layer."""

from __future__ import annotations

import cv2
import numpy as np

from ..geometry.mesh import smoothstep
from ..imaging.colour import logarithm
from ..imaging.kernels import times
from ..imaging.lighting import LUMINANCE
from ..imaging.picture import sample
from ..values.observation import Label
from .layer import Layer
from .shot import PIXEL_M
from .surface import Surface

SMILING_M = (0.001, 0.005)  # how far the corners of the mouth have risen
GRAIN_M, FOLD_M = 0.0004, 0.005  # Detail between these sizes is a fold's shadow or its lit ridge.
FOLDS_REMOVED, RIDGES_REMOVED = 0.8, 0.5  # These are below 1 because a neutral face keeps a trace of its folds.
CREASE = (0.13, 0.3)  # the log darkness over which a fold becomes a crease
MOUTH_CORNERS = [61, 291]


def unfold(surface: Surface, layer: Layer) -> Layer:
    """Remove the shading of smile folds, which would show as dark lines on the neutral head."""
    shot, model = layer.shot, surface.model
    risen = (model.landmarks.at(shot.vertices, model.triangles) - surface.marks)[MOUTH_CORNERS, 1].mean()
    if not (smiling := float(smoothstep(*SMILING_M, risen))):
        return layer
    logs, skin = logarithm(shot.image), shot.shows(Label.SKIN) * layer.shown
    weights = cv2.GaussianBlur(skin, (0, 0), FOLD_M / PIXEL_M)[..., None] + 1e-6
    broad = cv2.GaussianBlur(times(logs, skin), (0, 0), FOLD_M / PIXEL_M) / weights
    depth = sample(broad - cv2.GaussianBlur(logs, (0, 0), GRAIN_M / PIXEL_M), layer.pixels)
    removed = np.where(depth @ LUMINANCE > 0, np.float32(FOLDS_REMOVED), np.float32(RIDGES_REMOVED))
    removed *= smiling * surface.atlas.shares(surface.folds) * layer.share(Label.SKIN) ** 2 * (layer.trust > 0)
    # A sharp crease is finer than the gain's cells, so it is filled in afresh.
    creases = smoothstep(*CREASE, cv2.dilate(removed * (depth @ LUMINANCE), np.ones((3, 3))))
    return layer.brightened(times(depth, removed)).doubted(1 - creases)

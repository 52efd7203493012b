"""Takes out of a photo what belongs to its expression and not to the skin."""

from __future__ import annotations

import cv2
import numpy as np

from ..geometry.mesh import smoothstep
from ..imaging.colour import logarithm
from ..imaging.kernels import minus, times
from ..imaging.lighting import LUMINANCE
from ..imaging.picture import sample
from ..values.observation import Label
from .layer import Layer
from .shot import PIXEL_M
from .surface import Surface

SMILING_M = (0.001, 0.005)  # how far the corners of the mouth have risen
GRAIN_M, FOLD_M = 0.0004, 0.005  # detail between these sizes is a fold's shade or its lit ridge
FOLDS_REMOVED, RIDGES_REMOVED = 0.8, 0.5  # shares: a face at rest keeps a trace
MOUTH_CORNERS = [61, 291]
LID_SHADE, LID_CLEANED = 0.3, 0.5  # how much darker than the cheeks a lid may be, in log colour; the share enforced


def unfold(surface: Surface, layer: Layer) -> Layer:
    """A smile's folds are shadows, which a head at rest would wear as dark lines."""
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
    return layer.brightened(times(depth, removed))


def clean_lids(surface: Surface, layer: Layer, tone: np.ndarray) -> Layer:
    """An open lid is folded up behind its lashes. Their dark would be stretched all over it in a blink."""
    lacking = (-minus(layer.logs, tone - LID_SHADE)).clip(0)
    return layer.brightened(times(lacking, LID_CLEANED * surface.atlas.shares(surface.tucked)))

"""Finds the hanging part of a thick beard, which the segmentation net labels as neck below the chin."""

from __future__ import annotations

import cv2
import numpy as np
from scipy import ndimage

from ..imaging.colour import logarithm
from ..imaging.lighting import LUMINANCE
from ..values.observation import Label

FINE, PATCH = 1.5, 3.0  # the sigmas for detecting grain and for averaging it, in pixels of about 1 mm
NOISE = 0.004  # in log brightness
# These scale the feature distance: three channels of log colour, and log grain.
UNITS = np.array([0.35, 0.35, 0.35, 0.4], np.float32)
COARSER = 1.6  # A beard that hides the skin has at least this many times the skin's grain.
NEARER = 0.5  # A beard pixel's feature distance to the beard is at most this fraction of that to the skin.
LEAST_PIXELS = 400


def hanging_beard(pixels: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return an (h, w) mask of the neck pixels that connect to the beard on the chin and have its colour and grain."""
    lips, rows = np.nonzero(labels == Label.LIPS)[0], np.arange(len(labels))[:, None]
    chin, skin = (labels == Label.BEARD) & (rows > lips.max(initial=0)), labels == Label.SKIN
    if min(chin.sum(), skin.sum()) < LEAST_PIXELS:
        return np.zeros(labels.shape, bool)
    logs = logarithm(pixels.astype(np.float32) / 255)
    light = logs @ LUMINANCE
    grain = np.log(cv2.GaussianBlur(np.abs(light - cv2.GaussianBlur(light, (0, 0), FINE)), (0, 0), PATCH) + NOISE)
    looks = np.dstack([cv2.GaussianBlur(logs, (0, 0), PATCH), grain])
    beard, bare = (np.median(looks[where], 0) for where in (chin, skin))
    from_beard, from_skin = (np.linalg.norm((looks - look) / UNITS, axis=-1) for look in (beard, bare))
    # Under the chin the neck is as dark as a beard, but smooth.
    coarse = grain > (beard[3] + bare[3]) / 2
    alike = (labels == Label.NECK) & (from_beard < NEARER * from_skin + 0.5) & coarse
    alike &= beard[3] - bare[3] > np.log(COARSER)
    whole = ndimage.binary_opening(ndimage.binary_closing(alike | chin, iterations=3), iterations=3)
    return ndimage.binary_fill_holes(ndimage.binary_propagation(chin, mask=whole | chin)) & (labels == Label.NECK)

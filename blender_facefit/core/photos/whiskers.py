"""The hanging part of a thick beard. The net's labels end a beard at the chin, and call the rest neck."""

from __future__ import annotations

import cv2
import numpy as np
from scipy import ndimage

from ..imaging.colour import logarithm
from ..imaging.lighting import LUMINANCE
from ..values.observation import Label

FINE, PATCH = 1.5, 3.0  # pixels of about 1 mm: what counts as grain, and over how far it is gathered
NOISE = 0.004  # in log brightness
# Differences that count as one: of log colour in each channel, and of log grain.
UNITS = np.array([0.35, 0.35, 0.35, 0.4], np.float32)
COARSER = 1.6  # a beard that hides the skin has so many times its grain
NEARER = 0.5  # a pixel is beard if it is at most this share as far from the beard's look as from the skin's
LEAST_PIXELS = 400


def hanging_beard(pixels: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(h, w) bool: the neck that hangs together with the beard on the chin, and has its colour and grain."""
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

"""The skin prior: a Gaussian model of a head's log albedo, which `tools.learn_skin` learns.

Its mean is relative to the person's skin tone. Its covariance is diagonal in a Laplacian pyramid of opponent
colours, with a standard deviation for each place, band and channel. It is stored on one half of the default model's
mean head, and other models are warped to that head by their landmarks.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial import cKDTree

from ..imaging.lighting import LUMINANCE
from ..model import calibration
from ..model.morphable import MorphableModel
from .atlas import atlas_of
from .pyramid import resized

# The opponent channels are lightness, red against blue, and magenta against green. Daylight and highlights vary along
# the second, and blood along the third.
TO_OPPONENT = np.array([LUMINANCE, [1, 0, -1], [0.5, -1, 0.5]], np.float32)
TO_RGB = np.linalg.inv(TO_OPPONENT)
# The brow map is a front view of the left half of the forehead.
BROW_CORNER_M, BROW_PIXEL_M, BROW_MAP_SHAPE = np.array([0, -0.01]), 0.001, (64, 80)
WARP_LANDMARKS, WARP_SMOOTHING_M = np.s_[:468:4], 0.02


@dataclass(frozen=True)
class SkinPrior:
    """Colours are logs of sRGB values, relative to the skin tone."""

    mean: np.ndarray  # (V, 3) bare skin
    lips: np.ndarray  # (3,)
    brows: np.ndarray  # the brow map: the probability that a brow covers each pixel
    brow_places: np.ndarray  # (G, G, 2) where each cell lies in the brow map
    grain: np.ndarray  # (G, G) the mean absolute lightness of the detail that is finer than any band
    deviations: list[np.ndarray]  # by band: a map of the three opponent channels' standard deviations


def brow_pixels(points: np.ndarray) -> np.ndarray:
    """Return the pixels of the brow map at (..., 3) points of the mean head. Points at the back fall outside it."""
    front = np.stack([np.abs(points[..., 0]) + (points[..., 2] < 0), points[..., 1]], -1)
    return ((front - BROW_CORNER_M) / BROW_PIXEL_M).astype(np.float32)


@lru_cache(maxsize=1)
def prior_of(model: MorphableModel) -> SkinPrior:
    data, atlas = calibration.read("skin"), atlas_of(model)
    marks = model.landmarks.at(model.mean, model.triangles)[WARP_LANDMARKS]
    points = RBFInterpolator(marks, data["landmarks"], kernel="linear", degree=1, smoothing=WARP_SMOOTHING_M)(
        model.mean
    )
    distances, nearest = cKDTree(data["points"]).query(np.c_[np.abs(points[:, 0]), points[:, 1:]], 3)
    weights = (distances + 2e-4) ** -2
    weights /= weights.sum(1, keepdims=True)

    def at_vertices(name: str) -> np.ndarray:
        return np.einsum("vk,vk...->v...", weights, data[name][nearest]).astype(np.float32)

    grain, bands = atlas.spread(at_vertices("grain")).clip(1e-3), at_vertices("deviations").swapaxes(0, 1)
    return SkinPrior(
        at_vertices("mean"),
        data["lips"],
        data["brows"].astype(np.float32),
        brow_pixels(atlas.spread(points)),
        grain,
        [resized(atlas.spread(band), len(grain) >> level).clip(1e-3) for level, band in enumerate(bands, 1)],
    )

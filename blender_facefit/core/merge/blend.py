"""Joins four segments into one seamless head: Blanz and Vetter's (1999) multi-band blend. Needs numpy alone.

Low frequencies mix over a wide border and high ones over a narrow one. Smoothing is done in space and not along the
surface, so that eyeballs move with their lids and teeth with their lips.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ..geometry.mesh import spread_evenly
from ..geometry.products import dots, mix, squared_distances
from ..model.morphable import MorphableModel, Segment

# How many nodes sample the wide and the narrow blur.
NODES = (60, 400)
NEIGHBOURS_RADIUS = 0.75  # of the Gaussian around each node, in node spacings


class _Smoother:
    """A Gaussian blur: average around each node, then interpolate between the nodes."""

    def __init__(self, points: np.ndarray, nodes: np.ndarray, sigma: float) -> None:
        kernel = squared_distances(nodes, points)
        kernel -= kernel.min(0)
        kernel *= -1 / (2 * sigma**2)
        np.exp(np.maximum(kernel, -30, out=kernel), out=kernel)
        kernel /= kernel.sum(0)
        self.kernel, self.mass = kernel, kernel.sum(1)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return mix(dots(values.T, self.kernel) / self.mass, self.kernel).T


@lru_cache(maxsize=2)
def _bands(model: MorphableModel) -> tuple[list[_Smoother], list[np.ndarray]]:
    """Smoothers from coarse to fine, and the (V, 4) segment weights that go with each."""
    candidates = model.mean[::5]
    density = 1 + 1.5 * model.regions["face"][::5]
    smoothers = []
    for count in NODES:
        chosen, spacing = spread_evenly(candidates, count, density)
        smoothers.append(_Smoother(model.mean, candidates[chosen], NEIGHBOURS_RADIUS * spacing / density.max()))
    hard = (model.segments[:, None] == np.arange(len(Segment))).astype(np.float32)
    return smoothers, [smooth(hard) for smooth in smoothers]


def segment_weights(model: MorphableModel) -> np.ndarray:
    """(V, 4) how much each vertex belongs to each segment, with a narrow soft border."""
    return _bands(model)[1][-1]


def blend_segments(model: MorphableModel, values: np.ndarray) -> np.ndarray:
    """(V, C) from one (V, C) array for each Segment. Only their differences are filtered, so equal inputs come back."""
    (coarse, _), (wide, narrow) = _bands(model)
    differences = (values - values[Segment.SURROUND]).astype(np.float32).transpose(1, 0, 2)
    low = coarse(differences.reshape(len(differences), -1)).reshape(differences.shape)
    mixed = np.einsum("vs,vsc->vc", wide, low) + np.einsum("vs,vsc->vc", narrow, differences - low)
    return values[Segment.SURROUND] + mixed

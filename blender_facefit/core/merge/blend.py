"""Joins four segments into one seamless head: Blanz and Vetter's (1999) multi-band blend. Needs numpy alone.

Low frequencies mix over a wide border and high ones over a narrow one. Smoothing is done in space and not along the
surface, so that eyeballs move with their lids and teeth with their lips.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ..geometry.mesh import spread_evenly
from ..geometry.products import dots, mix, squared_distances
from ..model.derived import Arrays, kept_on_disk
from ..model.morphable import MorphableModel, Segment

# How many nodes sample the wide and the narrow blur.
NODES = (60, 400)
NEIGHBOURS_RADIUS = 0.75  # the sigma of the Gaussian around each node, in node spacings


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


@kept_on_disk
def _nodes_and_weights(model: MorphableModel) -> Arrays:
    """The wide blur's nodes and its sigma; and the (V, 4) segment weights with a wide border and with a narrow one."""
    candidates, density = model.mean[::5], 1 + 1.5 * model.regions["face"][::5]
    spreads = (spread_evenly(candidates, count, density) for count in NODES)
    blurs = [(candidates[chosen], NEIGHBOURS_RADIUS * spacing / density.max()) for chosen, spacing in spreads]
    hard = (model.segments[:, None] == np.arange(len(Segment))).astype(np.float32)
    return *map(np.asarray, blurs[0]), *(_Smoother(model.mean, *blur)(hard) for blur in blurs)


@lru_cache(maxsize=2)
def _bands(model: MorphableModel) -> tuple[_Smoother, np.ndarray, np.ndarray]:
    nodes, sigma, wide, narrow = _nodes_and_weights(model)
    return _Smoother(model.mean, nodes, float(sigma)), wide, narrow


def segment_weights(model: MorphableModel) -> np.ndarray:
    """(V, 4) how much each vertex belongs to each segment, with a narrow soft border."""
    return _bands(model)[2]


def blend_segments(model: MorphableModel, values: np.ndarray) -> np.ndarray:
    """Blend one (V, C) array per Segment into one. Only differences are filtered, so equal inputs pass unchanged."""
    coarse, wide, narrow = _bands(model)
    # The vertices go along the last axis, which is fast even without BLAS.
    blended = values[Segment.SURROUND].T.astype(values.dtype, order="C")
    for segment in (Segment.EYES, Segment.NOSE, Segment.MOUTH):
        if (difference := (values[segment] - values[Segment.SURROUND]).astype(np.float32)).any():
            low = coarse(difference).T
            blended += narrow[:, segment] * difference.T + (wide - narrow)[:, segment] * low
    return np.ascontiguousarray(blended.T)

"""The artist's controls over a fitted head: a strength for each segment, symmetry and locks. Needs numpy alone."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..geometry.mesh import similarity, smoothstep
from ..geometry.products import squared_distances
from ..model.morphable import MorphableModel, Segment
from .blend import blend_segments

LOCK_FALLOFF_M = 0.012


def exaggerate(model: MorphableModel, vertices: np.ndarray, strengths: Sequence[float]) -> np.ndarray:
    """Scale each segment's departure from the average face: 0 gives the average, 1 the fit, more a caricature."""
    if all(strength == 1 for strength in strengths):
        return vertices
    # The average is first laid onto this face, so that the head keeps its size and its place in the photos.
    scale, rotation, shift = similarity(model.mean, vertices, model.regions["face"])
    departure = vertices - (scale * model.mean @ rotation.T + shift)
    return vertices + blend_segments(model, np.stack([(strength - 1) * departure for strength in strengths]))


def symmetrise(model: MorphableModel, vertices: np.ndarray, amount: float) -> np.ndarray:
    """Move each vertex towards the mean of itself and its mirrored twin."""
    return vertices + amount / 2 * (vertices[model.mirror] * np.array([-1, 1, 1]) - vertices)


def lock_weights(model: MorphableModel, locked: Sequence[bool]) -> np.ndarray:
    """(V,): 1 all over the locked segments, falling smoothly to 0 outside them."""
    masks = [_segment_mask(model, segment) for segment in Segment if locked[segment]]
    return np.max([np.zeros(len(model.mean)), *masks], axis=0)


def hold(model: MorphableModel, vertices: np.ndarray, held: np.ndarray, locked: Sequence[bool]) -> np.ndarray:
    """`vertices`, but `held` in the locked segments."""
    return vertices + lock_weights(model, locked)[:, None] * (held - vertices)


@lru_cache(maxsize=2 * len(Segment))
def _segment_mask(model: MorphableModel, segment: Segment) -> np.ndarray:
    inside = model.segments == segment
    points = model.mean.astype(np.float32)
    # One vertex in each 3 mm cell stands for the rest, which keeps the table of distances small on dense models.
    _, first = np.unique(np.floor(points[inside] / 0.003) @ np.array([1, 2**12, 2**24]), return_index=True)
    samples, outside = points[inside][first], points[~inside]
    squared = squared_distances(samples, outside).min(0)
    mask = np.ones(len(points))
    mask[~inside] = smoothstep(LOCK_FALLOFF_M, 0, np.sqrt(squared.clip(0)))
    return mask

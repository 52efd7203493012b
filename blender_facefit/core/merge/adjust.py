"""The artist's controls over a fitted head: strengths, symmetry and locks. Needs numpy alone.

Strengths and locks are listed by `Segment`, and then by `REGIONS`. The regions lie within the SURROUND segment, so its
controls act on them too.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..geometry.mesh import similarity, smoothstep
from ..geometry.products import squared_distances
from ..model.morphable import MorphableModel, Part, Segment
from .blend import blend_segments

REGIONS = ("ears", "skull", "neck")
LOCK_FALLOFF_M = 0.012
# A region's strength fades in over these distances: from the face, across the nape, and around an ear.
FROM_FACE_M, NAPE_M, AROUND_EAR_M = 0.03, 0.025, 0.012


def exaggerate(model: MorphableModel, vertices: np.ndarray, strengths: Sequence[float]) -> np.ndarray:
    """Scale each part's departure from the average head: 0 gives the average, 1 the fit, more a caricature."""
    if all(strength == 1 for strength in strengths):
        return vertices
    # The average is first aligned to this face, so that the head keeps its size and its place in the photos.
    scale, rotation, shift = similarity(model.mean, vertices, model.regions["face"])
    average, gains = scale * model.mean @ rotation.T + shift, np.subtract(strengths, 1)
    by_segment, by_region = np.split(gains, [len(Segment)])
    if by_segment.any():
        vertices = vertices + blend_segments(model, by_segment[:, None, None] * (vertices - average))
    return vertices + _outer_change(model, vertices - average, *by_region) if by_region.any() else vertices


def _outer_change(model: MorphableModel, departure: np.ndarray, ears: float, skull: float, neck: float) -> np.ndarray:
    """Return the regions' offsets. An ear translates with the skull, and its gain acts relative to its root."""
    on_ear, on_skull, on_neck = _outer_weights(model)
    change = (skull * on_skull + neck * on_neck)[:, None] * departure
    for side in (model.mean[:, 0] > 0, model.mean[:, 0] < 0):
        share = on_ear * side
        if (root := share * (1 - share)).any():
            root /= root.sum()
            change += share[:, None] * (root @ change - change + ears * (departure - root @ departure))
    return change


def symmetrise(model: MorphableModel, vertices: np.ndarray, amount: float) -> np.ndarray:
    """Move each vertex towards the mean of itself and its mirrored twin."""
    return vertices + amount / 2 * (vertices[model.mirror] * np.array([-1, 1, 1]) - vertices)


def lock_weights(model: MorphableModel, locked: Sequence[bool]) -> np.ndarray:
    """(V,): 1 all over the locked parts, falling smoothly to 0 outside them."""
    masks = [_lock_mask(model, index) for index, flag in enumerate(locked) if flag]
    return np.max([np.zeros(len(model.mean)), *masks], axis=0)


def hold(model: MorphableModel, vertices: np.ndarray, held: np.ndarray, locked: Sequence[bool]) -> np.ndarray:
    """Return `vertices` with the locked parts taken from `held`."""
    return vertices + lock_weights(model, locked)[:, None] * (held - vertices)


@lru_cache(maxsize=2 * (len(Segment) + len(REGIONS)))
def _lock_mask(model: MorphableModel, index: int) -> np.ndarray:
    inside = model.segments == index if index < len(Segment) else _insides(model)[index - len(Segment)]
    return smoothstep(LOCK_FALLOFF_M, 0, _distances(model, inside))


def _insides(model: MorphableModel) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a (V,) bool mask for each of `REGIONS`. The skull is the scalp and the bare skin behind the ears."""
    face, ears, neck = (model.regions[name] > 0.5 for name in ("face", "ears", "neck"))
    return ears, (model.parts == Part.SKIN) & ~(face | ears | neck), neck


@lru_cache(maxsize=2)
def _outer_weights(model: MorphableModel) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return (V,) weights for each of `REGIONS`. All are 0 on the face."""
    ears, skull, neck = _insides(model)
    from_face = _distances(model, ~(ears | skull | neck))
    from_ear = _distances(model, ears)
    on_ear = smoothstep(1, 0, from_ear / np.minimum(from_ear + from_face, AROUND_EAR_M).clip(1e-9))
    outer = smoothstep(0, FROM_FACE_M, from_face)
    below = smoothstep(-NAPE_M, NAPE_M, _distances(model, skull) - _distances(model, neck))
    return on_ear, outer * (1 - below), outer * below


def _distances(model: MorphableModel, inside: np.ndarray) -> np.ndarray:
    """Return (V,) distances in metres to the average head's vertices in `inside`, or 1 if there are none."""
    points = model.mean.astype(np.float32)
    # One vertex in each 3 mm cell stands for the rest, which keeps the table of distances small on dense models.
    _, first = np.unique(np.floor(points[inside] / 0.003) @ np.array([1, 2**12, 2**24]), return_index=True)
    distances = np.zeros(len(points))
    distances[~inside] = np.sqrt(squared_distances(points[inside][first], points[~inside]).min(0, initial=1).clip(0))
    return distances

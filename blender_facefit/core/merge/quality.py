"""The five quality measures of Piotraschke and Blanz (CVPR 2016). Lower is better. Needs numpy alone.

The mean face scores zero, so these find failed fits; they do not measure accuracy.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..geometry.mesh import vertex_normals
from ..geometry.products import dots
from ..model.derived import Arrays, kept_on_disk
from ..model.morphable import MorphableModel
from ..model.variation import face_shares, typical_tilts
from ..values.results import PhotoFit

SEGMENT_NOISE_M = 5e-4


@dataclass(frozen=True)
class _Reference:
    """One model's reference data for the quality measures. An axis of five is each Segment, then the whole face."""

    face: np.ndarray  # (N,) the vertices of the face's skin
    shares: np.ndarray  # (5, N) each vertex's share of the area
    typical: np.ndarray  # (N,) the mean normal deviation of random faces, in degrees
    resolution: np.ndarray  # (5, K, K) maps identity coefficients to the part that is observable in the segment


def _degrees(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.degrees(2 * np.arcsin((np.linalg.norm(a - b, axis=-1) / 2).clip(0, 1)))


@lru_cache(maxsize=2)
def reference_of(model: MorphableModel) -> _Reference:
    return _Reference(*_measures(model))


@kept_on_disk
def _measures(model: MorphableModel) -> Arrays:
    shares = face_shares(model)
    face = np.flatnonzero(shares[-1])
    shares, count = shares[:, face], len(model.identity)

    resolution = []
    for share in shares[:-1]:
        seen = (model.identity[:, face[share > 0]] * np.sqrt(share[share > 0, None], dtype=np.float32)).reshape(
            count, -1
        )
        gram = dots(seen, seen).astype(float)
        resolution.append(np.linalg.solve(gram + SEGMENT_NOISE_M**2 / count * np.eye(count), gram))
    return face, shares, typical_tilts(model)[face], np.array([*resolution, np.eye(count)])


@lru_cache(maxsize=2)
def _mean_normals(model: MorphableModel) -> np.ndarray:
    return vertex_normals(model.mean, model.triangles)


def normal_deviation(model: MorphableModel, neutral: np.ndarray) -> np.ndarray:
    """(V,) degrees between each vertex's normal and the mean face's."""
    return _degrees(vertex_normals(neutral, model.triangles), _mean_normals(model))


@lru_cache(maxsize=512)
def _rate_shape(model: MorphableModel, coefficients: bytes) -> dict[str, np.ndarray]:
    reference, identity = reference_of(model), np.frombuffer(coefficients)
    neutral = model.shape(identity)
    angles = normal_deviation(model, neutral)[reference.face]
    steadiness = 1 - (reference.typical - reference.typical.min()) / np.ptp(reference.typical)
    return {
        "normal": reference.shares @ angles,
        "weighted_normal": reference.shares @ (steadiness * angles),
        "mahalanobis": ((reference.resolution @ identity) ** 2).sum(1),
        "euclidean": 1000 * np.sqrt(reference.shares @ ((neutral - model.mean)[reference.face] ** 2).sum(1)),
    }


def rate(model: MorphableModel, fit: PhotoFit) -> dict[str, np.ndarray]:
    """Each of `job.MEASURES`, for each Segment and then the whole face. The Euclidean one is RMS millimetres."""
    return _rate_shape(model, fit.identity.astype(float).tobytes()) | {"image": fit.image_error}

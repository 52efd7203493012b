"""How much a model's random faces vary. Needs numpy alone."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ..geometry.mesh import vertex_areas
from ..geometry.products import mix
from .derived import kept_on_disk
from .morphable import MorphableModel, Segment

SAMPLED_FACES = 200


@lru_cache(maxsize=2)
def face_shares(model: MorphableModel) -> np.ndarray:
    """Return (5, V), each vertex's fraction of the facial area of each Segment, and then of the whole face."""
    areas = vertex_areas(model.mean, model.triangles) * (model.regions["face"] > 0.5)
    shares = areas * np.array([*(model.segments == segment for segment in Segment), np.ones(len(areas))])
    return shares / shares.sum(1, keepdims=True)


@lru_cache(maxsize=2)
@kept_on_disk
def typical_tilts(model: MorphableModel) -> np.ndarray:
    """(V,) the mean angle in degrees between a random face's normals and the mean's; 0 off the face."""
    face, count = np.flatnonzero(face_shares(model)[-1]), len(model.identity)
    # Random faces tilt the normals little enough to linearise: one triangle at each vertex gives the tilt per mode.
    owner = np.zeros(len(model.mean), int)
    owner[model.triangles] = np.arange(len(model.triangles))[:, None]
    a, b, c = model.triangles[owner[face]].T
    u, v = model.mean[b] - model.mean[a], model.mean[c] - model.mean[a]
    area = np.cross(u, v)
    rise_u, rise_v = (np.einsum("kni,ni->kn", model.identity[:, e] - model.identity[:, a], area) for e in (b, c))
    draws = np.random.default_rng(0).standard_normal((SAMPLED_FACES, count), np.float32)
    p, q = mix(draws, rise_u), mix(draws, rise_v)
    squares = p * p * (v * v).sum(1) - 2 * p * q * (u * v).sum(1) + q * q * (u * u).sum(1)
    typical = np.degrees(np.arctan(np.sqrt(squares.clip(0)) / (area * area).sum(1).clip(1e-30))).mean(0)
    return np.bincount(face, typical, len(model.mean))


def typical_deviation(model: MorphableModel) -> np.ndarray:
    """Return (5,), a random face's mean normal distance in degrees, for each Segment and then the whole face."""
    return face_shares(model) @ typical_tilts(model)

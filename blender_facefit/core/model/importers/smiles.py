"""Gives a model the smile that `tools/calibrate.py` learned from real people, and the ways in which theirs differ."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from ...geometry.mesh import vertex_normals
from .. import calibration
from ..morphable import JAW_KEY, SMILE_KEYS, Part, side_shares
from .source import Source

SOFT = (Part.SKIN, Part.MOUTH, Part.SOCKET)
# Shut lips touch, and a lid's folds nearly do. So nearness also counts how far a point follows the jaw, and which way
# it faces. These are the distances that a whole difference in each is worth.
JAW_SHARE_M, NORMAL_M = 0.02, 0.002
NEIGHBOURS, SAME_POINT_M, OUT_OF_REACH_M = 4, 1e-4, 0.012


def jaw_shares(source: Source) -> np.ndarray:
    """Return each vertex's travel in the jaw key, as a share of the lower front teeth's."""
    travel = np.linalg.norm(source.expressions[source.expression_names.index(JAW_KEY)], axis=1)
    return travel / travel[source.parts == Part.TEETH].max()


def descriptors(source: Source) -> np.ndarray:
    """Return (V, 7) coordinates in which the same place on two registered heads is near, and the two lips are not."""
    normals = vertex_normals(source.mean, source.triangles)
    return np.c_[source.mean, NORMAL_M * normals, JAW_SHARE_M * jaw_shares(source)]


def learned_smile(source: Source) -> tuple[np.ndarray, np.ndarray]:
    """Return the source's (E, V, 3) expressions with the mean real smile in its smile keys, and the smile's (K, V, 3)
    modes. A source without ARKit's keys keeps its own expressions, and gets no modes."""
    if JAW_KEY not in source.expression_names:
        return source.expressions, source.expressions[:0]
    table = calibration.read("smile_shapes")
    distances, near = cKDTree(table["places"]).query(descriptors(source), NEIGHBOURS)
    weights = (distances + SAME_POINT_M) ** -2
    weights *= (np.isin(source.parts, SOFT) * (distances[:, 0] < OUT_OF_REACH_M) / weights.sum(1))[:, None]
    mean, *modes = np.einsum("knjc,nj->knc", calibration.in_metres(table["moves"])[:, near], weights.astype(np.float32))
    expressions = source.expressions.copy()
    for name, share in zip(SMILE_KEYS, side_shares(source.mean)):
        expressions[source.expression_names.index(name)] += share[:, None] * mean
    return expressions, np.reshape(modes, (-1, *mean.shape))

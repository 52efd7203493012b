"""Shape past the model's identity modes: a smooth displacement of the face."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from ..geometry.mesh import smoothstep, spread_evenly, unit, vertex_areas, vertex_normals
from ..model.derived import Arrays, kept_on_disk
from ..model.morphable import MorphableModel, Part
from ..solve.space import ShapeSpace, identity_space, without_similarity
from ..system.parallel import each
from ..values.landmarks import EYE_RINGS
from .reach import HALF_WITHIN, reach_of


class Band(NamedTuple):
    length_m: float
    deviation_m: float


DETAIL_MODES = 200
DETAIL_NODES = 450
# The displacement is a sum of Gaussian processes with these length scales and standard deviations.
DETAIL_SCALES = (
    Band(length_m=0.02, deviation_m=0.0007),
    Band(length_m=0.008, deviation_m=0.0005),
    Band(length_m=0.004, deviation_m=0.0002),
)
LEAST_EXPONENT = -30  # Lower exponents give denormal floats, which are slow.
DETAIL_SYMMETRY = 0.85  # correlation between the two sides of the face
DIRECTION_BLUR_M = 0.007
FADE_FROM_NODES_M, FADE_AT_LIDS_M = (0.02, 0.006), (0.002, 0.01)
MIDDLE_M, BELOW_EYES_M = (0.035, 0.015), (0.02, 0)  # In x and y, these bound the zone of double node density.


@kept_on_disk
def _detail_modes(model: MorphableModel) -> Arrays:
    """Return the displacement's leading modes: N vertex indices, (N, 3) directions and (N, D) amplitudes.

    The displacement is a smooth field in space, along smoothed normals. Lips that touch move together, with the teeth,
    so nothing folds. The field fades out around the eyes, so that the lids stay on the eyeballs.
    """
    points, face = model.mean, reach_of(model).detail
    candidates = np.flatnonzero(face > HALF_WITHIN)[::2]
    # Faces have their tightest curves down the middle.
    density = 1 + smoothstep(*MIDDLE_M, np.abs(points[candidates, 0])) * smoothstep(
        *BELOW_EYES_M, points[candidates, 1]
    )
    nodes = points[candidates[spread_evenly(points[candidates], DETAIL_NODES, density)[0]]]
    lids = model.landmarks.at(points, model.triangles)[EYE_RINGS.ravel()]
    share = smoothstep(*FADE_FROM_NODES_M, cKDTree(nodes).query(points)[0]) * smoothstep(
        *FADE_AT_LIDS_M, cKDTree(lids).query(points)[0]
    )
    share[np.isin(model.parts, [Part.EYE_LEFT, Part.EYE_RIGHT, Part.SOCKET])] = 0
    moving = np.flatnonzero(share)

    def covariance(squares: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
        def kernel(side: np.ndarray) -> np.ndarray:
            total = np.zeros_like(side)
            for length, deviation in DETAIL_SCALES:
                total += deviation**2 * np.exp((side / np.float32(-2 * length**2)).clip(LEAST_EXPONENT))
            return total

        direct, across = each(kernel, (squares, mirrored))
        return direct + DETAIL_SYMMETRY * across

    def squares_to_nodes(others: np.ndarray) -> list[np.ndarray]:
        return [cdist(others, nodes * [side, 1, 1], "sqeuclidean").astype(np.float32) for side in (1, -1)]

    values, vectors = np.linalg.eigh(covariance(*squares_to_nodes(nodes)).astype(float))
    squares = squares_to_nodes(points[moving])
    heights = covariance(*squares) @ (vectors[:, -DETAIL_MODES:] / np.sqrt(values[-DETAIL_MODES:])).astype(np.float32)

    nearness = np.exp((squares[0] / np.float32(-2 * DIRECTION_BLUR_M**2)).clip(LEAST_EXPONENT))
    facing = vertex_normals(points, model.triangles) * (vertex_areas(points, model.triangles) * face)[:, None]
    directions = unit(nearness @ unit(nearness.T @ facing[moving].astype(np.float32)))
    return moving, (directions * share[moving, None]).astype(np.float32), heights


@lru_cache(maxsize=1)
def detail_space(model: MorphableModel) -> ShapeSpace:
    (moving, ways, heights), count = _detail_modes(model), len(model.identity)
    basis = np.zeros((*model.mean.shape, count + DETAIL_MODES), np.float32)
    basis[..., :count] = identity_space(model).basis.reshape(*model.mean.shape, count)
    basis[moving, :, count:] = ways[..., None] * heights[:, None]
    without_similarity(model, basis.reshape(model.mean.size, -1)[:, count:])
    return ShapeSpace(model, model.mean, basis.reshape(model.mean.size, -1), model.expressions)

"""How the head may change outside the face. Sizes are standard deviations, about as adults vary for a given face."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from ...geometry.mesh import smoothstep, spread_evenly, unit, vertex_normals
from ...model import calibration
from ...model.auricles import auricles
from ...model.derived import Arrays, kept_on_disk
from ...model.morphable import MorphableModel, Part

FROM_FACE_M, FROM_EAR_M = 0.028, (0.024, 0.002)  # distances over which skin blends into the skull's and an ear's motion
OVER_BROWS_M, BROW_HEIGHTS_M = 0.025, (0.0, 0.04)  # The blend is wider above the brows, where a ridge would show.
# Each Gaussian process has scales, as a length and a size in metres, a number of nodes, and a number of modes kept.
BROAD = ((0.07, 0.004), (0.024, 0.0016)), 200, 75
RIM = ((0.012, 0.0012),), 30, 10
NECK_SPREAD = 1.4  # the neck's standard deviation, relative to the skull's
SYMMETRY, EAR_SYMMETRY = 0.95, 0.9  # correlations between the two sides
EAR_SHIFT_M = np.array([0.003, 0.004, 0.004])  # outwards, up and forwards
EAR_SIZE, EAR_LENGTH, EAR_TILT_RAD, EAR_FLARE, EAR_LEAN = 0.08, 0.05, 0.1, 0.25, 0.07
NECK_PIVOT_M, NECK_EASE_M = -0.03, 0.02  # the height about which the neck leans, and how softly that sets in
POSTURE_RAD = 0.1  # forwards: the person's own, in every photo
# The last modes are the ears': first those that both share, then those in which they differ. Of the shared ones, eight
# move an ear as a whole, and the rest bend its rim.
EAR_COLUMNS, RIM_COLUMNS = np.split(np.arange(8 + 3 * RIM[2]) - 2 * (8 + 3 * RIM[2]), [8])


@dataclass(frozen=True)
class Modes:
    mean: np.ndarray  # (V, 3) the usual change
    shape: np.ndarray  # (3V, N) for coefficients drawn from N(0, 1)
    leans: np.ndarray  # (2, V, 3) of the neck, by the radian: to the person's left, and forwards
    freedom: np.ndarray  # (V,) 0 on the face


def _process(
    points: np.ndarray, among: np.ndarray, kind: tuple[tuple[tuple[float, float], ...], int, int], symmetry: float
) -> np.ndarray:
    """Return the (V, modes) leading modes of a Gaussian process, by Nyström's method."""
    scales, count, kept = kind
    nodes = among[spread_evenly(among, count)[0]]

    def covariance(others: np.ndarray) -> np.ndarray:
        sides = [cdist(others, nodes * [side, 1, 1], "sqeuclidean") for side in (1, -1)]
        direct, across = (sum(size**2 * np.exp(-0.5 * side / length**2) for length, size in scales) for side in sides)
        return np.asarray(direct + symmetry * across)

    values, vectors = np.linalg.eigh(covariance(nodes))
    return covariance(points) @ (vectors[:, -kept:] / np.sqrt(values[-kept:]))


def _ear_modes(points: np.ndarray, ear: np.ndarray) -> np.ndarray:
    """Return the (N, 3, modes) deformation modes of the left `ear`, evaluated at `points` around it."""
    root = np.array([ear[:, 0].min(), ear[:, 1].mean(), ear[:, 2].max()])
    x, y, z = (offsets := points - root).T
    zero, standing = 0 * x, smoothstep(0, np.ptp(ear[:, 0]) / 2, x - np.median(ear[:, 0] - root[0]) / 2)
    moves = [
        *(np.tile(shift, (len(x), 1)) for shift in np.diag(EAR_SHIFT_M)),
        EAR_SIZE * offsets,
        EAR_LENGTH * np.c_[zero, y, zero],
        EAR_TILT_RAD * np.c_[zero, -z, y],
        EAR_FLARE * np.c_[-z, zero, x] * standing[:, None],
        EAR_LEAN * np.c_[y, zero, zero] * standing[:, None],
    ]
    bumps = _process(points, ear, RIM, 0)
    return np.concatenate([np.stack(moves, -1), *(axis[:, None] * bumps[:, None] for axis in np.eye(3))], -1)


@lru_cache(maxsize=1)
def modes_of(model: MorphableModel) -> Modes:
    """Return the modes with the ears' prior that `tools/learn_ears.py` has learned."""
    modes, prior = generic_modes(model), calibration.read("ears")
    if not modes.shape.size:
        return modes
    ears = modes.shape[:, EAR_COLUMNS]
    modes.shape[:, EAR_COLUMNS] = ears @ prior["covariance_root"].astype(np.float32)
    modes.shape[:, RIM_COLUMNS] *= prior["rim_deviation"]
    return replace(modes, mean=(ears @ prior["mean"]).reshape(-1, 3).astype(np.float32))


def generic_modes(model: MorphableModel) -> Modes:
    rows, moves, leans, freedom = _modes(model)
    shape = np.zeros((model.mean.size, moves.shape[1]), np.float32)
    shape[rows] = moves
    return Modes(0 * model.mean, shape, leans, freedom)


@kept_on_disk
def _modes(model: MorphableModel) -> Arrays:
    """Return the indices and values of the non-zero rows of `Modes.shape`, then the leans and the freedom."""
    points, skin = model.mean.astype(float), model.parts == Part.SKIN
    from_face = cKDTree(points[model.regions["face"] > 0.5][::3]).query(points, distance_upper_bound=1)[0]
    easing = FROM_FACE_M + OVER_BROWS_M * smoothstep(*BROW_HEIGHTS_M, points[:, 1])
    freedom = smoothstep(0, 1, from_face / easing) * skin
    below = NECK_EASE_M * np.logaddexp(0, (NECK_PIVOT_M - points[:, 1]) / NECK_EASE_M - 1) * freedom
    leans = below[:, None] * np.eye(3)[[0, 2], None]
    moving, folded = np.flatnonzero(freedom), auricles(model) > 0.5
    if len(moving) < BROAD[1] or not folded.any():  # a model of the face alone
        return np.zeros(0, int), np.zeros((0, 0)), leans.astype(np.float32), 0 * freedom

    # Displacements point away from the head's axis, since the normals at the neck's cut end are useless.
    axis = np.c_[0 * points[:, 0], points[:, 1].clip(None, 0), 0 * points[:, 0]]
    outwards = unit(unit(points - axis) + 0.5 * vertex_normals(points, model.triangles) * ~folded[:, None])
    sizes = freedom * (1 + (NECK_SPREAD - 1) * smoothstep(-0.03, -0.08, points[:, 1]))
    broad = np.zeros((len(points), 3, BROAD[2]))
    heights = _process(points[moving], points[(freedom > 0.5) & ~folded], BROAD, SYMMETRY)
    broad[moving] = (outwards * sizes[:, None])[moving, :, None] * heights[:, None]
    shape = np.concatenate([broad, POSTURE_RAD * leans[1, ..., None]], -1)

    sides = []
    for side in (1, -1):
        flip, ear = np.array([side, 1, 1]), folded & (side * points[:, 0] > 0)
        near = smoothstep(*FROM_EAR_M, cKDTree(points[ear]).query(points, distance_upper_bound=FROM_EAR_M[0])[0]) * skin
        rows = np.flatnonzero(near)
        shape[rows] += near[rows, None, None] * (shape[ear].mean(0) - shape[rows])  # The ear moves rigidly.
        own = _ear_modes(points[rows] * flip, points[folded & (points[:, 0] > 0)])
        sides.append(np.zeros((len(points), *own.shape[1:]), np.float32))
        sides[-1][rows] = own * flip[:, None] * near[rows, None, None]
        freedom = np.maximum(freedom, near * (1 - model.regions["face"]))
    alike, unlike = np.sqrt([(1 + EAR_SYMMETRY) / 2, (1 - EAR_SYMMETRY) / 2])
    every = np.concatenate([shape, alike * (sides[0] + sides[1]), unlike * (sides[0] - sides[1])], -1, dtype=np.float32)
    every = every.reshape(points.size, -1)
    rows = np.flatnonzero(every.any(1))
    return rows, every[rows], leans.astype(np.float32), freedom.astype(np.float32)

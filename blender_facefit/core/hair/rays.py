"""The grid of rays that parameterises the hair. They fan out from the skull's centre, and below it run horizontally
from the neck's axis, so one radius per ray can describe a crop, an afro or a curtain of long hair."""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy import sparse
from scipy.linalg import solveh_banded
from scipy.ndimage import distance_transform_edt, gaussian_filter
from scipy.spatial import cKDTree

from ..geometry.raster import rasterise
from ..model.auricles import auricles
from ..model.morphable import MorphableModel, Part
from ..values.landmarks import BROW_TOPS, CHIN

COLUMNS, FAN_ROWS, LEVEL_ROWS = 96, 26, 36  # the columns start and end at the back; the rows start at the top
ROWS, STEP_M = FAN_ROWS + LEVEL_ROWS, 0.0057
SHAPE = (ROWS, COLUMNS)
TURNS = np.broadcast_to(2 * np.pi * (np.arange(COLUMNS) / COLUMNS - 0.5), SHAPE)  # 0 ahead, positive to the left
TILTS = np.broadcast_to(np.pi / 2 * (np.arange(ROWS)[:, None] / FAN_ROWS).clip(0.002, 1), SHAPE)  # from straight up
WAYS = np.dstack([np.sin(TILTS) * np.sin(TURNS), np.cos(TILTS), np.sin(TILTS) * np.cos(TURNS)])
ACROSS = -np.arange(COLUMNS) % COLUMNS  # the index of each column's mirror image
DRAPE = 0.22  # the inward slope of hair that hangs below the skull, in metres per metre of drop


def blurred(values: np.ndarray, cells: float | tuple[float, float]) -> np.ndarray:
    return gaussian_filter(values.astype(float), cells, mode=("nearest", "wrap"))


def filled(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    return values[tuple(distance_transform_edt(~known, return_distances=False, return_indices=True))]


def cast(
    rows: np.ndarray, turns: np.ndarray, triangles: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the values at each ray's outermost hit on the triangles, and a mask of the rays that hit. Each vertex has
    a row, an azimuth in `turns`, and (V, C) values, of which the first is its radius."""
    columns = ((turns / (2 * np.pi) + 0.5) * COLUMNS)[triangles]
    columns += COLUMNS * (columns.max(1, keepdims=True) - columns > COLUMNS / 2)
    corners = np.dstack([columns, rows[triangles]]) + 0.5
    both = np.tile(triangles, (2, 1))
    raster = rasterise(np.vstack([corners, corners - [COLUMNS, 0]]), (COLUMNS, ROWS), 1 / (values[both, 0] + 1e-3))
    return raster.image(raster.interpolate(values[both])), raster.image(np.ones(len(raster.pixels), bool))


class Rays:
    """Maps are (ROWS, COLUMNS). Radii are metres along the rays."""

    def __init__(self, model: MorphableModel, vertices: np.ndarray) -> None:
        marks, scalp = model.landmarks.at(vertices, model.triangles), vertices[model.regions["scalp"] > 0.5]
        self.brows, self.chin = marks[BROW_TOPS, 1].mean(), marks[CHIN, 1]
        self.centre = (scalp.min(0) + scalp.max(0)) / 2 * [1, 0, 1] + [0, self.brows - 0.01, 0]
        self.origins = self.centre - STEP_M * (np.arange(ROWS) - FAN_ROWS).clip(0)[:, None, None] * np.eye(3)[1]

        ear, skin = auricles(model)[model.triangles].max(1) > 0.5, (model.parts[model.triangles] == Part.SKIN).all(1)
        values = np.c_[np.linalg.norm(self._offsets(vertices), axis=1), model.regions["scalp"], model.regions["face"]]
        found, hit = self._cast(vertices, model.triangles[skin & ~ear], values)
        # The mouth's and the eyes' openings, the ears' roots and the space under the neck are closed over.
        hit &= found[..., 0] > 0.7 * filled(np.maximum(found[..., 0], np.roll(found[..., 0], 2, 0)), hit) - 0.02
        self.skull, self.scalp, self.face = np.moveaxis(filled(found, hit), -1, 0)
        self.skull = np.where(hit, self.skull, blurred(self.skull, 1.5))
        found, self.on_ear = self._cast(vertices, model.triangles[ear], values)
        self.ear_tops = np.maximum(found[..., 0], self.skull)
        outside = np.unique(model.triangles[skin & ~ear])
        self.nearest = outside[cKDTree(vertices[outside]).query(self.at(self.skull))[1]]  # indices of head vertices
        # `drape` is the radius of hair that lies on the skull and falls from there.
        falls = DRAPE * STEP_M * np.arange(LEVEL_ROWS)[:, None]
        hanging = np.maximum.accumulate(self.skull[FAN_ROWS:] + falls) - falls
        self.drape = np.maximum(blurred(np.vstack([self.skull[:FAN_ROWS], hanging]), 2), self.skull)

    def at(self, radii: np.ndarray) -> np.ndarray:
        """Return the (ROWS, COLUMNS, 3) points at these radii."""
        return self.origins + radii[..., None] * WAYS

    def _offsets(self, points: np.ndarray) -> np.ndarray:
        offsets = points - self.centre
        return np.maximum(offsets, [-np.inf, 0, -np.inf])

    def _cast(self, vertices: np.ndarray, triangles: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y, z = self._offsets(vertices).T
        rows = np.arctan2(np.hypot(x, z), y) * 2 / np.pi * FAN_ROWS + (self.centre[1] - vertices[:, 1]).clip(0) / STEP_M
        return cast(rows, np.arctan2(x, z), triangles, values)


@cache
def _roughness() -> tuple[sparse.csr_matrix, sparse.csr_matrix, np.ndarray]:
    """Return the quadratic forms of a map's slope and bending energy on a typical head, and the cells' areas."""
    cells, widths = np.arange(ROWS * COLUMNS).reshape(SHAPE), np.sin(TILTS).clip(0.03)
    ends = np.r_[cells.ravel(), cells[1:].ravel()], np.r_[np.roll(cells, 1, 1).ravel(), cells[:-1].ravel()]
    links = sparse.csr_matrix((np.r_[1 / widths.ravel(), widths[1:].ravel()], ends), (cells.size,) * 2)
    links += links.T
    slope = sparse.diags(np.asarray(links.sum(1)).ravel()) - links
    return slope, slope @ sparse.diags(1 / widths.ravel()) @ slope, widths.ravel()


AREAS_M2 = np.sin(TILTS) * STEP_M**2


def relaxed(goals: np.ndarray, weights: np.ndarray, slope_m: float, bend_m: float = 0) -> np.ndarray:
    """Smooth (ROWS, COLUMNS, ...) `goals` by weighted least squares, over about these lengths where the weight is 1."""
    slope, bending, areas = _roughness()
    pull = areas * weights.ravel()
    matrix = sparse.diags(pull + 1e-9) + (slope_m / STEP_M) ** 2 * slope
    matrix += (bend_m / STEP_M) ** 4 * bending if bend_m else 0
    # The cells are in rows, so the matrix is a band one row wide for the slope, and two for the bending.
    lower = sparse.tril(matrix, format="coo")
    band = np.zeros(((lower.row - lower.col).max() + 1, len(pull)), order="F")
    band[lower.row - lower.col, lower.col] = lower.data
    solved = solveh_banded(band, pull[:, None] * goals.reshape(len(pull), -1), True, lower=True, check_finite=False)
    return solved.reshape(goals.shape)

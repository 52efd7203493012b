"""The UV layout on a coarse grid of cells. All but the finest detail is computed on it, at any texture size."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

from ..geometry.mesh import triangulate
from ..geometry.raster import rasterise
from ..model.morphable import MorphableModel

GRID = 512
EXTRAPOLATED_CELLS = 1.5


@dataclass(frozen=True)
class Atlas:
    """Maps are (GRID, GRID, ...), top row first. A cell outside the UV islands extrapolates the nearest triangle, so
    every map is padded and can be upsampled with no step at a seam."""

    inside: np.ndarray  # bool
    parts: np.ndarray  # Part
    twins: np.ndarray  # (GRID, GRID, 2) the position of each cell's mirror image on the head, in cells
    _spread: sparse.csr_matrix  # (cells, V)
    _gather: sparse.csr_matrix  # (V, cells)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Interpolate per-vertex `values` into a map. The padding may overshoot their range a little."""
        return (self._spread @ values.astype(np.float32)).reshape(GRID, GRID, *values.shape[1:])

    def shares(self, values: np.ndarray) -> np.ndarray:
        """Interpolate per-vertex `values` into a map, clamped to [0, 1]."""
        return self.spread(values).clip(0, 1)

    def gather(self, cells: np.ndarray) -> np.ndarray:
        """Average the map around each vertex."""
        return self._gather @ cells.reshape(GRID * GRID, *cells.shape[2:])


def _in_cells(uvs: np.ndarray) -> np.ndarray:
    return (uvs * np.array([GRID, -GRID]) + np.array([0, GRID])).astype(np.float32)


def _twin_uvs(model: MorphableModel) -> np.ndarray:
    """(T, 3, 2) the UVs of each triangle's mirror image. Faces are matched, since a vertex on a seam has several."""
    faces = np.where(model.faces < 0, model.faces[:, :1], model.faces)
    corners, mirrored = model.mean[faces], model.mean[model.mirror[faces]]
    twin = cKDTree(corners.mean(1)).query(mirrored.mean(1))[1]
    nearest = ((mirrored[:, :, None] - corners[twin][:, None]) ** 2).sum(-1).argmin(-1)
    return model.uvs[twin[:, None], nearest].reshape(-1, 2)[triangulate(model.faces)]


@lru_cache(maxsize=1)
def atlas_of(model: MorphableModel) -> Atlas:
    corners = _in_cells(model.triangle_uvs)
    raster = rasterise(corners, (GRID, GRID))
    owners = raster.image(raster.triangles, -1)
    inside = owners >= 0
    distance, labels = cv2.distanceTransformWithLabels(
        (~inside).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    source = np.flatnonzero(inside)[labels.ravel() - 1]
    triangles, weights = owners.ravel()[source], raster.image(raster.weights).reshape(-1, 3)[source]

    rim = np.flatnonzero(~inside & (distance <= EXTRAPOLATED_CELLS))
    a, b = np.moveaxis((corners[triangles[rim]] - np.c_[rim % GRID, rim // GRID][:, None] - 0.5), -1, 0)
    areas = a[:, [1, 2, 0]] * b[:, [2, 0, 1]] - a[:, [2, 0, 1]] * b[:, [1, 2, 0]]
    beyond = areas / areas.sum(1, keepdims=True) - weights[rim]
    # Extrapolation is limited, because a sliver triangle says little about what lies a cell away.
    weights[rim] += beyond / np.abs(beyond).max(1, keepdims=True).clip(1)

    count, vertices = len(model.mean), model.triangles[triangles]
    starts = np.arange(0, weights.size + 1, 3)
    spread = sparse.csr_matrix((weights.ravel(), vertices.ravel(), starts), (GRID * GRID, count), copy=True)
    # A vertex whose triangles are too small to hold a cell's centre reads the cell that it lies in.
    home = np.zeros(count, int)
    home[model.triangles] = corners.astype(int).clip(0, GRID - 1) @ np.array([1, GRID])
    own = sparse.csr_matrix((np.full(count, 1e-3), home, np.arange(count + 1)), (count, GRID * GRID))
    gather = (sparse.diags(inside.ravel() * 1.0) @ abs(spread)).T + own
    gather = sparse.diags(1 / np.asarray(gather.sum(1)).ravel()) @ gather
    twins = np.einsum("nk,nkc->nc", weights, _in_cells(_twin_uvs(model))[triangles])
    parts = model.parts[model.triangles].max(1)[triangles].reshape(GRID, GRID)
    return Atlas(inside, parts, twins.reshape(GRID, GRID, 2), spread, gather.tocsr().astype(np.float32))

"""Photos unwrapped into the face's part of UV space. If shape and camera are right, a freckle lands on one texel."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ...geometry.mesh import area_normals, smoothstep, unit
from ...geometry.raster import rasterise
from ...imaging.picture import Picture, sample
from ...model.morphable import MorphableModel
from ...values.observation import Crop
from ..reach import reach_of
from ..terms.reprojection import Points
from ..visibility import VisibilityBuffer

CHART_TEXEL_M = 0.0012
CHART_MAX_SIDE = 320
GRAZING = (0.2, 0.4)  # cosines of the viewing angle between which skin fades in
OVERSAMPLING = 1.2  # the photo's pixels for each texel, so that sampling loses little of the grain
ON_PERSON = 0.3  # the least probability that a pixel is not background
LEAST_TRUST = 0.05  # a match with less is not worth its rows in the solver
RIDGE = 1e-3  # as a share of the stretch: keeps the step finite where the photo sees the skin edge on


@dataclass(frozen=True, eq=False)
class Chart:
    """A coarse grid over the face's UV island. Finer unwraps interpolate it."""

    size: tuple[int, int]
    texels: np.ndarray  # (N,) flat indices of the texels on the face
    points: Points  # (N,)

    @cached_property
    def _mix(self) -> sparse.csr_matrix:
        starts = 3 * np.arange(len(self.points) + 1)
        return sparse.csr_matrix((self.points.weights.ravel(), self.points.corners.ravel(), starts))

    @cached_property
    def rows(self) -> np.ndarray:
        """Return (h, w), each texel's index into `points`. Texels off the face take the nearest one's."""
        off = np.ones(self.size[::-1], np.uint8)
        off.flat[self.texels] = 0
        labels = cv2.distanceTransformWithLabels(off, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)[1]
        return labels - 1

    def at(self, values: np.ndarray) -> np.ndarray:
        """Interpolate (V, C) vertex values to the chart's (N, C) texels."""
        return self._mix @ values[: self._mix.shape[1]].astype(np.float32)

    def gather(self, image: np.ndarray, count: int) -> np.ndarray:
        """Sum the image's texels onto `count` vertices by their barycentric weights."""
        shares = self.points.weights * image.flat[self.texels][:, None]
        return np.bincount(self.points.corners.ravel(), shares.ravel(), count)

    def mask(self, values: np.ndarray) -> np.ndarray:
        image = np.zeros(self.size[::-1], np.float32)
        image.flat[self.texels] = values
        return image


def _main_island(uvs: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Return the subset of `triangles` that forms the largest UV island."""
    corners = np.unique(np.round(uvs[triangles].astype(float) * 1e5) @ [1, 1e6], return_inverse=True)[1].reshape(-1, 3)
    links = sparse.coo_matrix(
        (np.ones(corners.size), (corners.ravel(), np.repeat(corners[:, 0], 3))), (corners.size,) * 2
    )
    pieces = connected_components(links, directed=False)[1][corners[:, 0]]
    return triangles[pieces == np.bincount(pieces).argmax()]


@lru_cache(maxsize=2)
def face_chart(model: MorphableModel) -> Chart:
    face = _main_island(model.triangle_uvs, np.flatnonzero(reach_of(model).chart[model.triangles].all(1)))
    triangles, uvs = model.triangles[face], model.triangle_uvs[face].astype(float)
    areas = np.linalg.norm(area_normals(model.mean, triangles), axis=1)
    # Each axis is scaled so that a texel in the middle of the face is about square, and of the wanted size.
    sides, uv_sides = (corners[:, 1:] - corners[:, :1] for corners in (model.mean[triangles], uvs))
    stretch = np.linalg.norm(np.linalg.pinv(uv_sides) @ sides, axis=2)
    central = areas * (model.mean[triangles[:, 0], 2] > np.median(model.mean[triangles, 2]))
    scale = np.exp(np.average(np.log(stretch.clip(1e-9)), axis=0, weights=central)) / CHART_TEXEL_M
    low, high = uvs.min((0, 1)), uvs.max((0, 1))
    scale *= min(1, CHART_MAX_SIDE / ((high - low) * scale).max())
    width, height = (np.ceil((high - low) * scale / 4) * 4).astype(int).tolist()
    raster = rasterise((uvs - [low[0], high[1]]) * scale * [1, -1], (width, height))
    texels, first = np.unique(raster.pixels, return_index=True)
    return Chart((width, height), texels, Points(triangles[raster.triangles[first]], raster.weights[first]))


@dataclass(frozen=True)
class Flow:
    """Points in one unwrap and their displacements in another, in chart texels."""

    texels: np.ndarray  # (N, 2)
    shifts: np.ndarray  # (N, 2)
    covariances: np.ndarray  # (N, 2, 2)
    trust: np.ndarray  # (N,)


class Unwrap:
    """One photo in the chart, with `zoom` texels for each of the chart's."""

    def __init__(self, chart: Chart, visibility: VisibilityBuffer, crop: Crop, zoom: float) -> None:
        self.zoom = zoom
        size = (round(chart.size[0] * zoom), round(chart.size[1] * zoom))
        positions = chart.at(visibility.vertices)
        pixels = visibility.camera.project(positions).astype(np.float32)
        picture = Picture(crop, OVERSAMPLING * zoom / (CHART_TEXEL_M * visibility.pixels_per_metre))
        clear = smoothstep(*GRAZING, visibility.clear_view(positions, unit(chart.at(visibility.normals))))
        self._map = pixels.take(chart.rows, 0)
        usable = picture.usable(self._map) & (picture.person(self._map) > ON_PERSON)
        self.trust = cv2.resize(cv2.erode(chart.mask(clear) * usable, np.ones((2, 2))), size)
        self.pixels = picture.sample(picture.pixels, cv2.resize(self._map, size))

    def photo_pixels(self, texels: np.ndarray) -> np.ndarray:
        """Map (N, 2) chart coordinates to photo pixels."""
        return sample(self._map, texels).astype(float)

    def to_chart(self, texels: np.ndarray) -> np.ndarray:
        """Return the (N, 2, 2) Jacobian of chart coordinates by photo pixels."""
        steps = [self.photo_pixels(texels + step) - self.photo_pixels(texels - step) for step in np.eye(2)]
        forward = np.stack(steps, -1) / 2
        squares = forward.transpose(0, 2, 1) @ forward
        ridge = RIDGE * np.trace(squares, axis1=1, axis2=2)[:, None, None] + 1e-12
        return np.linalg.solve(squares + ridge * np.eye(2), forward.transpose(0, 2, 1))

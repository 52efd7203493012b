"""Finding places on a mesh: nearest points, smooth warps, and what the landmarker sees on a render of it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial import cKDTree

from ...geometry.camera import Camera
from ...geometry.mesh import unit, vertex_normals
from ...geometry.raster import render
from ...values.errors import FaceFitError
from ...values.job import LANDMARKERS
from ..morphable import Part, SurfacePoints
from .source import Source, fit_sphere

Warp = Callable[[np.ndarray], np.ndarray]
CANDIDATE_TRIANGLES = 12
PORTRAIT_SIDE = 640
PORTRAIT_SPAN_M = 0.32
PORTRAIT_DISTANCE_M = 1.5


def nearest_points(
    vertices: np.ndarray, triangles: np.ndarray, points: np.ndarray, among: np.ndarray | None = None
) -> SurfacePoints:
    """The surface point nearest to each of `points`, on the triangles that the mask `among` allows."""
    allowed = np.arange(len(triangles)) if among is None else np.flatnonzero(among)
    candidates = allowed[cKDTree(vertices[triangles[allowed]].mean(1)).query(points, CANDIDATE_TRIANGLES)[1]]
    corners = vertices[triangles[candidates]].astype(float) - points[:, None, None]
    following = np.roll(corners, -1, axis=2)
    sides = following - corners
    # Four candidates for each triangle: the foot on its plane, pulled inside, and the nearest point of each side.
    areas = (np.cross(following, np.roll(corners, -2, axis=2)) * np.cross(sides[:, :, :1], sides[:, :, 1:2])).sum(-1)
    inside = areas.clip(1e-30)
    along = (-(corners * sides).sum(-1) / (sides**2).sum(-1).clip(1e-30)).clip(0, 1)[..., None]
    on_sides = (1 - along) * np.eye(3) + along * np.roll(np.eye(3), 1, axis=1)
    weights = np.concatenate([(inside / inside.sum(-1, keepdims=True))[:, :, None], on_sides], 2)
    best, kind = np.divmod(((weights @ corners) ** 2).sum(-1).reshape(len(points), -1).argmin(1), 4)
    rows = np.arange(len(points))
    return SurfacePoints(candidates[rows, best].astype(np.int32), weights[rows, best, kind].astype(np.float32))


def smooth_warp(source: np.ndarray, target: np.ndarray, smoothing_m: float = 0.02) -> Warp:
    """A warp of space that takes the points `source` close to `target`."""
    return RBFInterpolator(source, target, kernel="linear", degree=1, smoothing=smoothing_m)


def portrait(source: Source, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """A plain frontal render with irises, which the landmarker takes for a face; and each pixel's 3D point."""
    triangles = source.triangles
    raster = render(source.mean, triangles, camera, (PORTRAIT_SIDE, PORTRAIT_SIDE))
    points = raster.interpolate(source.mean[triangles])
    normals = unit(raster.interpolate(vertex_normals(source.mean, triangles)[triangles]))
    parts = source.parts[triangles[raster.triangles, 0]]
    colours = np.where((parts == Part.SKIN)[:, None], [225.0, 175, 150], [90.0, 45, 45])
    for eye in {Part.EYE_LEFT, Part.EYE_RIGHT} & set(parts):
        centre, _ = fit_sphere(source.mean[source.parts == eye].astype(float))
        off_axis = np.linalg.norm((points - centre)[parts == eye, :2], axis=1, keepdims=True)
        colours[parts == eye] = np.where(off_axis < 0.0058, [55, 40, 30], [235, 230, 225])
    shading = 0.2 + 0.8 * (normals @ unit(np.array([0, 0.45, 1]))).clip(0)
    return raster.image((colours * shading[:, None]).astype(np.uint8), 128), raster.image(points, np.nan)


def seen_landmarks(source: Source) -> np.ndarray:
    """(478, 3) surface points under the landmarks of a render of the mean. It must be upright and in metres."""
    from ...nets.landmarker import find_landmarks

    nose = source.mean[source.mean[:, 2].argmax()]
    focal = PORTRAIT_SIDE * PORTRAIT_DISTANCE_M / PORTRAIT_SPAN_M
    camera = Camera(np.eye(3), -nose - [0, 0.01, PORTRAIT_DISTANCE_M], focal, np.full(2, PORTRAIT_SIDE / 2))
    pixels, points = portrait(source, camera)
    landmarks = find_landmarks(pixels, LANDMARKERS[0])
    if landmarks is None:
        raise FaceFitError("The model's mean shape does not look like an upright face.")
    rows, columns = np.nonzero(np.isfinite(points[..., 0]))
    nearest = cKDTree(np.c_[columns, rows] + 0.5).query(landmarks[:, :2])[1]
    return points[rows[nearest], columns[nearest]].astype(float)

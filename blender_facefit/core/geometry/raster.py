"""A z-buffer rasteriser in numpy."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .camera import Camera

NEAR_M = 0.01


@dataclass(frozen=True)
class Raster:
    """The covered pixels of an image, and what each one shows."""

    size: tuple[int, int]  # width, height
    pixels: np.ndarray  # (N,) flat indices, row by row
    triangles: np.ndarray  # (N,)
    weights: np.ndarray  # (N, 3) barycentric, perspective-correct
    depth: np.ndarray  # (N,)

    def interpolate(self, corners: np.ndarray) -> np.ndarray:
        """(N, C) from the values at each triangle's corners, (T, 3, C)."""
        return np.einsum("nk,nkc->nc", self.weights, corners.astype(np.float32)[self.triangles])

    def image(self, values: np.ndarray, background: float = 0) -> np.ndarray:
        """Lay per-pixel `values` (N, ...) out as an image."""
        width, height = self.size
        flat = np.full((height * width, *values.shape[1:]), background, values.dtype)
        flat[self.pixels] = values
        return flat.reshape(height, width, *values.shape[1:])


def _runs(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of these lengths laid end to end: each element's run, and its place in the run."""
    owner = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    return owner, np.arange(len(owner), dtype=np.int32) - (np.cumsum(counts) - counts).astype(np.int32)[owner]


def _across(operation: np.ufunc, rows: np.ndarray) -> np.ndarray:
    """Reduces (N, 3) to (N,), many times faster than numpy does along so short an axis."""
    return operation(operation(rows[:, 0], rows[:, 1]), rows[:, 2])


def rasterise(corners: np.ndarray, size: tuple[int, int], depths: np.ndarray | None = None) -> Raster:
    """Draw triangles given by their pixel `corners` (T, 3, 2). The least of `depths` (T, 3) wins; without depths
    the triangles should not overlap."""
    width, height = size
    x, y = corners[..., 0].astype(float), corners[..., 1].astype(float)
    # Barycentric weight k is a[k] * x + b[k] * y + c[k].
    a, b = y[:, [1, 2, 0]] - y[:, [2, 0, 1]], x[:, [2, 0, 1]] - x[:, [1, 2, 0]]
    c = x[:, [1, 2, 0]] * y[:, [2, 0, 1]] - x[:, [2, 0, 1]] * y[:, [1, 2, 0]]
    area = _across(np.add, c)
    drawn = np.abs(area) > 1e-9
    a, b, c = (term / np.where(drawn, area, 1)[:, None] for term in (a, b, c))

    top = np.ceil(_across(np.minimum, y) - 0.5).clip(0, height).astype(np.int32)
    bottom = np.floor(_across(np.maximum, y) + 0.5).clip(0, height).astype(np.int32)
    triangle, row = _runs((bottom - top).clip(0) * drawn)
    row += top[triangle]
    slope, offset = a[triangle], b[triangle] * (row[:, None] + 0.5) + c[triangle]
    crossing = -(offset + 1e-9) / np.where(slope == 0, 1, slope)
    left = np.ceil(_across(np.maximum, np.where(slope > 0, crossing, -np.inf)) - 0.5).clip(0, width).astype(np.int32)
    right = np.floor(_across(np.minimum, np.where(slope < 0, crossing, np.inf)) + 0.5).clip(0, width).astype(np.int32)

    span, step = _runs((right - left).clip(0))
    first = (offset + slope * (left[:, None] + 0.5)).astype(np.float32)
    weights = first[span] + slope.astype(np.float32)[span] * step[:, None].astype(np.float32)
    pixels, triangle = (row * width + left)[span] + step, triangle[span]
    if depths is None:
        return Raster(size, pixels, triangle, weights, np.ones(len(pixels), np.float32))
    weights /= depths.astype(np.float32)[triangle]
    nearness = weights @ np.ones(3, np.float32)
    nearest = np.zeros(width * height, np.float32)
    np.maximum.at(nearest, pixels, nearness)
    front = np.flatnonzero(nearness == nearest[pixels])
    return Raster(size, pixels[front], triangle[front], weights[front] / nearness[front, None], 1 / nearness[front])


def render(vertices: np.ndarray, triangles: np.ndarray, camera: Camera, size: tuple[int, int]) -> Raster:
    """What the camera sees of a mesh's front faces."""
    depths = camera.depth(vertices)[triangles]
    corners = camera.project(vertices)[triangles]
    u, v = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    facing = np.flatnonzero((u[:, 0] * v[:, 1] < u[:, 1] * v[:, 0]) & (_across(np.minimum, depths) > NEAR_M))
    raster = rasterise(corners[facing], size, depths[facing])
    return Raster(size, raster.pixels, facing[raster.triangles], raster.weights, raster.depth)

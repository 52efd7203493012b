"""A z-buffer rasteriser in numpy."""

from __future__ import annotations

from dataclasses import dataclass, replace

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
        return np.einsum("nk,nkc->nc", self.weights, corners.astype(np.float32).take(self.triangles, 0))

    def image(self, values: np.ndarray, background: float = 0) -> np.ndarray:
        """Lay per-pixel `values` (N, ...) out as an image."""
        width, height = self.size
        flat = np.full((height * width, *values.shape[1:]), background, values.dtype)
        flat[self.pixels] = values
        return flat.reshape(height, width, *values.shape[1:])


def _runs(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of these lengths laid end to end: each element's run, and its place in the run."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]


def _centres(low: np.ndarray, high: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The first pixel whose centre lies between two coordinates, and how many do."""
    first = np.ceil(low - 0.5).clip(0, size).astype(int)
    return first, np.maximum(np.floor(high + 0.5).clip(0, size).astype(int) - first, 0)


def _draw(x: np.ndarray, y: np.ndarray, depths: np.ndarray | None, size: tuple[int, int]) -> Raster:
    """The arrays are (3, T): numpy is many times faster with the long axis last."""
    width, height = size
    top, rows = _centres(y.min(0), y.max(0), height)
    drawn = np.flatnonzero(rows * _centres(x.min(0), x.max(0), width)[1])
    x, y, after, before = x.take(drawn, 1), y.take(drawn, 1), [1, 2, 0], [2, 0, 1]
    # Barycentric weight k is a[k] * x + b[k] * y + c[k].
    a, b, c = y[after] - y[before], x[before] - x[after], x[after] * y[before] - x[before] * y[after]
    area = c.sum(0)
    has_area = np.abs(area) > 1e-9
    a, b, c = (term / np.where(has_area, area, 1) for term in (a, b, c))

    owner, row = _runs(rows[drawn] * has_area)
    triangle = drawn[owner]
    row += top[triangle]
    slope, offset = a.take(owner, 1), b.take(owner, 1) * (row + 0.5) + c.take(owner, 1)
    crossing = -(offset + 1e-9) / (slope + (slope == 0))
    # An edge bounds a row on one side only, so for the other side it is pushed out of the image.
    crossing = crossing.clip(-1, width + 1)
    left, lengths = _centres(
        (crossing - (slope <= 0) * (width + 2)).max(0), (crossing + (slope >= 0) * (width + 2)).min(0), width
    )

    span, step = _runs(lengths)
    first, slope = (offset + slope * (left + 0.5)).astype(np.float32), slope.astype(np.float32)
    pixels, along, nearness = (row * width + left)[span] + step, step.astype(np.float32), np.ones(len(span), np.float32)
    if depths is not None:
        corners = depths.astype(np.float32).take(triangle, 1)
        first, slope, nearest = first / corners, slope / corners, np.zeros(width * height, np.float32)
        nearness = first.sum(0)[span] + slope.sum(0)[span] * along
        np.maximum.at(nearest, pixels, nearness)
        front = np.flatnonzero(nearness == nearest[pixels])
        pixels, span, along, nearness = pixels[front], span[front], along[front], nearness[front]
    weights = np.stack([(start[span] + rate[span] * along) / nearness for start, rate in zip(first, slope)], 1)
    return Raster(size, pixels, triangle[span], weights, 1 / nearness)


def rasterise(corners: np.ndarray, size: tuple[int, int], depths: np.ndarray | None = None) -> Raster:
    """Draw triangles given by their pixel `corners` (T, 3, 2). The least of `depths` (T, 3) wins; without depths
    the triangles should not overlap."""
    x, y = np.ascontiguousarray(corners.T, float)
    return _draw(x, y, None if depths is None else depths.T, size)


def render(vertices: np.ndarray, triangles: np.ndarray, camera: Camera, size: tuple[int, int]) -> Raster:
    """What the camera sees of a mesh's front faces."""
    corners = np.ascontiguousarray(triangles.T, int)
    x, y, depths = (values.take(corners) for values in (*camera.project(vertices).T, camera.depth(vertices)))
    turns_left = (x[1] - x[0]) * (y[2] - y[0]) < (y[1] - y[0]) * (x[2] - x[0])
    facing = np.flatnonzero(turns_left & (depths.min(0) > NEAR_M))
    raster = _draw(x.take(facing, 1), y.take(facing, 1), depths.take(facing, 1), size)
    return replace(raster, triangles=facing[raster.triangles])

"""What one camera sees of the head: which points are visible, and where the occluding contours run."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..geometry.camera import FACE_CENTRE, pixels_per_metre
from ..geometry.mesh import unit
from ..geometry.raster import render
from ..solve.state import State
from .terms.reprojection import Points

DEPTH_PIXEL_M = 0.0015
DEPTH_SIDE = 240
HIDDEN_BEHIND_M = 0.005
CONTOUR_SPACING_M = 0.0015
BEYOND_PIXELS, WITHIN_PIXELS = 1.2, 0.8  # of the depth map: where it is read on each side of a contour
LEAST_GAP_M = 0.004  # behind a contour: with less, it is a crease and shows no edge
COVERED_M = 0.02  # a contour is hidden if what lies just within it is this much nearer


@dataclass(frozen=True)
class Contour:
    points: Points
    pixels: np.ndarray  # (N, 2)
    outwards: np.ndarray  # (N, 2) unit, in the image
    against_background: np.ndarray  # (N,) False where more of the head lies behind

    def __getitem__(self, rows: np.ndarray) -> Contour:
        return Contour(self.points[rows], self.pixels[rows], self.outwards[rows], self.against_background[rows])


class VisibilityBuffer:
    def __init__(self, state: State, view: int) -> None:
        self.space, self.camera = state.space, state.poses[view].camera
        self.vertices, self.normals = state.meshes[view], state.normals[view]
        self.pixels_per_metre = pixels_per_metre(self.camera)
        scale = 1 / (DEPTH_PIXEL_M * self.pixels_per_metre)
        self._small = self.camera.cropped(self.camera.project(FACE_CENTRE) - DEPTH_SIDE / 2 / scale, scale)
        raster = render(self.vertices, self.space.triangles, self._small, (DEPTH_SIDE, DEPTH_SIDE))
        self._depths = raster.image(raster.depth, np.inf)

    def _depth_at(self, small_pixels: np.ndarray) -> np.ndarray:
        columns, rows = small_pixels.clip(0, DEPTH_SIDE - 1).astype(int).T
        return self._depths[rows, columns]

    def unoccluded(self, positions: np.ndarray) -> np.ndarray:
        return self.camera.depth(positions) < self._depth_at(self._small.project(positions)) + HIDDEN_BEHIND_M

    def facing(self, positions: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """The cosine between each normal and the way to the camera."""
        return np.einsum("nc,nc->n", unit(normals), unit(self.camera.position - positions))

    def clear_view(self, positions: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """That cosine, and 0 for what is hidden."""
        return self.facing(positions, normals).clip(0) * self.unoccluded(positions)

    @cached_property
    def contour(self) -> Contour:
        """Evenly spaced points where the visible surface turns away from the camera, in front of a gap."""
        facing = self.facing(self.vertices, self.normals)
        edges = self.space.edges[np.not_equal(*(facing[self.space.edges] > 0).T)]
        along = facing[edges[:, 0]] / (facing[edges[:, 0]] - facing[edges[:, 1]])
        points = Points(edges[:, [0, 1, 1]], np.c_[1 - along, along, 0 * along])
        positions = points.at(self.vertices)
        small, depth = self._small.project(positions), self.camera.depth(positions)
        outwards = unit(self._small.project(positions + 1e-3 * points.at(self.normals)) - small)
        beyond = self._depth_at(small + BEYOND_PIXELS * outwards)
        within = self._depth_at(small - WITHIN_PIXELS * outwards)
        shown = np.flatnonzero((beyond > depth + LEAST_GAP_M) & (within > depth - COVERED_M))
        # Of the contours in one cell, the outermost is the one that a photo shows.
        shown = shown[np.argsort(-(small[shown] * outwards[shown].round()).sum(1), kind="stable")]
        cells = (small[shown] * DEPTH_PIXEL_M // CONTOUR_SPACING_M) @ [1, 4 * DEPTH_SIDE]
        kept = shown[np.unique(cells, return_index=True)[1]]
        return Contour(points, self.camera.project(positions), outwards, np.isinf(beyond))[kept]

"""What one camera sees of the head: which points are visible, and where the occluding contours run."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import cKDTree

from ..geometry.camera import FACE_CENTRE, pixels_per_metre
from ..geometry.mesh import unit, vertex_normals
from ..geometry.raster import render
from ..solve.state import State
from .terms.reprojection import Points

DEPTH_PIXEL_M = 0.0015
DEPTH_SIDE = 240
HIDDEN_BEHIND_M = 0.005
CONTOUR_SPACING_M = 0.0015
BEYOND_PIXELS, WITHIN_PIXELS = 1.2, 0.8  # depth buffer offsets at which each side of a contour is sampled
LEAST_WEIGHT = 0.05  # Contour points with less weight are not searched.
OUTERMOST_M = 0.0003  # A contour point that lies this far within another has 1/e of its weight.
LEAST_GAP_M = 0.004  # A contour with a smaller depth gap behind it is a crease and shows no edge.
COVERED_M = 0.02  # a contour is hidden if what lies just within it is this much nearer


@dataclass(frozen=True)
class Contour:
    points: Points
    pixels: np.ndarray  # (N, 2)
    outwards: np.ndarray  # (N, 2) unit, in the image
    against_background: np.ndarray  # (N,) from 0, where more of the head lies behind, to 1
    weights: np.ndarray  # (N,) each point's share of the contour's length, in units of CONTOUR_SPACING_M

    def __getitem__(self, rows: np.ndarray) -> Contour:
        return Contour(*(values[rows] for values in vars(self).values()))

    def weighted(self, factors: np.ndarray) -> Contour:
        return replace(self, weights=self.weights * factors)[self.weights * factors > LEAST_WEIGHT]


class VisibilityBuffer:
    """One view's depth buffer and contours, which all the terms of a round share."""

    def __init__(self, state: State, view: int) -> None:
        self.space, self.camera = state.space, state.cameras[view]
        self.vertices = state.meshes[view]
        self.normals = vertex_normals(self.vertices, self.space.triangles)
        self.pixels_per_metre = pixels_per_metre(self.camera)
        scale = 1 / (DEPTH_PIXEL_M * self.pixels_per_metre)
        self._small = self.camera.cropped(self.camera.project(FACE_CENTRE) - DEPTH_SIDE / 2 / scale, scale)
        raster = render(self.vertices, self.space.triangles, self._small, (DEPTH_SIDE, DEPTH_SIDE))
        self._depths = raster.image(raster.depth, np.inf)
        self.contour = self._contour()

    def moved(self, state: State, view: int) -> VisibilityBuffer:
        """Update the positions for a nearly identical state, reusing the depth buffer and the contour's points."""
        moved = copy(self)
        moved.camera, moved.vertices = state.cameras[view], state.meshes[view]
        moved.contour = replace(self.contour, pixels=moved.camera.project(self.contour.points.at(moved.vertices)))
        return moved

    def _share_beyond(self, small_pixels: np.ndarray, depths: np.ndarray | float) -> np.ndarray:
        """Return the fraction of the depth buffer behind `depths` at these pixels, by percentage-closer filtering."""
        corner, (right, down) = np.divmod((small_pixels - 0.5).clip(0, DEPTH_SIDE - 1.001).T, 1)
        first = (corner[1] * DEPTH_SIDE + corner[0]).astype(int)
        a, b, c, d = (self._depths.take(first + offset) > depths for offset in (0, 1, DEPTH_SIDE, DEPTH_SIDE + 1))
        return (1 - down) * ((1 - right) * a + right * b) + down * ((1 - right) * c + right * d)

    def unoccluded(self, positions: np.ndarray) -> np.ndarray:
        """Return each point's visibility, from 0 (occluded) to 1."""
        return self._share_beyond(self._small.project(positions), self._small.depth(positions) - HIDDEN_BEHIND_M)

    def facing(self, positions: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """The cosine between each normal and the way to the camera."""
        return np.einsum("nc,nc->n", unit(normals), unit(self.camera.position - positions))

    def clear_view(self, positions: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Return the cosine of each point's viewing angle, or 0 where the point is occluded or faces away."""
        return self.facing(positions, normals).clip(0) * self.unoccluded(positions)

    def _contour(self) -> Contour:
        """Points where the visible surface turns away from the camera, in front of a gap."""
        facing = self.facing(self.vertices, self.normals)
        edges = self.space.edges[np.not_equal(*(facing > 0).take(self.space.edges).T)]
        along = facing[edges[:, 0]] / (facing[edges[:, 0]] - facing[edges[:, 1]])
        points = Points(edges[:, [0, 1, 1]], np.c_[1 - along, along, 0 * along])
        positions = points.at(self.vertices)
        small, depth = self._small.project(positions), self.camera.depth(positions)
        outwards = unit(self._small.project(positions + 1e-3 * points.at(self.normals)) - small)
        beyond, within = small + BEYOND_PIXELS * outwards, small - WITHIN_PIXELS * outwards
        shown = self._share_beyond(beyond, depth + LEAST_GAP_M) * self._share_beyond(within, depth - COVERED_M)
        contour = Contour(points, self.camera.project(positions), outwards, self._share_beyond(beyond, 1e3), shown)
        return _evened(contour.weighted(np.ones(len(shown))), self.pixels_per_metre)


def _evened(contour: Contour, pixels_per_metre: float) -> Contour:
    """Share one weight among contour points that lie close in the image. The outermost takes most of it, since a photo
    shows that one. Unlike picking a single point, this varies smoothly with the head."""
    places = contour.pixels / pixels_per_metre
    pairs = cKDTree(places).query_pairs(CONTOUR_SPACING_M, output_type="ndarray")
    own, other = np.r_[pairs, pairs[:, ::-1]].T
    apart, outwards = places[other] - places[own], contour.outwards[own]
    nearness = (1 - np.hypot(*apart.T) / CONTOUR_SPACING_M) * (outwards * contour.outwards[other]).sum(1).clip(0)
    crowding = contour.weights[other] * nearness * np.exp((apart * outwards).sum(1) / OUTERMOST_M)
    return contour.weighted(1 / np.maximum(contour.weights + np.bincount(own, crowding, len(places)), 1))

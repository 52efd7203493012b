"""Finds the ears in a photo. No landmark lies on them, so the head's own can be a finger's breadth off.

A drawing of the head's ear is matched to the photo's edges, hollows and segmentation, over place, width and length.
"""

from __future__ import annotations

from functools import lru_cache

import cv2
import numpy as np

from ...geometry.camera import Camera, face_axes
from ...geometry.mesh import smoothstep, spread_evenly, unit, vertex_normals
from ...geometry.raster import render
from ...imaging.lighting import LUMINANCE
from ...imaging.picture import LOGARITHM, Picture
from ...imaging.shadows import light_transfer
from ...model.auricles import auricles
from ...model.derived import kept_on_disk
from ...model.morphable import MorphableModel
from ...values.observation import Crop, Label
from ..terms.reprojection import Observation2D, Points
from ..terms.silhouette import Outline
from ..visibility import VisibilityBuffer

PIXEL_M = 0.0012
HALF_M = 0.046  # half the side of the rendered template
TYPICAL_SHIFT_M, STRETCH_COSTS = 0.04, np.array([0.4, 2])  # the priors, in units of the score
EDGE_ON_M2 = (6e-4, 1e-3)  # An ear that shows less than this is too easily confused with the cheek's outline
MATCH_SCORE = (0.7, 0.95)  # hair scores about 0.5, and a plain ear 1.2
LABEL_WEIGHT = 1.6  # the segmentation's weight, relative to the edges and the hollows
PHOTO_FLOOR, DRAWING_FLOOR, HOLLOW, HOLLOW_BLUR = 0.025, 0.04, 0.15, 7  # in log colour; the last in pixels
EDGES, INSIDE, AROUND, HOLLOWS = 2, 0.5, 0.35, 0.6  # their weights in the score
POINTS, NOISE_M = 16, 0.001
TEMPERATURE = 0.02  # A match whose score is lower by this much has 1/e of the weight.
AMBIGUOUS_M = 0.003  # An ear counts half if its matches have this standard deviation.


@lru_cache(maxsize=1)
@kept_on_disk
def _openness(model: MorphableModel) -> np.ndarray:
    """Return the (V,) ambient light that reaches each vertex near an ear, and 1 elsewhere."""
    near = model.regions["ears"] > 0
    cloud = model.mean[model.triangles[near[model.triangles].any(1)]].mean(1)
    openness = np.ones(len(near), np.float32)
    openness[near] = light_transfer(model.mean[near], vertex_normals(model.mean, model.triangles)[near], cloud).sum(1)
    return openness


def _directions(image: np.ndarray, floor: float) -> np.ndarray:
    """Return (h, w, 2) edge orientations as doubled angles, which ignores each edge's polarity."""
    image = cv2.GaussianBlur(image, (0, 0), 0.8)
    x, y = (np.atleast_3d(cv2.Sobel(image, -1, *order, scale=1 / 8)) for order in ((1, 0), (0, 1)))
    strength = (x * x + y * y).mean(-1, keepdims=True) + floor**2
    edges = np.dstack([(x * x - y * y).mean(-1), (2 * x * y).mean(-1)]) / strength
    return cv2.GaussianBlur(edges, (0, 0), 0.9)


def _template(drawing: np.ndarray) -> np.ndarray:
    """Build the matching template from a render of the ear with two channels: its mask and its ambient occlusion."""
    mask, open_ = cv2.split(drawing)
    edges = _directions(open_, DRAWING_FLOOR) * cv2.dilate(mask, np.ones((3, 3)))[..., None]
    ring = cv2.dilate(mask, np.ones((9, 9))) - mask
    hollows = mask * (open_ - (mask * open_).sum() / mask.sum())
    return np.dstack(
        [
            EDGES * edges / np.linalg.norm(edges, axis=-1).sum(),
            INSIDE * mask / mask.sum() - AROUND * ring / ring.sum(),
            HOLLOWS * hollows / np.abs(hollows).sum(),
        ]
    ).astype(np.float32)


def _match(
    evidence: np.ndarray, drawing: np.ndarray, axes: np.ndarray, step: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the match's trust, its 2x2 stretch about the template's centre, and its shift. The last two are softmax
    means over all that were tried. Sizes and then widths are tried, up to two steps of `step` each way."""
    middle, reach = np.full(2, len(drawing) // 2), (len(evidence) - len(drawing)) // 2
    offsets = np.arange(-reach, reach + 1)
    prior = -0.5 * (offsets**2 + offsets[:, None] ** 2) * (PIXEL_M / TYPICAL_SHIFT_M) ** 2

    def stretch(logs: np.ndarray) -> np.ndarray:
        return axes.T @ np.diag(np.exp(logs)) @ axes

    def scores_for(logs: np.ndarray) -> np.ndarray:
        warp = np.c_[stretch(logs), middle - stretch(logs) @ middle]
        template = _template(cv2.warpAffine(drawing, warp, drawing.shape[:2]))
        return cv2.matchTemplate(evidence, template, cv2.TM_CCORR) + prior - logs**2 @ STRETCH_COSTS

    logs = np.zeros(2)
    for way in step * np.array([[1, 1], [2, 0]]):
        tried = logs + np.arange(-2, 3)[:, None] * way
        scores = np.array(list(map(scores_for, tried)))
        shares = np.exp((scores - scores.max()) / TEMPERATURE)
        shares /= shares.sum()
        logs = shares.sum((1, 2)) @ tried
    along = np.array([shares.sum((0, 1)), shares.sum((0, 2))])
    shift = along @ offsets
    variance = (along @ offsets**2 - shift**2).sum() * PIXEL_M**2
    return float(smoothstep(*MATCH_SCORE, scores.max()) / (1 + variance / AMBIGUOUS_M**2)), stretch(logs), shift


class Ears:
    def __init__(self, crop: Crop, visibility: VisibilityBuffer) -> None:
        self._picture = Picture(crop, 1 / (PIXEL_M * visibility.pixels_per_metre))
        self._maps = np.dstack([LOGARITHM[self._picture.pixels], self._picture.share(Label.EARS)])

    def _evidence(self, camera: Camera, small: Camera, side: int) -> np.ndarray:
        grid = np.dstack(np.meshgrid(*[np.arange(side) + 0.5] * 2))
        maps = self._picture.sample(
            self._maps, (grid - small.principal) * camera.focal / small.focal + camera.principal
        )
        light = maps[..., :3] @ LUMINANCE
        light = np.tanh((light - cv2.GaussianBlur(light, (0, 0), HOLLOW_BLUR)) / HOLLOW)
        return np.dstack([_directions(maps[..., :3], PHOTO_FLOOR), LABEL_WEIGHT * maps[..., 3], light]).astype("f4")

    def find(self, view: int, visibility: VisibilityBuffer, side: int, reach_m: float, step: float) -> Outline | None:
        """Locate an ear's points in the photo. `side` is 1 for the person's left, and -1 for their right."""
        model, camera, triangles = visibility.space.model, visibility.camera, visibility.space.triangles
        ear = auricles(model) * (side * model.mean[:, 0] > 0)
        centre, scale = visibility.vertices[ear > 0.5].mean(0), 1 / (PIXEL_M * visibility.pixels_per_metre)
        half, reach = round(HALF_M / PIXEL_M), round(reach_m / PIXEL_M)
        middle = camera.project(centre)
        small, large = (camera.cropped(middle - (size + 0.5) / scale, scale) for size in (half, half + reach))
        raster = render(visibility.vertices, triangles, small, (2 * half + 1,) * 2)
        drawing = raster.image(raster.interpolate(np.c_[ear, ear * (0.3 + _openness(model))][triangles]))
        if not (shown := smoothstep(*EDGE_ON_M2, drawing[..., 0].sum() * PIXEL_M**2)):
            return None
        evidence = self._evidence(camera, large, 2 * (half + reach) + 1)
        trust, stretch, shift = _match(evidence, drawing, unit(face_axes(camera)), step)
        if not trust:
            return None
        rows = np.flatnonzero(ear > 0.5)[spread_evenly(model.mean[ear > 0.5], POINTS)[0]]
        pixels = middle + (camera.project(visibility.vertices[rows]) - middle) @ stretch.T + shift / scale
        points = Points(np.tile(rows[:, None], 3), np.tile([1.0, 0, 0], (POINTS, 1)))
        # A point's two axes are rows of their own, so that the robust loss can weigh each.
        directions = np.tile(np.eye(2), (POINTS, 1))[:, None] / (NOISE_M * visibility.pixels_per_metre)
        twice = np.repeat(np.arange(POINTS), 2)
        return Outline(
            Observation2D(view, points[twice], pixels[twice], directions), np.full(2 * POINTS, shown * trust)
        )

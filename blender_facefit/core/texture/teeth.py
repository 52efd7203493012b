"""Paints the enamel, with the single teeth and the gums on a model's plain bands, and shades the mouth's inside."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..geometry.camera import Camera, view_direction
from ..geometry.mesh import smoothstep
from ..imaging.lighting import LUMINANCE
from ..imaging.picture import sample
from ..model.morphable import MorphableModel, Part
from ..model.teeth import jaws
from ..values.landmarks import INNER_LIPS
from ..values.observation import Label
from .layer import Layer
from .shot import PIXEL_M

ENAMEL, GUM, GAP = np.array([0.93, 0.89, 0.83]), np.array([0.88, 0.56, 0.55]), np.array([0.3, 0.2, 0.16])
LAST_TOOTH = 6.5  # the middle of the last molar, which has no gap behind it
GAP_DEPTH, BACK_SHADE, BACK_M = 0.3, 0.4, (0.022, 0.05)  # darkening between teeth, and towards the throat
# The light that is left in the mouth's corners and in the throat, as factors on sRGB. It falls over these shares of
# the way to a corner, and over these depths behind the lips.
CORNER_LIGHT, CORNERS, THROAT_LIGHT, THROAT_M = 0.72, (0.5, 0.9), 0.25, (0.008, 0.06)
INNER_LIP_M = (0.003, 0.0005)  # distances from the line between the lips, over which skin comes to lie inside
LIT_QUANTILE, DIMMEST_TEETH, LEAST_TEETH_M2 = 0.75, 0.5, 6e-5  # A darker or smaller opening shows no teeth.
# A renderer adds the lips' shadow and the red that they bounce, so part of each is taken out of the measured colour.
OWN_TINT, UNSHADED, BRIGHTNESS = 0.9, 1.2, (0.85, 0.97)
FRONTAL, TOOTH_PIXEL_M, BROAD_M = 0.8, 0.00025, 0.003  # the least cosine of a view; the blur that leaves only the light
FROM_LIPS_M, RATIOS = (0.0002, 0.0012), (0.6, 1.05)
REDDER, DARK = (1.2, 1.08), 0.1  # What is this much redder than the teeth is lip or gum. DARK keeps down the noise.


def tooth_places(model: MorphableModel, vertices: np.ndarray) -> np.ndarray:
    """Return (V, 3) tooth coordinates: the signed count of teeth from the midline, the height from the biting edge in
    crowns, and the depth behind the front teeth in metres. Modelled teeth get the middle of a crown throughout."""
    places, teeth = np.tile([0.5, 0.4, 0], (len(vertices), 1)), np.flatnonzero(model.parts == Part.TEETH)
    if not len(teeth):
        return places
    places[teeth, 2] = vertices[teeth, 2].max() - vertices[teeth, 2]
    if model.dentition:
        places[teeth, :2] = model.dentition.band_places
    return places


def mouth_occlusion(model: MorphableModel, vertices: np.ndarray) -> np.ndarray:
    """Return the (V,) ambient occlusion inside the mouth, which game engines do not compute: the share of the light
    that reaches the lips' inner sides, the lining and the tongue in an open mouth."""
    marks = model.landmarks.at(vertices, model.triangles)
    line = marks[INNER_LIPS[:11]]
    x, y, z = vertices.T
    behind = np.interp(x, line[:, 0], line[:, 2]) - z
    to_corner = np.abs(x - line[:, 0].mean()) / (np.ptp(line[:, 0]) / 2)
    inside = np.isin(model.parts, [Part.MOUTH, Part.TONGUE])
    lips = smoothstep(
        *INNER_LIP_M, np.hypot(y - np.interp(x, line[:, 0], line[:, 1]), (to_corner - 1).clip(0) * np.ptp(line[:, 0]))
    )
    lips *= (model.parts == Part.SKIN) * (behind < THROAT_M[1]) * smoothstep(-INNER_LIP_M[0], 0, behind)
    corners = 1 - (1 - CORNER_LIGHT) * np.maximum(inside, lips) * smoothstep(*CORNERS, to_corner)
    return corners * (1 - (1 - THROAT_LIGHT) * inside * smoothstep(*THROAT_M, behind))


def measure_enamel(layers: Sequence[tuple[Layer, np.ndarray]]) -> np.ndarray:
    """Return the (3,) enamel colour, from the well-lit teeth in the photos."""
    seen = np.concatenate(
        [ENAMEL[None], *(layer.shot.image[layer.shot.shows(Label.TEETH)] * gain for layer, gain in layers)]
    )
    light = seen @ LUMINANCE
    lit = seen[light >= np.quantile(light, LIT_QUANTILE)].mean(0)
    if len(seen) * PIXEL_M**2 < LEAST_TEETH_M2 or lit @ LUMINANCE < DIMMEST_TEETH:
        return ENAMEL
    brightness = np.clip(UNSHADED * lit @ LUMINANCE, *BRIGHTNESS)
    tint = (1 - OWN_TINT) * ENAMEL / (ENAMEL @ LUMINANCE) + OWN_TINT * lit / (lit @ LUMINANCE)
    return (brightness * tint).clip(0, 1)


@dataclass(frozen=True)
class FrontTeeth:
    """The look of the upper front teeth in one photo, such as their edges, gaps and stains."""

    camera: Camera
    ratios: np.ndarray  # (h, w) of each pixel's brightness to that of the teeth around it; 1 outside the lips

    def at(self, points: np.ndarray) -> np.ndarray:
        return sample(self.ratios, self.camera.project(points))


def find_front_teeth(layers: Sequence[tuple[Layer, np.ndarray]]) -> FrontTeeth | None:
    """Return the teeth of the frontal photo that shows the most of them, if one shows enough."""
    shots = [layer.shot for layer, _ in layers if view_direction(layer.shot.camera)[2] > FRONTAL]
    openings = [(shot, shot.landmarks[INNER_LIPS]) for shot in shots if shot.landmarks is not None]
    areas = [cv2.contourArea(lips.astype(np.float32)) * PIXEL_M**2 for _, lips in openings]
    if max(areas, default=0) < 2 * LEAST_TEETH_M2:
        return None
    shot, lips = openings[np.argmax(areas)]
    low, zoom = lips.min(0) - 2, PIXEL_M / TOOTH_PIXEL_M
    width, height = np.ceil((lips.max(0) + 2 - low) * zoom).astype(int)
    grid = low + (np.dstack(np.meshgrid(np.arange(width), np.arange(height))) + 0.5) / zoom
    colours = sample(shot.observation.crop.pixels, shot.in_crop(grid)) / np.float32(255)
    opening = cv2.fillPoly(np.zeros((height, width), np.uint8), [((lips - low) * zoom).astype(np.int32)], (1,))
    inside = smoothstep(*FROM_LIPS_M, cv2.distanceTransform(opening, cv2.DIST_L2, 3) * np.float32(TOOTH_PIXEL_M))
    # The light falls off towards the corners, so each pixel is compared with the brightest teeth near it.
    weights = (inside * colours[..., 1] ** 6)[..., None]
    sums, total = (cv2.GaussianBlur(each, (0, 0), BROAD_M / TOOTH_PIXEL_M) for each in (colours * weights, weights))
    usual = (sums + 1e-9) / (total[..., None] + 1e-9)
    inside *= smoothstep(0.7 * DIMMEST_TEETH, DIMMEST_TEETH, usual @ LUMINANCE)
    ratios = (colours + DARK) / (usual + DARK)
    inside *= smoothstep(*REDDER, cv2.dilate(ratios[..., 0] / ratios[..., 1], np.ones((3, 3))))
    return FrontTeeth(shot.camera.cropped(low, zoom), 1 + inside * ((ratios @ LUMINANCE).clip(*RATIOS) - 1))


def upper_fronts(model: MorphableModel, normals: np.ndarray) -> np.ndarray:
    """Return (V,) weights of the upper teeth's outer sides, which no expression moves."""
    return np.isin(np.arange(len(normals)), jaws(model)[0]) * smoothstep(-0.2, 0.2, normals[:, 2])


def paint_teeth(places: np.ndarray, enamel: np.ndarray) -> np.ndarray:
    """(..., 3) colours from interpolated `tooth_places`."""
    count, height, depth = np.moveaxis(places[..., None], -2, 0)
    off_centre = np.abs(2 * (count.clip(-LAST_TOOTH, LAST_TOOTH) % 1) - 1)
    colours = enamel * (1 - 0.07 * off_centre**3 - 0.03 * height * np.array([0.6, 1, 1.8]))
    gap = smoothstep(0.88, 1.06, off_centre + 0.3 * smoothstep(0.2, 0, height) * off_centre**2)
    colours += GAP_DEPTH * gap * (GAP - colours)
    colours += smoothstep(-0.04, 0.04, height - 1.1 + 0.2 * off_centre**2.5) * (GUM - colours)
    return colours * (1 - BACK_SHADE * smoothstep(*BACK_M, depth))

"""Eyeballs, painted in the colours that the photos show. A projected eye would carry lids, lashes and reflections."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..geometry.mesh import smoothstep, unit
from ..imaging.lighting import LUMINANCE
from ..imaging.picture import sample
from ..values.landmarks import EYE_RINGS, IRISES
from .colour import GAMMA, median, without_veil
from .shot import PIXEL_M, Shot
from .tiles import noise

RINGS = np.array([0.5, 0.66, 0.82])  # where the iris is measured, as shares of its radius
BROWN = np.array([[0.27, 0.17, 0.1], [0.28, 0.18, 0.11], [0.23, 0.16, 0.11]])
IRIS_RADIUS_M = 0.0059
PUPIL = 0.33
WHITE, CORNER = np.array([0.8, 0.755, 0.72]), np.array([0.72, 0.52, 0.48])
ODD_EYES = 0.35  # a difference in log(red / blue) that lighting does not explain


@dataclass(frozen=True)
class Eye:
    rings: np.ndarray  # (3, 3) the iris's colours at RINGS
    radius: float  # of the iris, in metres


def _measure(shot: Shot, side: int, gain: np.ndarray) -> tuple[np.ndarray, float]:
    """The rings' colours and then the radius, as (10,); and how well this photo shows them."""
    if shot.landmarks is None:
        return np.zeros(10), 0
    (centre, *rim), lids = shot.landmarks[IRISES[side]], shot.landmarks[EYE_RINGS[side]].astype(np.float32)
    radius = float(np.linalg.norm(rim - centre, axis=1).mean())
    turns = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    points = centre + radius * RINGS[:, None, None] * np.c_[np.cos(turns), np.sin(turns)]
    inside = np.array([[cv2.pointPolygonTest(lids, tuple(point), True) for point in ring] for ring in points])
    shown = (inside > 0.0008 / PIXEL_M) * sample(shot.usable.astype(np.float32), points, cv2.BORDER_CONSTANT)
    if (shown.sum(1) < 4).any():
        return np.zeros(10), 0
    colours = sample(shot.observation.crop.pixels, shot.in_crop(points)) / 255 * gain
    # Reflections outnumber the pupil's and the lashes' dark, so the iris lies below the median.
    rings = np.array([median(ring, weights, 0.4) for ring, weights in zip(colours, shown)])
    # A pupil is black, so its brightness is what the cornea mirrors of the room.
    pupil = sample(shot.image, centre + 0.3 * (points[0] - centre)) * gain @ LUMINANCE
    rings = without_veil(rings, min(float(np.quantile(pupil, 0.2)) ** GAMMA, 0.03), 0.7)
    frontal = max(float(unit(shot.camera.position)[2]), 0)
    return np.r_[np.ravel(rings), radius * PIXEL_M], shown.mean() * frontal**4 / max(shot.zoom, 0.3)


def measure_eyes(shots: Sequence[Shot], gains: Sequence[np.ndarray]) -> tuple[Eye, Eye]:
    """The left eye and the right. `gains` (3,) take each photo's exposure to the texture's."""
    found = [[_measure(shot, side, gain) for shot, gain in zip(shots, gains)] for side in (1, 0)]
    weights = np.array([[weight for _, weight in side] for side in found]) ** 2
    if not weights.any():
        return (Eye(BROWN, IRIS_RADIUS_M),) * 2
    values = np.array([[value for value, _ in side] for side in found])
    each = [median(side, weight) for side, weight in zip(values, weights) if weight.sum() > 0.2 * weights.sum()]
    both = np.mean(each, axis=0)
    warmth = [np.log((eye[3] + 0.1) / (eye[5] + 0.1)) for eye in each]
    radius = float(np.clip((both[9] + IRIS_RADIUS_M) / 2, 0.9 * IRIS_RADIUS_M, 1.1 * IRIS_RADIUS_M))
    left, right = each if np.ptp(warmth) > ODD_EYES else (both, both)
    return Eye(left[:9].reshape(3, 3), radius), Eye(right[:9].reshape(3, 3), radius)


def paint_eye(eye: Eye, offsets: np.ndarray, tone: np.ndarray) -> np.ndarray:
    """(h, w, 3) colours at offsets from the eyeball's centre, beside skin of the log colour `tone`."""
    across = np.hypot(offsets[..., 0], offsets[..., 1]) + 1e-9
    radius = np.where(offsets[..., 2] > 0, across / eye.radius, 3)
    spokes = offsets[..., :2] / across[..., None]

    def fibres(around: float, along: float) -> np.ndarray:
        return noise(np.dstack([around * spokes, along * radius]).astype(np.float32))

    iris = np.dstack([np.interp(radius + 0.03 * fibres(4, 1), RINGS, channel) for channel in eye.rings.T])
    # Cameras store colour at half the resolution, which greys so small a thing.
    grey = (iris @ LUMINANCE)[..., None]
    iris = (grey + 1.25 * (iris - grey)).clip(0.02) * np.exp(0.11 * fibres(22, 2.5) + 0.08 * fibres(8, 6))[..., None]
    iris *= (1 - 0.45 * smoothstep(0.8, 0.98, radius))[..., None]
    iris += smoothstep(PUPIL + 0.04, PUPIL - 0.03, radius)[..., None] * (0.02 - iris)

    veins = smoothstep(0.22, 0, np.abs(noise((offsets * 450).astype(np.float32)))) * smoothstep(1.2, 2, radius)
    white = WHITE + (0.55 * smoothstep(1.3, 2.5, radius) + 0.18 * veins)[..., None] * (CORNER - WHITE)
    white *= np.exp(0.45 * min(float(tone @ LUMINANCE) + 0.35, 0.1))
    # The lashes shade the top of an eye, and the head has none.
    shade = 1 - 0.35 * smoothstep(-0.001, 0.005, offsets[..., 1:2])
    return shade * (iris + smoothstep(0.94, 1.1, radius)[..., None] * (white - iris))

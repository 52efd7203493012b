"""Paints the eyeballs in colours measured from the photos. Projection would bake in lids, lashes and reflections."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..geometry.mesh import smoothstep, unit
from ..imaging.colour import GAMMA, median, without_veil
from ..imaging.lighting import LUMINANCE
from ..imaging.noise import noise
from ..imaging.picture import sample
from ..values.landmarks import EYE_RINGS, INNER_CORNER, IRISES
from ..values.observation import Label
from .layer import Layer
from .shot import PIXEL_M, Shot

# Radii without a unit are fractions of the iris radius.
RINGS, SCLERA_RINGS = np.array([0.5, 0.66, 0.82]), np.array([1.3, 1.5, 1.7])  # where colours are measured
BROWN = np.array([[0.27, 0.17, 0.1], [0.28, 0.18, 0.11], [0.23, 0.16, 0.11]])
IRIS_RADIUS_M, IRIS_RANGE, OWN_RADIUS = 0.0059, (0.95, 1.18), 0.9  # The last is the measured radius's weight.
WHITE, CORNER = np.array([0.8, 0.755, 0.72]), np.array([0.9, 0.69, 0.66])  # CORNER is a factor on WHITE.
SAMPLES, LEAST_SAMPLES = 48, 3  # samples per ring
INSIDE_LIDS_M, LEAST_HEIGHT_M = 0.0005, 0.0036  # A narrower eye shows lashes and lid in place of its iris.
IRIS_QUANTILE, SCLERA_QUANTILE = 0.5, 0.75  # Lashes and the lids' shadow darken many of the samples.
STRONGEST_VEIL, VEIL_SHARE = 0.02, 0.5
ODD_EYES = 0.35  # The eyes differ in colour if log(red / blue) differs by more than lighting could explain.
OWN_WHITE, WHITE_RANGE = 0.8, (0.3, 0.88)  # the weight of the measured sclera colour; its range of luminance
SOCKET_LIGHT = 1.2  # This undoes the socket's shadow, which a renderer adds again.
SATURATION = 1.05  # Chroma subsampling desaturates something as small as an iris.
PUPIL, COLLARETTE, LIMBUS = 0.33, 0.52, (0.8, 0.98)
FIBRES = ((34, 2, 0.13), (11, 5, 0.1))  # Each octave has an angular and a radial frequency, and a log contrast.
CRYPT_DEPTH, LIMBUS_DARK, VEINS = 0.25, 0.45, 0.3
UPPER_SHADOW, UPPER_SHADOW_SHARE = 0.55, 0.35  # its strength; its extent as a fraction of the eye's height
RIM_SHADOW, RIM_SHADOW_M = 0.2, 0.0012
UNDER_LIDS_M = (0.005, 0.001)


@dataclass(frozen=True)
class Eye:
    rings: np.ndarray  # (3, 3) the iris's colours at RINGS
    white: np.ndarray  # (3,)
    radius: float  # of the iris, in metres


def _measure(shot: Shot, side: int, gain: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the iris rings' colours, the sclera's colour and the iris radius as (13,), and the photo's weight."""
    nothing = np.zeros(13), 0.0
    if shot.landmarks is None:
        return nothing
    (centre, *rim), lids = shot.landmarks[IRISES[side]], shot.landmarks[EYE_RINGS[side]].astype(np.float32)
    radius, turns = float(np.linalg.norm(rim - centre, axis=1).mean()), np.arange(SAMPLES) * 2 * np.pi / SAMPLES
    points = centre + radius * np.r_[RINGS, SCLERA_RINGS][:, None, None] * np.c_[np.cos(turns), np.sin(turns)]
    inside = np.array([[cv2.pointPolygonTest(lids, tuple(point), True) for point in ring] for ring in points])
    clear = shot.shows(Label.EYES, Label.SKIN).astype(np.float32)
    shown = (inside > INSIDE_LIDS_M / PIXEL_M) * sample(clear, points, cv2.BORDER_CONSTANT)
    if (shown[:3].sum(1) < LEAST_SAMPLES).any() or np.linalg.norm(lids[4] - lids[12]) * PIXEL_M < LEAST_HEIGHT_M:
        return nothing
    colours = sample(shot.observation.crop.pixels, shot.in_crop(points)) / 255 * gain
    rings = np.array([median(ring, weights, IRIS_QUANTILE) for ring, weights in zip(colours[:3], shown)])
    # A pupil is black, so its brightness measures the cornea's reflection of the room.
    pupil = sample(shot.image, centre + 0.3 * (points[0] - centre)) * gain @ LUMINANCE
    rings = without_veil(rings, min(float(np.quantile(pupil, 0.2)) ** GAMMA, STRONGEST_VEIL), VEIL_SHARE)
    white = median(colours[3:].reshape(-1, 3), shown[3:].ravel(), SCLERA_QUANTILE) if shown[3:].any() else WHITE
    frontal = max(float(unit(shot.camera.position)[2]), 0)
    return np.r_[np.ravel(rings), white, radius * PIXEL_M], shown[:3].mean() * frontal**4 / max(shot.zoom, 0.3)


def measure_eyes(layers: Sequence[tuple[Layer, np.ndarray]], tone: np.ndarray) -> tuple[Eye, Eye]:
    """Measure the left and the right eye. Each layer comes with (3,) gains from its exposure to the texture's."""
    grey = bool(layers) and all(layer.shot.is_monochrome for layer, _ in layers)
    usual = WHITE * np.exp(0.45 * min(float(tone @ LUMINANCE) + 0.35, 0.1))  # It is dimmer beside darker skin.
    usual = np.exp(tone - tone @ LUMINANCE) * (usual @ LUMINANCE) if grey else usual
    found = [[_measure(layer.shot, side, gain) for layer, gain in layers] for side in (1, 0)]
    weights = np.array([[weight for _, weight in side] for side in found]) ** 2
    if not weights.any():
        return (Eye((BROWN @ LUMINANCE)[:, None] * np.ones(3) if grey else BROWN, usual, IRIS_RADIUS_M),) * 2
    values = np.array([[value for value, _ in side] for side in found])
    each = [median(side, weight) for side, weight in zip(values, weights) if weight.sum() > 0.2 * weights.sum()]
    both = np.mean(each, axis=0)
    white = usual + OWN_WHITE * (both[9:12] - usual)
    white *= np.clip(white @ LUMINANCE, *WHITE_RANGE) / (white @ LUMINANCE)
    radius = IRIS_RADIUS_M * float(np.clip(1 + OWN_RADIUS * (both[12] / IRIS_RADIUS_M - 1), *IRIS_RANGE))
    warmth = [np.log((eye[3] + 0.1) / (eye[5] + 0.1)) for eye in each]
    left, right = (
        SOCKET_LIGHT * eye[:9].reshape(3, 3) for eye in (each if np.ptp(warmth) > ODD_EYES else (both, both))
    )
    return Eye(left, white, radius), Eye(right, white, radius)


def _iris(eye: Eye, radius: np.ndarray, spokes: np.ndarray) -> np.ndarray:
    def fibres(around: float, along: float) -> np.ndarray:
        return noise(np.dstack([around * spokes, along * radius]).astype(np.float32))

    wavy = radius + 0.03 * fibres(4, 1)
    iris = np.dstack([np.interp(wavy, RINGS, channel) for channel in eye.rings.T])
    grey = (iris @ LUMINANCE)[..., None]
    pattern = sum(contrast * fibres(around, along) for around, along, contrast in FIBRES)
    # The collarette is a ragged pale ring, with dark crypts just outside it.
    pattern += 0.15 * np.exp(-(((wavy - COLLARETTE) / 0.04) ** 2))
    pattern -= CRYPT_DEPTH * smoothstep(0.8, 1.6, fibres(7, 4)) * np.exp(-(((wavy - COLLARETTE - 0.12) / 0.1) ** 2))
    shade = np.exp(pattern) * (1 - LIMBUS_DARK * smoothstep(*LIMBUS, radius))
    iris = (grey + SATURATION * (iris - grey)).clip(0.02) * shade[..., None]
    return iris + smoothstep(PUPIL + 0.04, PUPIL - 0.03, radius)[..., None] * (0.02 - iris)


def _lid_shadows(offsets: np.ndarray, ring: np.ndarray) -> np.ndarray:
    """Return the lids' and lashes' baked shadow on the eye, which games and low-sample renders would miss."""
    lower, upper = ring[: INNER_CORNER + 1], ring[np.r_[INNER_CORNER : len(ring), 0]]
    below, above = (
        np.interp(offsets[..., 0], *lid[np.argsort(lid[:, 0]), :2].T) - offsets[..., 1] for lid in (upper, lower)
    )
    shade = (1 - UPPER_SHADOW * smoothstep(UPPER_SHADOW_SHARE * np.ptp(ring[:, 1]), 0, below)) * (
        1 - RIM_SHADOW * smoothstep(-RIM_SHADOW_M, 0, above)
    )
    # The part far under the lids stays unshaded, because it comes into view when the eye turns.
    covered = np.maximum.reduce([-below, above, np.abs(offsets[..., 0] - ring[:, 0].mean()) - np.ptp(ring[:, 0]) / 2])
    return 1 - (1 - shade) * smoothstep(*UNDER_LIDS_M, covered) * smoothstep(0, UNDER_LIDS_M[0], offsets[..., 2])


def paint_eye(eye: Eye, offsets: np.ndarray, ring: np.ndarray) -> np.ndarray:
    """Return (h, w, 3) colours at `offsets` from the eyeball's centre. `ring` has the lid landmarks' offsets."""
    across = np.hypot(offsets[..., 0], offsets[..., 1]) + 1e-9
    radius = np.where(offsets[..., 2] > 0, across / eye.radius, 3)
    iris = _iris(eye, radius, offsets[..., :2] / across[..., None])
    veins = smoothstep(0.22, 0, np.abs(noise((offsets * 450).astype(np.float32)))) * smoothstep(1.2, 2, radius)
    veins *= smoothstep(-eye.radius, 0, offsets[..., 2])  # The back has none, as the UV seams lie there.
    white = eye.white * (1 + (0.55 * smoothstep(1.3, 2.5, radius) + VEINS * veins)[..., None] * (CORNER - 1))
    return _lid_shadows(offsets, ring)[..., None] * (iris + smoothstep(0.94, 1.1, radius)[..., None] * (white - iris))

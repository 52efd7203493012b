"""The silhouette term: the head's occluding contours against the photo's edges and person mask.

Only the face's own contours count, and only where skin lies just inside the edge, so that hair, beards and collars do
not inflate the head.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.distance import cdist

from ...geometry.mesh import smoothstep
from ...imaging.kernels import disc
from ...imaging.picture import LOG_OFFSET, Picture, matte
from ...solve.solver import Cauchy
from ...values.observation import Crop, Label
from ..reach import reach_of
from ..visibility import Contour, VisibilityBuffer
from .reprojection import Observation2D, Reprojection

PIXEL_M = 0.00035
INSIDE_M = 0.002  # how far within an edge the skin is looked for
NEIGHBOURS_M = 0.002
NOISE_M = 0.0003
GAMMA = 2.2
LABEL_PIXEL_M = 0.0015
BEARD_COVER = 0.5  # stubble has the skin's own outline, and a full beard does not
FRINGE_M, FRINGE_HEIGHTS_M = 0.006, (-0.004, 0.004)  # how far wisps reach; the fade-in heights above the eyes
ON_FACE = (0.35, 0.65)  # the weights of the face's region between which a contour comes to count
ON_PERSON = (0.05, 0.5)
OUTLIER_SIGMAS = 2.0
EDGE = (0.015, 0.08)  # steps in log colour between which an edge fades in
OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3], [1.5, -1.5, 0], [0.5, 0.5, -1]], np.float32)
# Each contour point looks for its edge along a ray, in steps.
LEAST_STEP_PIXELS, MOST_STEPS = 0.7, 16  # finer steps would show nothing new; more to each side would be slow
LEAST_INSIDE_STEPS, LEAST_REACH_STEPS = 2, 3
RAY_WIDTH_M = 0.0005  # a ray is averaged with one this far to each side, against noise
EDGE_BLUR_STEPS, VOTE_BLUR_STEPS = 0.9, 1.0
SHADING_BLUR_STEPS, SHADING_SHARE = 2.5, 0.8  # This share of the broad gradient is removed as shading.
FAINT_CHROMA_GAIN = 0.3  # the weight of hue relative to brightness, where skin lies behind skin
STEP_GAIN = 2.5  # converts the steepest slope of a blurred step to about its height
CREASE_LOSS = 0.8  # the share of its score that an outer edge loses if skin lies beyond it
LEAST_PERSON = 0.1  # the probability that what lies within an edge is not background
SAME_CONTOUR_M = 0.012  # points further apart on the head are not neighbours, however near in the photo
FAR_LOSS = 0.7  # the log score that an edge loses at the end of the reach
SHARPNESS = 6  # the power of the soft maximum along a ray
RIVAL_STEPS = 3  # an edge further than this from the best is another edge
RIVALRY = (1, 0.4)  # A rival's score over the best's: the best edge fades in across this range.
LEAST_TRUST = 0.02  # a point with less is not worth its row in the solver
PIXEL_NOISE = 0.3  # an edge's noise in pixels, added to NOISE_M; it matters for a small face


class Edges:
    """A photo at the scale at which edges are looked for, and where it shows skin."""

    def __init__(self, crop: Crop, visibility: VisibilityBuffer) -> None:
        self.picture = Picture(crop, 1 / (PIXEL_M * visibility.pixels_per_metre))
        self._levels = self.picture.pixels.astype(np.float32)
        self._coarse = Picture(crop, 1 / (LABEL_PIXEL_M * visibility.pixels_per_metre))
        self._covered = self._coarse.share(Label.HAIR, Label.CLOTHES) + BEARD_COVER * self._coarse.share(Label.BEARD)
        self._fringe = cv2.dilate(self._coarse.share(Label.HAIR), disc(2 * round(FRINGE_M / LABEL_PIXEL_M)))

    def near_hair(self, pixels: np.ndarray) -> np.ndarray:
        return self._coarse.sample(self._fringe, pixels)

    def colours(self, pixels: np.ndarray) -> np.ndarray:
        """Sample the photo at `pixels`, in log opponent colours."""
        return cv2.transform(np.log(self.picture.sample(self._levels, pixels) + LOG_OFFSET), OPPONENTS)

    def skinness(self, pixels: np.ndarray) -> np.ndarray:
        return (1 - self._coarse.sample(self._covered, pixels)) * smoothstep(*ON_PERSON, self.picture.person(pixels))


@dataclass(frozen=True)
class Outline:
    observed: Observation2D  # whitened
    trust: np.ndarray

    def within(self, region: np.ndarray) -> Outline:
        return replace(self, trust=self.trust * self.observed.points.at(region))

    def term(self, weight: float, tolerance: float) -> Reprojection:
        """`tolerance` widens the robust loss while the head is still far off."""
        return Reprojection((self.observed,), loss=Cauchy(OUTLIER_SIGMAS * tolerance, weight * self.trust))


def face_contour(visibility: VisibilityBuffer) -> Contour:
    regions, contour = visibility.space.model.regions, visibility.contour
    on_face = contour.points.at(reach_of(visibility.space.model).outline * (1 - regions["eyelids"]))
    return contour.weighted(smoothstep(*ON_FACE, on_face))


def _edge_strength(colours: np.ndarray, against_skin: np.ndarray) -> np.ndarray:
    """Return the (N, S) edge strength along rays of (N, S, 3) colours. Where skin lies behind skin the edge is faint,
    so highlights are cancelled by subtracting blue from red, and shading by keeping only sharp steps."""
    levels = np.exp(colours @ np.linalg.inv(OPPONENTS).T)
    # On one strided channel, numpy picks its power routine by where the arrays lie, and the last bit varies by run.
    red, _, blue = np.moveaxis(levels**GAMMA, -1, 0)
    diffuse = np.log(matte(red, blue)) / GAMMA
    faint = gaussian_filter1d(
        np.dstack([diffuse, FAINT_CHROMA_GAIN * colours[..., 1:]]), EDGE_BLUR_STEPS, axis=1, order=1
    )
    faint -= SHADING_SHARE * gaussian_filter1d(faint, SHADING_BLUR_STEPS, axis=1)
    # A logarithm would move a strong edge towards its darker side.
    plain = gaussian_filter1d(levels / levels.mean(1, keepdims=True) @ OPPONENTS.T, EDGE_BLUR_STEPS, axis=1, order=1)
    return STEP_GAIN * np.linalg.norm(plain + against_skin[:, None, None] * (faint - plain), axis=2)


def soft_argmax(scores: np.ndarray, power: float) -> np.ndarray:
    """Return soft-argmax weights for (N, S) scores. The best in a row takes nearly all the weight, but ties share it,
    so that the weighted mean does not jump when the order changes."""
    shares = (scores / scores.max(1, keepdims=True).clip(1e-12)) ** power
    return shares / shares.sum(1, keepdims=True).clip(1e-12)


def find_outline(view: int, visibility: VisibilityBuffer, edges: Edges, reach_m: float) -> Outline | None:
    contour, picture = face_contour(visibility), edges.picture
    if len(contour.points) < 3:
        return None
    step_m = max(PIXEL_M, LEAST_STEP_PIXELS / (picture.scale * visibility.pixels_per_metre), reach_m / MOST_STEPS)
    inside = max(round(INSIDE_M / step_m), LEAST_INSIDE_STEPS)
    reach = max(round(reach_m / step_m), LEAST_REACH_STEPS)
    steps = np.arange(-reach - inside, reach + inside + 1) * step_m * visibility.pixels_per_metre
    rays = contour.pixels[:, None] + steps[:, None] * contour.outwards[:, None]
    along = contour.outwards[:, None, ::-1] * [1, -1] * RAY_WIDTH_M * visibility.pixels_per_metre
    colours = (
        edges.colours(np.vstack([rays + side * along for side in (-1, 0, 1)])).reshape(3, *rays.shape[:2], 3).mean(0)
    )
    middle, within, beyond = np.s_[:, inside:-inside], np.s_[:, : -2 * inside], np.s_[:, 2 * inside :]

    strength = _edge_strength(colours, 1 - contour.against_background)[middle]
    on_lips = contour.points.at(visibility.space.model.regions["lips"])
    skinness = np.maximum(edges.skinness(rays[within]), on_lips[:, None])
    person = picture.person(rays)
    # Against the background, an edge with skin beyond it is a crease or a shadow.
    behind = person[beyond] * (1 + edges.skinness(rays[beyond])) / 2
    backed = 1 - CREASE_LOSS * contour.against_background[:, None] * behind
    scores = np.sqrt(strength) * skinness * backed * (person[within] > LEAST_PERSON) * picture.usable(rays)[middle]

    # Neighbours along one contour are off by about as much, so they vote together.
    positions = contour.points.at(visibility.vertices)
    squares = cdist(contour.pixels, contour.pixels, "sqeuclidean")
    alike = np.exp(-0.5 * squares / (NEIGHBOURS_M * visibility.pixels_per_metre) ** 2)
    alike *= (contour.outwards @ contour.outwards.T).clip(0) ** 2 * (cdist(positions, positions) < SAME_CONTOUR_M)
    alike *= contour.weights
    votes = gaussian_filter1d(alike @ scores / alike.sum(1, keepdims=True), VOTE_BLUR_STEPS, axis=1)
    offsets = np.arange(-reach, reach + 1)
    ranked = scores * votes * np.exp(-FAR_LOSS * (offsets / reach) ** 2)
    before, peak, after = strength[:, :-2], strength[:, 1:-1], strength[:, 2:]
    summits = offsets[1:-1] + ((after - before) / (2 * (2 * peak - before - after).clip(1e-6))).clip(-1, 1)
    padded = np.pad(ranked, ((0, 0), (RIVAL_STEPS, RIVAL_STEPS)))
    inner, outer = np.maximum.accumulate(padded, 1), np.maximum.accumulate(padded[:, ::-1], 1)[:, ::-1]
    rivals = np.maximum(inner[:, : peak.shape[1]], outer[:, -peak.shape[1] :])
    clear = smoothstep(*RIVALRY, rivals / ranked[:, 1:-1].clip(1e-9))
    # A candidate at either end of the ray is no peak, so its share is lost.
    shares = soft_argmax(ranked, SHARPNESS)[:, 1:-1] * clear * smoothstep(*EDGE, peak) * skinness[:, 1:-1]
    trust = shares.sum(1)
    shift = (shares * summits).sum(1) / trust.clip(1e-9)
    trust *= contour.weights
    pixels = contour.pixels + (shift * step_m * visibility.pixels_per_metre)[:, None] * contour.outwards
    # A fringe's thin rim is not segmented as hair, and its outline would be taken for the brow's.
    high = smoothstep(*FRINGE_HEIGHTS_M, contour.points.at(visibility.space.model.mean)[:, 1])
    trust *= 1 - high * edges.near_hair(pixels)
    kept = trust > LEAST_TRUST
    if not kept.any():
        return None
    noise = np.hypot(NOISE_M * visibility.pixels_per_metre, PIXEL_NOISE / picture.scale)
    return Outline(
        Observation2D(view, contour.points[kept], pixels[kept], contour.outwards[kept, None] / noise), trust[kept]
    )

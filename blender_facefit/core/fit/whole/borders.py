"""Where a photo's ears, skull and neck end, along the head's contours."""

from __future__ import annotations

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

from ...geometry.mesh import smoothstep
from ...imaging.picture import Picture
from ...model.auricles import auricles
from ...values.landmarks import CHIN
from ...values.observation import Crop, Label
from ..terms.reprojection import Observation2D
from ..terms.silhouette import Outline
from ..visibility import VisibilityBuffer

PIXEL_M = 0.0006
BAND_M = 0.003  # each side of a border has to keep its label for this far
NOISE_M = 0.001
THINNEST_HAIR_M, STUBBLE_M = 0.004, 0.001
CROPPED_M = 0.0075  # hair that is mostly nearer to the skull than this is cropped, and has the skull's own outline
FAINT_EDGE = 3.0  # sRGB levels for each pixel. Where the photo's edge is fainter, the labels place the border.
# Where the frame cuts a head, the net calls up to this much of it background. A border there needs an edge too.
BY_THE_FRAME_M = 0.025
CLEAR = (0.25, 0.6)  # how well the labels on both sides agree, between which a border fades in
BEHIND_OR_OVER = 0.6  # the trust in a border with hair, which may as well be covering the skin
# Below the chin, the outline at the neck's sides runs out into the shoulders, which the mesh lacks.
SHOULDERS_M, SIDE_M, ON_SHOULDERS = (0.004, 0.02), 0.035, 0.03
DOWNWARDS, UNDER_JAW_M = -0.3, (0.03, 0.085)  # a normal's y; how far the jaw's underside reaches down and back


class Borders:
    def __init__(self, crop: Crop, visibility: VisibilityBuffer) -> None:
        self._picture = picture = Picture(crop, 1 / (PIXEL_M * visibility.pixels_per_metre))
        self._crop = crop
        groups = (Label.EARS,), (Label.SKIN, Label.NECK), (Label.BACKGROUND,), (Label.HAIR,)
        self._shares = [picture.share(*labels) for labels in groups]
        self._colours = cv2.GaussianBlur(picture.pixels, (0, 0), 0.8).astype(np.float32)

    def find(
        self, view: int, visibility: VisibilityBuffer, freedom: np.ndarray, reach_m: float, moves: np.ndarray
    ) -> Outline | None:
        """`moves` are the (V, 3) offsets of the photo's expression, which the head in `visibility` lacks."""
        model, contour, picture = visibility.space.model, visibility.contour, self._picture
        places = contour.points.at(visibility.vertices)
        on_ear = contour.points.at(auricles(model)) > 0.5
        # Where the neck is cut off, the mesh has an outline that the person has not.
        chin = model.landmarks.at(visibility.vertices, model.triangles)[CHIN]
        stump = (contour.points.at(visibility.normals)[:, 1] < DOWNWARDS) & (
            contour.points.at(model.regions["neck"]) > 0.5
        )
        stump &= (chin[1:] - places[:, 1:] > UNDER_JAW_M).any(1)
        wanted = contour.against_background & ~stump & (contour.points.at(freedom) > 0.05)
        contour, places, on_ear = contour[wanted], places[wanted], on_ear[wanted, None]
        if not len(places):
            return None

        band, reach = round(BAND_M / PIXEL_M) | 1, round(reach_m / PIXEL_M)
        offsets, step = np.arange(-reach - band, reach + band + 1), PIXEL_M * visibility.pixels_per_metre
        starts = visibility.camera.project(places + contour.points.at(moves))
        rays = starts[:, None] + step * offsets[:, None] * contour.outwards[:, None]
        shown = picture.usable(rays)
        ears, skin, wall, hair = (
            uniform_filter1d(picture.sample(share, rays) * shown, band, axis=1) for share in self._shares
        )

        def border(inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
            half = band // 2 + 1
            return np.roll(inside, half, 1) * np.roll(outside, -half, 1) * (np.abs(offsets) <= reach)

        on_skull = contour.points.at(model.regions["scalp"])[:, None] > 0.5
        # Against skin and hair an ear's label is wider than the ear, so only its border with the background counts.
        own = np.where(on_ear, ears, skin)
        clear, doubtful = border(own, wall), border(own, hair) * ~on_skull * ~on_ear
        under_hair = border(hair, wall) * on_skull
        scores = clear + doubtful + under_hair
        edges = np.linalg.norm(gaussian_filter1d(picture.sample(self._colours, rays), 1.0, axis=1, order=1), axis=2)
        ranked = (
            scores
            * (1 + edges / FAINT_EDGE)
            * (scores > scores.max(1, keepdims=True) / 4)
            * np.exp(-0.5 * (offsets / reach) ** 2)
        )
        best = np.arange(len(ranked)), ranked.argmax(1)
        hairy = under_hair[best] > clear[best]
        gaps = offsets[best[1]] * PIXEL_M
        cropped = hairy.any() and np.quantile(gaps[hairy], 0.75) < CROPPED_M
        gaps -= hairy * (STUBBLE_M if cropped else THINNEST_HAIR_M)
        # Skin that shows beyond the head proves the head too small. Hair says only that the skull lies within it.
        trust = np.where(
            hairy, (gaps < 0) | cropped, np.where((doubtful[best] > clear[best]) & (gaps < 0), BEHIND_OR_OVER, 1)
        )
        shoulder = smoothstep(*SHOULDERS_M, chin[1] - places[:, 1]) * (gaps > 0) * (np.abs(places[:, 0]) > SIDE_M)
        trust = trust * (1 - (1 - ON_SHOULDERS) * shoulder) * smoothstep(*CLEAR, scores.max(1))
        found = (rays[best] - self._crop.origin) * self._crop.scale
        from_frame = np.minimum(found, self._crop.size - found).min(1) / self._crop.scale / visibility.pixels_per_metre
        trust *= (from_frame > BY_THE_FRAME_M) | (edges[best] > FAINT_EDGE)
        if not (kept := trust > 0).any():
            return None
        pixels = contour.pixels + (gaps * visibility.pixels_per_metre)[:, None] * contour.outwards
        directions = contour.outwards[kept, None] / (NOISE_M * visibility.pixels_per_metre)
        return Outline(Observation2D(view, contour.points[kept], pixels[kept], directions), trust[kept])

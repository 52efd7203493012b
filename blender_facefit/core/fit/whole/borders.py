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
from ..terms.silhouette import Outline, soft_argmax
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
SHOULDERS_M, SIDE_M, ON_SHOULDERS = (0.004, 0.02), (0.03, 0.04), 0.03
DOWNWARDS, UNDER_JAW_M = (-0.15, -0.45), (0.03, 0.085)  # a normal's y; how far the jaw reaches down and back
# Every choice is a smooth step, so that a change that is too small to see cannot move a border.
EASE_M = 0.002  # the half width of a step in a length
HALFWAY, FREE = (0.3, 0.7), (0.02, 0.1)  # fade-in ranges of a region's weight and of a vertex's freedom
NEAR_BEST, MOSTLY = (0.1, 0.4), (0.6, 0.9)  # a candidate's share of the best score; the share of hair that is cropped
SHARPNESS = 3  # the power of the soft maximum along a ray
AMBIGUOUS_M = 0.003  # A border counts half if its candidates have this standard deviation.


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
        """Find the borders along the contour. `moves` are the expression's (V, 3) offsets, absent from `visibility`."""
        model, contour, picture = visibility.space.model, visibility.contour, self._picture
        places = contour.points.at(visibility.vertices)
        # Where the neck is cut off, the mesh has an outline that the person has not.
        chin = model.landmarks.at(visibility.vertices, model.triangles)[CHIN]
        stump = smoothstep(*DOWNWARDS, contour.points.at(visibility.normals)[:, 1])
        stump *= smoothstep(*HALFWAY, contour.points.at(model.regions["neck"]))
        stump *= smoothstep(-EASE_M, EASE_M, (chin[1:] - places[:, 1:] - UNDER_JAW_M).max(1))
        contour = contour.weighted(
            contour.against_background * (1 - stump) * smoothstep(*FREE, contour.points.at(freedom))
        )
        places = contour.points.at(visibility.vertices)
        on_ear, on_skull = (
            smoothstep(*HALFWAY, contour.points.at(part))[:, None] for part in (auricles(model), model.regions["scalp"])
        )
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

        # Against skin and hair an ear's label is wider than the ear, so only its border with the background counts.
        own = on_ear * ears + (1 - on_ear) * skin
        clear, doubtful = border(own, wall), border(own, hair) * (1 - on_skull) * (1 - on_ear)
        under_hair = border(hair, wall) * on_skull
        scores = clear + doubtful + under_hair
        edges = np.linalg.norm(gaussian_filter1d(picture.sample(self._colours, rays), 1.0, axis=1, order=1), axis=2)
        best = scores.max(1, keepdims=True)
        ranked = scores * (1 + edges / FAINT_EDGE) * smoothstep(*NEAR_BEST, scores / best.clip(1e-9))
        shares = soft_argmax(ranked * np.exp(-0.5 * (offsets / reach) ** 2), SHARPNESS) * smoothstep(*CLEAR, best)

        # The rest is computed for every candidate along each ray, and then averaged with the weights `shares`.
        hairy, gaps = under_hair / scores.clip(1e-9), offsets * PIXEL_M
        hair_shares = contour.weights @ (shares * hairy)
        close = hair_shares @ smoothstep(CROPPED_M + EASE_M, CROPPED_M - EASE_M, gaps) / (hair_shares.sum() + 1)
        cropped = smoothstep(*MOSTLY, close)
        gaps = gaps - hairy * (cropped * STUBBLE_M + (1 - cropped) * THINNEST_HAIR_M)
        # Skin that shows beyond the head proves the head too small. Hair says only that the skull lies within it.
        inwards = smoothstep(EASE_M, -EASE_M, gaps)
        trusted = clear + doubtful * (1 - (1 - BEHIND_OR_OVER) * inwards) + under_hair * np.maximum(inwards, cropped)
        shoulder = smoothstep(*SHOULDERS_M, chin[1] - places[:, 1]) * smoothstep(*SIDE_M, np.abs(places[:, 0]))
        shares *= trusted / scores.clip(1e-9) * (1 - (1 - ON_SHOULDERS) * shoulder[:, None] * (1 - inwards))
        in_crop = (rays - self._crop.origin) * self._crop.scale
        from_frame = np.minimum(*np.minimum(in_crop, self._crop.size - in_crop).T).T / self._crop.scale
        inside = smoothstep(0, 2 * EASE_M, from_frame / visibility.pixels_per_metre - BY_THE_FRAME_M)
        shares *= np.maximum(inside, smoothstep(0.7 * FAINT_EDGE, 1.3 * FAINT_EDGE, edges))

        trust = shares.sum(1)
        gaps, squares = ((shares * values).sum(1) / trust.clip(1e-9) for values in (gaps, gaps**2))
        trust *= contour.weights / (1 + (squares - gaps**2) / AMBIGUOUS_M**2)
        if not (kept := trust > 1e-3).any():
            return None
        pixels = contour.pixels + (gaps * visibility.pixels_per_metre)[:, None] * contour.outwards
        directions = contour.outwards[kept, None] / (NOISE_M * visibility.pixels_per_metre)
        return Outline(Observation2D(view, contour.points[kept], pixels[kept], directions), trust[kept])

"""A head covering, such as a hijab. It is fitted like a shell of hair to the cloth in the photos, and has no cards."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..geometry.camera import Camera
from ..geometry.mesh import smoothstep, unit
from ..values.observation import Crop, Label
from .coverage import HAIRLINE_M, LOBES_ROW, MIRRORED, ROW_OF, count_votes
from .curl import Locks
from .flow import combed, find_flow
from .outline import Outline
from .prior import learned
from .rays import ACROSS, FAN_ROWS, STEP_M, TURNS, WAYS, Rays, relaxed
from .sheet import Sheet
from .view import HairView
from .volume import Envelope, fit_thickness

MOSTLY, FACING = 0.6, 0.15  # the share of a part that cloth has to hide; the least cosine at which a part is seen
GUESS = 0.03  # the weight of the usual opening for the face, against a photo's 1
OPENING_RAD, BROW_ROW = (0.75, 1.05), FAN_ROWS - 10  # the usual opening's half width, and its top
WIDEST_RAD = 1.35  # the half width of the widest opening
FOLDS = Locks(0.16, 0.02, 0, 0.1, 0.1, 0, 0.002, 0.15, 0, 0)  # Where no photo shows the cloth, blurred locks are folds.


def _cloth(crop: Crop) -> np.ndarray:
    return (crop.labels == Label.THING) & (crop.person > 127)


def hidden_parts(rays: Rays, photos: Sequence[tuple[Crop, Camera]]) -> tuple[bool, bool]:
    """Return whether something covers the crown, and whether it goes on over the ears and under the chin, but leaves
    the eyes free. A hat does only the first."""
    points = rays.at(rays.ear_tops)
    crown, throat = rays.scalp > 0.9, (points[..., 1] < rays.chin - 0.01) & (points[..., 1] > rays.chin - 0.03)
    eyes = (np.abs(ROW_OF - FAN_ROWS - 2) < 2) & (np.abs(TURNS) < 0.4)
    parts, hidden, seen = np.array([crown & (ROW_OF < BROW_ROW), rays.on_ear, throat, eyes]), 0, 1e-9
    for crop, camera in photos:
        pixels = np.floor(camera.cropped(crop.origin, crop.scale).project(points)).astype(int)
        inside = ((pixels >= 0) & (pixels < crop.size)).all(-1)
        shown = parts & inside & (((WAYS * unit(camera.position - points)).sum(-1) > FACING) | rays.on_ear)
        columns, rows = np.moveaxis(pixels * inside[..., None], -1, 0)
        hidden, seen = hidden + (shown & _cloth(crop)[rows, columns]).sum((1, 2)), seen + shown.sum((1, 2))
    on_crown, on_ears, on_throat, on_eyes = np.divide(hidden, seen) > MOSTLY
    return bool(on_crown), bool(on_crown and on_ears and on_throat and not on_eyes)


def as_hair(crop: Crop) -> Crop:
    """Return the crop with its cloth labelled as hair, and its hair as skin."""
    labels = np.where(crop.labels == Label.HAIR, np.uint8(Label.SKIN), crop.labels)
    return replace(crop, labels=np.where(_cloth(crop), np.uint8(Label.HAIR), labels))


def find_covering(rays: Rays, views: Sequence[HairView], wraps: bool) -> Sheet:
    """`views` are of the crops `as_hair`. A covering that `wraps` goes on around the neck."""
    votes, prior = count_votes(rays, views), learned()
    yes, no = votes + MIRRORED * votes[..., ACROSS]
    chin_row = FAN_ROWS + (rays.centre[1] - rays.chin) / STEP_M
    opening = smoothstep(*OPENING_RAD[::-1], np.abs(TURNS)) * (ROW_OF > BROW_ROW) * (chin_row > ROW_OF)
    guess = 1 - opening if wraps else prior.cover * (ROW_OF < LOBES_ROW)
    # A scarf is open only around the face. Elsewhere it merges with the clothes, whose votes against it do not count.
    no *= 1 - wraps * ((chin_row + 1 < ROW_OF) | (np.abs(TURNS) > WIDEST_RAD))
    cover = relaxed((yes + GUESS * guess) / (yes + no + GUESS), (yes + no).clip(0.15, 2), HAIRLINE_M)
    kept = ndimage.binary_propagation((cover > 0.5) & (ROW_OF < BROW_ROW), mask=cover > 0.5)
    cover *= ndimage.binary_dilation(kept, iterations=2)
    hangs = np.zeros(cover.shape)
    envelope, outlines = Envelope(rays, cover, hangs, tapers=False), [Outline(view, wraps) for view in views]
    outer = rays.at(envelope.radii(fit_thickness(envelope, outlines, *prior.moments(loose=False)))[0])
    flow = find_flow(views, outer, cover, hangs, {"back": combed(outer, rays.centre, "back")})
    roots = np.where(rays.face > 0, rays.nearest, -1)
    return Sheet(rays.at(rays.skull), outer, outer, cover, hangs, roots, flow, FOLDS, rays.centre, label=Label.THING)

"""The silhouette of the hair in one photo, as a radius along each of a fan of rays in the image.

The rays lie in the plane through the skull's centre that faces the camera. Like those of `Rays`, they fan out above
the centre and run level below it. They are numbered from the lowest on the left, over the top, to the lowest on the
right.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import binary_propagation, maximum_filter1d

from ..geometry.mesh import unit
from .gravity import swung
from .rays import FAN_ROWS, ROWS, STEP_M
from .view import HairView

PLACES = np.arange(1 - ROWS, ROWS)  # each ray's row, negative on the left
SAMPLE_M, WIDEST_M = 0.0015, 0.28
# The silhouette ends at a gap of this width. Loose hair hangs clear of the neck, but other hair past a gap is a tail.
GAP_M, LOOSE_GAP_M = 0.004, 0.03
HIDDEN_M = 0.006  # Hair is this thick under a hat, and at least this thick past the photo's edge.
BEYOND = 3  # What lies past the silhouette is read this many samples further out.
# A stretch of the silhouette stands out if all of it is thicker than OUTLYING times the lower tercile on the crown plus
# the first margin, and some of it by the second.
OUTLYING, OUTLYING_M = 1.25, (0.017, 0.03)


def bins_of(places: np.ndarray) -> np.ndarray:
    """Return the index of the ray that is nearest to each place."""
    return (places.round().astype(int) - PLACES[0]).clip(0, len(PLACES) - 1)


class Outline:
    """`radii` are in metres. The hair reaches them where `at_least` holds, and stays inside where `at_most` does."""

    def __init__(self, view: HairView, loose: bool) -> None:
        self._centre, self._eye = view.rays.centre, view.camera.position
        back = unit(self._eye - self._centre)
        right = unit(np.cross([0, 1, 0], back))
        self._axes = np.array([right, np.cross(back, right), back])

        tilts, drops = np.pi / 2 * (PLACES / FAN_ROWS).clip(-1, 1), STEP_M * (np.abs(PLACES) - FAN_ROWS).clip(0)
        steps, ways = np.arange(0, WIDEST_M, SAMPLE_M), np.c_[np.sin(tilts), np.cos(tilts)] @ self._axes[:2]
        points = self._centre - drops[:, None, None] * self._axes[1] + steps[:, None] * ways[:, None]
        shares = view.read(swung(points, self._centre, view.camera))[0]
        hair, skin, outside = shares[..., 0], shares[..., 1], shares[..., 2]
        gaps = np.where(loose & (drops > 0), LOOSE_GAP_M, GAP_M)[:, None]
        # Clothes in front of the neck come before the hair, and are no gap.
        begun = np.maximum.accumulate(hair + skin > 0.5, 1)
        person = (hair + skin) * (np.cumsum(outside * begun, 1) * SAMPLE_M < gaps)
        rows = np.arange(len(PLACES))
        last = (len(steps) - 1 - (person > 0.5)[:, ::-1].argmax(1)).clip(0, len(steps) - 1 - BEYOND)
        inner, outer, found = person[rows, last], person[rows, last + 1], (person > 0.5).any(1)
        self.radii = steps[last] + SAMPLE_M * ((inner - 0.5) / (inner - outer).clip(1e-3)).clip(0, 1)
        self.at_least = found & (hair > skin)[rows, last]
        # Clothes may hide hair, so beside bare skin only the background bounds it.
        beyond = shares[rows, last + BEYOND]
        self.at_most = found & (np.where(self.at_least, beyond[:, 2], beyond[:, 3]) > 0.5)
        places, reach = self.locate(view.rays.at(view.rays.drape).reshape(-1, 3))
        skull = np.zeros(len(PLACES))
        np.maximum.at(skull, bins_of(places), reach)
        skull = maximum_filter1d(skull, 3)
        self.thickness = (self.radii - skull) * self.at_least
        hidden = (beyond[:, :3].sum(1) < 0.5) & (drops == 0) & (self.radii < skull + HIDDEN_M)
        self.radii[hidden], self.at_least[hidden] = skull[hidden] + HIDDEN_M, True
        pixels = view.camera.project(points[rows, last + BEYOND])
        self.at_most |= hidden & ((pixels > 0) & (pixels < view.size)).all(1)

    def keep_within(self, rows: int) -> None:
        """Forget the silhouette further than this from the top."""
        self.at_least &= np.abs(PLACES) < rows
        self.at_most &= np.abs(PLACES) < rows

    def locate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the fractional place among the rays and the radius at which each of (N, 3) points is seen."""
        across, up, near = self._axes @ (points - self._centre).T
        scale = 1 / (1 - near / np.linalg.norm(self._eye - self._centre))
        across, up = across * scale, up * scale
        places = np.arctan2(across, up.clip(0)) * 2 / np.pi * FAN_ROWS + np.sign(across) * (-up).clip(0) / STEP_M
        return places, np.hypot(across, up.clip(0))


def find_outlines(views: Sequence[HairView], loose: bool) -> list[Outline]:
    """Return each view's silhouette. What stands far out from the rest is a bun, a tail or a bystander's hair, and
    only bounds the volume."""
    outlines, crown = [Outline(view, loose) for view in views], np.abs(PLACES) < FAN_ROWS
    if len(usual := np.concatenate([one.thickness[crown & one.at_least] for one in outlines])):
        for one in outlines:
            excess = (one.thickness - OUTLYING * np.quantile(usual, 1 / 3)) * (crown | (not loose))
            one.at_least &= ~binary_propagation(excess > OUTLYING_M[1], mask=excess > OUTLYING_M[0])
    return outlines

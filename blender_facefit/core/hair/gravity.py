"""Hair hangs plumb in a photo, however the head is tilted. The hair that is built hangs from the upright head."""

from __future__ import annotations

import numpy as np

from ..geometry.camera import Camera

PIVOT_M = 0.03  # Hair leaves the skull and hangs free this far below the skull's centre.
FREEDOM = 0.8  # the share of the tilt that hair follows; its stiffness and the shoulders hold back the rest
STEEPEST = 0.45  # the tangent of the greatest tilt. Beyond it, the photo was more likely taken askew.


def swung(points: np.ndarray, centre: np.ndarray, camera: Camera) -> np.ndarray:
    """Shear (..., 3) points of the upright head's hair to where they hang in this photo, whose down is gravity's.

    Only the head's roll in the image counts, because a photo does not tell a nod from a raised camera."""
    right, up = camera.rotation[0], camera.rotation[1]
    slope = np.clip(right[1] / max(up[1], 1e-3), -STEEPEST, STEEPEST)
    drop = (centre[1] - PIVOT_M - points[..., 1:2]).clip(0)
    return points + FREEDOM * slope * drop * right * [1, 0, 1]

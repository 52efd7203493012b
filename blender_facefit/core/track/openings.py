"""What a frame's colours say of the eyes and the lips. The landmarker reads a blink behind glasses as an open eye, and
the lips of a closed smile as parted."""

from __future__ import annotations

import numpy as np

from ..geometry.mesh import smoothstep
from ..imaging.picture import shade_and_hues
from ..values.landmarks import EYE_RINGS, INNER_CORNER

# The samples of an eye: along the line between its corners, and above that line, both as shares of its length.
ALONG_EYE, ABOVE_CORNERS = np.linspace(0.2, 0.8, 11), np.linspace(-0.06, 0.24, 8)
SKIN_ROWS = np.array([-0.3, -0.22, 0.36])  # the rows of the lids' skin, below and above
UNLIKE = (0.25, 0.6)  # distances in log colour over which a sample comes to count as something else
# For each of five columns of the mouth: the landmarks on the lips' inner edges, and those on the lips' middles.
INNER_UPPER, INNER_LOWER = np.array([[81, 82, 13, 312, 311], [178, 87, 14, 317, 402]])
ON_LIPS = np.array([[73, 72, 11, 302, 303], [180, 85, 16, 315, 404]])
BETWEEN_LIPS = np.linspace(0.05, 0.95, 10)[:, None, None]


def _unlike(colours: np.ndarray, references: np.ndarray) -> float:
    """Return the share of the (rows, columns, 3) colours that are like none of their column's references."""
    return float(smoothstep(*UNLIKE, np.linalg.norm(colours - references[:, None], axis=-1).min(0)).mean())


def eyes_showing(pixels: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Return (2,): the share of each eye's place that is not the colour of its lids."""
    shares = []
    for (outer, inner), side in zip(landmarks[EYE_RINGS[:, [0, INNER_CORNER]], :2], (1, -1)):
        line, up = outer + ALONG_EYE[:, None] * (inner - outer), side * (inner - outer)[::-1] * [1, -1]
        shares.append(
            _unlike(*(shade_and_hues(pixels, line + rows[:, None, None] * up) for rows in (ABOVE_CORNERS, SKIN_ROWS)))
        )
    return np.array(shares)


def mouth_showing(pixels: np.ndarray, landmarks: np.ndarray) -> float:
    """Return the share of the space between the lips' landmarks that is not the colour of the lips."""
    upper, lower = landmarks[INNER_UPPER, :2], landmarks[INNER_LOWER, :2]
    return _unlike(
        shade_and_hues(pixels, upper + BETWEEN_LIPS * (lower - upper)), shade_and_hues(pixels, landmarks[ON_LIPS, :2])
    )

"""The hair's mesh: an opaque coat, and thinner and thinner layers of strands over it, which soften its outline."""

from __future__ import annotations

import numpy as np
from scipy.ndimage import binary_dilation

from ..values.results import Hair
from .grow import Shell
from .rays import COLUMNS, ROWS

DEPTHS = (1.0, 0.45, 0.0)  # of each layer under the outer surface, as shares of the loose part
LOOSE, LOOSEST_M = 0.45, 0.007  # the share of the hair's thickness that is loose, and at most how much
TILES = ((0, 0), (1, 0), (0, 1))  # each layer's quarter of the texture: its column and its row from the top
MARGIN = 0.01  # of a tile, each side
LEAST_COVER = 0.3


def layer_radii(shell: Shell) -> np.ndarray:
    """(layers, ROWS, COLUMNS)."""
    loose = np.minimum(LOOSE * (shell.radii - shell.rays.ear_tops * (shell.cover > 0.5)).clip(0), LOOSEST_M)
    loose = np.minimum(loose, LOOSE * (shell.radii - shell.rays.skull))
    return shell.radii - np.array(DEPTHS)[:, None, None] * loose


def in_tile(cells: np.ndarray) -> np.ndarray:
    """From (..., 2) columns and rows of rays, to shares of a tile's width and height."""
    return MARGIN + (1 - 2 * MARGIN) * cells / [COLUMNS, ROWS - 1]


def make_mesh(shell: Shell) -> Hair:
    """The layers come inside first, which is the order in which a real-time renderer has to draw them."""
    wanted = (shell.cover > LEAST_COVER) | binary_dilation(shell.cover > 0.5) & (shell.hangs > 0.5)
    wanted |= np.roll(wanted, -1, 1)
    rows, columns = np.nonzero(wanted[:-1] | wanted[1:])
    cells = np.dstack([columns[:, None] + [0, 0, 1, 1], rows[:, None] + [0, 1, 1, 0]])
    rays = cells[..., 1] * COLUMNS + cells[..., 0] % COLUMNS
    ids, faces = np.unique([rays + layer * ROWS * COLUMNS for layer in range(len(DEPTHS))], return_inverse=True)
    places = np.concatenate([(in_tile(cells) + tile) / 2 for tile in TILES])
    vertices = shell.rays.at(layer_radii(shell)).reshape(-1, 3)[ids]
    on_face = (shell.rays.face > 0) & (shell.hangs < 0.5)
    roots = np.where(on_face, shell.rays.nearest, -1).ravel()[ids % (ROWS * COLUMNS)]
    return Hair(
        vertices.astype(np.float32), faces.reshape(-1, 4), (places * [1, -1] + [0, 1]).astype(np.float32), ids, roots
    )

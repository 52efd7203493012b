"""A piece of hair: an opaque inner layer (the coat) under ever sparser layers of strands that soften its outline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy.ndimage import binary_dilation

from ..geometry.mesh import smoothstep, unit
from ..values.results import Hair
from .rays import COLUMNS, ROWS

DEPTHS = np.array([1.0, 0.45, 0.0])  # each layer's depth under the outer surface, as a fraction of the loose part
LOOSE, LOOSEST_M = 0.45, 0.007  # the fraction of the hair's thickness that is loose, and its upper limit
# Each piece's layers take three quarters of a square of the texture, and leave the last to the next piece.
TILES = np.array([(0, 0), (1, 0), (0, 1)])
MARGIN = 0.01  # a fraction of a tile, on each side
LEAST_COVER, APART_M = 0.3, (0.0008, 0.002)


class Piece(IntEnum):
    SHELL = 0
    TAIL = 1
    BEARD = 2


@dataclass(frozen=True)
class Sheet:
    """Maps are (ROWS, COLUMNS): from the top down, and once around."""

    layers: np.ndarray  # (layers, ROWS, COLUMNS, 3) inside first
    cover: np.ndarray  # from 0 to 1, with the hair's edge at one half
    hangs: np.ndarray  # 1 where the hair hangs free, 0 where it grows from the skin below
    roots: np.ndarray  # see `Hair.roots`
    whorl: np.ndarray  # (3,) the point that strands flow away from, unless a photo shows otherwise
    step: int = 1  # the stride between the columns that the mesh uses
    piece: Piece = Piece.SHELL


def depths(thickness: np.ndarray) -> np.ndarray:
    """(layers, ROWS, COLUMNS) how far each layer lies under the outer surface."""
    return DEPTHS[:, None, None] * (LOOSE * thickness).clip(0, LOOSEST_M)


def normals_of(points: np.ndarray) -> np.ndarray:
    return unit(np.cross(np.gradient(points, axis=0), np.roll(points, -1, 1) - np.roll(points, 1, 1)))


def tiles_of(piece: int) -> tuple[np.ndarray, float]:
    """Return the (layers, 2) top left corners of a piece's tiles and their side, as fractions of the texture's side."""
    side = 0.5 ** (piece + 1)
    return 1 - 2 * side + side * TILES, side


def apart(sheet: Sheet) -> np.ndarray:
    """Return a soft mask of where the outer layers exist. Renderers draw black where they coincide with the coat."""
    return smoothstep(*APART_M, np.linalg.norm(sheet.layers[-1] - sheet.layers[0], axis=-1))


def _cells(sheet: Sheet, layer: int) -> np.ndarray:
    """(F, 4, 2) the columns and rows of the corners of one layer's quads."""
    wanted = (sheet.cover > LEAST_COVER) | binary_dilation(sheet.cover > 0.5) & (sheet.hangs > 0.5)
    wanted &= (apart(sheet) > 0.5) | (layer == 0)
    wanted = wanted[:, :: sheet.step] | np.roll(wanted, -sheet.step, 1)[:, :: sheet.step]
    rows, columns = np.nonzero(wanted[:-1] | wanted[1:])
    return np.dstack([sheet.step * (columns[:, None] + [0, 0, 1, 1]), rows[:, None] + [0, 1, 1, 0]])


def make_mesh(sheets: Sequence[Sheet], count: int = len(DEPTHS)) -> Hair:
    """The layers come inside first, which is the order in which a real-time renderer has to draw them."""
    corners, places = [], []
    for layer in range(count):
        for piece, sheet in enumerate(sheets):
            quads, (starts, side) = _cells(sheet, layer), tiles_of(piece)
            corners.append(((piece * len(DEPTHS) + layer) * ROWS + quads[..., 1]) * COLUMNS + quads[..., 0] % COLUMNS)
            places.append(starts[layer] + side * (MARGIN + (1 - 2 * MARGIN) * quads / [COLUMNS, ROWS - 1]))
    ids, faces = np.unique(np.concatenate(corners), return_inverse=True)
    vertices = np.reshape([sheet.layers for sheet in sheets], (-1, 3))[ids]
    roots = np.ravel([[sheet.roots] * len(DEPTHS) for sheet in sheets])[ids]
    uvs = np.concatenate(places) * [1, -1] + [0, 1]
    # A vertex keeps its id whichever other pieces there are, so that edits find it again after a new fit.
    order, within = np.divmod(ids, size := len(DEPTHS) * ROWS * COLUMNS)
    ids = np.array([sheet.piece for sheet in sheets])[order] * size + within
    return Hair(vertices.astype(np.float32), faces.reshape(-1, 4), uvs.astype(np.float32), ids, roots)


def coats(sheets: Sequence[Sheet]) -> tuple[np.ndarray, np.ndarray]:
    """The vertices and triangles of the opaque layers."""
    mesh = make_mesh(sheets, 1)
    return mesh.vertices, mesh.faces[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)

"""The lines that show where the head lies on a photo: its outline, and its features."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..core.model.morphable import MorphableModel, Part, Segment
from ..core.values.landmarks import EYE_RINGS, INNER_LIPS, OUTER_LIPS, OVAL

NOSE_BASE = np.array([49, 48, 64, 98, 97, 2, 326, 327, 294, 278, 279])  # from wing to wing, under the nostrils
JAW = OVAL[10:27]
CLEAR_EDGE_M = 0.005  # wires that lie closer together than this are drawn fainter, or they would clog
FAINTEST = 0.12


def _open(chain: np.ndarray) -> np.ndarray:
    return np.stack([chain[:-1], chain[1:]], 1)


def _closed(*rings: np.ndarray) -> np.ndarray:
    return np.concatenate([np.stack([ring, np.roll(ring, 1)], 1) for ring in rings])


# Pairs of landmarks.
FEATURES = {
    "jaw": _open(JAW),
    "nose": _open(NOSE_BASE),
    "lids": _closed(*EYE_RINGS),
    "lips": _closed(OUTER_LIPS, INNER_LIPS),
}


@dataclass(frozen=True)
class _Skin:
    edges: np.ndarray  # (N, 2) of its triangles, where two meet
    sides: np.ndarray  # (N, 2) those triangles
    zones: dict[str, np.ndarray]  # (N,) bool: the edges whose outline counts as each kind of line


def outlines(model: MorphableModel, pixels: np.ndarray) -> dict[str, np.ndarray]:
    """Pairs of vertices where the skin turns away from the camera, for vertices at these pixels. Hidden ones too."""
    skin = _skin(model)
    a, b, c = (pixels[corner] for corner in model.triangles.T)
    u, v = b - a, c - a
    turning = np.not_equal(*(u[:, 0] * v[:, 1] < u[:, 1] * v[:, 0])[skin.sides.T])
    return {name: skin.edges[turning & zone] for name, zone in skin.zones.items()}


@lru_cache(maxsize=1)
def wires(model: MorphableModel) -> tuple[np.ndarray, np.ndarray]:
    """The edges of the skin's faces, and (V,) how strongly to draw them at each vertex."""
    faces = model.faces[model.parts[model.faces[:, 0]] == Part.SKIN]
    faces = np.where(faces < 0, faces[:, :1], faces)
    edges = np.stack(np.divmod(np.unique(_edge_numbers(faces, len(model.mean))), len(model.mean)), 1)
    edges = edges[edges[:, 0] != edges[:, 1]]
    lengths = np.linalg.norm(np.subtract(*model.mean[edges.T]), axis=1)
    spacing = np.full(len(model.mean), CLEAR_EDGE_M)
    np.minimum.at(spacing, edges.ravel(), np.repeat(lengths, 2))
    return edges, np.maximum(spacing / CLEAR_EDGE_M, FAINTEST)


def _edge_numbers(faces: np.ndarray, count: int) -> np.ndarray:
    """One for each corner, and the same from both sides of an edge."""
    following = np.roll(faces, 1, 1)
    return (np.minimum(faces, following).astype(np.int64) * count + np.maximum(faces, following)).ravel()


@lru_cache(maxsize=1)
def _skin(model: MorphableModel) -> _Skin:
    rows = np.flatnonzero((model.parts[model.triangles] == Part.SKIN).all(1))
    numbers = _edge_numbers(model.triangles[rows], len(model.mean))
    order = np.argsort(numbers)
    first = np.flatnonzero(np.diff(numbers[order]) == 0)
    edges = np.stack(np.divmod(numbers[order[first]], len(model.mean)), 1)
    ears, nose = model.regions["ears"][edges].max(1) > 0.5, (model.segments[edges] == Segment.NOSE).all(1)
    # The lids and the lips have lines of their own, which their many small folds would blur.
    folded = np.maximum(model.regions["eyelids"], model.regions["lips"])[edges].max(1) > 0.5
    zones = {"outline": ~(ears | nose | folded), "ears": ears, "nose": nose}
    return _Skin(edges, rows[order[np.stack([first, first + 1], 1)] // 3], zones)

"""The lines that show where the head lies on a photo: its outline, and its features."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ...core.geometry.products import mix
from ...core.model.morphable import MorphableModel, Part, Segment
from ...core.values.landmarks import EYE_RINGS, INNER_LIPS, NOSE_BASE, OUTER_LIPS

NOSTRILS = np.array([49, 48, 64, 98, 97, 2, 326, 327, 294, 278, 279])  # from wing to wing, under the nostrils
# The jaw's edge is found in slices that fan out from between its hinges, each as a soft maximum of the outermost skin.
JAW_TURNS_RAD, SLICE_RAD, EDGE_M = np.linspace(-1.45, 1.45, 27), 0.06, 0.001
CLEAR_EDGE_M = 0.005  # Edges shorter than this are drawn fainter, or the wireframe would hide the photo.
FAINTEST = 0.12


def _open(chain: np.ndarray) -> np.ndarray:
    return np.stack([chain[:-1], chain[1:]], 1)


def _closed(*rings: np.ndarray) -> np.ndarray:
    return np.concatenate([np.stack([ring, np.roll(ring, 1)], 1) for ring in rings])


FEATURES = {"nose": _open(NOSTRILS), "lids": _closed(*EYE_RINGS), "lips": _closed(OUTER_LIPS, INNER_LIPS)}


@dataclass(frozen=True)
class _Skin:
    edges: np.ndarray  # (N, 2) the vertex pairs of the edges between two skin triangles
    sides: np.ndarray  # (N, 2) the two triangles at each edge
    zones: dict[str, np.ndarray]  # (N,) bool for each kind of line: the edges whose silhouette belongs to it


def lines(model: MorphableModel, points: np.ndarray) -> dict[str, np.ndarray]:
    """Return the (N, 2, 3) line segments of each kind, hidden ones too. `points` has each vertex's pixel and depth."""
    skin, marks = _skin(model), model.landmarks.at(points, model.triangles)
    a, b, c = (points[corner] for corner in model.triangles.T)
    u, v = b - a, c - a
    turning = np.not_equal(*(u[:, 0] * v[:, 1] < u[:, 1] * v[:, 0])[skin.sides.T])
    found = {name: points[skin.edges[turning & zone]] for name, zone in skin.zones.items()}
    for name, pairs in FEATURES.items():
        found[name] = np.concatenate([marks[pairs], found[name]]) if name in found else marks[pairs]
    rows, weights = _jaw(model)
    return found | {"jaw": _open(mix(weights, points[rows]))}


@lru_cache(maxsize=1)
def _jaw(model: MorphableModel) -> tuple[np.ndarray, np.ndarray]:
    """Return vertices and their weights for points on the jawline. The landmarks' oval lies on the cheeks instead."""
    below = model.landmarks.at(model.mean, model.triangles)[NOSE_BASE, 1]
    rows = np.flatnonzero((model.regions["face"] > 0.5) & (model.mean[:, 1] < below))
    x, y, z = (model.mean[rows] - [0, 0, model.mean[rows, 2].min()]).T
    scores = (np.hypot(x, z) - y) / EDGE_M - 0.5 * ((np.arctan2(x, z) - JAW_TURNS_RAD[:, None]) / SLICE_RAD) ** 2
    weights = np.exp(scores - scores.max(1, keepdims=True))
    return rows, weights / weights.sum(1, keepdims=True)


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
    """Return an id for the edge at each face corner, which is the same in both faces that share the edge."""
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

"""Where the teeth sit, and the modelled teeth that ride on a head's two plain bands. Needs numpy alone."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..values.landmarks import UPPER_LIP_MIDDLE
from .morphable import MorphableModel, Part
from .openings import opened

BEHIND_LIPS_M = 0.007
INCISORS_M = 0.008  # the two front teeth's extent from the midline
BITING_EDGES_M = (-0.0015, 0.0)  # the upper and lower biting edges' usual heights above the lip line
DROPPED_M = 0.0025  # A tooth that a wide open mouth moves further than this is in the lower jaw.
CAGE_ERROR_M = 0.001  # Bands that are further than this from an affine map of the mean's would show through the teeth.


@dataclass(frozen=True)
class Bite:
    """A person's teeth against the usual ones."""

    upper_m: float = 0  # how much higher all the teeth sit
    lower_m: float = 0  # how much higher again the lower ones sit
    midline_m: float = 0  # how far they lie to the person's left
    width: float = 1
    deeper_m: float = 0  # how much further they lie behind the lips


@lru_cache(maxsize=2)
def jaws(model: MorphableModel) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertex indices of the head's upper and lower teeth."""
    teeth, dropping = model.parts == Part.TEETH, np.linalg.norm(opened(model) - model.mean, axis=1) > DROPPED_M
    return np.flatnonzero(teeth & ~dropping), np.flatnonzero(teeth & dropping)


@lru_cache(maxsize=2)
def incisal_edges(model: MorphableModel) -> np.ndarray:
    """Return (2, 3): on the mean head, the front of the upper and the lower biting edge at the midline."""
    teeth, edges = model.dentition, []
    for rows, is_lower in zip(jaws(model), (False, True)):
        points = teeth.vertices[teeth.lower == is_lower] if teeth else model.mean[rows]
        front = points[(np.abs(points[:, 0]) < INCISORS_M) & (points[:, 2] > points[:, 2].max() - INCISORS_M)]
        edges.append([0, front[:, 1].max() if is_lower else front[:, 1].min(), front[:, 2].max()])
    return np.array(edges)


def seat_teeth(model: MorphableModel, neutral: np.ndarray, bite: Bite = Bite()) -> np.ndarray:
    """Place the mean head's teeth just behind this head's lips. The identity modes place them only roughly, and would
    bend them."""
    seated = neutral.copy()
    if all(map(len, jaws(model))):
        lip, edges = model.landmarks.at(neutral, model.triangles)[UPPER_LIP_MIDDLE], incisal_edges(model)
        for rows, edge, height in zip(
            jaws(model), edges, np.add(BITING_EDGES_M, (bite.upper_m, bite.upper_m + bite.lower_m))
        ):
            offsets = (model.mean[rows] - [0, edge[1], edges[0, 2]]) * bite.width
            seated[rows] = lip + offsets + [bite.midline_m, height, -BEHIND_LIPS_M - bite.deeper_m]
    return seated


def with_rigid_teeth(model: MorphableModel, change: np.ndarray) -> np.ndarray:
    """Return a (V, 3) change of shape in which the teeth only go along with the upper lip."""
    lip = model.landmarks.at(change, model.triangles)[UPPER_LIP_MIDDLE]
    return np.where((model.parts == Part.TEETH)[:, None], lip.astype(change.dtype), change)


def resized(model: MorphableModel, neutral: np.ndarray, size: float) -> np.ndarray:
    """Scale the teeth about the front of the upper biting edge."""
    if size == 1 or not all(map(len, jaws(model))):
        return neutral
    pivot, teeth = carried(model, neutral, 0, incisal_edges(model)[0]), model.parts == Part.TEETH
    return np.where(teeth[:, None], pivot + size * (neutral - pivot), neutral).astype(neutral.dtype)


@lru_cache(maxsize=2)
def _regressors(model: MorphableModel) -> list[np.ndarray]:
    """For each jaw, the (4, N) matrix from its vertices to the affine map that best takes the mean's to them."""
    return [np.linalg.pinv(np.c_[model.mean[rows], np.ones(len(rows))]) for rows in jaws(model)]


def carried(model: MorphableModel, vertices: np.ndarray, jaw: int, points: np.ndarray) -> np.ndarray:
    """Move `points` of the mean head with the upper (0) or lower (1) teeth of `vertices`, or of a key's offsets."""
    affine = _regressors(model)[jaw] @ vertices[jaws(model)[jaw]]
    return points @ affine[:3] + affine[3]


def has_cage(model: MorphableModel, neutral: np.ndarray) -> bool:
    """Whether modelled teeth would cover this head's bands. They would not cover those that earlier releases made."""
    if not model.dentition:
        return False
    misses = [carried(model, neutral, jaw, model.mean[rows]) - neutral[rows] for jaw, rows in enumerate(jaws(model))]
    return bool(np.linalg.norm(np.concatenate(misses), axis=1).mean() < CAGE_ERROR_M)


def modelled_teeth(model: MorphableModel, vertices: np.ndarray) -> np.ndarray:
    """Return the (N, 3) modelled teeth of this head. The map is linear, so a key's offsets give the teeth's offsets."""
    assert model.dentition
    upper, lower = (carried(model, vertices, jaw, model.dentition.vertices) for jaw in range(2))
    return np.where(model.dentition.lower[:, None], lower, upper).astype(np.float32)

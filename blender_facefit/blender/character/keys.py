"""Caches a head's shape keys from `rig`, which the overlay needs on every redraw and a slider on every move."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ...core.model import rig, tongue
from ...core.model.morphable import MorphableModel, Part

STILL_M2 = 1e-12  # This regulariser leaves the weight of a key that moves no skin unchanged.


def offsets(model: MorphableModel, neutral: np.ndarray) -> np.ndarray:
    """Return the (E, V, 3) shape key offsets. They are shared between callers: don't change them."""
    return _offsets(model, neutral.astype(np.float32).tobytes())


def posed(model: MorphableModel, neutral: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Pose the head like `rig.posed`, but with the `tongueOut` key from `tongue.with_room`."""
    return neutral + np.einsum("e,evc->vc", weights.astype(np.float32), offsets(model, neutral))


def from_expressions(model: MorphableModel, neutral: np.ndarray, expression: np.ndarray) -> np.ndarray:
    """Convert the model's expression weights to shape key weights, by a least-squares match of each key on the skin."""
    return expression * _ratios(model, neutral.astype(np.float32).tobytes())


@lru_cache(maxsize=3)  # It holds the fitted shape, and the head before and after a slider's move.
def _offsets(model: MorphableModel, neutral: bytes) -> np.ndarray:
    vertices = np.frombuffer(neutral, np.float32).reshape(-1, 3)
    return tongue.with_room(model, vertices, rig.shape_keys(model, vertices)).astype(np.float32, copy=False)


@lru_cache(maxsize=1)
def _ratios(model: MorphableModel, neutral: bytes) -> np.ndarray:
    skin = model.parts == Part.SKIN
    keys, own = _offsets(model, neutral)[:, skin], model.expressions[:, skin]
    ratios = ((keys * own).sum((1, 2)) + STILL_M2) / ((keys * keys).sum((1, 2)) + STILL_M2)
    return np.where(np.char.startswith(model.expression_names, "eyeLook"), 1, ratios)  # These weights are gaze angles.

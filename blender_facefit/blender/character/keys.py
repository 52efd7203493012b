"""Caches a head's shape keys from `rig`, which the overlay needs on every redraw and a slider on every move."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ...core.model import rig, tongue
from ...core.model.morphable import MorphableModel


def offsets(model: MorphableModel, neutral: np.ndarray, smile: np.ndarray | None) -> np.ndarray:
    """Return the (E, V, 3) shape key offsets. They are shared between callers: don't change them."""
    return _offsets(model, neutral.astype(np.float32).tobytes(), b"" if smile is None else smile.tobytes())


@lru_cache(maxsize=3)  # It holds the fitted shape, and the head before and after a slider's move.
def _offsets(model: MorphableModel, neutral: bytes, smile: bytes) -> np.ndarray:
    vertices, own = (np.frombuffer(values, np.float32).reshape(-1, 3) for values in (neutral, smile))
    keys = rig.shape_keys(model, vertices, own if smile else None)
    return tongue.with_room(model, vertices, keys).astype(np.float32, copy=False)

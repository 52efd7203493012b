"""Reads the data that the programs in `tools/` learned from real photos.

Positions are on ICT-FaceKit's mean head. The default model is registered to it, and other models are warped to it.
"""

from __future__ import annotations

from functools import cache
from pathlib import Path

import numpy as np

DATA = Path(__file__).parents[1] / "data"
QUANTUM_M = 2e-5


@cache
def read(name: str) -> dict[str, np.ndarray]:
    with np.load(DATA / f"{name}.npz") as arrays:
        return dict(arrays)


def quantised(moves: np.ndarray) -> np.ndarray:
    """Return displacements as whole numbers of QUANTUM_M, which compress far better than floats."""
    return np.rint(moves / QUANTUM_M).astype(np.int16)


def in_metres(quanta: np.ndarray) -> np.ndarray:
    return quanta * np.float32(QUANTUM_M)

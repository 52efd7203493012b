"""Linear least squares with bounds, for shape-key weights."""

from __future__ import annotations

import numpy as np

MOST_PIVOTS = 200


def bounded_minimum(
    square: np.ndarray, pull: np.ndarray, start: np.ndarray, bounds: tuple[float, float] = (0, 1)
) -> np.ndarray:
    """The x within the bounds that minimises x @ square @ x / 2 - pull @ x, by block principal pivoting (Júdice and
    Pires, 1994). SciPy's bounded solvers take ten times as long, which would be half of a tracked frame's time."""
    low, high = bounds
    held, fewest = np.select([start <= low, start >= high], [-1, 1]), len(start) + 1
    for _ in range(MOST_PIVOTS):
        free, values = np.flatnonzero(held == 0), np.select([held < 0, held > 0], [float(low), float(high)])
        values[free] = np.linalg.solve(square[free][:, free], (pull - square @ values)[free])
        wrong = np.flatnonzero((values < low) | (values > high) | (held * (square @ values - pull) > 0))
        if not len(wrong):
            break
        # Swapping all at once can cycle. Swapping only the last cannot.
        swapped, fewest = wrong if len(wrong) < fewest else wrong[-1:], min(fewest, len(wrong))
        held[swapped] = (values[swapped] > high).astype(int) - (values[swapped] < low)
    return values.clip(low, high)

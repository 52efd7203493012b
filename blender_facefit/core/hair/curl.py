"""How curly the hair is, and what the locks of each kind of hair are like."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .orientation import Orientation

# These limits on the strands' coherence were read off the London set. Coily hair has little within a lock, and curly
# hair little within a wave. Wavy hair keeps less than this share of the first in the second.
COILY, CURLY, WAVY = 0.38, 0.28, 0.79
LEAST_AREA_M2 = 0.0005  # Less hair than this does not show its curl.
SHORT_M = (0.004, 0.025), (0.024, 0.055)  # Short hair of these thicknesses has locks of these lengths.


@dataclass(frozen=True)
class Locks:
    """The shape of the locks. Lengths are in metres, and angles in radians."""

    length: float
    width: float
    depth: float  # the most that the cards stand off the cap
    clump: float  # the share of a lock's width that is left at its tip
    scatter: float  # the standard deviation of a lock's heading from the flow
    twist: float  # the standard deviation of a card's roll about its guide
    radius: float  # of the wave or the helix that a lock follows
    pitch: float  # the length of one turn of that
    loops: float  # 0 for a flat wave, and 1 for a helix whose strands double back
    frizz: float  # the standard deviation of a strand's wandering from its lock


LOCKS = {
    "straight": Locks(0.12, 0.015, 0.006, 0.45, 0.04, 0.12, 0.0007, 0.11, 0, 0.0005),
    "wavy": Locks(0.12, 0.022, 0.009, 0.35, 0.06, 0.2, 0.004, 0.095, 0, 0.0006),
    "curly": Locks(0.045, 0.019, 0.014, 0.7, 0.45, 0.5, 0.0048, 0.014, 1, 0.0005),
    "coily": Locks(0.028, 0.017, 0.011, 0.8, 1.2, 0.5, 0.0017, 0.0055, 1, 0.0005),
}


def find_curl(orientations: Sequence[Orientation]) -> str:
    areas = [one.area for one in orientations]
    if max(areas) < LEAST_AREA_M2:
        return "straight"
    lock, wave = np.average([one.coherence for one in orientations], 0, areas)
    if lock < COILY:
        return "coily"
    return "curly" if wave < CURLY else "wavy" if wave < WAVY * lock else "straight"


def cut_short(locks: Locks, thickness: float) -> Locks:
    """Return the locks of hair that is cut short, and so stands this far off the skin."""
    length = min(float(np.interp(thickness, *SHORT_M)), locks.length)
    width = min(locks.width, 0.009 + length / 12)
    return replace(
        locks, length=length, width=width, scatter=max(locks.scatter, 0.16), radius=min(locks.radius, thickness / 5)
    )

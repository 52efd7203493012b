"""Chains of bones in hair that hangs, for an animator or an engine's springs. Needs numpy alone.

The chains are children of the neck bone, and share out the weight that it would have. At rest, the hair therefore moves
as it would without them.
"""

from __future__ import annotations

import numpy as np

from .morphable import MorphableModel
from .skeleton import NECK, PIVOTS, carried, skeleton_of

# Each chain's name, and its angle about the neck from straight ahead towards the person's left.
CHAINS = {"Side{}.L": 75, "Back{}.L": 130, "Back{}": 180, "Back{}.R": 230, "Side{}.R": 285}
LINKS = 3
HANGING, LEAST_VERTICES, SHORTEST_M = 0.3, 30, 0.05  # a neck weight; the least hair that is given a chain


def bone_names(chain: int) -> list[str]:
    return [f"Hair{list(CHAINS)[chain].format(link + 1)}" for link in range(LINKS)]


def _shares(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return the (knots, N) weights of linear interpolation."""
    return np.array([np.interp(values, knots, hat) for hat in np.eye(len(knots))])


def _angles(points: np.ndarray) -> np.ndarray:
    return np.degrees(np.arctan2(points[:, 0], points[:, 2] - PIVOTS[NECK][2])) % 360


def find_chains(model: MorphableModel, neutral: np.ndarray, points: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """Return the (CHAINS, LINKS + 1, 3) joints from the top down, which are NaN where too little hair hangs."""
    on_neck = carried(model, neutral, points, roots)[skeleton_of(model).names.index(NECK)]
    hanging = points[(on_neck > HANGING) & (roots < 0)]
    chains = np.full((len(CHAINS), LINKS + 1, 3), np.nan, np.float32)
    nearest = _shares(_angles(hanging), np.array([*CHAINS.values()])).argmax(0)
    for number, chain in enumerate(chains):
        own = hanging[nearest == number]
        if len(own) >= LEAST_VERTICES and np.ptp(own[:, 1]) > SHORTEST_M:
            heights = np.linspace(own[:, 1].min(), own[:, 1].max(), LINKS + 1)
            shares = _shares(own[:, 1], heights) + 1e-6
            chain[::-1] = shares @ own / shares.sum(1, keepdims=True)
            chain[::-1, 1] = heights
    return chains


def skin_weights(
    model: MorphableModel, neutral: np.ndarray, points: np.ndarray, roots: np.ndarray, chains: np.ndarray | None
) -> dict[str, np.ndarray]:
    """Return each bone's (N,) weights on the hair."""
    weights = dict(zip(skeleton_of(model).names, carried(model, neutral, points, roots)))
    if chains is None:
        return weights
    around = _shares(_angles(points), np.array([*CHAINS.values()])) * weights[NECK] * (roots < 0)
    for number in np.flatnonzero(np.isfinite(chains[:, 0, 0])):
        middles = (chains[number, 1:, 1] + chains[number, :-1, 1]) / 2
        weights |= dict(zip(bone_names(number), around[number] * _shares(-points[:, 1], -middles)))
        weights[NECK] = (weights[NECK] - around[number]).clip(0)
    return weights

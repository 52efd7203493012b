"""Landmarks as a failing detector gives them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from blender_facefit.core.values.landmarks import CHIN, FOREHEAD
from blender_facefit.core.values.observation import Observation

PULLS = 6
PULL, REACH = 0.06, 0.15  # as shares of the face's height: about 10 mm, over 25 mm


def corrupted(observation: Observation, seed: int) -> Observation:
    """Whole parts of the face slip together, which is harder to notice than points that scatter."""
    if observation.landmarks is None:
        return observation
    random, marks = np.random.default_rng(seed), observation.landmarks.copy()
    pixels = marks[:, :2]
    height = np.linalg.norm(pixels[CHIN] - pixels[FOREHEAD])
    centres = pixels[random.choice(len(pixels), PULLS, replace=False)]
    shares = np.exp(-0.5 * ((pixels[:, None] - centres) ** 2).sum(-1) / (REACH * height) ** 2)
    pixels += shares / shares.sum(1, keepdims=True).clip(1) @ random.normal(0, PULL * height, (PULLS, 2))
    return replace(observation, landmarks=marks)

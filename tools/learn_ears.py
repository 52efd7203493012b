"""Learn how real ears lie against what a face predicts of them, `core/data/ears.npz`: `python -m tools.learn_ears`.

Each London person outside the development set is fitted to their five neutral photos, and also counts mirrored. The
mean and the covariance of their ears' coefficients are the prior, which matters most for a head from one photo.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from blender_facefit.core.fit.whole.modes import EAR_COLUMNS, RIM_COLUMNS, generic_modes
from blender_facefit.core.model import calibration
from blender_facefit.core.model.library import load_model
from blender_facefit.core.pipeline import Memory, reconstruct
from blender_facefit.core.values.job import Photo, Settings
from tools.bench import london

SETTINGS = Settings(texture=None, hair="none")
SHRINKAGE = 0.2  # the generic prior's share of the covariance, since the people are few and hair hides some ears


def displacement(person: Path) -> np.ndarray:
    """Return the (V, 3) change that the fit of the ears, skull and neck makes to this person's face."""
    memory = Memory()
    reconstruct([Photo(path) for path in sorted(person.glob("neutral_*.jpg"))], SETTINGS, memory=memory)
    assert memory.shape
    return memory.shape.whole.vertices - memory.shape.face.vertices


def learn(displacements: Iterable[np.ndarray]) -> None:
    model, moves = load_model(SETTINGS.model), np.array(list(displacements))
    modes, moves = generic_modes(model), np.r_[moves, moves[:, model.mirror] * [-1, 1, 1]]
    basis = np.c_[modes.leans[0].ravel(), modes.shape].astype(float)
    scores = np.linalg.lstsq(basis, moves.reshape(len(moves), -1).T, rcond=None)[0]
    covariance = (1 - SHRINKAGE) * np.cov(scores[EAR_COLUMNS]) + SHRINKAGE * np.eye(len(EAR_COLUMNS))
    rim = np.sqrt((1 - SHRINKAGE) * np.mean(scores[RIM_COLUMNS] ** 2) + SHRINKAGE)
    mean, root = scores[EAR_COLUMNS].mean(1), np.linalg.cholesky(covariance)
    np.savez(calibration.DATA / "ears.npz", mean=mean, covariance_root=root, rim_deviation=rim)


if __name__ == "__main__":
    learn(map(displacement, london.people(development=False)))

"""Measures how a smile moves the lids, and what it leaves of itself in the mouth of a head at rest.

    uv run python -m tools.learn_smile_rest

It uses the front photos of the London people outside the development set.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from blender_facefit.core.fit.finish.rest import MOUTH
from blender_facefit.core.fit.single import fit_photo
from blender_facefit.core.fit.terms.smile import all_smiling, smile_width, upright
from blender_facefit.core.imaging.lips import traced_landmarks
from blender_facefit.core.merge.ranking import merge
from blender_facefit.core.model import calibration, rig
from blender_facefit.core.model.library import load_model
from blender_facefit.core.photos.observe import observe
from blender_facefit.core.pipeline import SHAPE_CROP_SIDE, make_face
from blender_facefit.core.values.job import Photo, Settings
from blender_facefit.core.values.landmarks import EYE_RINGS, INNER_CORNER
from blender_facefit.core.values.observation import Observation
from tools.bench import london

SETTINGS = Settings()


def _pair(person: Path) -> list[Observation]:
    photos = [Photo(person / f"{mood}_front.jpg") for mood in london.MOODS]
    return [
        seen
        for seen in observe(photos, SETTINGS.landmarker, crop_side=SHAPE_CROP_SIDE)
        if isinstance(seen, Observation)
    ]


def _from_front(seen: Observation) -> np.ndarray:
    assert seen.landmarks is not None
    return upright(np.c_[traced_landmarks(seen), seen.landmarks[:, 2]], calibration.read("smile")["landmarks"])


def _save(lids: np.ndarray, mouth: np.ndarray) -> None:
    np.savez(calibration.DATA / "smile_rest.npz", lids=lids, mouth=mouth)
    calibration.read.cache_clear()


def main() -> None:
    model, pairs = load_model(SETTINGS.model), [_pair(person) for person in london.people(development=False)]
    # The inner corners of the eyes hold still.
    smiles = np.array([_from_front(smiling) - _from_front(neutral) for neutral, smiling in pairs])
    smiles -= smiles[:, EYE_RINGS[:, INNER_CORNER]].mean(1, keepdims=True)
    widths = np.array([smile_width(smiling) - smile_width(neutral) for neutral, smiling in pairs])
    lids = np.tensordot(widths, smiles[:, EYE_RINGS], 1) / (widths @ widths)
    lids = (lids + lids[::-1] * [-1, 1]) / 2
    _save(lids, np.zeros((len(MOUTH), 2)))

    left, sure = [], np.array([all_smiling([smiling]) for _, smiling in pairs])
    for (_, smiling), real in zip(pairs, smiles):
        fits = [fit_photo(model, smiling, SETTINGS)]
        head = make_face(model, [smiling], fits, merge(model, fits, SETTINGS.segments), SETTINGS)[0]
        assert head.poses[0]
        made = model.landmarks.at(
            rig.posed(model, head.vertices, head.poses[0].expression) - head.vertices, model.triangles
        )
        left.append((made[:, :2] - real)[MOUTH])
    mean_left = np.average(left, 0, sure)
    _save(lids, mean_left)
    print(f"A broad smile narrows an eye by {1000 * (lids[0, 4, 1] - lids[0, 12, 1]):.2f} mm")
    print(f"The mouth's corners move by {(1000 * mean_left[np.isin(MOUTH, [61, 291])]).round(1).tolist()} mm")


if __name__ == "__main__":
    with threadpool_limits(1, "blas"):
        main()

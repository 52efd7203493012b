"""Learns the first guess at the body's sex slider: a logistic regression on the face descriptor.

uv run python -m tools.learn_figure

The labels are the London sitters' own. The accuracy that it prints is with each person left out in turn.
"""

from __future__ import annotations

import csv

import numpy as np

from blender_facefit.core.body.guess import CROP_SIDE, descriptor_of
from blender_facefit.core.model.calibration import DATA
from blender_facefit.core.photos.observe import observe
from blender_facefit.core.values.job import Photo, Settings
from blender_facefit.core.values.observation import Observation
from tools.bench.london import SHARED

LONDON = SHARED / "photos" / "london"
PRIOR = 0.01  # the precision of the Gaussian prior on each weight
NEWTON_STEPS = 20


def regress(descriptors: np.ndarray, is_male: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the weights and the bias, by Newton's method."""
    mean = descriptors.mean(0)
    rows, weights = np.c_[descriptors - mean, np.ones(len(descriptors))], np.zeros(descriptors.shape[1] + 1)
    for _ in range(NEWTON_STEPS):
        chances = 1 / (1 + np.exp(-rows @ weights))
        hessian = (rows.T * chances * (1 - chances)) @ rows + PRIOR * np.eye(len(weights))
        weights -= np.linalg.solve(hessian, rows.T @ (chances - is_male) + PRIOR * weights)
    return weights[:-1], float(weights[-1] - mean @ weights[:-1])


def main() -> None:
    found, labels = [], []
    for person in csv.DictReader((LONDON / "people.csv").read_text().splitlines()):
        photo = Photo(LONDON / person["face_id"] / "neutral_front.jpg")
        if isinstance(seen := observe([photo], Settings().landmarker, crop_side=CROP_SIDE)[0], Observation):
            found.append(descriptor_of(seen))
            labels.append(person["face_gender"] == "male")
    descriptors, is_male, right = np.array(found, float), np.array(labels), 0
    for row in range(len(found)):
        weights, bias = regress(np.delete(descriptors, row, 0), np.delete(is_male, row))
        right += (descriptors[row] @ weights + bias > 0) == is_male[row]
    print(f"Right for {right} of {len(found)} people")
    weights, bias = regress(descriptors, is_male)
    np.savez(DATA / "figure.npz", weights=weights.astype(np.float32), bias=np.float32(bias))


if __name__ == "__main__":
    main()

"""Grades a photo as good, fair or poor for the head, with a reason for the user. Needs numpy alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..geometry.camera import is_profile, pixels_per_metre, view_direction
from ..model.morphable import JAW_KEY, MorphableModel
from ..values.landmarks import BROWS, EYE_RINGS, NOSE_BASE, NOSE_TIP, NOSE_WINGS, OUTER_LIPS
from ..values.results import Hidden, PhotoFit
from .quality import rate

WORDS = ("good", "fair", "poor")
INNER_FACE = np.r_[BROWS.ravel(), EYE_RINGS.ravel(), OUTER_LIPS]
# Each pair has the limits past which a photo is fair, and poor. They were chosen by eye.
FEW_PIXELS_PER_M = (1200, 600)  # about 75 and 38 pixels between the eyes
HIDDEN_SHARE = (0.15, 0.5)  # the occluded fraction of the brow, eye and lip landmarks that face the camera
FEATURES = {"eyes": EYE_RINGS.ravel(), "nose": np.r_[NOSE_TIP, NOSE_BASE, NOSE_WINGS], "lips": OUTER_LIPS}
LEAST_IN_VIEW, LOST_FEATURES = 0.25, (1, 1)  # A feature is lost below this share. Two lost ones make a photo poor.
STRAYING = (1, 1.3)  # the normal distance, as a share of the model's threshold
OPEN_JAW, BROAD_SMILE = (0.35, 0.6), (1.9, np.inf)  # weights: of the jaw, and of the smile and dimple keys together


@dataclass(frozen=True)
class Grade:
    word: str  # one of WORDS
    why: str


def _in_view(fit: PhotoFit, hidden: Hidden | None) -> np.ndarray:
    """Return a (478,) mask of the unoccluded landmarks. The fit's own mask still includes those behind glasses."""
    if hidden is None:
        return fit.landmarks_used
    (low, high), cells = np.reshape(hidden.box, (2, 2)), hidden.mask.shape[::-1]
    columns, rows = (np.floor((fit.landmarks_fitted - low) / (high - low) * cells).clip(-1, cells).astype(int) + 1).T
    return fit.landmarks_used & ~np.pad(hidden.mask, 1)[rows, columns]


def grade(model: MorphableModel, fit: PhotoFit, hidden: Hidden | None = None) -> Grade:
    """Grade the photo by its worst fault."""
    camera, weights = fit.pose.camera, dict(zip(model.expression_names, fit.pose.expression))
    faults = [(-pixels_per_metre(camera), np.negative(FEW_PIXELS_PER_M), "the face is small")]
    if not is_profile(camera):  # Only the silhouette of a profile is used.
        near = model.landmarks.at(model.mean, model.triangles)[INNER_FACE, 0] * view_direction(camera)[0] > -0.01
        smile = sum(weight for name, weight in weights.items() if name.startswith(("mouthSmile", "mouthDimple")))
        in_view = _in_view(fit, hidden)
        lost = [name for name, marks in FEATURES.items() if in_view[marks].mean() < LEAST_IN_VIEW]
        faults += [
            (len(lost), np.array(LOST_FEATURES), f"the {' and '.join(lost)} are hidden, so the fit guesses them"),
            (1 - in_view[INNER_FACE[near]].mean(), np.array(HIDDEN_SHARE), "part of the face is hidden"),
            (weights.get(JAW_KEY, 0), np.array(OPEN_JAW), "the mouth is wide open"),
            (smile, np.array(BROAD_SMILE), "a smile changes the cheeks"),
            (rate(model, fit)["normal"][-1] / model.threshold_deg, np.array(STRAYING), "its fit is an unlikely face"),
        ]
    level, why = max(((int((value > limits).sum()), why) for value, limits, why in faults), key=lambda fault: fault[0])
    return Grade(
        WORDS[level], why if level else "a profile" if is_profile(camera) else "large enough, and in full view"
    )


def best_for_texture(
    model: MorphableModel, fits: Sequence[PhotoFit | None], hidden: Sequence[Hidden | None] = ()
) -> int | None:
    """Return the best-rated photo, which Piotraschke and Blanz take the texture from. Profiles rank last."""

    def rank(index: int) -> tuple[bool, int, float]:
        fit = fits[index]
        assert fit is not None
        word = grade(model, fit, hidden[index] if hidden else None).word
        return is_profile(fit.pose.camera), WORDS.index(word), float(rate(model, fit)["normal"][-1])

    return min((index for index, fit in enumerate(fits) if fit), key=rank, default=None)

"""Drop, rank and average the fits, one segment at a time. Needs numpy alone."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..geometry.camera import is_profile
from ..model import calibration
from ..model.morphable import MorphableModel, Segment
from ..values.errors import FaceFitError
from ..values.job import MEASURES, SegmentSettings
from ..values.results import Merged, PhotoFit
from .blend import blend_segments, segment_weights
from .quality import rate, reference_of


def rank_weights(count: int) -> np.ndarray:
    """(1 - i/m) / sum(1 - c/m): for three fits, 1/2, 1/3 and 1/6."""
    weights = 1 - np.arange(count) / count
    return weights / weights.sum()


def default_thresholds(model: MorphableModel) -> np.ndarray:
    """Return the (4,) segment thresholds in degrees. The model's own is for the whole face, and fits to everyday photos
    deviate more in some segments than in others."""
    return model.threshold_deg * calibration.read("thresholds")["segments"]


def _choose(scores: np.ndarray, passed: np.ndarray, settings: SegmentSettings) -> list[int]:
    """Return the photos to merge, best first. Those that are forced in are added beyond `settings.count`."""
    order = [int(i) for i in np.argsort(scores) if np.isfinite(scores[i]) and i not in settings.forced_out]
    best = [i for i in order if passed[i]][: settings.count]
    return [i for i in order if i in best or i in settings.forced_in]


def prepare_merge(model: MorphableModel) -> None:
    """Fill the caches that the first merge would otherwise have to compute."""
    reference_of(model)
    segment_weights(model)


def merge(model: MorphableModel, fits: Sequence[PhotoFit | None], segments: Sequence[SegmentSettings]) -> Merged:
    fitted = {index: fit for index, fit in enumerate(fits) if fit is not None}
    if not fitted:
        raise FaceFitError("There is no fit to merge: at least one photo has to be used for the shape.")
    quality = {measure: np.full((len(fits), len(Segment) + 1), np.nan) for measure in MEASURES}
    for index, fit in fitted.items():
        for measure, scores in rate(model, fit).items():
            quality[measure][index] = scores

    # Landmarks drift in a true profile, so its fit passes only where there is no other.
    frontal = np.array([fit is not None and not is_profile(fit.pose.camera) for fit in fits])
    eligible = frontal if frontal.any() else np.isfinite(quality["normal"][:, 0])
    ranks, weights, notes = np.full((len(fits), len(Segment)), -1), np.zeros((len(fits), len(Segment))), []
    for segment, settings, limit in zip(Segment, segments, default_thresholds(model)):
        scores = quality[settings.measure][:, segment]
        passed = quality["normal"][:, segment] <= limit if settings.threshold is None else scores <= settings.threshold
        chosen = _choose(scores, passed & eligible, settings)
        if not chosen:
            chosen = _choose(scores, eligible, settings)[:1] or [int(np.nanargmin(scores))]
            notes.append(f"No fit passed for the {segment.name.lower()}: the best one was kept.")
        ranks[chosen, segment], weights[chosen, segment] = np.arange(len(chosen)), rank_weights(len(chosen))

    shares = weights[list(fitted)].T
    shapes = np.array([model.shape(identity) for identity in shares @ [fit.identity for fit in fitted.values()]])
    colours = np.tensordot(shares.astype(np.float32), np.array([fit.colours for fit in fitted.values()]), 1)
    blended = blend_segments(model, np.concatenate([shapes, colours], 2))
    return Merged(blended[:, :3], blended[:, 3:].clip(0, 1), quality, ranks, weights, tuple(notes))

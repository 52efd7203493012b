"""Derive each model's threshold for the normal distance, as Piotraschke and Blanz did.

    uv run python -m tools.thresholds

It lies where the Gaussians of plausible and of failed fits cross. Failed fits are made from corrupted landmarks.
"""

from __future__ import annotations

from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from scipy.optimize import brentq
from scipy.stats import norm
from threadpoolctl import threadpool_limits

from blender_facefit.core.fit.single import fit_photo
from blender_facefit.core.merge.quality import rate
from blender_facefit.core.model import calibration
from blender_facefit.core.model.library import BUILT_IN, load_model
from blender_facefit.core.model.variation import typical_deviation
from blender_facefit.core.values.job import Settings
from tools.measuring import london
from tools.measuring.corrupt import corrupted

NAMES = [f"{mood}_{side}" for mood in london.MOODS for side in london.SIDES[:3]]


def distances(name: str, numbered: tuple[int, Path]) -> list[float]:
    """Of one of the person's photos: as it is, and with its landmarks corrupted."""
    (number, person), model, settings = numbered, load_model(name), Settings()
    seen = london.observations(person, settings.landmarker)[NAMES[number % len(NAMES)]]
    with threadpool_limits(1):
        return [rate(model, fit_photo(model, each, settings))["normal"][-1] for each in (seen, corrupted(seen, number))]


def crossing(plausible: np.ndarray, failed: np.ndarray) -> float:
    good, bad = (norm(values.mean(), values.std()) for values in (plausible, failed))
    return float(brentq(lambda angle: good.logpdf(angle) - bad.logpdf(angle), good.mean(), bad.mean() + 3 * bad.std()))


def main() -> None:
    thresholds, ratios = {}, []
    for name in BUILT_IN:
        typical = typical_deviation(load_model(name))[-1]
        with get_context("spawn").Pool() as pool:
            plausible, failed = np.array(
                pool.map(partial(distances, name), enumerate(london.people(development=False)))
            ).T
        thresholds[name] = crossing(plausible, failed)
        ratios.append(thresholds[name] / typical)
        spreads = (f"{values.mean():.1f} ± {values.std():.1f}" for values in (plausible, failed))
        print("{}: plausible {}, failed {}, threshold {:.1f} degrees".format(name, *spreads, thresholds[name]))
    np.savez(calibration.DATA / "thresholds.npz", ratio=np.mean(ratios), **thresholds)  # type: ignore[arg-type]


if __name__ == "__main__":
    main()

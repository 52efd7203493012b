"""Derive each model's threshold for the normal distance, as Piotraschke and Blanz did.

    uv run python -m tools.thresholds member_photos/

It lies where the Gaussians of plausible and of failed fits cross. Failed fits are made from corrupted landmarks.
The photos are of the London people outside the development set, and as many everyday portraits: smiling, older, in
glasses, in grey. Those come from a clone of github.com/voteview/member_photos.
"""

from __future__ import annotations

from argparse import ArgumentParser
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
from blender_facefit.core.photos.observe import observe
from blender_facefit.core.pipeline import SHAPE_CROP_SIDE
from blender_facefit.core.values.job import Photo, Settings
from blender_facefit.core.values.observation import Observation
from tools.bench import london
from tools.bench.corrupt import corrupted
from tools.train.parts.portraits import congress_files

USUAL = 0.9  # each segment gets the threshold that lets this share of good fits pass as easily as the whole face does
NAMES = [f"{mood}_{side}" for mood in london.MOODS for side in london.SIDES[:3]]


def distances(numbered: tuple[int, Path]) -> np.ndarray | None:
    """(models, 2, 5) for the photo as it is and with its landmarks corrupted: each segment, then the whole face."""
    (number, path), settings = numbered, Settings()
    with threadpool_limits(1):
        (seen,) = observe([Photo(path)], settings.landmarker, crop_side=SHAPE_CROP_SIDE)
        if not isinstance(seen, Observation) or seen.landmarks is None:
            return None
        pair = seen, corrupted(seen, number)
        return np.array(
            [
                [rate(model, fit_photo(model, each, settings))["normal"] for each in pair]
                for model in map(load_model, BUILT_IN)
            ]
        )


def crossing(plausible: np.ndarray, failed: np.ndarray) -> float:
    good, bad = (norm(values.mean(), values.std()) for values in (plausible, failed))
    return float(brentq(lambda angle: good.logpdf(angle) - bad.logpdf(angle), good.mean(), bad.mean() + 3 * bad.std()))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("members", type=Path)
    studio = [person / f"{NAMES[n % len(NAMES)]}.jpg" for n, person in enumerate(london.people(development=False))]
    everyday = [files[0] for files in congress_files(parser.parse_args().members)]
    thresholds, ratios = {}, []
    typicals = [typical_deviation(load_model(name))[-1] for name in BUILT_IN]
    with get_context("spawn").Pool() as pool:
        found = pool.map(distances, enumerate(studio + everyday[:: len(everyday) // len(studio)]))
    measured = np.array([values for values in found if values is not None])
    by_model, usual = measured[..., -1].transpose(1, 2, 0), np.quantile(measured[:, 0, 0], USUAL, axis=0)
    print("segments, as shares of the whole face:", (segments := usual[:-1] / usual[-1]).round(2))
    for name, typical, (plausible, failed) in zip(BUILT_IN, typicals, by_model):
        thresholds[name] = crossing(plausible, failed)
        ratios.append(thresholds[name] / typical)
        spreads = (f"{values.mean():.1f} ± {values.std():.1f}" for values in (plausible, failed))
        print("{}: plausible {}, failed {}, threshold {:.1f} degrees".format(name, *spreads, thresholds[name]))
    np.savez(calibration.DATA / "thresholds.npz", ratio=np.mean(ratios), segments=segments, **thresholds)  # type: ignore[arg-type]


if __name__ == "__main__":
    main()

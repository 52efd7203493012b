"""The accuracy benchmark's suites and scoring, run in this process, with variants that the command line lacks.

    uv run python -m tools.accuracy full merge no-shading --people 12
    uv run python -m tools.accuracy merge average least-squares full --corrupt --suite three-views

Each figure is given for all the people, and in brackets for the development set, which no calibration has seen.
"""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from types import ModuleType
from typing import Any
from zlib import crc32

import numpy as np
from threadpoolctl import threadpool_limits

from blender_facefit.core.fit.joint import PLANS
from blender_facefit.core.fit.single import fit_landmarks, fit_photo
from blender_facefit.core.fit.terms.landmarks import landmark_term, measure_offsets
from blender_facefit.core.fit.terms.priors import priors
from blender_facefit.core.fit.visibility import VisibilityBuffer
from blender_facefit.core.merge.ranking import merge
from blender_facefit.core.model.library import load_model
from blender_facefit.core.model.morphable import MorphableModel
from blender_facefit.core.photos.observe import observe
from blender_facefit.core.pipeline import SHAPE_CROP_SIDE, complete_head, make_face, mend_hard_views
from blender_facefit.core.solve.solver import Term, solve
from blender_facefit.core.solve.space import identity_space
from blender_facefit.core.solve.state import State
from blender_facefit.core.values.job import LANDMARKERS, MATCHERS, METHODS, Photo, Settings
from blender_facefit.core.values.observation import Observation
from tools.bench import london
from tools.bench.corrupt import corrupted

ABLATIONS: dict[str, dict[str, Any]] = {
    "no-matches": {"zoom": 0},
    "no-silhouettes": {"outline_m": 0},
    "no-shading": {"shading": False},
    "no-detail": {"detail": False},
}
VARIANTS = (*METHODS, *ABLATIONS, "mean", "average", "least-squares")
SUITES = ("scans", "three-views", "with-profile", "smiling")  # normals come with scans, and identity with smiling
Mesh = tuple[np.ndarray, np.ndarray]


@cache
def shared_benchmark() -> ModuleType:
    sys.path.append(str(london.SHARED / "bench"))
    return import_module("run")


def least_squares(model: MorphableModel, observations: list[Observation], settings: Settings) -> np.ndarray:
    """One plain fit to all the photos' landmarks."""
    poses = tuple(fit_landmarks(model, seen, settings).poses[0] for seen in observations)
    state = State.posed(identity_space(model), poses)
    for _ in range(3):
        terms: list[Term[State]] = priors(state, observations, settings)
        for view, seen in enumerate(observations):
            offsets = measure_offsets(state, view, seen, VisibilityBuffer(state, view))
            terms.append(landmark_term(view, offsets, settings.landmarker, PLANS[0].landmarks, robust=False))
        state = solve(state, terms)
    return state.neutral


def _observations(photos: tuple[Path, ...], options: Namespace) -> list[Observation]:
    if photos[0].parent.name == "photos":
        found = observe([Photo(path) for path in photos], options.landmarker, crop_side=SHAPE_CROP_SIDE)
        observations = [seen for seen in found if isinstance(seen, Observation)]
    else:
        named = london.observations(photos[0].parent, options.landmarker)
        observations = [named[path.stem] for path in photos if path.stem in named]
    seed = crc32("/".join(photos[0].parts[-3:]).encode())
    return [
        corrupted(o, seed + i) if options.corrupt and (seed + i) % 3 == 0 else o for i, o in enumerate(observations)
    ]


def measure(options: Namespace, case: Path) -> dict[tuple[str, str], Any]:
    """By variant and suite: the figure for one scan or one person. For `identity`, the two heads."""
    model, benchmark = load_model(options.model), shared_benchmark()
    settings = Settings(model=options.model, landmarker=options.landmarker, matcher=options.matcher)

    @cache
    def fitted(photos: tuple[Path, ...]) -> tuple[Sequence[Any], Sequence[Any]]:
        observations = _observations(photos, options)
        fits = [None if o.landmarks is None else fit_photo(model, o, settings) for o in observations]
        return mend_hard_views(model, observations, fits, settings)

    @cache
    def head(variant: str, photos: tuple[Path, ...]) -> Mesh:
        if variant == "mean":
            return model.mean.astype(float), model.triangles
        observations, fits = fitted(photos)
        if variant == "least-squares":
            vertices = least_squares(model, [seen for seen in observations if seen.landmarks is not None], settings)
        elif variant == "average":
            vertices = model.shape(np.mean([fit.identity for fit in fits if fit], axis=0))
        else:
            plans = [replace(plan, **ABLATIONS.get(variant, {})) for plan in PLANS]
            chosen = replace(settings, method=variant if variant in METHODS else "full")
            face = make_face(model, observations, fits, merge(model, fits, chosen.segments), chosen, plans=plans)[0]
            vertices = complete_head(model, face, observations, replace(chosen, hair="none"))[1].vertices
        return vertices.astype(float), model.triangles

    figures: dict[tuple[str, str], Any] = {}
    with threadpool_limits(1):
        for variant in options.variants:
            if (case / "truth.npz").is_file():
                scores = benchmark.score(case / "truth.npz", *head(variant, tuple(sorted(case.glob("photos/*.jpg")))))
                figures |= {(variant, "scans"): scores["mean_mm"], (variant, "normals"): scores["normal_deg"]}
                continue
            bench = benchmark.Bench(partial(head, variant), [], [case])
            figures |= {(variant, s): benchmark.SUITES[s](bench)[case.name] for s in options.suite if s != "scans"}
            if {"three-views", "smiling"} <= set(options.suite):
                figures[variant, "identity"] = {mood: bench.head(case, mood) for mood in london.MOODS}
    return figures


def _print(variant: str, suite: str, figures: dict[Path, Any]) -> None:
    if suite == "identity":
        benchmark, heads = shared_benchmark(), figures
        bench = benchmark.Bench(lambda photos: heads[photos[0].parent][photos[0].stem.split("_")[0]], [], list(heads))
        figures = dict(zip(heads, benchmark.identity(bench).values()))
    development = [figures[person] for person in london.people(development=True) if person in figures]
    aside = f"{np.mean(development):.3f}" if development else " ".join(f"{figure:.2f}" for figure in figures.values())
    print(f"{variant:15}{suite:13}{len(figures):3} cases: {np.mean(list(figures.values())):.3f} ({aside})", flush=True)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="+", choices=VARIANTS)
    parser.add_argument("--suite", action="append", choices=SUITES, help="repeat for several; default: all")
    parser.add_argument("--people", type=int, help="use only this many of the development set")
    parser.add_argument("--corrupt", action="store_true", help="corrupt the landmarks in a third of the photos")
    parser.add_argument("--model", default=Settings().model)
    parser.add_argument("--landmarker", choices=LANDMARKERS, default=Settings().landmarker)
    parser.add_argument("--matcher", choices=MATCHERS, default=Settings().matcher)
    options = parser.parse_args()
    options.suite = options.suite or SUITES
    cases = sorted(path.parent for path in london.SHARED.glob("bench/scans/*/truth.npz")) * ("scans" in options.suite)
    if set(options.suite) != {"scans"}:
        cases += london.people(development=True)[: options.people] if options.people else london.people()
    load_model(options.model)
    with get_context("spawn").Pool() as pool:
        results = dict(zip(cases, pool.map(partial(measure, options), cases, chunksize=1)))
    for key in sorted({key for figures in results.values() for key in figures}):
        _print(*key, {case: figures[key] for case, figures in results.items() if key in figures})


if __name__ == "__main__":
    main()

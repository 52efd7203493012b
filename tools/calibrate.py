"""Learn where the landmarks lie on the head, how each landmarker errs, the colour of skin and the shape of a smile.

    uv run python -m tools.calibrate [--keep-surface]

It starts from the landmarks of a render. Each pass then fits a head to all five neutral photos of each London person
outside the development set, mostly by silhouettes and matches, and measures everything else against those heads.
"""

from __future__ import annotations

import json
from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from blender_facefit.core.fit.finish.scale import eye_distance, iris_widths
from blender_facefit.core.fit.joint import PLANS, fit_views
from blender_facefit.core.fit.rounds import Plan, View
from blender_facefit.core.fit.single import fit_landmarks
from blender_facefit.core.fit.terms.landmarks import ON_OUTLINE, ON_RIMS, Offsets, landmark_points, measure_offsets
from blender_facefit.core.fit.visibility import VisibilityBuffer
from blender_facefit.core.model import calibration
from blender_facefit.core.model.importers import ict, makehuman
from blender_facefit.core.model.importers.assemble import assemble
from blender_facefit.core.model.importers.registration import seen_landmarks
from blender_facefit.core.model.importers.source import Source
from blender_facefit.core.model.library import load_model
from blender_facefit.core.model.morphable import MorphableModel
from blender_facefit.core.solve.space import fixed_space, identity_space
from blender_facefit.core.solve.state import State
from blender_facefit.core.system import assets
from blender_facefit.core.values.job import LANDMARKERS, Settings
from blender_facefit.core.values.landmarks import OUTER_LIPS
from blender_facefit.core.values.results import ModelPose
from tools.bench import london
from tools.train import landmark_errors, skin_colour, smiles
from tools.train.smile_capture import Smile, capture

SETTINGS = Settings(same_camera=True)
SURVEY_PLANS = [replace(plan, landmarks=plan.landmarks / 2) for plan in PLANS]
MEAN_EYE_DISTANCE_M = 0.063
# The same places among the 68 landmarks that ICT-FaceKit's makers placed, and among MediaPipe's.
LIP_ANCHORS = {48: 61, 50: 37, 51: 0, 52: 267, 54: 291, 57: 17, 60: 78, 62: 13, 64: 308, 66: 14}
ANCHOR_REACH_M = 0.007


@dataclass(frozen=True)
class Survey:
    """One person's head, and how it appears in their photos."""

    person: Path
    vertices: np.ndarray
    at_rest: dict[str, ModelPose]
    smile: Smile | None = None

    @property
    def poses(self) -> dict[str, ModelPose]:
        return self.at_rest | (self.smile.poses if self.smile else {})

    def state(self, model: MorphableModel, name: str) -> State:
        vertices = self.vertices + self.smile.residual if self.smile and name in self.smile.poses else self.vertices
        return State.posed(fixed_space(model, vertices), [self.poses[name]])


def write(name: str, **arrays: np.ndarray) -> None:
    np.savez_compressed(calibration.DATA / f"{name}.npz", **arrays)  # type: ignore[arg-type]
    calibration.read.cache_clear()


def update_surface(source: Source, **arrays: np.ndarray) -> MorphableModel:
    write("surface", **calibration.read("surface") | arrays)
    return assemble("makehuman", source)


def start(source: Source) -> None:
    """A plain render has no lip colour, so the lips' landmarks are drawn to where ICT-FaceKit's makers put them."""
    scans = ict.read_source()
    rendered = seen_landmarks(scans)
    placed = json.loads(dict(assets.ict_files())["vertex_indices.json"])["idx_to_landmark_verts"]
    anchors = rendered[list(LIP_ANCHORS.values())]
    misses = scans.mean[np.array(placed)[list(LIP_ANCHORS)]] - anchors
    pulls = np.exp(-(((rendered[:, None] - anchors)[..., :2] / ANCHOR_REACH_M) ** 2).sum(-1))
    marks = rendered + pulls @ np.linalg.solve(pulls[list(LIP_ANCHORS.values())] + 0.02 * np.eye(len(anchors)), misses)
    flat = np.zeros((2, len(marks), 3))
    colours = flat + np.array([[[0.45, 0.28, 0.22]], [[0.02, 0, -0.02]]])
    write("smile_shapes", **smiles.no_shapes())
    model = update_surface(source, landmarks=marks, rendered_landmarks=rendered, points=marks, colours=colours)
    write("smile", **smiles.blind_reader(marks))
    for landmarker in LANDMARKERS:
        write(
            landmarker, **landmark_errors.uncalibrated(landmark_points(model).at(model.mean)), iris_m=np.array(0.0117)
        )


def _fit(
    model: MorphableModel, person: Path, names: list[str], plans: Sequence[Plan]
) -> tuple[State, dict[str, ModelPose]]:
    """One head from these photos, and the poses of those that are not profiles."""
    found, views = london.observations(person, SETTINGS.landmarker), {}
    for key, name in enumerate(names):
        if name in found and "profile" in name:
            views[key] = View(found[name], None, np.ones(4, bool))
        elif name in found and found[name].landmarks is not None:
            views[key] = View(found[name], fit_landmarks(model, found[name], SETTINGS).poses[0], np.ones(4, bool))
    fitted = fit_views(identity_space(model), np.zeros(0), views, SETTINGS, plans)
    return fitted.state, {names[key]: pose for key, pose in fitted.poses.items() if "profile" not in names[key]}


@threadpool_limits.wrap(1)
def survey(person: Path) -> Survey:
    rest, poses = _fit(load_model("makehuman"), person, [f"neutral_{side}" for side in london.SIDES], SURVEY_PLANS)
    print(person.name, end=" ", flush=True)
    return Survey(person, rest.neutral, poses)


def learn_smile(source: Source, surveys: list[Survey]) -> tuple[MorphableModel, list[Survey]]:
    """The smiles are captured twice: with ICT-FaceKit's smile, and then with the better start that this gives."""
    write("smile_shapes", **smiles.no_shapes())
    for is_last in (False, True):
        model = assemble("makehuman", source)
        captured = [
            capture(model, head.vertices, head.at_rest, london.observations(head.person, SETTINGS.landmarker))
            for head in surveys
        ]
        write("smile_shapes", **smiles.shapes(source, model, captured, is_last=is_last))
    surveys = [replace(head, smile=smile) for head, smile in zip(surveys, captured)]
    samples = [
        (seen.landmarks, head.poses[name].expression * name.startswith("smiling"))
        for landmarker in LANDMARKERS
        for head in surveys
        for name, seen in london.observations(head.person, landmarker).items()
        if name in head.poses and seen.landmarks is not None
    ]
    write("smile", **smiles.reader(model, samples))
    return model, surveys


def offsets(model: MorphableModel, surveys: list[Survey], landmarker: str) -> list[Offsets]:
    samples = []
    for head in surveys:
        for name, seen in london.observations(head.person, landmarker).items():
            if name in head.poses and seen.landmarks is not None:
                state = head.state(model, name)
                samples.append(measure_offsets(state, 0, seen, VisibilityBuffer(state, 0)))
    return samples


def iris_width(model: MorphableModel, surveys: list[Survey], landmarker: str) -> np.ndarray:
    """As the net measures it, taking these people's mean eye distance for the usual one."""
    widths = []
    for head in surveys:
        seen = london.observations(head.person, landmarker)["neutral_front"]
        metres = [width for width, _ in iris_widths(model, head.vertices, seen, head.poses["neutral_front"].camera)]
        widths += [width / eye_distance(model, head.vertices) for width in metres]
    return np.array(MEAN_EYE_DISTANCE_M * np.median(widths))


def learn_surface(source: Source, model: MorphableModel, surveys: list[Survey]) -> MorphableModel:
    # Lids and lips have edges that the mesh shares, and the outline slides. The others move to where they are seen.
    right, down = landmark_errors.fit_bias(offsets(model, surveys, SETTINGS.landmarker))[0, 0].T
    free = ~(ON_RIMS | ON_OUTLINE | np.isin(np.arange(len(right)), OUTER_LIPS))
    marks = calibration.read("surface")["landmarks"].copy()
    marks[free] = (landmark_points(model).at(model.mean) + np.c_[right, -down, 0 * down])[free]

    points, albedos = skin_colour.colour_points(model), []
    for head in surveys:
        found = london.observations(head.person, SETTINGS.landmarker)
        views = [
            (found[name], VisibilityBuffer(head.state(model, name), 0))
            for name in head.poses
            if name.startswith("neutral")
        ]
        albedos.append(skin_colour.albedo(points, views))
    positions = points.at(model.mean)
    colours = skin_colour.colour_model(positions, np.array(albedos)).astype(np.float16)
    return update_surface(source, landmarks=marks, points=positions, colours=colours)


def learn_errors(model: MorphableModel, surveys: list[Survey]) -> None:
    for landmarker in LANDMARKERS:
        errors = landmark_errors.fit_errors(offsets(model, surveys, landmarker), landmark_points(model).at(model.mean))
        write(landmarker, **errors, iris_m=iris_width(model, surveys, landmarker))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--passes", type=int, default=2)
    parser.add_argument("--keep-surface", action="store_true", help="keep the landmarks' places and the skin's colours")
    arguments, source = parser.parse_args(), makehuman.read_source()
    if not arguments.keep_surface:
        start(source)
    for _ in range(arguments.passes):
        with get_context("spawn").Pool() as pool:  # new processes, which read what the last pass wrote
            surveys = pool.map(survey, london.people(development=False), chunksize=1)
        model, surveys = learn_smile(source, surveys)
        learn_errors(model if arguments.keep_surface else learn_surface(source, model, surveys), surveys)


if __name__ == "__main__":
    main()

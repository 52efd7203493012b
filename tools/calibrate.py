"""Learn where the landmarks lie on the head, how each landmarker errs, the colour of skin and the shape of a smile.

    uv run python -m tools.calibrate

It starts from the landmarks of a render. Each pass then fits a head to all five neutral photos of each London person
who is not held out, mostly by silhouettes and matches, and measures everything else against those heads.
"""

from __future__ import annotations

import json
from argparse import ArgumentParser
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree
from threadpoolctl import threadpool_limits

from blender_facefit.core import assets
from blender_facefit.core.fit.expression import smile_of
from blender_facefit.core.fit.joint import LINING_UP, PLANS, fit_views
from blender_facefit.core.fit.landmarks import ON_OUTLINE, ON_RIMS, Offsets, landmark_points, measure_offsets
from blender_facefit.core.fit.reprojection import Points
from blender_facefit.core.fit.rounds import View
from blender_facefit.core.fit.scale import eye_distance, iris_widths
from blender_facefit.core.fit.sight import Sight
from blender_facefit.core.fit.single import fit_landmarks
from blender_facefit.core.fit.space import fixed_space, identity_space
from blender_facefit.core.fit.state import State
from blender_facefit.core.job import LANDMARKERS, Settings
from blender_facefit.core.mesh import similarity
from blender_facefit.core.model import calibration, ict, makehuman
from blender_facefit.core.model.assemble import assemble
from blender_facefit.core.model.library import load_model
from blender_facefit.core.model.morphable import MorphableModel
from blender_facefit.core.model.registration import seen_landmarks
from blender_facefit.core.model.source import Source
from blender_facefit.core.model.topology import OUTER_LIPS
from blender_facefit.core.results import Pose

from . import landmark_errors, london, skin_colour

SETTINGS = Settings(same_camera=True)
SURVEY_PLANS = [replace(plan, landmarks=plan.landmarks / 2) for plan in PLANS]
MEAN_EYE_DISTANCE_M = 0.063
SMILE_MODES = 16
# The same places among the 68 landmarks that ICT-FaceKit's makers placed, and among MediaPipe's.
LIP_ANCHORS = {48: 61, 50: 37, 51: 0, 52: 267, 54: 291, 57: 17, 60: 78, 62: 13, 64: 308, 66: 14}
ANCHOR_REACH_M = 0.007


@dataclass(frozen=True)
class Survey:
    """One person's head, and how it appears in their photos."""

    person: Path
    vertices: np.ndarray
    poses: dict[str, Pose]
    leak: np.ndarray  # (V, 3) how far off the head from the smiling photos alone is
    smile: float  # how broad they are

    def state(self, model: MorphableModel, name: str) -> State:
        return State.start(fixed_space(model, self.vertices), np.zeros(0), (self.poses[name],))


def write(name: str, **arrays: np.ndarray) -> None:
    np.savez_compressed(calibration.DATA / f"{name}.npz", **arrays)  # type: ignore[arg-type]
    calibration.read.cache_clear()


def update_surface(source: Source, **arrays: np.ndarray) -> MorphableModel:
    write("surface", **calibration.read("surface") | arrays)
    return assemble("makehuman", source)


def start(source: Source) -> MorphableModel:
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
    model = update_surface(source, landmarks=marks, rendered_landmarks=rendered, points=marks, colours=colours)
    for landmarker in LANDMARKERS:
        write(
            landmarker, **landmark_errors.uncalibrated(landmark_points(model).at(model.mean)), iris_m=np.array(0.0117)
        )
    return model


@threadpool_limits.wrap(1)
def survey(person: Path) -> Survey:
    model, found = load_model("makehuman"), london.observations(person, SETTINGS.landmarker)
    names = list(found)

    def views(mood: str, sides: tuple[str, ...]) -> dict[int, View]:
        wanted = {key: found[name] for key, name in enumerate(names) if name in [f"{mood}_{side}" for side in sides]}
        return {
            key: View(
                seen,
                None if "profile" in names[key] else fit_landmarks(model, seen, SETTINGS).poses[0],
                np.ones(4, bool),
            )
            for key, seen in wanted.items()
            if seen.landmarks is not None or "profile" in names[key]
        }

    rest, used, _ = fit_views(
        identity_space(model), np.zeros(0), views("neutral", london.SIDES), SETTINGS, SURVEY_PLANS
    )
    smiling = views("smiling", london.SIDES[:3])
    smile, smiled, _ = fit_views(fixed_space(model, rest.neutral), np.zeros(0), smiling, SETTINGS, LINING_UP)
    poses = {
        names[key]: pose
        for key, pose in zip([*used, *smiled], [*rest.poses, *smile.poses])
        if "profile" not in names[key]
    }
    alone, _, _ = fit_views(identity_space(model), np.zeros(0), smiling, SETTINGS, PLANS)
    scale, rotation, shift = similarity(rest.neutral, alone.neutral, alone.space.areas * model.regions["face"])
    leak = alone.neutral - (scale * rest.neutral @ rotation.T + shift)
    print(person.name, end=" ", flush=True)
    return Survey(person, rest.neutral, poses, leak, min(smile_of(model, pose.expression) for pose in alone.poses))


def offsets(model: MorphableModel, surveys: list[Survey], landmarker: str) -> list[Offsets]:
    samples = []
    for head in surveys:
        for name, seen in london.observations(head.person, landmarker).items():
            if name in head.poses and seen.landmarks is not None:
                state = head.state(model, name)
                samples.append(measure_offsets(state, 0, seen, Sight(state, 0)))
    return samples


def iris_width(model: MorphableModel, surveys: list[Survey], landmarker: str) -> np.ndarray:
    """As the net measures it, taking these people's mean eye distance for the usual one."""
    widths = []
    for head in surveys:
        seen = london.observations(head.person, landmarker)["neutral_front"]
        metres = [width for width, _ in iris_widths(model, head.vertices, seen, head.poses["neutral_front"].camera)]
        widths += [width / eye_distance(model, head.vertices) for width in metres]
    return np.array(MEAN_EYE_DISTANCE_M * np.median(widths))


def smile_errors(points: Points, positions: np.ndarray, surveys: list[Survey]) -> np.ndarray:
    """(1 + SMILE_MODES, N, 3) the mean leak of a smile of 1, then its modes. Each also counts as its mirror image."""
    leaks = np.array([points.at(head.leak) for head in surveys])
    leaks = np.concatenate([leaks, leaks[:, cKDTree(positions).query(positions * [-1, 1, 1])[1]] * [-1, 1, 1]])
    leaks, widths = leaks.reshape(len(leaks), -1), np.tile([head.smile for head in surveys], 2)
    mean = widths @ leaks / (widths @ widths)
    _, sizes, modes = np.linalg.svd(leaks - np.outer(widths, mean), full_matrices=False)
    modes = (sizes[:, None] * modes)[:SMILE_MODES] / np.linalg.norm(widths)
    return np.vstack([mean, modes]).reshape(-1, len(points), 3).astype(np.float16)


def learn(source: Source, model: MorphableModel, surveys: list[Survey]) -> MorphableModel:
    # Lids and lips have edges that the mesh shares, and the outline slides. The others move to where they are seen.
    right, down = landmark_errors.fit_bias(offsets(model, surveys, SETTINGS.landmarker))[0, 0].T
    free = ~(ON_RIMS | ON_OUTLINE | np.isin(np.arange(len(right)), OUTER_LIPS))
    marks = calibration.read("surface")["landmarks"].copy()
    marks[free] = (landmark_points(model).at(model.mean) + np.c_[right, -down, 0 * down])[free]

    points, albedos = skin_colour.colour_points(model), []
    for head in surveys:
        found = london.observations(head.person, SETTINGS.landmarker)
        views = [(found[name], Sight(head.state(model, name), 0)) for name in head.poses if name.startswith("neutral")]
        albedos.append(skin_colour.albedo(points, views))
    positions = points.at(model.mean)
    colours = skin_colour.colour_model(positions, np.array(albedos)).astype(np.float16)
    model = update_surface(source, landmarks=marks, points=positions, colours=colours)

    write("smile", points=positions, errors=smile_errors(points, positions, surveys))
    for landmarker in LANDMARKERS:
        errors = landmark_errors.fit_errors(offsets(model, surveys, landmarker), landmark_points(model).at(model.mean))
        write(landmarker, **errors, iris_m=iris_width(model, surveys, landmarker))
    return model


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--passes", type=int, default=2)
    arguments, source = parser.parse_args(), makehuman.read_source()
    model = start(source)
    for _ in range(arguments.passes):
        with get_context("spawn").Pool() as pool:  # new processes, which read what the last pass wrote
            model = learn(source, model, pool.map(survey, london.people(held_out=False), chunksize=1))


if __name__ == "__main__":
    main()

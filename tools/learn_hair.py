"""Learn the prior of the hair's shape, `core/data/hair.npz`: `python -m tools.learn_hair`.

Each London person outside the development set is fitted to their five neutral photos, and also counts mirrored. The
hair's thickness is learned as in expectation-maximisation: everyone is fitted under the prior, and the prior's mean
and modes are then estimated from those fits. The first prior is an even thickness with no modes.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from blender_facefit.core.geometry.camera import Camera
from blender_facefit.core.geometry.mesh import smoothstep
from blender_facefit.core.hair.coverage import count_votes, find_cover, find_hem, is_bald, is_stubble
from blender_facefit.core.hair.outline import find_outlines
from blender_facefit.core.hair.prior import MIRROR, OFFSET_M, Prior
from blender_facefit.core.hair.rays import ACROSS, Rays, relaxed
from blender_facefit.core.hair.view import HairView
from blender_facefit.core.hair.volume import Envelope, fit_thickness
from blender_facefit.core.model import calibration
from blender_facefit.core.model.library import load_model
from blender_facefit.core.pipeline import Memory, reconstruct
from blender_facefit.core.values.job import Photo, Settings
from blender_facefit.core.values.observation import Crop
from tools.bench import london

SETTINGS = Settings(texture=None, hair="painted")
FIRST_THICKNESS_M, ROUNDS, MODES = 0.012, 2, 8
SMOOTH_M = 0.006  # the length over which the mean coverage is smoothed
SHARPENED = (0.2, 0.8)  # Hairlines differ, so their mean is softer than any of them. This range becomes 0 to 1.
Sitter = tuple[np.ndarray, list[tuple[Crop, Camera]]]  # a head's vertices, and its photos


def fitted(person: Path) -> Sitter:
    memory = Memory()
    head = reconstruct([Photo(path) for path in sorted(person.glob("neutral_*.jpg"))], SETTINGS, memory=memory).head
    assert memory.shape
    pairs = zip(memory.shape.observations, head.poses)
    return head.vertices, [(seen.hair_crop, pose.camera) for seen, pose in pairs if seen and pose]


def _usual_cover(short: list[tuple[Rays, np.ndarray]]) -> np.ndarray:
    """Return the share of people with short or tied hair who have hair on each ray, among those whose photos show."""
    known = np.array([votes.sum(0).clip(0, 1) * ~rays.on_ear for rays, votes in short])
    shares = np.array([votes[0] / (votes.sum(0) + 1e-9) for _, votes in short])
    sums, weights = (values + values[:, ACROSS] for values in ((known * shares).mean(0), known.mean(0)))
    return smoothstep(*SHARPENED, relaxed(sums / (weights + 1e-9), weights**2, SMOOTH_M))


def learn(sitters: Iterable[Sitter]) -> Prior:
    model, people = load_model(SETTINGS.model), []
    for vertices, photos in sitters:
        rays = Rays(model, vertices)
        views = [HairView(model, vertices, rays, *photo) for photo in photos]
        votes = count_votes(rays, views)
        covered = find_cover(rays, votes, rays.scalp, None)[0] > 0.5
        if not (find_hem(rays, votes) or is_bald(rays, votes) or is_stubble(views, covered)):
            people.append((rays, votes, find_outlines(views, loose=False)))
    print(f"{len(people)} people have short or tied hair")
    cover = _usual_cover([(rays, votes) for rays, votes, _ in people])
    cases = [(Envelope(rays, *find_cover(rays, votes, cover, None)), outlines) for rays, votes, outlines in people]
    prior = Prior(np.full(len(MIRROR), np.log(FIRST_THICKNESS_M + OFFSET_M)), np.zeros((0, len(MIRROR))), cover)
    for _ in range(ROUNDS):
        moments = prior.moments(loose=False)
        logs = np.array([fit_thickness(*case, *moments) for case in cases])
        logs = np.vstack([logs, logs[:, MIRROR]])
        _, deviations, modes = np.linalg.svd((logs - logs.mean(0)) / np.sqrt(len(logs)), full_matrices=False)
        prior = Prior(logs.mean(0), deviations[:MODES, None] * modes[:MODES], cover)
    return prior


def save(prior: Prior) -> None:
    arrays = {name: values.astype(np.float16) for name, values in vars(prior).items()}
    np.savez_compressed(calibration.DATA / "hair.npz", **arrays)


if __name__ == "__main__":
    with threadpool_limits(1, "blas"):
        save(learn(map(fitted, london.people(development=False))))

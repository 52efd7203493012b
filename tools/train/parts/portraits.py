"""The photos that the segmentation is learned from, each cut to the square that the net sees."""

from __future__ import annotations

import csv
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from blender_facefit.core.fit.single import fit_landmarks, fit_photo
from blender_facefit.core.geometry.camera import Camera
from blender_facefit.core.imaging.resample import Window, look
from blender_facefit.core.merge.ranking import merge
from blender_facefit.core.model import rig
from blender_facefit.core.model.library import load_model
from blender_facefit.core.nets.dino import patch_features
from blender_facefit.core.nets.parts import SIDE
from blender_facefit.core.photos.observe import observe
from blender_facefit.core.pipeline import SHAPE_CROP_SIDE, make_face
from blender_facefit.core.values.errors import FaceFitError
from blender_facefit.core.values.job import Photo, Settings
from blender_facefit.core.values.observation import Observation
from tools.bench import london

RECENT_CONGRESS, LAST_OLD_DEATH, OLD_PORTRAITS = 113, 1925, 110
LEAST_HEIGHT = 400  # pixels


@dataclass(frozen=True)
class Portrait:
    """All in the square's pixels."""

    name: str
    pixels: np.ndarray  # (SIDE, SIDE, 3)
    within: np.ndarray  # bool: False past the photo's edge
    features: np.ndarray  # DINOv2's, in half precision
    landmarks: np.ndarray | None  # (478, 2)
    camera: Camera
    vertices: np.ndarray


def congress_files(folder: Path) -> list[list[Path]]:
    """Wikipedia's pictures of living members and of members who died long ago, which are the likeliest to be free.
    Voteview gives no licence for them: see NOTICE.md. The old ones bring beards, and grey and sepia prints."""
    with (folder / "members.csv").open(encoding="utf-8") as file:
        members = [row for row in csv.DictReader(file) if row["source"] == "wiki"]
    members = [row for row in members if Image.open(folder / row["image"]).height >= LEAST_HEIGHT]
    recent = [row for row in members if int(row["congress"]) >= RECENT_CONGRESS and not row["died"]]
    old = [row for row in members if row["died"] and int(row["died"]) <= LAST_OLD_DEATH]
    return [[folder / row["image"]] for row in recent + old[:OLD_PORTRAITS]]


def london_files() -> list[list[Path]]:
    """The front, a three-quarter view and a profile of each person outside the development set."""
    sides = (("front", "left", "right_profile"), ("front", "right", "left_profile"))
    return [
        [person / f"{london.MOODS[number // 2 % 2]}_{side}.jpg" for side in sides[number % 2]]
        for number, person in enumerate(london.people(development=False))
    ]


def _portrait(seen: Observation, camera: Camera, vertices: np.ndarray) -> Portrait:
    crop, path = seen.crop, seen.photo.path
    window = Window(np.array(crop.size) / 2, max(crop.size))
    origin, scale = crop.origin + (window.centre - window.side / 2) / crop.scale, crop.scale * SIDE / window.side
    pixels = look(crop.pixels, window, SIDE, cv2.BORDER_CONSTANT)
    return Portrait(
        f"{path.parent.name}/{path.stem}",
        pixels,
        look(np.full_like(crop.pixels[..., 0], 255), window, SIDE, cv2.BORDER_CONSTANT) == 255,
        patch_features(pixels, merging={}).astype(np.float16),
        None if seen.landmarks is None or "profile" in path.stem else (seen.landmarks[:, :2] - origin) * scale,
        camera.cropped(origin, scale),
        vertices.astype(np.float32),
    )


def read_portraits(files: list[Path]) -> list[Portrait]:
    """From photos of one person."""
    settings = Settings(method="merge")
    model = load_model(settings.model)
    try:
        found = observe([Photo(path) for path in files], settings.landmarker, crop_side=SHAPE_CROP_SIDE)
    except FaceFitError:  # two people
        return []
    observations = [seen for seen in found if isinstance(seen, Observation)]
    if not observations or observations[0].landmarks is None:
        return []
    if len(observations) == 1:
        state = fit_landmarks(model, observations[0], settings)
        return [_portrait(observations[0], state.poses[0].camera, state.meshes[0])]
    fits = [None if seen.landmarks is None else fit_photo(model, seen, settings) for seen in observations]
    head = make_face(model, observations, fits, merge(model, fits, settings.segments), settings)[0]
    return [
        _portrait(seen, pose.camera, rig.posed(model, head.vertices, pose.expression))
        for seen, pose in zip(observations, head.poses)
        if pose
    ]

"""A video whose motion is known: an ICT-FaceKit head that acts out the shared take while it turns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from blender_facefit.core import pipeline
from blender_facefit.core.export.preview import Painter
from blender_facefit.core.geometry.camera import Camera
from blender_facefit.core.model import rig
from blender_facefit.core.model.library import load_model
from blender_facefit.core.model.openings import EYES
from blender_facefit.core.system.parallel import each
from blender_facefit.core.track.live_link import read_take
from blender_facefit.core.values.job import Photo, Settings, TextureSettings
from blender_facefit.core.values.take import Take

from . import london

TAKE = london.SHARED / "takes/range-of-motion.csv"
TAKE_RATE = 30
SIDE = 448
CAMERA = Camera(np.eye(3), np.array([0, 0.03, -0.8]), 2.5 * SIDE, np.full(2, SIDE / 2))
NECK = np.array([0, -0.09, -0.02])  # what the head turns about
TURNS_DEG, TURN_PERIODS_S = np.array([30, 12, 8]), np.array([11.3, 7.1, 17.9])  # yaw, pitch and roll
STILL_S = 6  # at the end, the last moment is held while the sensor's noise goes on
NOISE_LEVELS = 3
STILLS_DEG = (0, -35, 35)


def truth(step: int) -> Take:
    """Every `step`th row of the take."""
    take = read_take(TAKE)
    rows = np.r_[0 : len(take.times) : step]
    rows = np.r_[rows, np.full(STILL_S * TAKE_RATE // step, rows[-1])]
    angles = TURNS_DEG * np.sin(2 * np.pi * take.times[rows, None] / TURN_PERIODS_S)
    turns = Rotation.from_euler("YXZ", angles, degrees=True).as_matrix()
    times = np.arange(len(rows)) * step / TAKE_RATE
    return replace(take, times=times, weights=take.weights[rows], rotations=turns, shifts=NECK - turns @ NECK)


class Actor:
    """An ICT-FaceKit head with a London person's face."""

    def __init__(self, person: Path) -> None:
        self.model = model = load_model("ict")
        photos = [Photo(person / f"neutral_{side}.jpg") for side in london.SIDES[:3]]
        made = pipeline.reconstruct(photos, Settings(model="ict", texture=TextureSettings(1024), hair="painted"))
        assert made.textures
        self._painter, self.rest = Painter(model, made.head, made.textures), made.head.vertices
        # The kit's eyeLook shapes move the lids alone.
        eyeballs = np.isin(model.parts, EYES)[:, None]
        self._keys = np.where(eyeballs, rig.shape_keys(model, self.rest), model.expressions)

    def draw(self, turn: np.ndarray, weights: np.ndarray | None = None, side: int = SIDE) -> np.ndarray:
        vertices = self.rest if weights is None else self.rest + np.tensordot(weights, self._keys, 1)
        camera = replace(CAMERA, rotation=turn, translation=CAMERA.translation + NECK - turn @ NECK)
        return self._painter.draw(vertices, camera.cropped(np.zeros(2), side / SIDE), side, in_clay=False)[0]

    def frames(self, turns: np.ndarray, weights: np.ndarray, side: int = SIDE) -> Iterator[np.ndarray]:
        for rows in np.array_split(np.arange(len(weights)), len(weights) // 16):
            yield from each(lambda row: self.draw(turns[row], weights[row], side), rows)


def record(frames: Iterable[np.ndarray], side: int, rate: Fraction, path: Path) -> None:
    """With a sensor's noise. The file is there only once it is whole."""
    random, draft = np.random.default_rng(0), path.with_stem("draft")
    with av.open(str(draft), "w") as container:
        stream = container.add_stream("libx264", rate, {"crf": "20", "preset": "veryfast"})
        stream.width = stream.height = side
        for pixels in frames:
            noisy = (pixels + random.normal(0, NOISE_LEVELS, pixels.shape)).round().clip(0, 255).astype(np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(noisy)))
        container.mux(stream.encode())
    draft.replace(path)


def film(person: Path, step: int, folder: Path) -> None:
    """Writes `video.mp4`, and three photos of the same head at rest."""
    actor, take = Actor(person), truth(step)
    weights = take.weights[:, [take.names.index(name) for name in actor.model.expression_names]]
    folder.mkdir(parents=True, exist_ok=True)
    for yaw in STILLS_DEG:
        still = actor.draw(Rotation.from_euler("Y", yaw, degrees=True).as_matrix(), side=2 * SIDE)
        Image.fromarray(still).save(folder / f"rest_{yaw}.png")
    record(actor.frames(take.rotations, weights), SIDE, Fraction(TAKE_RATE, step), folder / "video.mp4")

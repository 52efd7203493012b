"""Whether more photos give a better head: a known head is filmed, and made again from more and more of the frames.

    uv run python -m tools.measure_many [--people N]

It turns from one profile to the other and nods. It blinks, speaks for a third of the time, and some frames are shaken.
"""

from __future__ import annotations

from argparse import ArgumentParser
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from blender_facefit.core import pipeline
from blender_facefit.core.geometry.mesh import vertex_normals
from blender_facefit.core.model.library import load_model
from blender_facefit.core.model.morphable import Part
from blender_facefit.core.photos.sources import gather
from blender_facefit.core.system import assets
from blender_facefit.core.values.job import Settings
from tools.accuracy import shared_benchmark
from tools.bench import london
from tools.bench.performance import Actor, record

FRAMES, RATE, SIDE = 300, 30, 720
COUNTS = (5, 15, 50, FRAMES)
YAW_DEG, NOD_DEG = 85, 8
SHAKEN, SHAKE_PX = 0.2, 9  # the share of the frames, and the length of their blur


def _frames(actor: Actor) -> Iterator[np.ndarray]:
    seconds = np.arange(FRAMES) / RATE
    angles = np.c_[np.linspace(-YAW_DEG, YAW_DEG, FRAMES), NOD_DEG * np.sin(2 * seconds)]
    curves = {
        "eyeBlink": np.interp(seconds % 2.3, [2, 2.1, 2.3], [0, 1, 0]),
        "jawOpen": 0.35 * np.sin(9 * seconds) ** 2 * (seconds % 3 > 2),
    }
    weights = np.zeros((FRAMES, len(actor.model.expression_names)))
    for start, curve in curves.items():
        weights[:, [name.startswith(start) for name in actor.model.expression_names]] = curve[:, None]
    shaken = np.random.default_rng(0).random(FRAMES) < SHAKEN
    turns = Rotation.from_euler("YX", angles, degrees=True).as_matrix()
    for pixels, is_shaken in zip(actor.frames(turns, weights, SIDE), shaken):
        yield cv2.blur(pixels, (SHAKE_PX, 1)) if is_shaken else pixels


def film(person: Path, folder: Path) -> None:
    """Writes the face's points in millimetres, `video.mp4`, and its frames as photos."""
    actor = Actor(person)
    face = (actor.model.regions["face"] > 0.99) & (actor.model.parts == Part.SKIN)
    normals = vertex_normals(actor.rest, actor.model.triangles)
    folder.mkdir(parents=True, exist_ok=True)
    record(_frames(actor), SIDE, Fraction(RATE), folder / "video.mp4")
    with av.open(str(folder / "video.mp4")) as video:
        for number, frame in enumerate(video.decode(video=0)):
            frame.to_image().save(folder / f"{number}.jpg", quality=92)
    np.savez(folder / "truth.npz", points=1000 * actor.rest[face], normals=normals[face])


def error_mm(inputs: list[Path], truth: Path) -> float:
    settings = Settings(hair="none")
    head = pipeline.reconstruct(gather(inputs), settings, stop_after="shape").head
    scores = shared_benchmark().score(truth, head.vertices.astype(float), load_model(settings.model).triangles)
    return float(scores["mean_mm"])


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=3, help="of the development set")
    rows = []
    print("| mm |", " | ".join(f"{count} photos" for count in COUNTS), "| the video |")
    for person in london.people(development=True)[: parser.parse_args().people]:
        folder = assets.cache_folder() / "turning" / person.name
        if not (folder / "truth.npz").is_file():
            film(person, folder)
        spreads = (np.linspace(0, FRAMES - 1, count).astype(int) for count in COUNTS)
        cases = [*([folder / f"{number}.jpg" for number in spread] for spread in spreads), [folder / "video.mp4"]]
        rows.append([error_mm(inputs, folder / "truth.npz") for inputs in cases])
        print(f"| {person.name} |", " | ".join(f"{figure:.2f}" for figure in rows[-1]), "|", flush=True)
    print("| mean |", " | ".join(f"{figure:.2f}" for figure in np.mean(rows, axis=0)), "|")


if __name__ == "__main__":
    main()

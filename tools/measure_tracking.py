"""Measure tracking: `python -m tools.measure_tracking`. It needs `../shared`; docs/tracking.md has the method.

`known` tracks rendered heads whose motion is known, beside MediaPipe's own scores on the same frames. `wild` compares
lids and lips with those in two real videos, and times the tracking.
"""

from __future__ import annotations

import sys
import time
from argparse import ArgumentParser
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from blender_facefit.__main__ import leave_if_bpy_is_loaded
from blender_facefit.core import pipeline
from blender_facefit.core.imaging.resample import look
from blender_facefit.core.model.library import load_model
from blender_facefit.core.photos.sources import gather
from blender_facefit.core.photos.video import Video
from blender_facefit.core.system import assets
from blender_facefit.core.track.film import head_square
from blender_facefit.core.track.follow import VIEW_PX
from blender_facefit.core.track.live_link import NAMES
from blender_facefit.core.track.tracking import track
from blender_facefit.core.values.job import Settings, TextureSettings
from blender_facefit.core.values.results import Result
from blender_facefit.core.values.take import Performer, Take

from .bench import london, performance

GROUPS = {
    "jaw": "jawOpen",
    "blinks": "eyeBlink",
    "smile": "mouthSmile",
    "pucker": "mouthPucker",
    "brows": "brow",
    "gaze": "eyeLook",
}
JUDGED_FRAMES, JUDGED_SIDE = 30, 320


def tracked(video: Path, sources: Sequence[Path]) -> tuple[Result, Take, float]:
    """With a head from `sources` and the default model; and the seconds that the tracking took."""
    made = pipeline.reconstruct(gather(sources), Settings(texture=TextureSettings(1024)))
    performer = Performer(made.settings.model, made.head.vertices, (), made.settings.landmarker, None, made.head.smile)
    started = time.perf_counter()
    take = track(video, performer, lambda fraction, message: None)
    return made, take, time.perf_counter() - started


def by_mediapipe(video: Path) -> Take:
    """Its Face Landmarker's blend-shape scores and rotation, in video mode. A lost face keeps its last values."""
    import mediapipe

    vision, rows = mediapipe.tasks.vision, []
    net = mediapipe.tasks.BaseOptions(model_asset_buffer=(london.SHARED / "models/face_landmarker.task").read_bytes())
    options = vision.FaceLandmarkerOptions(
        net, vision.RunningMode.VIDEO, output_face_blendshapes=True, output_facial_transformation_matrixes=True
    )
    weights, turn = np.zeros(len(NAMES)), np.eye(3)
    with vision.FaceLandmarker.create_from_options(options) as landmarker, closing(Video(video)) as frames:
        for seconds, pixels in frames.play(VIEW_PX, true_colour=False):
            found = landmarker.detect_for_video(
                mediapipe.Image(mediapipe.ImageFormat.SRGB, pixels), int(1000 * seconds)
            )
            if found.face_blendshapes:
                scores = {shape.category_name: shape.score for shape in found.face_blendshapes[0]}
                weights = np.array([scores.get(name, 0) for name in NAMES])
                turn = found.facial_transformation_matrixes[0][:3, :3]
            rows.append((seconds, weights, turn))
    times, table, turns = map(np.array, zip(*rows))
    return Take(times, NAMES, table, turns, np.zeros((len(times), 3)))


def figures(take: Take, truth: Take) -> dict[str, float]:
    """Correlations; the mean error of the rotation; and the RMS step from frame to frame while the head is still."""
    weights = take.weights[:, [take.names.index(name) for name in truth.names]]
    groups = {title: np.flatnonzero(np.char.startswith(truth.names, start)) for title, start in GROUPS.items()}
    found = {
        title: float(np.mean([np.corrcoef(weights[:, key], truth.weights[:, key])[0, 1] for key in keys]))
        for title, keys in groups.items()
    }
    turns, still = Rotation.from_matrix(take.rotations), truth.times > truth.times[-1] - performance.STILL_S + 1
    errors = Rotation.from_matrix(truth.rotations).inv() * turns
    # Each model has its own idea of a level head, which shows as an error that never changes.
    found["rotation, degrees"] = np.degrees((errors * errors.mean().inv()).magnitude().mean())
    found["with the constant part"] = np.degrees(errors.magnitude().mean())
    found["jitter, degrees"] = np.degrees(_rms((turns[still][1:].inv() * turns[still][:-1]).magnitude()))
    found["jitter, weight"] = _rms(np.diff(weights[still][:, np.concatenate([*groups.values()])], axis=0))
    return found


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def known(people: Sequence[str], step: int) -> None:
    truth = performance.truth(step)
    for person in people:
        folder = assets.cache_folder() / "performances" / f"{person}-{step}"
        if not (video := folder / "video.mp4").is_file():
            performance.film(london.SHARED / "photos/london" / person, step, folder)
        ours, theirs = tracked(video, sorted(folder.glob("*.png")))[1], by_mediapipe(video)
        for title, take in (("FaceFit", ours), ("MediaPipe", theirs)):
            print(
                f"{person} {title}:", "; ".join(f"{name} {value:.4f}" for name, value in figures(take, truth).items())
            )


def wild(sheet: Path | None) -> None:
    sys.path.append(str(london.SHARED / "bench"))
    import bpy
    from looks import Judge

    from .bench import studio

    judge, tiles = Judge(), []
    for video in sorted(london.SHARED.glob("photos/wild/video-*/*.mp4")):
        (made, take, seconds), scores = tracked(video, [video]), []
        assert made.textures
        head = made.head
        subject = studio.stage(load_model(made.settings.model), head.vertices, made.textures, head.hair, head.smile)
        bpy.context.scene.cycles.use_denoising = False  # which would take most of the time
        rows = np.linspace(0, len(take.times) - 1, JUDGED_FRAMES).astype(int)
        with closing(Video(video)) as frames:
            for row, (_, pixels) in enumerate(frames.play(VIEW_PX, true_colour=False)):
                if row in rows:
                    window, camera = head_square(take, row, JUDGED_SIDE)
                    expression, size = dict(zip(take.names, take.weights[row])), (JUDGED_SIDE, JUDGED_SIDE)
                    render = studio.photograph(subject, camera, size, expression=expression, samples=32)
                    pair = look(pixels, window, JUDGED_SIDE)[..., ::-1], render[..., ::-1]
                    scores.append(judge.compare(*pair))
                    tiles.append(np.hstack(pair))
        gaps = (f"{name} {np.mean([score[name] for score in scores if score]):.2f} mm" for name in ("lids", "lips"))
        print(f"{video.parent.name}: {', '.join(gaps)}, {len(take.times) / seconds:.1f} frames a second")
    judge.landmarker.close()
    if sheet:
        cv2.imwrite(str(sheet), np.vstack([np.hstack(tiles[start : start + 5]) for start in range(0, len(tiles), 5)]))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--suite", action="append", choices=("known", "wild"))
    parser.add_argument("--people", nargs="+", default=["039", "104"], help="whose photos the rendered heads are from")
    parser.add_argument("--step", type=int, default=3, help="render every so many rows of the take")
    parser.add_argument("--sheet", type=Path, help="draw the judged frames beside the head here")
    options = parser.parse_args()
    if "known" in (options.suite or ["known"]):
        known(options.people, options.step)
    if "wild" in (options.suite or ["wild"]):
        wild(options.sheet)
    leave_if_bpy_is_loaded(0)


if __name__ == "__main__":
    main()

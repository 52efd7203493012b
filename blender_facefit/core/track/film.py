"""A preview video of a take, with the person and the animated head side by side."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from ..export.preview import BARE_HEAD
from ..geometry.camera import Camera
from ..imaging.resample import Window, look
from ..model.library import load_model
from ..photos.video import Video
from ..system.progress import Progress
from ..texture.transfer import resample, texel_sources
from ..values.delivery import UvLayout
from ..values.take import Performer, Take
from .follow import VIEW_PX
from .sketch import Sketch
from .stream import in_order, reporting

SIDE = 400
TICK = Fraction(1, 90_000)  # MPEG's unit of time, in seconds
MOST_FRAMES_A_SECOND = 32
SAMPLE_RATE = 48_000


def write_film(path: Path, take: Take, performer: Performer, progress: Progress) -> None:
    """Write the preview as H.264, with the video's sound. Both halves follow the head."""
    footage = take.footage
    assert footage
    maps = {kind: np.asarray(Image.open(io.BytesIO(png)).convert("RGBA")) for kind, png in performer.maps.items()}
    if performer.layout and "colour" in maps:  # the sketch has the model's UVs
        back = UvLayout(performer.layout.target, performer.layout.source)
        maps["colour"] = resample(maps["colour"], texel_sources(back, len(maps["colour"]))[0])
    sketch = Sketch(load_model(performer.model), performer.vertices, performer.hair, maps, performer.smile)
    step = int(np.ceil(footage.rate / MOST_FRAMES_A_SECOND))

    def pair(frame: tuple[int, tuple[float, np.ndarray]]) -> av.VideoFrame:
        row, (_, pixels) = frame
        window, camera = head_square(take, row, SIDE)
        picture = av.VideoFrame.from_ndarray(
            np.hstack([look(pixels, window, SIDE, cv2.BORDER_CONSTANT), sketch.draw(take.weights[row], camera, SIDE)])
        )
        picture.pts, picture.time_base = round(take.times[row] / TICK), TICK
        return picture

    with path.open("wb") as file, av.open(file, "w", "mp4") as film, threadpool_limits(1, "blas"):
        rate = Fraction(footage.rate / step).limit_denominator(1001)
        pictures = film.add_stream("libx264", rate, {"crf": "20", "preset": "veryfast"}, time_base=TICK)
        pictures.width, pictures.height = 2 * SIDE, SIDE
        sound = film.add_stream("aac", SAMPLE_RATE) if footage.sound_start is not None else None
        with closing(Video(footage.path)) as video:
            frames = zip(range(len(take.times)), video.play(VIEW_PX, true_colour=False))
            shown = reporting(frames, len(take.times), lambda share: progress(share, "Drawing the preview"))
            for picture in in_order(pair, (frame for frame in shown if frame[0] % step == 0)):
                film.mux(pictures.encode(picture))
        film.mux(pictures.encode())
        if sound:
            with closing(Video(footage.path)) as video:
                for samples in _delayed(video.sound(), footage.sound_start or 0):
                    film.mux(sound.encode(samples))
            film.mux(sound.encode())


def _delayed(sound: Iterable[av.AudioFrame], seconds: float) -> Iterator[av.AudioFrame]:
    """Yield the sound delayed by `seconds` of silence, or with its start cut off if `seconds` is negative."""
    resampler, late = av.AudioResampler("fltp", "stereo", SAMPLE_RATE), round(seconds * SAMPLE_RATE)
    blocks = (block.to_ndarray() for frame in sound for block in resampler.resample(frame))
    early = max(-late, 0)
    for block in chain([np.zeros((2, max(late, 0)), np.float32)], blocks):
        kept, early = block[:, early:], max(early - block.shape[1], 0)
        if kept.size:
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(kept), "fltp", "stereo")
            frame.rate = SAMPLE_RATE
            yield frame


def head_square(take: Take, row: int, side: int) -> tuple[Window, Camera]:
    """Return the square window around the head in one frame, and a camera that renders the head to match it."""
    assert take.footage
    still = take.footage.camera
    camera = replace(still, rotation=take.rotations[row], translation=still.translation + take.shifts[row])
    span = BARE_HEAD.span_m * camera.focal / float(camera.depth(BARE_HEAD.middle))
    centre = camera.project(BARE_HEAD.middle)
    return Window(centre, span), camera.cropped(centre - span / 2, side / span)

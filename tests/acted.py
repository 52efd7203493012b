"""A short clip of a known head that does one thing after another."""

from dataclasses import replace

import av
import numpy as np
from scipy.spatial.transform import Rotation

from blender_facefit.core.geometry.camera import Camera
from blender_facefit.core.track.sketch import Sketch
from blender_facefit.core.values.take import NECK

RATE, FRAMES, SIZE = 25, 100, (640, 400)
CAMERA = Camera(np.eye(3), np.array([-0.1, 0.02, -1.2]), 1400.0, np.array(SIZE) / 2)
STILL, BLINK, LIPS_MEET, TURNING, TURNED = slice(0, 25), 28, 42, 80, 90
WALL, GREEN = np.s_[:, 400:], (40, 150, 60)  # beside the head, in a colour that Blender's viewport does not have
# Keys, and their weights at some frames.
SCRIPT = {
    "eyeBlink": {BLINK - 1: 0, BLINK: 1, BLINK + 1: 0},
    "jawOpen": {33: 0, 37: 0.4, LIPS_MEET - 1: 0.3, LIPS_MEET: 0, LIPS_MEET + 1: 0.3, 47: 0.4, 50: 0},
    "mouthSmile": {52: 0, 56: 0.7, 58: 0.7, 62: 0},
    "browOuterUpLeft": {63: 0, 67: 0.8, 71: 0},
    ("eyeLookOutLeft", "eyeLookInRight"): {72: 0, 74: 0.6, 77: 0.6, 79: 0},
}


def weights(model):
    table = np.zeros((FRAMES, len(model.expression_names)))
    for start, moments in SCRIPT.items():
        keys = [name.startswith(start) for name in model.expression_names]
        table[:, keys] = np.interp(np.arange(FRAMES), [*moments], [*moments.values()])[:, None]
    return table


def turns():
    share = np.interp(np.arange(FRAMES), [TURNING, TURNED], [0, 1])[:, None]
    return Rotation.from_euler("YXZ", share * [22, 8, -6], degrees=True)


def frames(model, result):
    """With a sensor's noise."""
    maps = {"colour": result.textures.colour, "hair": result.textures.hair}
    sketch = Sketch(model, result.head.vertices, result.head.hair, {k: v for k, v in maps.items() if v is not None})
    random, drawn = np.random.default_rng(0), []
    for row, turn in zip(weights(model), turns().as_matrix()):
        camera = replace(CAMERA, rotation=turn, translation=CAMERA.translation + NECK - turn @ NECK)
        pixels = sketch.draw(row, camera, SIZE[0])[: SIZE[1]]
        pixels[WALL] = GREEN
        drawn.append((pixels + random.normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8))
    return drawn


def save(path, pictures, *, with_sound=False):
    with av.open(str(path), "w") as file:
        video = file.add_stream("libx264", RATE, {"crf": "16", "preset": "veryfast"})
        video.height, video.width = pictures[0].shape[:2]
        if with_sound:
            sound, wave = file.add_stream("aac", 8000, layout="mono"), np.sin(np.arange(8000 * len(pictures) // RATE))
            samples = av.AudioFrame.from_ndarray(wave[None].astype(np.float32) / 4, "fltp", "mono")
            samples.rate = 8000
            file.mux([*sound.encode(samples), *sound.encode()])
        for pixels in pictures:
            file.mux(video.encode(av.VideoFrame.from_ndarray(pixels)))
        file.mux(video.encode())
    return path

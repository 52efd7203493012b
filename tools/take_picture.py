"""Make the README's loop: `python -m tools.take_picture`. It needs the photos and the take in `../shared`."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from blender_facefit.core.export.preview import Painter, framing_of, orbit
from blender_facefit.core.model.library import load_model
from blender_facefit.core.model.rig import posed
from blender_facefit.core.pipeline import reconstruct
from blender_facefit.core.system.parallel import each
from blender_facefit.core.track.live_link import read_take
from blender_facefit.core.values.job import Photo, Settings
from tools.bench import london, performance

SIDE, FRAME_MS, LENGTH_S, SWAY_DEG = 360, 66, 5.5, 16
PORTRAIT = london.SHARED / "photos/wild/full-neck/0.jpg"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs/images/take.webp")
    parser.add_argument("photos", nargs="*", type=Path, default=[PORTRAIT], help="default: a CC0 portrait")
    parser.add_argument("--start", type=float, default=128.5, help="seconds into the take")
    options = parser.parse_args()
    model = load_model(Settings().model)
    result = reconstruct([Photo(path) for path in options.photos], Settings())
    assert result.textures
    painter, take = Painter(model, result.head, result.textures), read_take(performance.TAKE)
    rows = np.searchsorted(take.times, np.arange(options.start, options.start + LENGTH_S, FRAME_MS / 1000))
    weights = take.weights[rows][:, [take.names.index(name) for name in model.expression_names]]

    def draw(frame: int) -> Image.Image:
        camera = orbit(SWAY_DEG * np.sin(2 * np.pi * frame / len(rows)), SIDE, framing=framing_of(result.head))
        vertices = posed(model, result.head.vertices, weights[frame])
        return Image.fromarray(painter.draw(vertices, camera, SIDE, in_clay=False)[0])

    first, *rest = each(draw, range(len(rows)))
    first.save(options.out, save_all=True, append_images=rest, duration=FRAME_MS, loop=0)


if __name__ == "__main__":
    main()

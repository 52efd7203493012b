"""Make the README's picture: `python -m tools.result_picture`. It needs the photos in `../shared`."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from blender_facefit.core.export.preview import framing_of, orbit
from blender_facefit.core.model.library import load_model
from blender_facefit.core.pipeline import reconstruct
from blender_facefit.core.values.expressions import PRESETS
from blender_facefit.core.values.job import Photo, Settings
from tools.bench import london, studio

HEIGHT, WIDTH, PHOTO_WIDTH, ZOOM = 480, 400, 260, 1.05
CREDIT = "Heads rendered in Cycles. The photos are CC0 or in the public domain."
# The London Set's sitters agreed to illustrate research, which a README is not.
PORTRAITS = [london.SHARED / "photos" / kind / "0.jpg" for kind in ("wild/full-neck", "wild/smile", "hard/bald")]
TAKES: tuple[tuple[float, tuple[studio.Lamp, ...], dict[str, float]], ...] = (
    (-22, studio.SOFT, {}),
    (38, studio.DUSK, {}),
    (5, studio.SOFT, dict(PRESETS["smile"])),
)


def row(paths: list[Path]) -> np.ndarray:
    """The photos that went in, and the head that came out, under new light."""
    result = reconstruct([Photo(path) for path in paths], Settings())
    assert result.textures is not None
    made = result.head
    head = studio.stage(load_model(result.settings.model), made.vertices, result.textures, made.hair, made.smile)
    corner = (HEIGHT - np.array([WIDTH, HEIGHT]) / ZOOM) / 2
    renders = [
        studio.photograph(
            head,
            orbit(turn, HEIGHT, framing=framing_of(result.head)).cropped(corner, ZOOM),
            (WIDTH, HEIGHT),
            lamps,
            expression,
            samples=24,
        )
        for turn, lamps, expression in TAKES
    ]
    photos = [
        ImageOps.fit(Image.open(path), (PHOTO_WIDTH, HEIGHT // len(paths)), Image.Resampling.LANCZOS) for path in paths
    ]
    return np.hstack([np.vstack([np.array(photo) for photo in photos]), *renders])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs/images/result.jpg")
    options = parser.parse_args()
    rows = np.vstack([row([path]) for path in PORTRAITS])
    picture = Image.fromarray(np.pad(rows, ((0, 28), (0, 0), (0, 0)), constant_values=30))
    ImageDraw.Draw(picture).text((8, len(rows) + 5), CREDIT, (190, 190, 190), ImageFont.load_default(15))
    picture.save(options.out, quality=88)


if __name__ == "__main__":
    main()

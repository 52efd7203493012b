"""Installs the Linux zip in a real Blender and takes the manual's screenshots. See `real_blender.py` for the set-up.

uv run python -m tools.make_screenshots PHOTO... --glasses PHOTO [--zip FILE]
"""

from __future__ import annotations

import shutil
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from blender_facefit.core.model import rig
from blender_facefit.core.model.library import load_model
from blender_facefit.core.photos.decode import read_photo
from blender_facefit.core.pipeline import reconstruct
from blender_facefit.core.values.job import Photo, Settings
from tools import real_blender
from tools.bench import props
from tools.build_extension import build

IMAGES = Path(__file__).parents[1] / "docs" / "images"
SHOTS = ("panel", "pins", "mask", "segments", "body", "export")


def with_glasses(path: Path) -> Image.Image:
    """The photos that may be published have nothing in the way for the automatic mask to find."""
    result = reconstruct([Photo(path)], Settings(method="merge", texture=None))
    model, pose = load_model(result.settings.model), result.head.poses[0]
    assert pose
    vertices, pixels = rig.posed(model, result.head.vertices, pose.expression), read_photo(Photo(path)).pixels
    stage = props.Stage(model, vertices, pose.camera, pixels.astype(np.float32))
    props.put_on_glasses(stage, np.random.default_rng(5))
    return Image.fromarray(stage.pixels.clip(0, 255).astype(np.uint8))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="+", type=Path)
    parser.add_argument("--glasses", type=Path, required=True, help="one more of that person, to draw glasses on")
    parser.add_argument("--zip", type=Path, help="default: build it")
    arguments = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "photos").mkdir()
        for photo in arguments.photos:
            shutil.copy(photo, folder / "photos")
        with_glasses(arguments.glasses).save(folder / "glasses.png")
        real_blender.install(folder, arguments.zip or build("linux-x64", folder, quick=True))
        real_blender.drive(folder, Path(__file__).parent / "driving" / "screenshot_session.py")
        for shot in SHOTS:
            Image.open(folder / f"{shot}.png").save(IMAGES / f"{shot}.jpg", quality=85, subsampling=0, optimize=True)


if __name__ == "__main__":
    main()

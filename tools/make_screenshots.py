"""Installs the Linux zip in a real Blender and takes the manual's screenshots. See `real_blender.py` for the set-up.

uv run python -m tools.make_screenshots PHOTO... [--zip FILE]
"""

from __future__ import annotations

import shutil
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from tools import real_blender
from tools.build_extension import build

IMAGES = Path(__file__).parents[1] / "docs" / "images"
SHOTS = ("panel", "pins", "mask", "segments")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="+", type=Path)
    parser.add_argument("--zip", type=Path, help="default: build it")
    arguments = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "photos").mkdir()
        for photo in arguments.photos:
            shutil.copy(photo, folder / "photos")
        real_blender.install(folder, arguments.zip or build("linux-x64", folder, quick=True))
        real_blender.drive(folder, Path(__file__).parent / "driving" / "screenshot_session.py")
        for shot in SHOTS:
            Image.open(folder / f"{shot}.png").save(IMAGES / f"{shot}.jpg", quality=85, subsampling=0, optimize=True)


if __name__ == "__main__":
    main()

"""Makes the README's loop of an avatar that walks, blinks and talks in three.js.

uv run python -m tools.avatar_picture WALK.fbx [--photo PHOTO]

It needs Chromium and npm's `three`, as the tests do, and a walk cycle from Mixamo.
"""

from __future__ import annotations

import shutil
import subprocess
import sys
from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageOps

from tools.bench.london import SHARED

VIEWS = 3  # in each frame, as the page draws them
PAGE = Path(__file__).parent / "driving" / "avatar.html"


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("walk", type=Path)
    parser.add_argument("--photo", type=Path, default=SHARED / "photos/wild/full-neck/0.jpg", help="default: a CC0 one")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs/images/avatar.webp")
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        command = ["reconstruct", options.photo, "--out", name, "--body", "full", "--visemes"]
        subprocess.run([sys.executable, "-m", "blender_facefit", *command], check=True)
        shutil.copy(options.walk, Path(name, "walk.fbx"))
        seen = import_module("tests.three_js").visit(Path(name), PAGE)
    views = np.array([shot["picture"][..., :3] for shot in seen["shots"]])
    photo = np.array(ImageOps.fit(Image.open(options.photo).convert("RGB"), (views.shape[2], views.shape[1])))
    first, *rest = (Image.fromarray(np.hstack([photo, *row])) for row in np.split(views, len(views) // VIEWS))
    first.save(options.out, save_all=True, append_images=rest, duration=round(seen["frame_ms"]), loop=0)


if __name__ == "__main__":
    main()

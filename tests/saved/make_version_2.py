"""Makes the files in version_2/. It runs on FaceFit as of commit b86393d, which wrote version 2 of the project:

git worktree add ../old b86393d
PYTHONPATH=../old uv run python tests/saved/make_version_2.py
"""

import json
import lzma
import os
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import bpy
import numpy as np

import blender_facefit
from blender_facefit import api
from blender_facefit.scene import pins, stored

HERE = Path(__file__).resolve().parent
UPPER_LIP = 0


def make_project():
    """A smile, with a pin on the lip that it lifts."""
    bpy.ops.wm.read_homefile(use_empty=True)
    blender_facefit.register()
    person = api.add_person("Ada")
    api.add_photos(person, "front.jpg")
    api.merge(person)
    (photo,) = person.photos
    api.add_pin(photo, api.landmarks(photo)[UPPER_LIP])
    api.set_mask(photo, np.outer(np.arange(50) >= 40, np.arange(50) < 21))
    bpy.ops.wm.save_as_mainfile(filepath=str(Path("project.blend").resolve()))
    return person


def what_it_holds(person):
    """As this release reads it, for later ones to be held to."""
    (photo,), model = person.photos, stored.model(person)
    return {
        "pin": api.pin_pixels(photo)[0].round(3).tolist(),
        "wireframe": model.landmarks.at(pins.posed_head(photo), model.triangles)[:468:4]
        .astype(float)
        .round(5)
        .tolist(),
    }


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        shutil.copy(HERE / "version_1" / "front.jpg", ".")
        (HERE / "version_2" / "expected.json").write_text(json.dumps(what_it_holds(make_project())) + "\n")
        (HERE / "version_2" / "project.blend.xz").write_bytes(lzma.compress(Path("project.blend").read_bytes()))
    os._exit(0)

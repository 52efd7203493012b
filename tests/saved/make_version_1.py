"""Makes the files in version_1/. It runs on FaceFit as of commit 74a6cab, which wrote version 1 of each format:

git worktree add ../old 74a6cab
PYTHONPATH=../old uv run python tests/saved/make_version_1.py ../shared/photos/london/037
"""

import json
import lzma
import os
import shutil
import sys
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import bpy
import numpy as np
from blender_facefit.scene import head, objects, properties, stored
from PIL import Image

import blender_facefit
from blender_facefit import api, cli, jobs

HERE = Path(__file__).resolve().parent / "version_1"
PHOTOS = {"front.jpg": "smiling_front.jpg", "left.jpg": "neutral_left.jpg", "right.jpg": "neutral_right.jpg"}
NOSE_TIP, CHIN = 4, 199


def make_project():
    bpy.ops.wm.read_homefile(use_empty=True)
    blender_facefit.register()
    person = api.add_person("Ada")
    api.add_photos(person, *PHOTOS)
    person.texture_size, person.stiffness = "1024", 1.5
    job = jobs.reconstruct(person)
    settings = job.arguments["settings"]
    small = replace(settings, texture=replace(settings.texture, size=256))  # keeps the file small
    jobs.run(person, replace(job, arguments={**job.arguments, "settings": small}))

    front, left, right = person.photos
    nose = api.landmarks(front)[NOSE_TIP]
    api.add_pin(front, nose, nose + np.array([2, 1]))
    mask = np.zeros((50, 50), bool)
    mask[40:, :21] = True
    api.set_mask(left, mask)
    api.disable_landmarks(right, [CHIN])
    right.fit_object.data.vertices[0].co.x += 0.01
    person.segments["Eyes"].locked = True
    person.segments["Mouth"].measure = "euclidean"

    bump = np.exp(-((head.given(person.head) - [0, -0.1, 0.08]) ** 2).sum(1) / 0.02**2)[:, None] * [0, 0, 0.008]
    mesh = person.head.data
    for items in (mesh.vertices, *(key.points for key in mesh.shape_keys.key_blocks)):
        objects.write(items, "co", objects.read_vectors(items, "co") + objects.to_blender(bump))
    person.colour.pixels[:4] = (1, 0, 1, 1)
    person.colour.pack()
    bpy.ops.wm.save_as_mainfile(filepath=str(Path("project.blend").resolve()))
    return person


def what_it_holds(person):
    """As this release reads it, for later ones to be held to."""
    model = stored.model(person)
    return {
        "pin": api.pin_pixels(person.photos[0])[0].round(3).tolist(),
        "photos": [
            {
                "score": photo.score,
                "nose": api.landmarks(photo)[NOSE_TIP].tolist(),
                "focal": stored.camera(photo).focal,
                "smile": float(stored.pose(photo, model).expression[model.expression_names.index("mouthSmileLeft")]),
                "fit": model.shape(stored.load(photo.fit).identity)[::500].astype(float).round(6).tolist(),
            }
            for photo in person.photos
        ],
    }


def declared(kind):
    return {
        name: {
            "type": found.type,
            "default": getattr(found, "default", None),
            "choices": {item.identifier: item.value for item in getattr(found, "enum_items", ())},
        }
        for name, found in kind.bl_rna.properties.items()
        if name in kind.__annotations__
    }


if __name__ == "__main__":
    source = Path(sys.argv[1]).resolve()
    with TemporaryDirectory() as folder, chdir(folder):
        for name, original in PHOTOS.items():
            Image.open(source / original).resize((500, 500), Image.Resampling.LANCZOS).save(name, quality=85)
        assert cli.main(["reconstruct", "front.jpg", "--out", ".", "--shape-only", "--method", "merge"]) == 0
        Path("expected.json").write_text(json.dumps(what_it_holds(make_project())) + "\n")
        kinds = {kind.__name__: declared(kind) for kind in properties.CLASSES}
        Path("properties.json").write_text(json.dumps(kinds) + "\n")
        # Half the size that Blender's own compression gives.
        Path("project.blend.xz").write_bytes(lzma.compress(Path("project.blend").read_bytes()))
        for name in (*PHOTOS, "project.blend.xz", "expected.json", "properties.json", "report.json"):
            shutil.copy(name, HERE)
    os._exit(0)

"""Makes the files in version_4/. It runs on FaceFit as of commit 3b8602a, which wrote version 4 of the project:

git worktree add ../old 3b8602a
PYTHONPATH=../old uv run python tests/saved/make_version_4.py
"""

import json
import lzma
import os
import shutil
import wave
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import bpy
import numpy as np
from blender_facefit.scene import objects, takes

import blender_facefit
from blender_facefit import api
from blender_facefit.core.geometry.camera import Camera, rotation_matrix
from blender_facefit.core.track.live_link import NAMES, take_lines
from blender_facefit.core.values.take import Footage, Take

HERE = Path(__file__).resolve().parent
OUT = HERE / "version_4"
NOSE_TIP, FRAME = 4, 13


def make_take():
    """In one second the jaw opens and goes left, the eyes look down, and the head turns."""
    share = np.linspace(0, 1, 25)[:, None]
    weights = share * np.isin(NAMES, ["jawOpen", "jawLeft", "eyeLookDownLeft", "eyeLookDownRight"]) / 2
    turns = np.array([rotation_matrix(row) for row in share * [0, 0.4, 0]])
    with wave.open("clip.wav", "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000))
    camera = Camera(np.eye(3), np.array([0, 0, -1.0]), 800.0, np.array([320.0, 200.0]))
    footage = Footage(Path("clip.wav").resolve(), (640, 400), 24, camera, np.ones(25, bool), True)
    return Take(share[:, 0], NAMES, weights, turns, np.zeros((25, 3)), footage)


def make_project():
    """A head with a pin, a mask, a take with sound, sculpted hair with a hairpin, and a photo's camera moved."""
    bpy.ops.wm.read_homefile(use_empty=True)
    blender_facefit.register()
    person = api.add_person("Ada")
    api.add_photos(person, "portrait.jpg")
    person.texture_size = "1024"
    head, (photo,) = api.reconstruct(person), person.photos
    api.add_pin(photo, api.landmarks(photo)[NOSE_TIP])
    api.set_mask(photo, np.outer(np.arange(50) >= 45, np.arange(50) < 20))
    hair = head["facefit_hair"]
    crown = int(objects.positions(hair.data)[:, 2].argmax())
    for points in (hair.data.vertices, *(key.points for key in hair.data.shape_keys.key_blocks)):
        points[crown].co.z += 0.01
    hairpin = objects.new_object("Hairpin", None, person.id_data)
    hairpin.parent, hairpin.parent_type, hairpin.parent_vertices[0] = hair, "VERTEX", crown
    take = make_take()
    (OUT / "take.csv").write_text("".join(take_lines(take)))
    list(takes.put(person, take, take.footage.path))
    photo.camera.location.x += 0.25
    bpy.ops.wm.save_as_mainfile(filepath=str(Path("project.blend").resolve()))
    return person


def what_it_holds(person):
    """As this release shows it, for later ones to be held to."""
    bpy.context.scene.frame_set(FRAME)
    graph = bpy.context.evaluated_depsgraph_get()
    things = {"head": person.head, "hair": person.head["facefit_hair"], "lashes": person.head["facefit_lashes"]}
    shown = {name: objects.positions(thing.evaluated_get(graph).data)[::500] for name, thing in things.items()}
    shown |= {"pin": api.pin_pixels(person.photos[0])[0], "camera": np.array(person.photos[0].camera.location)}
    return {"frame": FRAME} | {name: values.astype(float).round(6).tolist() for name, values in shown.items()}


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        shutil.copy(OUT / "portrait.jpg", ".")
        (OUT / "expected.json").write_text(json.dumps(what_it_holds(make_project())) + "\n")
        (OUT / "project.blend.xz").write_bytes(lzma.compress(Path("project.blend").read_bytes()))
    os._exit(0)

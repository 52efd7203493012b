"""Makes the files in version_3/. It runs on FaceFit as of commit 9c191e2, which wrote version 3 of the project:

git worktree add ../old 9c191e2
PYTHONPATH=../old uv run python tests/saved/make_version_3.py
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
from blender_facefit.core.model.morphable import Part
from blender_facefit.scene import objects, project, stored

HERE = Path(__file__).resolve().parent
GAZES = {1: (0.2, -0.5, 0), 9: (-0.1, -0.4, 0.1)}


def make_project():
    """A head that was moved, with an animated gaze, and a modifier on a `Neck` group that was painted."""
    bpy.ops.wm.read_homefile(use_empty=True)
    blender_facefit.register()
    person = api.add_person("Ada")
    api.add_photos(person, "front.jpg")
    head = api.merge(person)
    head.location, head.rotation_euler = (1, 2, 3), (0, 0, 1)
    head.vertex_groups["Neck"].add([0], 0.25, "REPLACE")
    head.modifiers.new("Mine", "SMOOTH").vertex_group = "Neck"
    target = project.gaze_target(person)
    for frame, target.location in GAZES.items():
        target.keyframe_insert("location", frame=frame)
    bpy.ops.wm.save_as_mainfile(filepath=str(Path("project.blend").resolve()))
    return person


def what_it_holds(person):
    """Some vertices of the eyeballs at each frame, as this release shows them, for later ones to be held to."""
    rows = np.flatnonzero(np.isin(stored.model(person).parts, [Part.EYE_LEFT, Part.EYE_RIGHT]))[::100]
    eyes = {}
    for frame in GAZES:
        bpy.context.scene.frame_set(frame)
        shown = objects.positions(person.head.evaluated_get(bpy.context.evaluated_depsgraph_get()).data)
        eyes[frame] = shown[rows].astype(float).round(6).tolist()
    return {"rows": rows.tolist(), "eyes": eyes}


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        shutil.copy(HERE / "version_1" / "front.jpg", ".")
        (HERE / "version_3" / "expected.json").write_text(json.dumps(what_it_holds(make_project())) + "\n")
        (HERE / "version_3" / "project.blend.xz").write_bytes(lzma.compress(Path("project.blend").read_bytes()))
    os._exit(0)

"""`facefit batch`, and the bust for printing."""

import os
import shutil
import subprocess
import sys

import bpy
import numpy as np
import pytest
from mathutils.bvhtree import BVHTree
from PIL import Image
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from blender_facefit import api
from blender_facefit.blender import objects
from blender_facefit.blender.character import hair, head
from blender_facefit.cli.program import main
from blender_facefit.core.export import solid
from blender_facefit.core.values.landmarks import IRISES


def test_a_batch_survives_a_bad_person_skips_those_done_and_keeps_the_users_sheet(tmp_path, portraits, stranger, capfd):
    crowd = tmp_path / "crowd"
    (crowd / "Zoë").mkdir(parents=True)
    shutil.copy(portraits[0], crowd / "Zoë")
    shutil.copy(stranger, crowd / "joe.jpg")
    (crowd / "bad.jpg").write_text("not a photo")
    out = crowd / "heads"
    call = ["batch", str(crowd), "--out", str(out), "--texture-size", "1024", "--hair", "painted", "--quiet"]
    assert main(call) == 1
    assert "Made 2, skipped 0 and failed 1" in capfd.readouterr().err
    assert sorted(path.name for path in out.iterdir()) == ["Zoë", "contact-sheet.png", "joe"]
    assert (out / "Zoë" / "head.obj").read_bytes() != (out / "joe" / "head.obj").read_bytes()

    (crowd / "bad.jpg").unlink()
    (out / "joe" / "head.blend").write_text("an artist's work")
    assert main(call) == 0
    assert "Made 0, skipped 2 and failed 0" in capfd.readouterr().err
    assert (out / "joe" / "head.blend").read_text() == "an artist's work"
    sheet = np.asarray(Image.open(out / "contact-sheet.png")).astype(int)
    for half in np.split(sheet, 2):
        assert (half[70:130, 260:320, 0] - half[70:130, 260:320, 2]).mean() > 20  # skin, in the head's tile

    Image.fromarray(sheet[::-1].astype(np.uint8)).save(out / "contact-sheet.png")
    assert main(call) == 1 and "you have since changed" in capfd.readouterr().err
    shutil.copy(stranger, crowd / "JOE.jpeg")
    assert main(call) == 2 and "is taken" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--height 1.8", "needs --body"),
        ("--body bust --format vrm", "needs --body full"),
        ("--body full --model ict", "only --model makehuman"),
        ("--body full --shape-only", "cannot go with"),
        ("--body full --height 180", "from 1.3 to 2.2"),
    ],
)
def test_options_that_do_not_fit_the_body_are_a_wrong_call(tmp_path, stranger, capfd, options, reason):
    assert main(["reconstruct", str(stranger), "--out", str(tmp_path / "out"), *options.split()]) == 2
    assert reason in capfd.readouterr().err and not (tmp_path / "out").exists()


def test_the_stl_is_one_watertight_solid_with_hair_hollow_irises_and_a_flat_base(person, model, tmp_path):
    before, person.print_height_mm = set(bpy.data.objects), 150
    api.export(person, tmp_path / "head.stl")
    assert set(bpy.data.objects) == before and person.body == "head"
    table = np.fromfile(tmp_path / "head.stl", solid.STL_TRIANGLE, offset=84)
    corners = table["corners"]
    points, triangles = np.unique(corners.reshape(-1, 3).copy().view("V12"), return_inverse=True)
    points, triangles = points.view("<f4").reshape(-1, 3), triangles.reshape(-1, 3)
    edges = sparse.csr_matrix((np.ones(triangles.size), (triangles.ravel(), np.roll(triangles, 1, 1).ravel())))
    assert edges.max() == 1 and (edges != edges.T).nnz == 0 and connected_components(edges)[0] == 1
    assert points[:, 2].min() == 0 and points[:, 2].max() == pytest.approx(150)
    base = corners[(corners[..., 2] == 0).all(1)]
    assert np.cross(base[:, 1] - base[:, 0], base[:, 2] - base[:, 0])[:, 2].sum() / 2 < -4000  # mm², facing down
    assert np.linalg.det(corners.astype(float)).sum() / 6 > 300_000  # mm³: it is not a hollow shell

    # The tips of the nose and the ears place the solid on the head.
    skin = objects.to_blender(head.sculpted(person.head))
    upper = points[points[:, 2] > 85]
    scale = np.ptp(upper[:, 0]) / np.ptp(skin[:, 0])
    shift = upper[upper[:, 1].argmin()] - scale * skin[skin[:, 1].argmin()]
    near = triangles[(corners[:, 0, 2] > 85) & (corners[:, 0, 1] < shift[1] - 0.05 * scale)]
    tree = BVHTree.FromPolygons(((points - shift) / scale).tolist(), near.tolist())
    for pupil in model.landmarks.at(skin, model.triangles)[IRISES[:, 0]]:
        assert 0.002 < tree.ray_cast(pupil - [0, 0.1, 0], (0, 1, 0))[3] - 0.1 < 0.007
    crown = (150 - shift[2]) / scale
    assert skin[:, 2].max() + 0.001 < crown < objects.positions(hair.of(person.head).data)[:, 2].max() + 0.005


def test_the_program_ends_when_the_reader_of_its_messages_has_gone(tmp_path):
    """As in `facefit batch ... 2>&1 | head`. With bpy and SciPy loaded, Python's own exit never ends."""
    script = "import bpy, scipy.sparse.linalg, cv2; from blender_facefit.__main__ import run; run()"
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        call = [sys.executable, "-c", script, "batch", tmp_path, "--out", tmp_path / "out"]
        assert subprocess.run(call, stderr=pipe, timeout=60).returncode == 1

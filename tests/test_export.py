import json
import os
import shutil
import struct
import subprocess
from pathlib import Path

import bpy
import numpy as np
import pytest
from PIL import Image

from blender_facefit.core.output.preview import orbit
from blender_facefit.core.values.errors import FaceFitError
from blender_facefit.core.values.results import Textures
from blender_facefit.scene.export import export_head
from tools.measuring.studio import photograph, stage

SKIN = (190, 140, 110)
VALIDATE = """require("gltf-validator").validateBytes(new Uint8Array(require("fs").readFileSync(process.argv[1])))
    .then(report => console.log(JSON.stringify(report.issues)))"""
IMPORTERS = {
    "glb": bpy.ops.import_scene.gltf,
    "fbx": bpy.ops.import_scene.fbx,
    "obj": bpy.ops.wm.obj_import,
    "usdz": bpy.ops.wm.usd_import,
}


@pytest.fixture
def head(model):
    colour, normal = (np.full((64, 64, 3), value, np.uint8) for value in (SKIN, (128, 128, 255)))
    return stage(model, model.mean, Textures(colour, normal, np.full((64, 64), 130, np.uint8)))


def size_of(thing):
    points = np.array([thing.matrix_world @ vertex.co for vertex in thing.data.vertices])
    return np.r_[points.min(0), points.max(0)]


@pytest.mark.parametrize("suffix", IMPORTERS)
def test_an_export_comes_back_whole_from_another_folder(model, head, tmp_path, suffix):
    size = size_of(head)
    export_head(head, tmp_path / "made" / f"Zoë 頭.{suffix}")
    (tmp_path / "made").rename(tmp_path / "moved")
    bpy.ops.wm.read_homefile(use_empty=True)
    IMPORTERS[suffix](filepath=str(tmp_path / "moved" / f"Zoë 頭.{suffix}"))
    (back,) = (thing for thing in bpy.context.scene.objects if thing.type == "MESH")
    bpy.context.view_layer.update()
    assert size_of(back) == pytest.approx(size, abs=1e-4)
    assert len(back.data.materials) == 3
    shader = next(node for node in back.data.materials[0].node_tree.nodes if node.type == "BSDF_PRINCIPLED")
    pixel = shader.inputs["Base Color"].links[0].from_node.image.pixels[:3]
    assert np.array(pixel) * 255 == pytest.approx(SKIN, abs=1)
    assert shader.inputs["Normal"].links and shader.inputs["Roughness"].links
    if suffix != "obj":
        assert {key.name for key in back.data.shape_keys.key_blocks[1:]} == set(model.expression_names)


def test_the_gltf_passes_the_khronos_validator(model, result, tmp_path):
    def node(*arguments):
        return subprocess.run(["node", "-e", *arguments], cwd=Path(__file__).parent, capture_output=True, text=True)

    if not os.environ.get("CI") and (not shutil.which("node") or node('require("gltf-validator")').returncode):
        pytest.skip("needs Node.js and `npm install --no-save gltf-validator`")
    export_head(stage(model, result.head.vertices, result.textures), tmp_path / "head.glb")
    issues = json.loads(node(VALIDATE, str(tmp_path / "head.glb")).stdout)
    assert issues["numErrors"] == issues["numWarnings"] == 0, issues["messages"][:5]
    content = (tmp_path / "head.glb").read_bytes()
    (mesh,) = json.loads(content[20 : 20 + struct.unpack_from("<I", content, 12)[0]])["meshes"]
    assert mesh["extras"]["targetNames"] == list(model.expression_names)
    assert set(mesh["primitives"][0]["attributes"]) == {"POSITION", "NORMAL", "TANGENT", "TEXCOORD_0"}


def test_a_hidden_painted_head_is_exported_and_left_as_it_was(head, tmp_path):
    node = head.data.materials[0].node_tree.nodes["Colour"]
    image, other = node.image, bpy.data.objects.new("Other", None)
    bpy.context.scene.collection.objects.link(other)
    image.pixels[:4] = (0, 0, 1, 1)
    bpy.context.view_layer.update()
    other.select_set(True)
    head.hide_set(True)
    images = len(bpy.data.images)
    export_head(head, tmp_path / "head.obj")
    assert Image.open(tmp_path / "head_colour.png").getpixel((0, 63)) == (0, 0, 255)
    assert node.image == image and image.is_dirty and len(bpy.data.images) == images
    assert head.hide_get() and list(bpy.context.view_layer.objects.selected) == [other]


def test_a_failed_export_says_why_and_changes_nothing(head, tmp_path):
    (tmp_path / "head_colour.png").write_text("mine")
    for name, reason in (("head.obj", "would replace head_colour.png"), ("head.stl", r"end in one of \.glb")):
        with pytest.raises(FaceFitError, match=reason):
            export_head(head, tmp_path / name)
    with pytest.raises(FaceFitError, match="Could not write"):
        export_head(head, tmp_path / "head_colour.png" / "head.obj")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_the_skin_renders_in_its_own_colour(head):
    cheek = photograph(head, orbit(0, 48), (48, 48), samples=4)[22:28, 17:21].mean((0, 1))
    assert cheek == pytest.approx(SKIN, rel=0.25)

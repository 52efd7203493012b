import errno
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import bpy
import numpy as np
import pytest
from gltf_files import gltf_tree, validated
from PIL import Image
from scipy.spatial import KDTree

from blender_facefit.blender import objects
from blender_facefit.blender.character import hair, lashes
from blender_facefit.blender.export.exporters import export_head
from blender_facefit.blender.export.gltf import Document
from blender_facefit.core.export.preview import orbit
from blender_facefit.core.values.errors import FaceFitError
from blender_facefit.core.values.results import Textures
from tools.bench.studio import photograph, stage

SKIN = (190, 140, 110)
AWKWARD = "-Zoë's #1 頭" + ("" if sys.platform == "win32" else ' "new"')
IMPORTERS = {
    "glb": bpy.ops.import_scene.gltf,
    "gltf": bpy.ops.import_scene.gltf,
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


def read_back(path):
    return read_both(path)[0]


def read_both(path):
    """The head, then its lashes."""
    bpy.ops.wm.read_homefile(use_empty=True)
    IMPORTERS[path.suffix[1:]](filepath=str(path))
    bpy.context.view_layer.update()
    meshes = [thing for thing in bpy.context.scene.objects if thing.type == "MESH"]
    (teeth,) = (thing for thing in meshes if "Teeth" in thing.name)
    back, hairs = sorted(set(meshes) - {teeth}, key=lambda thing: -len(thing.data.vertices))
    return back, hairs


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("suffix", IMPORTERS)
def test_an_export_comes_back_whole_from_another_folder(model, head, tmp_path, suffix):
    size, lash_size = size_of(head), size_of(lashes.of(head))
    lash_keys = set(lashes.of(head).data.shape_keys.key_blocks.keys()[1:])
    export_head(head, tmp_path / "made" / f"{AWKWARD}.{suffix}")
    (tmp_path / "made").rename(tmp_path / "moved")
    back, hairs = read_both(tmp_path / "moved" / f"{AWKWARD}.{suffix}")
    assert size_of(hairs) == pytest.approx(lash_size, abs=1e-4) and len(hairs.data.materials) == 1
    assert size_of(back) == pytest.approx(size, abs=1e-4)
    assert len(back.data.materials) == 3
    shader = next(node for node in back.data.materials[0].node_tree.nodes if node.type == "BSDF_PRINCIPLED")
    pixel = shader.inputs["Base Color"].links[0].from_node.image.pixels[:3]
    assert np.rint(np.array(pixel) * 255) == pytest.approx(SKIN, abs=1 if suffix == "glb" else 0)  # a JPEG there
    assert shader.inputs["Normal"].links and shader.inputs["Roughness"].links
    if suffix != "obj":
        assert {key.name for key in back.data.shape_keys.key_blocks[1:]} == set(model.expression_names)
        assert {key.name for key in hairs.data.shape_keys.key_blocks[1:]} == lash_keys > {"eyeBlinkLeft"}


@pytest.mark.parametrize("suffix", IMPORTERS)
def test_the_hair_comes_back_with_its_alpha_and_its_layers_in_order(model, result, tmp_path, suffix):
    head = stage(model, result.head.vertices, result.textures, result.head.hair)
    head.shape_key_clear()  # for speed
    size, (first, last) = size_of(hair.of(head)), (hair.of(head).data.polygons[row].center.copy() for row in (0, -1))
    export_head(head, tmp_path / f"h.{suffix}")
    bpy.ops.wm.read_homefile(use_empty=True)
    IMPORTERS[suffix](filepath=str(tmp_path / f"h.{suffix}"))
    bpy.context.view_layer.update()
    (back,) = (thing for thing in bpy.context.scene.objects if thing.type == "MESH" and "Hair" in thing.name)
    assert size_of(back) == pytest.approx(size, abs=1e-4)
    for row, centre in ((0, first), (-1, last)):
        assert (back.matrix_world @ back.data.polygons[row].center - centre).length < 0.005
    shader = next(node for node in back.data.materials[0].node_tree.nodes if node.type == "BSDF_PRINCIPLED")
    link = shader.inputs["Alpha"].links[0]
    assert link.from_socket.name == "Alpha"
    assert np.mean(link.from_node.image.pixels[:][3::4]) == pytest.approx(
        result.textures.hair[..., 3].mean() / 255, abs=0.01
    )


def test_the_gltf_passes_the_khronos_validator(model, result, tmp_path):
    head = stage(model, result.head.vertices, result.textures, result.head.hair)
    export_head(head, tmp_path / "head.glb")
    issues = validated(tmp_path / "head.glb")
    assert issues["numErrors"] == issues["numWarnings"] == 0, issues["messages"][:5]
    tree = gltf_tree(tmp_path / "head.glb")
    mesh, locks, hairs, teeth = sorted(tree["meshes"], key=lambda mesh: mesh["name"])
    material = tree["materials"][locks["primitives"][0]["material"]]
    assert material["doubleSided"] and material["alphaMode"] == "BLEND"
    material = tree["materials"][hairs["primitives"][0]["material"]]
    assert material["doubleSided"] and material.get("alphaMode", "OPAQUE") == "OPAQUE"
    assert {"eyeBlinkLeft"} < set(hairs["extras"]["targetNames"]) < set(model.expression_names)
    assert "jawOpen" in teeth["extras"]["targetNames"]
    assert mesh["extras"]["targetNames"] == list(model.expression_names)
    assert set(mesh["primitives"][0]["attributes"]) == {"POSITION", "NORMAL", "TANGENT", "TEXCOORD_0"}


def test_an_animated_blink_moves_the_lashes_in_a_gltf_too(head, tmp_path):
    for name in ("eyeBlinkLeft", "jawOpen"):
        key = head.data.shape_keys.key_blocks[name]
        for key.value in (0, 1):
            key.keyframe_insert("value", frame=1 + 2 * key.value)
    export_head(head, tmp_path / "head.glb")
    assert lashes.of(head).data.shape_keys.animation_data.action is None
    assert len(gltf_tree(tmp_path / "head.glb")["animations"]) == 1
    both = read_both(tmp_path / "head.glb")
    bpy.context.scene.frame_set(3)
    assert [thing.data.shape_keys.key_blocks["eyeBlinkLeft"].value for thing in both] == pytest.approx([1, 1])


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
    for name, reason in (("head.obj", "would replace head_colour.png"), ("head.ply", r"end in one of \.glb")):
        with pytest.raises(FaceFitError, match=reason):
            export_head(head, tmp_path / name)
    with pytest.raises(FaceFitError, match="Could not write"):
        export_head(head, tmp_path / "head_colour.png" / "head.obj")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_the_skin_renders_in_its_own_colour(head):
    cheek = photograph(head, orbit(0, 48), (48, 48), samples=4)[22:28, 17:21].mean((0, 1))
    assert cheek == pytest.approx(SKIN, rel=0.25)


@pytest.mark.parametrize("suffix", ["obj", "gltf", "usdc"])
def test_a_texture_painted_elsewhere_is_never_replaced_and_an_untouched_one_is(head, tmp_path, suffix):
    head.shape_key_clear()  # for speed
    image = head.data.materials[0].node_tree.nodes["Colour"].image
    export_head(head, tmp_path / f"h.{suffix}")
    image.pixels[:4] = (0, 0, 1, 1)
    export_head(head, tmp_path / f"h.{suffix}")
    (colour,) = tmp_path.rglob("h_colour.png")
    assert Image.open(colour).getpixel((0, 63)) == (0, 0, 255)

    Image.new("RGB", (64, 64), "green").save(colour)
    before = contents(tmp_path)
    with pytest.raises(FaceFitError, match=r"would replace .*h_colour\.png"):
        export_head(head, tmp_path / f"h.{suffix}")
    assert contents(tmp_path) == before


def test_a_painting_stays_the_artists_after_an_export_that_uses_it(head, tmp_path):
    node, painting = head.data.materials[0].node_tree.nodes["Colour"], tmp_path / "h_colour.png"
    Image.new("RGB", (64, 64), "green").save(painting)
    packed, node.image = node.image, bpy.data.images.load(str(painting))
    export_head(head, tmp_path / "h.obj")
    assert Image.open(tmp_path / "h_colour_.png").getpixel((0, 0))[:3] == SKIN  # the eyes still have the packed map
    node.image = packed
    with pytest.raises(FaceFitError, match="would replace"):
        export_head(head, tmp_path / "h.obj")


def test_formats_of_one_name_lie_side_by_side(head, tmp_path):
    head.shape_key_clear()
    export_head(head, tmp_path / "h.obj")
    first = {path: content for path, content in contents(tmp_path).items() if path.name[0] != "."}
    for suffix in ("gltf", "usdc", "obj"):
        export_head(head, tmp_path / f"h.{suffix}")
        assert contents(tmp_path).items() >= first.items()


@pytest.mark.parametrize("suffix", ["glb", "fbx", "obj", "usdz"])
@pytest.mark.parametrize("scale", [1, 100])
def test_a_scene_in_centimetres_gives_a_life_size_head(head, tmp_path, suffix, scale):
    size, units = size_of(head), bpy.context.scene.unit_settings
    head.shape_key_clear()  # for speed
    units.scale_length, head.scale = 0.01, (scale,) * 3
    export_head(head, tmp_path / f"h.{suffix}")
    assert units.scale_length == pytest.approx(0.01) and head.scale[:] == (scale,) * 3
    assert size_of(read_back(tmp_path / f"h.{suffix}")) == pytest.approx(size, abs=1e-4)


def test_no_export_holds_a_path_of_this_computer(head, tmp_path):
    head.shape_key_clear()
    folder = tmp_path / "private-client"
    folder.mkdir()
    Image.new("RGB", (8, 8)).save(folder / "own.png")
    head.data.materials[1].node_tree.nodes["Colour"].image = bpy.data.images.load(str(folder / "own.png"))
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "work.blend"))
    for suffix in ("glb", "gltf", "fbx", "obj", "usda", "usdz"):
        export_head(head, folder / "out" / f"h.{suffix}")
    with zipfile.ZipFile(folder / "out" / "h.usdz") as package:
        assert not [name for name in package.namelist() if folder.name in name]
    files = contents(folder / "out")
    assert [path.name for path in files if re.search(rb"private-client|\.facefit-", files[path])] == []


@pytest.mark.parametrize(("suffix", "add_on"), [("glb", "io_scene_gltf2"), ("fbx", "io_scene_fbx")])
def test_an_exporter_that_is_switched_off_is_used_and_stays_off(head, tmp_path, suffix, add_on):
    import addon_utils

    head.shape_key_clear()
    count = len(head.data.polygons)
    addon_utils.disable(add_on, default_set=True)
    try:
        export_head(head, tmp_path / f"h.{suffix}")
        assert addon_utils.check(add_on) == (False, False)
    finally:
        addon_utils.enable(add_on, default_set=True)
    assert len(read_back(tmp_path / f"h.{suffix}").data.polygons) >= count


def test_the_maps_get_the_right_colour_spaces_under_aces(model, tmp_path):
    script = """
import os, sys, numpy as np
from pathlib import Path
from blender_facefit.core.model.library import load_model
from blender_facefit.core.values.results import Textures
from blender_facefit.blender.character import sharing
from blender_facefit.blender.export import exporters
from tools.bench.studio import stage
model, flat = load_model("makehuman"), np.full((8, 8, 3), (190, 140, 110), np.uint8)
head = stage(model, model.mean, Textures(flat, flat, flat[..., 0]))
for image in sharing.images_of(head):
    print(image.name, "is", image.colorspace_settings.name, flush=True)
    image.pixels[:4] = (0, 0, 1, 1)
exporters.export_head(head, Path(sys.argv[1]))
os._exit(0)
"""
    call, aces = [sys.executable, "-c", script, tmp_path / "h.obj"], {"OCIO": "ocio://studio-config-latest"}
    done = subprocess.run(call, env=os.environ | aces, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.search(r"colour is sRGB (Encoded Rec\.709|- Texture)", done.stdout)
    assert "normal is Raw" in done.stdout and "roughness is Raw" in done.stdout
    assert [Image.open(path).getpixel((3, 3)) for path in sorted(tmp_path.glob("*.png"))[:2]] == [SKIN] * 2


def test_a_failure_inside_an_exporter_is_one_line_that_names_the_file(head, tmp_path, monkeypatch):
    from io_scene_gltf2.blender.exp import export

    def full(context, settings):
        raise OSError(errno.ENOSPC, "No space left on device", settings["gltf_filepath"])

    monkeypatch.setattr(export, "save", full)
    with pytest.raises(FaceFitError) as error:
        export_head(head, tmp_path / "h.gltf")
    assert str(error.value) == f"Could not write {tmp_path / 'h.gltf'}: No space left on device"
    assert not list(tmp_path.iterdir())


def test_morph_normals_are_blenders_own_and_stay_small(head, tmp_path):
    export_head(head, tmp_path / "h.gltf")
    file = Document(tmp_path / "h.gltf")
    mesh = next(mesh for mesh in file.tree["meshes"] if mesh["name"] == head.data.name)
    rest = objects.to_core(objects.positions(head.data))
    rows = np.concatenate(
        [KDTree(rest).query(file.read(part["attributes"]["POSITION"]))[1] for part in mesh["primitives"]]
    )
    normals = np.concatenate([file.read(part["attributes"]["NORMAL"]) for part in mesh["primitives"]])
    for name in ("eyeBlinkLeft", "jawOpen", "mouthPucker"):
        place = mesh["extras"]["targetNames"].index(name)
        changes = np.concatenate([file.read(part["targets"][place]["NORMAL"]) for part in mesh["primitives"]])
        wanted = objects.to_core(np.reshape(head.data.shape_keys.key_blocks[name].normals_vertex_get(), (-1, 3)))[rows]
        without, errors = (
            np.degrees(np.arccos((each * wanted).sum(1).clip(-1, 1))) for each in (normals, normals + changes)
        )
        assert (without > 5).sum() > 100 and np.quantile(errors[without > 5], 0.95) < 4, name  # Blender sums quads
    targets = [target for part in mesh["primitives"] for target in part["targets"]]
    accessors = {kind: [file.tree["accessors"][target[kind]] for target in targets] for kind in ("POSITION", "NORMAL")}
    stored = {kind: sum(each.get("sparse", each)["count"] for each in found) for kind, found in accessors.items()}
    assert stored["NORMAL"] < stored["POSITION"]


@pytest.mark.parametrize("suffix", ["glb", "gltf"])
def test_a_gltf_has_each_materials_index_of_refraction(head, tmp_path, suffix):
    head.shape_key_clear()
    export_head(head, tmp_path / f"h.{suffix}")
    tree = Document(tmp_path / f"h.{suffix}").tree
    iors = {material["name"]: material["extensions"]["KHR_materials_ior"]["ior"] for material in tree["materials"]}
    assert iors == {"Head Skin": 1.36, "Head Eyes": 1.38, "Head Mouth": 1.15, "Head Lashes": 1.2, "Head Teeth": 1.35}
    assert "KHR_materials_ior" in tree["extensionsUsed"]


@pytest.mark.parametrize("suffix", ["glb", "fbx", "obj", "usdz"])
def test_the_lashes_show_where_back_faces_are_culled(head, tmp_path, suffix):
    """A glTF says that they are two-sided, but even so they face forwards. Other formats have both sides."""
    head.shape_key_clear()
    export_head(head, tmp_path / f"h.{suffix}")
    thing = read_both(tmp_path / f"h.{suffix}")[1]
    faces, turn = thing.data.polygons, thing.matrix_world.to_quaternion()
    heights = np.array([(thing.matrix_world @ face.center).z for face in faces])
    forwards = np.array([-face.area * (turn @ face.normal).y for face in faces])
    for lid in (heights < np.quantile(heights, 0.3), heights > np.quantile(heights, 0.4)):
        share = forwards[lid].clip(0).sum() / np.abs(forwards[lid]).sum()
        assert share > 0.8 if suffix == "glb" else share == pytest.approx(0.5, abs=0.02)


def test_an_fbx_suits_unity_and_unreal(model, result, tmp_path):
    """Unreal reads the numbers as centimetres. Unity blends a material only if its TransparentColor has a map."""
    from io_scene_fbx.parse_fbx import parse

    def nodes(parent, name):
        return [node for node in parent.elems if node.id == name]

    def properties(node):
        return {each.props[0]: each.props[4:] for each in nodes(node, b"Properties70")[0].elems}

    head = stage(model, result.head.vertices, result.textures, result.head.hair)
    head.shape_key_clear()
    export_head(head, tmp_path / "h.fbx")
    sections = {node.id: node for node in parse(str(tmp_path / "h.fbx"))[0].elems}
    assert properties(sections[b"GlobalSettings"])[b"UnitScaleFactor"] == [1]
    for node in nodes(sections[b"Objects"], b"Model"):
        assert properties(node).get(b"Lcl Scaling", [1, 1, 1]) == pytest.approx([1, 1, 1])
    names = {node.props[0]: node.props[1].partition(b"\0")[0].decode() for node in sections[b"Objects"].elems}
    mesh = next(node for node in nodes(sections[b"Objects"], b"Geometry") if names[node.props[0]] == head.data.name)
    points = np.reshape(nodes(mesh, b"Vertices")[0].props[0], (-1, 3))
    assert points == pytest.approx(100 * objects.positions(head.data), abs=1e-3)
    blended = [names[link.props[2]] for link in sections[b"Connections"].elems if link.props[-1] == b"TransparentColor"]
    assert blended == [hair.of(head).data.materials[0].name]

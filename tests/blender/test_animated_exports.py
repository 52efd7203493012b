"""What moves in the scene moves the same in a file, and what the artist has added goes out with the head."""

import re

import bpy
import numpy as np
import pytest
from gltf_files import gltf_tree, validated
from mathutils import Matrix, Vector
from mathutils.kdtree import KDTree

from blender_facefit import api
from blender_facefit.blender import objects, project
from blender_facefit.blender.character import armature, bones, companions, hair, teeth
from blender_facefit.blender.export import clips
from blender_facefit.core.geometry.camera import rotation_matrix

FRAMES = (1, 3, 5)
CLOSE_M = 2e-4
IMPORTERS = {
    "glb": bpy.ops.import_scene.gltf,
    "fbx": lambda filepath: bpy.ops.import_scene.fbx(filepath=filepath, anim_offset=0),
    "usdc": bpy.ops.wm.usd_import,
}


@pytest.fixture
def actor(person):
    """Turns, talks, blinks, frowns and looks about, while the head itself is carried off. Of its keys it has only
    those, for speed."""
    owner, scene, rig = person.head, bpy.context.scene, armature.rig_of(person.head)
    scene.frame_start, scene.frame_end = FRAMES[0], FRAMES[-1]
    used = ("Basis", "jawOpen", "eyeBlinkLeft", "browDownLeft")
    for thing in companions.with_head(owner):
        for key in [key for key in thing.data.shape_keys.key_blocks if key.name not in used]:
            key.driver_remove("value")
            thing.shape_key_remove(key)
    turns = np.array([rotation_matrix(np.array([0.1, 0.3, 0]) * step) for step in range(3)])
    channels = armature.pose_channels(owner, turns, np.outer(range(3), [0.01, 0, 0.02]))
    for step, frame in enumerate(FRAMES):
        for path, values in channels.items():
            rig.path_resolve(path)[:] = values[step]
            rig.keyframe_insert(path, frame=frame)
        for key in owner.data.shape_keys.key_blocks[1:]:
            key.value = step % 2
            key.keyframe_insert("value", frame=frame)
        for thing in (owner, project.gaze_target(owner)):
            thing.location.x += 0.1
            thing.keyframe_insert("location", frame=frame)
    scene.frame_set(2)
    return person


def film(names, first=FRAMES[0]):
    """Each object's vertices in the world, at each frame of a clip that starts at `first`."""
    shots = {}
    for frame in FRAMES:
        bpy.context.scene.frame_set(first + frame - FRAMES[0])
        for name in names:
            thing = bpy.data.objects[name].evaluated_get(bpy.context.evaluated_depsgraph_get())
            world = np.array(thing.matrix_world)
            shots.setdefault(name, []).append(objects.positions(thing.data) @ world[:3, :3].T + world[:3, 3])
    return {name: np.array(frames) for name, frames in shots.items()}


def assert_comes_back(path, before):
    """A file has other vertices, in another order: they are matched at the first frame, and then have to stay so."""
    bpy.ops.wm.read_homefile(use_empty=True)
    IMPORTERS[path.suffix[1:]](filepath=str(path))
    meshes = sorted(thing.name for thing in bpy.context.scene.objects if thing.type == "MESH")
    names = {name: next(each for each in meshes if each.replace("_", " ").split(".")[0] == name) for name in before}
    after = film(names.values(), first=0)
    for name, wanted in before.items():
        tree = KDTree(wanted.shape[1])
        for row, point in enumerate(wanted[0].tolist()):
            tree.insert(point, row)
        tree.balance()
        found = after[names[name]][:, ::7]
        rows = [[hit[1] for hit in tree.find_n(point, 3)] for point in found[0].tolist()]
        assert np.abs(wanted[:, rows] - found[:, :, None]).max((0, 3)).min(1).max() < CLOSE_M, name
        assert np.ptp(after[names[name]], axis=1) == pytest.approx(np.ptp(wanted, axis=1), abs=CLOSE_M), name


def add_cube(name, parent, bone=""):
    bpy.ops.mesh.primitive_cube_add(size=0.02)
    cube = bpy.context.active_object
    cube.name = cube.data.name = name
    cube.parent, cube.location = parent, (0.05, 0.02, 0.1)
    if bone:
        cube.parent_type, cube.parent_bone = "BONE", bone
    return cube


def add_body():
    """An armature that bends over."""
    body = objects.new_object("Body", bpy.data.armatures.new("Body"), bpy.context.scene.collection)
    with bones.editing(body.data) as edited:
        spine = edited.new("Spine")
        spine.head, spine.tail = (0, 0, -0.6), (0, 0, -0.2)
    bpy.context.view_layer.update()
    for frame in FRAMES:
        body.pose.bones["Spine"].rotation_quaternion = Matrix.Rotation(0.1 * frame, 3, "X").to_quaternion()
        body.pose.bones["Spine"].keyframe_insert("rotation_quaternion", frame=frame)
    return body


def state():
    things = [(thing.name, thing.parent, thing.select_get(), thing.hide_get()) for thing in bpy.data.objects]
    kinds = ("meshes", "images", "actions", "armatures", "materials", "node_groups", "shape_keys")
    scene, blocks = bpy.context.scene, [getattr(bpy.data, kind).keys() for kind in kinds]
    return things, blocks, scene.frame_start, scene.frame_current, scene.frame_end, bpy.context.mode


@pytest.mark.parametrize("suffix", IMPORTERS)
def test_bones_keys_and_the_artists_objects_come_back_moving_as_they_left(actor, tmp_path, suffix):
    add_cube("Hat", armature.rig_of(actor.head), "Head").modifiers.new("Mirror", "ARRAY")
    add_cube("Label", actor.head)
    add_cube("Sketch", actor.head).hide_render = True
    before = film([*(thing.name for thing in companions.with_head(actor.head)), "Hat", "Label"])
    bpy.context.scene.frame_set(2)
    bpy.ops.facefit.select_rig()
    scene = state()
    api.export(actor, tmp_path / f"h.{suffix}")
    assert state() == scene and not actor.notice
    assert_comes_back(tmp_path / f"h.{suffix}", before)
    assert not [name for name in bpy.data.objects.keys() if "Sketch" in name or "Camera" in name or "Gaze" in name]  # noqa: SIM118


@pytest.mark.parametrize("density", ["high", "low"])
def test_an_animated_glb_is_one_animation_and_passes_the_khronos_validator(actor, tmp_path, density):
    actor.density = density
    api.export(actor, tmp_path / "h.glb")
    tree = gltf_tree(tmp_path / "h.glb")
    (animation,), (skin,) = tree["animations"], tree["skins"]
    moved = {(tree["nodes"][each["target"]["node"]]["name"], each["target"]["path"]) for each in animation["channels"]}
    things = set(companions.with_head(actor.head)) - ({teeth.of(actor.head)} if density == "low" else set())
    assert {(thing.name, "weights") for thing in things} | {("Eye.L", "rotation")} <= moved
    assert len(skin["joints"]) == 5 and sum("skin" in node for node in tree["nodes"]) == len(things)
    issues = validated(tmp_path / "h.glb")
    assert issues["numErrors"] == issues["numWarnings"] == 0, issues["messages"][:5]


@pytest.mark.parametrize("suffix", ["glb", "fbx"])
def test_a_head_on_a_bone_of_the_artists_armature_goes_out_with_it(actor, tmp_path, suffix):
    actor.head.parent, actor.head.parent_type, actor.head.parent_bone = add_body(), "BONE", "Spine"
    before = film([thing.name for thing in companions.with_head(actor.head)])
    api.export(actor, tmp_path / f"h.{suffix}")
    assert_comes_back(tmp_path / f"h.{suffix}", before)
    assert any("Spine" in each.bones for each in bpy.data.armatures)


@pytest.mark.parametrize("suffix", ["glb", "fbx"])
def test_the_artists_own_skin_outranks_the_rig_and_they_are_told(actor, tmp_path, suffix):
    owner, body = actor.head, add_body()
    owner.animation_data_clear()
    owner.parent = owner.modifiers.new("Mine", "ARMATURE").object = body
    owner.vertex_groups.new(name="Spine").add(range(len(owner.data.vertices)), 1, "REPLACE")
    api.export(actor, tmp_path / f"h.{suffix}")
    assert "skinned to Body alone" in actor.notice
    owner.modifiers.remove(owner.modifiers["Rig"])
    assert_comes_back(tmp_path / f"h.{suffix}", film([owner.name]))


def clip_seconds(path):
    """The first and the last time of the file's animation, read from the file itself where Python can."""
    if path.suffix == ".glb":
        tree = gltf_tree(path)
        times = [tree["accessors"][sampler["input"]] for sampler in tree["animations"][0]["samplers"]]
        return min(each["min"][0] for each in times), max(each["max"][0] for each in times)
    if path.suffix == ".usda":
        codes = dict(re.findall(r"(\w+TimeCode|timeCodesPerSecond) = (\S+)", path.read_text()[:1000]))
        return tuple(float(codes[f"{end}TimeCode"]) / float(codes["timeCodesPerSecond"]) for end in ("start", "end"))
    bpy.ops.wm.read_homefile(use_empty=True)
    IMPORTERS["fbx"](filepath=str(path))
    frames = np.array([action.frame_range for action in bpy.data.actions])
    return frames.min() / bpy.context.scene.render.fps, frames.max() / bpy.context.scene.render.fps


@pytest.mark.parametrize("suffix", ["glb", "fbx", "usda"])
def test_a_clip_starts_at_zero_and_ends_with_its_motion(actor, tmp_path, suffix):
    scene, key = bpy.context.scene, actor.head.data.shape_keys.key_blocks["jawOpen"]
    for holder in (actor.head, key.id_data, armature.rig_of(actor.head), project.gaze_target(actor.head)):
        holder.animation_data.action = None
    scene.render.fps, scene.frame_end, scene.frame_start = 30, 2500, 2215
    for key.value, frame in ((0, 2215), (1, 2230)):
        key.keyframe_insert("value", frame=frame)
    api.export(actor, tmp_path / f"h.{suffix}")
    assert clip_seconds(tmp_path / f"h.{suffix}") == pytest.approx((0, 0.5), abs=1e-4)


def test_a_clip_has_the_frames_in_which_anything_moves_the_head(add_on):
    scene, thing = bpy.context.scene, add_cube("Thing", None)
    thing.parent, target = add_cube("Parent", None), add_cube("Target", None)
    assert not clips.frames_of([thing])
    target.keyframe_insert("location", frame=20)
    assert not clips.frames_of([thing])
    thing.parent.constraints.new("COPY_LOCATION").target = target
    assert clips.frames_of([thing]) == range(20, 22)
    target.keyframe_insert("location", frame=30.5)
    assert clips.frames_of([thing]) == range(20, 31)
    track = thing.animation_data_create().nla_tracks.new()
    track.strips.new("Later", 100, target.animation_data.action)
    scene.frame_start, scene.frame_end = 25, 105
    assert clips.frames_of([thing]) == range(25, 106)
    track.mute = True
    assert clips.frames_of([thing]) == range(25, 31)
    thing.driver_add("location", 0).driver.expression = "frame / 10"
    assert clips.frames_of([thing]) == range(25, 106)


@pytest.mark.parametrize("suffix", IMPORTERS)
def test_a_mirrored_head_keeps_its_hat_on_and_its_faces_outwards(actor, tmp_path, suffix):
    add_cube("Hat", armature.rig_of(actor.head), "Head")
    actor.head.scale.x, name = -1, actor.head.name
    before = film([*(thing.name for thing in companions.with_head(actor.head)), "Hat"])
    api.export(actor, tmp_path / f"h.{suffix}")
    assert_comes_back(tmp_path / f"h.{suffix}", before)
    assert not any(thing.matrix_world.is_negative for thing in bpy.data.objects)
    for mesh in (each.data for each in bpy.data.objects if each.type == "MESH" and each.name[:3] in ("Hat", name[:3])):
        if "Lashes" not in mesh.name:
            assert sum(face.area * face.normal.dot(face.center) for face in mesh.polygons) > 0, mesh.name


@pytest.mark.parametrize("suffix", IMPORTERS)
def test_modifiers_arrive_with_the_shape_keys(actor, tmp_path, suffix):
    owner, count = actor.head, len(actor.head.data.vertices)
    mask = owner.modifiers.new("Mask", "MASK")
    mask.vertex_group, mask.invert_vertex_group = "Neck Region", True
    hair.of(owner).modifiers.new("Mirror", "MIRROR").use_mirror_merge = False
    hair.of(owner).modifiers.move(1, 0)
    before = film([thing.name for thing in companions.with_head(owner)])
    assert before[owner.name].shape[1] < 0.98 * count
    scene = state()
    api.export(actor, tmp_path / f"h.{suffix}")
    assert state() == scene and not actor.notice and len(owner.data.vertices) == count
    assert_comes_back(tmp_path / f"h.{suffix}", before)


def test_shape_keys_survive_a_modifier_whose_faces_depend_on_the_shape(actor, tmp_path):
    actor.head.modifiers.new("Decimate", "DECIMATE").ratio = 0.3

    def drop(mesh):
        basis, jaw = (objects.read_vectors(mesh.shape_keys.key_blocks[row].points, "co") for row in (0, "jawOpen"))
        return np.linalg.norm(jaw - basis, axis=1).max()

    wanted, name, count = drop(actor.head.data), actor.head.data.name, len(actor.head.data.polygons)
    api.export(actor, tmp_path / "h.glb")
    assert not actor.notice
    bpy.ops.wm.read_homefile(use_empty=True)
    IMPORTERS["glb"](filepath=str(tmp_path / "h.glb"))
    assert drop(bpy.data.meshes[name]) == pytest.approx(wanted, rel=0.05)
    assert len(bpy.data.meshes[name].polygons) < 0.65 * count


def add_strands(owner, roots):
    """Straight, dark red strands of 2 cm on these vertices, as Add > Curve > Empty Hair sets them up."""
    bpy.context.view_layer.objects.active = owner
    bpy.ops.object.curves_empty_hair_add()
    thing, mesh = bpy.context.active_object, owner.data
    curves = thing.data
    thing.name = curves.name = "Strands"
    faces = [next(face for face in mesh.polygons if root in face.vertices) for root in roots]
    loops = [face.loop_indices[face.vertices[:].index(root)] for face, root in zip(faces, roots)]
    uvs = [
        0.999 * mesh.uv_layers[0].uv[loop].vector
        + 0.001 * sum((mesh.uv_layers[0].uv[each].vector for each in face.loop_indices), Vector((0, 0))) / 4
        for face, loop in zip(faces, loops)
    ]
    curves.add_curves([3] * len(roots))
    points = objects.positions(mesh)[roots, None] + np.outer(range(3), [0, -0.01, 0])
    objects.write(curves.attributes["position"].data, "vector", points)
    objects.write(curves.attributes.new("radius", "FLOAT", "POINT").data, "value", np.full(3 * len(roots), 1e-4))
    objects.write(curves.attributes.new("surface_uv_coordinate", "FLOAT2", "CURVE").data, "vector", np.array(uvs))
    material = bpy.data.materials.new("Red")
    material.use_nodes = True
    tree = material.node_tree
    shader = tree.nodes.new("ShaderNodeBsdfHairPrincipled")
    shader.parametrization, shader.inputs["Melanin Redness"].default_value = "MELANIN", 1
    tree.links.new(shader.outputs[0], tree.nodes["Material Output"].inputs[0])
    curves.materials.append(material)
    return thing


@pytest.mark.parametrize("suffix", IMPORTERS)
def test_the_artists_hair_curves_arrive_and_stay_rooted_in_the_moving_skin(actor, model, tmp_path, suffix):
    roots = model.triangles[model.landmarks.triangles[[10, 152, 334]], 0].tolist()  # the forehead, the chin and a brow
    add_strands(actor.head, roots)
    skin, scene = film([actor.head.name])[actor.head.name][:, roots], state()
    api.export(actor, tmp_path / f"h.{suffix}")
    assert state() == scene and not actor.notice
    if suffix == "glb":
        red, green, blue, _ = next(
            material["pbrMetallicRoughness"]["baseColorFactor"]
            for material in gltf_tree(tmp_path / "h.glb")["materials"]
            if material["name"].startswith("Red")
        )
        assert 0.1 > red > green > blue
        issues = validated(tmp_path / "h.glb")
        assert issues["numErrors"] == issues["numWarnings"] == 0, issues["messages"][:5]
    bpy.ops.wm.read_homefile(use_empty=True)
    IMPORTERS[suffix](filepath=str(tmp_path / f"h.{suffix}"))
    (name,) = (thing.name for thing in bpy.data.objects if thing.type == "MESH" and "Strands" in thing.name)
    gaps = np.linalg.norm(film([name], first=0)[name][:, :, None] - skin[:, None], axis=3)
    assert gaps.min(1).max() < 3e-4 and gaps.min(2).max(1) == pytest.approx([0.02] * 3, abs=5e-4)


def test_instances_from_geometry_nodes_arrive(actor, tmp_path):
    tree = bpy.data.node_groups.new("Studs", "GeometryNodeTree")
    for side in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=side, socket_type="NodeSocketGeometry")
    given, studs, out = map(tree.nodes.new, ("NodeGroupInput", "GeometryNodeInstanceOnPoints", "NodeGroupOutput"))
    for socket in (studs.inputs["Points"], studs.inputs["Instance"]):
        tree.links.new(given.outputs[0], socket)
    tree.links.new(studs.outputs[0], out.inputs[0])
    add_cube("Studs", actor.head).modifiers.new("Studs", "NODES").node_group = tree
    api.export(actor, tmp_path / "h.glb")
    file = gltf_tree(tmp_path / "h.glb")
    (mesh,) = (mesh for mesh in file["meshes"] if mesh["name"] == "Studs")
    assert file["accessors"][mesh["primitives"][0]["indices"]]["count"] == 8 * 36


def test_what_no_file_can_hold_is_named(actor, tmp_path):
    add_cube("Fur", actor.head).modifiers.new("Fur", "PARTICLE_SYSTEM")
    add_cube("Flag", actor.head).modifiers.new("Wave", "WAVE")
    objects.new_object("Smoke", bpy.data.volumes.new("Smoke"), bpy.context.scene.collection).parent = actor.head
    blob = add_cube("Blob", actor.head)
    for name in ("Basis", "Swell"):
        blob.shape_key_add(name=name).points[0].co.x -= 0.02 * (name == "Swell")
    blob.modifiers.new("Remesh", "REMESH").mode = "BLOCKS"
    api.export(actor, tmp_path / "h.glb")
    for words in ("particles of Fur", "modifiers of Flag change", "Smoke was not", "Blob remesh"):
        assert words in actor.notice


@pytest.mark.parametrize("suffix", ["glb", "fbx"])
def test_a_mirrored_head_keeps_custom_normals_text_and_instanced_collections(actor, tmp_path, suffix):
    owner, library = actor.head, bpy.data.collections.new("Library")
    pin, stud = add_cube("Pin", owner), add_cube("Stud", None)
    pin.data.shade_smooth()
    pin.data.normals_split_custom_set_from_vertices(
        [(corner.co + Vector((0.03, 0, 0))).normalized() for corner in pin.data.vertices]
    )
    stud.users_collection[0].objects.unlink(stud)
    library.objects.link(stud)
    holder = objects.new_object("Holder", None, bpy.context.scene.collection)
    holder.parent, holder.instance_type, holder.instance_collection = owner, "COLLECTION", library
    objects.new_object("Text", bpy.data.curves.new("Text", "FONT"), bpy.context.scene.collection).parent = owner
    bpy.data.curves["Text"].body, owner.scale.x = "A", -1
    bpy.context.scene.frame_set(1)
    place = owner.matrix_world @ stud.location
    api.export(actor, tmp_path / f"h.{suffix}")
    bpy.ops.wm.read_homefile(use_empty=True)
    IMPORTERS[suffix](filepath=str(tmp_path / f"h.{suffix}"))
    bpy.context.scene.frame_set(0)
    pin, (stud,) = bpy.data.objects["Pin"], (thing for thing in bpy.data.objects if "Stud" in thing.name)
    assert all((pin.matrix_world.to_quaternion() @ normal.vector).x < -0.8 for normal in pin.data.corner_normals)
    assert (stud.matrix_world.translation - place).length < CLOSE_M and bpy.data.objects["Text"].data.polygons
    assert np.abs(stud.dimensions) == pytest.approx([0.02] * 3, abs=CLOSE_M)

"""An animated glb, in a renderer that owes nothing to Blender."""

import bpy
import numpy as np
import pytest
import three_js
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

from blender_facefit import api
from blender_facefit.blender import objects
from blender_facefit.blender.character import armature, hair, materials
from blender_facefit.core.export.preview import orbit
from blender_facefit.core.geometry.mesh import unit
from blender_facefit.core.geometry.raster import render
from blender_facefit.core.track.live_link import NAMES, take_lines
from blender_facefit.core.values.take import Take

SIDE, START, RATE = 512, 2215, 30
CAMERA = orbit(0, SIDE)


def drawn(thing):
    """The object's mask, unit normals and UVs in each pixel, from Blender's own evaluation of the scene."""
    evaluated = thing.evaluated_get(bpy.context.evaluated_depsgraph_get())
    mesh, world = evaluated.data, np.array(evaluated.matrix_world)
    loops = np.empty((len(mesh.loop_triangles), 3), np.int32)
    uvs = np.empty((len(mesh.loops), 2), np.float32)
    mesh.loop_triangles.foreach_get("loops", loops.ravel())
    mesh.uv_layers[0].uv.foreach_get("vector", uvs.ravel())
    loops = loops[:, ::-1] if evaluated.matrix_world.is_negative else loops
    points = objects.to_core(objects.positions(mesh) @ world[:3, :3].T + world[:3, 3])
    normals = objects.to_core(objects.read_vectors(mesh.corner_normals, "vector") @ world[:3, :3].T)
    raster = render(points, objects.corners(mesh)[loops], CAMERA, (SIDE, SIDE))
    values = raster.image(raster.interpolate(np.c_[normals @ CAMERA.rotation.T, uvs][loops]))
    return values.any(2), unit(values[..., :3]), values[..., 3:]


@pytest.mark.parametrize("handedness", [1, -1], ids=["plain", "mirrored"])
def test_three_js_plays_a_take_as_blender_shows_it(person, tmp_path, handedness):
    """In one second the jaw opens, an eye shuts and the head turns, late in a scene that goes on for longer."""
    three_js.library()
    scene, owner, share = bpy.context.scene, person.head, np.linspace(0, 1, RATE + 1)[:, None]
    scene.render.fps, scene.frame_end, scene.frame_start = RATE, START + 250, START
    weights, turns = share * np.isin(NAMES, ["jawOpen", "eyeBlinkLeft"]), Rotation.from_rotvec(share * [0, 0.3, 0])
    take = Take(share[:, 0], NAMES, weights, turns.as_matrix(), np.zeros((RATE + 1, 3)))
    (tmp_path / "take.csv").write_text("".join(take_lines(take)))
    api.import_take(person, tmp_path / "take.csv")
    bpy.ops.mesh.primitive_cube_add(size=0.02, location=(0.12, 0, 0.02))
    hat, owner.scale.x = bpy.context.active_object, handedness
    hat.name, hat.parent, hat.parent_type, hat.parent_bone = "Hat", armature.rig_of(owner), "BONE", "Head"
    api.export(person, tmp_path / "head.glb")

    frames = (0, RATE - 1)
    shots = [{"seconds": frame / RATE, "normals_of": name} for frame in frames for name in (None, owner.name)]
    seen = three_js.play(tmp_path, CAMERA, SIDE, shots)
    assert seen["clips"] == [[0, pytest.approx(1)]]
    assert seen["iors"][owner.data.materials[0].name] == materials.SURFACES["Skin"]["IOR"]
    albedo = 255 * np.reshape(person.colour.pixels[:], (*person.colour.size, 4))[..., :3]
    for frame, lit, bare in zip(frames, seen["shots"][::2], seen["shots"][1::2]):
        scene.frame_set(START + frame)
        blinks = [keys["eyeBlinkLeft"] for keys in lit["weights"].values() if "eyeBlinkLeft" in keys]
        assert len(blinks) >= 4 and blinks == pytest.approx([frame / RATE] * len(blinks), abs=1e-3)
        assert lit["places"]["Hat"] == pytest.approx(objects.to_core(np.array(hat.matrix_world.translation)), abs=2e-4)

        (skin, normals, uvs), locks = drawn(owner), drawn(hair.of(owner))[0]
        shown = bare["picture"][..., 3] > 0
        assert (shown & skin).sum() > 0.995 * (shown | skin).sum() > 0.1 * SIDE**2
        cosines = (unit(bare["picture"][..., :3] / 127.5 - 1) * normals).sum(2)[shown & skin]
        assert np.quantile(np.degrees(np.arccos(cosines.clip(-1, 1))), 0.99) < 5  # 26 without morph normals
        columns, rows = (uvs * len(albedo)).astype(int).transpose(2, 0, 1)
        differences = (lit["picture"][..., :3] - albedo[rows, columns]) * (skin & ~locks)[..., None]
        errors = np.abs(gaussian_filter(differences, (2, 2, 0))).max(2)  # three.js filters the map, and this does not
        assert np.quantile(errors[skin & ~locks], 0.95) < 6
        cover = lit["picture"][locks & ~skin, 3]  # hair beside the head: some of it is solid, and some sheer
        assert (cover > 240).mean() > 0.2 and ((cover > 0) & (cover < 200)).mean() > 0.05

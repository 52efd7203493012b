"""The head on an armature of the artist's own."""

import bmesh
import bpy
import numpy as np
import pytest
from mathutils import Matrix, Quaternion

from blender_facefit import api
from blender_facefit.blender import objects
from blender_facefit.blender.character import armature, bones
from blender_facefit.core.model import neck
from blender_facefit.core.model.morphable import Part

IMPORTED = Matrix.Rotation(np.pi / 2, 4, "X") @ Matrix.Scale(0.01, 4)
JOINTS = [(1, 0, 1.2), (1, 0, 1.5), (1, 0.01, 1.6), (1, 0, 1.8)]


def skeleton(names, world):
    """As Mixamo's files have it, the object may be turned and scaled, and the bones may have any roll."""
    thing = objects.new_object("Body", bpy.data.armatures.new("Body"), bpy.context.scene.collection)
    thing.matrix_world, inverse = world, world.inverted()
    with bones.editing(thing.data) as edited:
        parent = None
        for name, start, end in zip(names, JOINTS, JOINTS[1:]):
            bone = edited.new(name)
            bone.head, bone.tail = (inverse @ Matrix.Translation(point).translation for point in (start, end))
            bone.parent, bone.roll, parent = parent, 0.7, bone
    bpy.context.view_layer.update()
    return thing


def shown(thing):
    evaluated = thing.evaluated_get(bpy.context.evaluated_depsgraph_get())
    world = np.array(evaluated.matrix_world)
    return objects.positions(evaluated.data) @ world[:3, :3].T + world[:3, 3]


@pytest.mark.parametrize(
    ("names", "world"),
    [
        (("spine_03", "neck_01", "head"), Matrix()),
        (
            ("mixamorig:Spine2", "mixamorig:Neck", "mixamorig:Head"),
            Matrix.Rotation(np.pi / 2, 4, "X") @ Matrix.Scale(0.01, 4),
        ),
    ],
)
def test_the_skull_moves_with_their_head_bone_and_the_rim_with_their_neck(person, model, names, world, refit):
    theirs, kept = skeleton(names, world), np.setdiff1d(np.arange(len(model.mean)), neck.cap(model))
    api.attach(person, theirs)
    refit(person)
    rest, rig = shown(person.head), armature.rig_of(person.head)
    assert (rig.matrix_world @ rig.pose.bones["Head"].head)[:] == pytest.approx(JOINTS[2], abs=0.002)
    for name, axis in zip(names, np.eye(3)):
        theirs.pose.bones[name].rotation_quaternion = Quaternion(axis + 0.3, 0.3)
    posed, rim = shown(person.head), np.isin(kept, neck.edge_loops(model)[0])
    for name, rows in zip(names[1:], (rim, model.parts[kept] == Part.TEETH)):
        bone = theirs.pose.bones[name]
        motion = np.array(world @ bone.matrix @ (world @ bone.bone.matrix_local).inverted())
        assert np.abs(rest[rows] @ motion[:3, :3].T + motion[:3, 3] - posed[rows]).max() < 0.003, name
    assert np.ptp(rest[rim, 2]) < 1e-4
    mesh = bmesh.new()
    mesh.from_mesh(person.head.evaluated_get(bpy.context.evaluated_depsgraph_get()).data)
    mesh.verts.ensure_lookup_table()
    assert np.mean([mesh.verts[row].is_boundary for row in np.flatnonzero(rim)]) == 1


def test_an_armature_with_other_names_needs_its_head_bone_named(person, tmp_path):
    theirs = skeleton(("Brust", "Hals", "Kopf"), Matrix())
    with pytest.raises(api.FaceFitError, match="no bone named Head"):
        api.attach(person, theirs)
    assert person.head.parent is None
    bpy.context.view_layer.objects.active = theirs
    api.attach(person, theirs, "Kopf")
    once = shown(person.head)
    api.attach(person, theirs, "Kopf")
    assert np.abs(shown(person.head) - once).max() < 1e-5 and len(person.head.modifiers) == 2
    assert bpy.ops.facefit.attach.poll()

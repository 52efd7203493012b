"""Eyes that follow a target.

Each eyeball has a socket, and inside it an empty that tracks the target. A Warp modifier turns the eyeball from the one
to the other. Unlike a hook or an armature, that stays right when the head is copied or its transform is applied.
"""

from __future__ import annotations

import bpy
import numpy as np
from mathutils import Matrix, Vector

from ..core.model import openings
from ..core.model.morphable import MorphableModel, Part
from . import objects

SIDES = {"Aim.L": Part.EYE_LEFT, "Aim.R": Part.EYE_RIGHT}
TARGET_AT_REST = Vector((0, -0.5, 0))  # with the target here, both eyes look straight ahead


def build(head: bpy.types.Object, model: MorphableModel, collection: bpy.types.Collection) -> None:
    eyeballs = {name: np.flatnonzero(model.parts == part).tolist() for name, part in SIDES.items()}
    if not all(eyeballs.values()):
        return
    target = objects.new_object(f"{head.name} Gaze", None, collection, hidden=True)
    target.empty_display_type, target.empty_display_size = "CIRCLE", 0.02
    target.parent, target.location = head, TARGET_AT_REST
    for name, vertices in eyeballs.items():
        socket = objects.new_object(f"{head.name} Socket{name[-2:]}", None, collection, hidden=True)
        aim = objects.new_object(f"{head.name} {name}", None, collection, hidden=True)
        socket.parent, aim.parent = head, socket
        socket.empty_display_size = aim.empty_display_size = 0.02
        track = aim.constraints.new("DAMPED_TRACK")
        track.target, track.track_axis = target, "TRACK_Y"
        head.vertex_groups.new(name=name).add(vertices, 1, "REPLACE")
        warp = head.modifiers.new(name, "WARP")
        warp.object_from, warp.object_to, warp.vertex_group, warp.falloff_type = socket, aim, name, "NONE"
        warp.show_expanded = False


def place(head: bpy.types.Object, model: MorphableModel, neutral: np.ndarray, frame: Matrix) -> None:
    """Move the sockets to the centres of this shape's eyeballs."""
    warps = {modifier.vertex_group: modifier for modifier in head.modifiers if modifier.type == "WARP"}
    if not warps:
        return
    for name, centre in zip(SIDES, objects.to_blender(openings.eye_centres(model, neutral))):
        if name in warps and (socket := warps[name].object_from) and socket.parent == head:
            turn = (TARGET_AT_REST - Vector(centre)).to_track_quat("Y", "Z")
            socket.matrix_parent_inverse, socket.matrix_basis = frame, Matrix.LocRotScale(centre, turn, None)

"""The bone chains of long hair, which join the head's own armature.

As in `armature`, each change is applied as a delta from where FaceFit last put a bone, which keeps the artist's edits.
"""

from __future__ import annotations

import bpy
import numpy as np
from mathutils import Vector

from ...core.model.hair_bones import bone_names
from ...core.model.skeleton import NECK
from .. import objects
from . import armature, bones, head

ENDS = "facefit_hair_ends"  # an armature's property: each hair bone's head and tail as last set, in the head's frame


def place(owner: bpy.types.Object, chains: np.ndarray | None) -> None:
    """Add or move the bones of these chains. Those of earlier hair stay, since the artist may have keyed them."""
    if chains is None or not np.isfinite(chains).any() or not (rig := armature.rig_of(owner)):
        return
    into_rig, placed = armature.into_rig(owner, rig, head.frame(owner)), rig.data.get(ENDS, {})
    placed = {name: list(pair) for name, pair in placed.items()}
    with bones.editing(rig.data) as edited:
        for number in np.flatnonzero(np.isfinite(chains[:, 0, 0])):
            parent, joints = edited.get(NECK), objects.to_blender(chains[number].astype(float))
            for name, pair in zip(bone_names(number), np.stack([joints[:-1], joints[1:]], 1)):
                if not (bone := edited.get(name)):
                    bone = edited.new(name)
                    bone.head, bone.tail, bone.parent = *(into_rig @ Vector(end) for end in pair), parent
                elif name in placed:
                    start, end = (into_rig.to_3x3() @ Vector(move) for move in pair - np.reshape(placed[name], (2, 3)))
                    bone.head, bone.tail = bone.head + start, bone.tail + end
                parent, placed[name] = bone, pair.ravel().tolist()
    rig.data[ENDS] = placed

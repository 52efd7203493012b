"""The lash object. Its lashes are grown from the head's actual lids, in each of the head's shape keys."""

from __future__ import annotations

from contextlib import AbstractContextManager

import bpy
import numpy as np
from mathutils import Matrix

from ...core.model import lashes
from ...core.model.morphable import MorphableModel
from ...core.values.landmarks import EYE_RINGS
from ..project import records
from . import armature, followers, head, materials

LIDS = "facefit_lids"  # a mesh property: a record of how each of the head's shape keys moved the lids


def is_intact(thing: bpy.types.Object) -> bool:
    return followers.is_as_grown(thing, lashes.faces())


KIND = followers.Follower("Lashes", "facefit_lashes", LIDS)
of = KIND.of


def add(owner: bpy.types.Object, model: MorphableModel) -> None:
    """Give a head lashes, unless it has or has had some."""
    if KIND.pointer in owner or not model.has_eyeballs:
        return
    thing = KIND.build(owner, lashes.COLOUR)
    followers.reset(thing, lashes.faces())
    thing.data.materials.append(materials.make_matte(thing.name, lashes.COLOUR))
    _regrow(owner, model, thing, move=True)


def bind(owner: bpy.types.Object, model: MorphableModel) -> None:
    """Skin the lashes to the head's rig."""
    if (thing := of(owner)) and armature.BOUND not in thing.data and is_intact(thing):
        armature.bind(thing, owner, lambda: armature.named(model, lashes.weights(model)))


def following(owner: bpy.types.Object, model: MorphableModel) -> AbstractContextManager[None]:
    """Wrap a change to the head, so that each lash moves as a regrown one would, which keeps it straight."""
    return followers.regrowing(
        KIND, owner, model, is_intact, _regrow, lambda skin: lashes.grow(model, skin, model.expressions[:0])[0]
    )


def _regrow(owner: bpy.types.Object, model: MorphableModel, thing: bpy.types.Object, move: bool) -> None:
    placed = head.frame(owner)
    offsets, stale = _changed_lids(thing.data, owner, model, placed)
    rest, grown = lashes.grow(model, head.sculpted(owner, placed), offsets)
    followers.reshape(thing, owner, placed, rest, {name: grown.get(name) for name in stale}, move=move)


def _changed_lids(
    mesh: bpy.types.Mesh, owner: bpy.types.Object, model: MorphableModel, placed: Matrix
) -> tuple[np.ndarray, list[str]]:
    """Return (E, V, 3) lid offsets for the shape keys that move the lids differently than last time, zero for the rest,
    and those keys' names. Regrowing every key would nearly double the time that a slider takes."""
    rows = np.unique(model.triangles[model.landmarks.triangles[EYE_RINGS]])
    known = records.load(mesh[LIDS]) if LIDS in mesh else {}
    before = dict(zip(known["names"].tolist(), known["moves"])) if known else {}
    now = followers.key_moves(owner, placed, model.expression_names, rows)
    offsets, stale = np.zeros(model.expressions.shape, np.float32), []
    for name, moves in now.items():
        if name not in before or before[name].shape != moves.shape:
            before[name] = np.full_like(moves, np.inf)
        if np.abs(moves - before[name]).max() > lashes.STILL_M:
            before[name] = offsets[model.expression_names.index(name), rows] = moves
            stale.append(name)
    if stale or not known:
        mesh[LIDS] = records.dump(
            {"names": np.array(list(now), str), "moves": np.array([before[name] for name in now])}
        )
    return offsets, stale

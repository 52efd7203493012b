"""The hair. A new fit grows it again, unless the artist has edited it: then it only moves with the skin."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial

import bpy
import numpy as np
from mathutils import Matrix

from ...core.model import hair_bones
from ...core.model.morphable import MorphableModel
from ...core.values.expressions import VISEMES
from .. import objects
from ..aside import aside
from ..project import schema
from . import armature, binding, bones, edits, followers, groom, hair_rig, head, materials, sharing

TOPOLOGY = "facefit_topology"  # a mesh property: the digest of the topology that the hair was grown with
TAKEN_OFF = "facefit_taken_off"  # an object property, set while the head is meant to have no hair mesh
COLOUR = (0.06, 0.045, 0.035)  # the viewport colour when the hair's texture is not shown
STILL_M = 2e-4  # a shape key that moves no root further than this is left off the hair
UV_MAP, SAME_UV = "UVMap", 1e-6

KIND = followers.Follower("Hair", "facefit_hair", TOPOLOGY)


def of(owner: bpy.types.Object) -> bpy.types.Object | None:
    """The hair that the head wears."""
    thing = KIND.of(owner)
    return thing if thing and TAKEN_OFF not in thing else None


def is_grown_from(thing: bpy.types.Object, grown: str) -> bool:
    """Whether the object was grown from this `schema.write_hair` record, so that the record's texture fits it."""
    return bool(grown) and thing.type == "MESH" and thing.data.get(TOPOLOGY) == followers.bound_topology(grown)


def prepare(model: MorphableModel, grown: str) -> Iterator[None]:
    """Fill the hair's binding and weight caches in short steps, so that adding it later does not stall the UI."""
    if grown and not bpy.app.background:
        yield from binding.prepare(model, grown)
        yield from aside(_weights, model, grown)


def add(owner: bpy.types.Object, model: MorphableModel, grown: str) -> None:
    """Grow the hair of this record, if any, on a head that has never had hair, and bring its curves up to date."""
    if KIND.pointer not in owner and grown:
        groom.KIND.put_aside(owner)
        _grow(owner, model, grown, KIND.build(owner, COLOUR))
    groom.update(owner, model, grown)


def bind(owner: bpy.types.Object, model: MorphableModel, grown: str) -> None:
    """Skin the hair to the head's rig, if it still has the topology of this record."""
    thing = KIND.of(owner)
    if thing and grown and armature.BOUND not in thing.data and followers.fits(thing, grown):
        armature.bind(thing, owner, lambda: _weights(model, grown))
        hair_rig.place(owner, schema.read_hair(grown)[0].chains)


def dress(thing: bpy.types.Object, image: bpy.types.Image | None) -> None:
    """Give the hair a material, if it has none and there is a texture for one."""
    if image and thing.type == "MESH" and not thing.data.materials:
        thing.data.materials.append(materials.make_hair(thing.name, image))
    if image and thing.parent:
        groom.dress(thing.parent, image)


@contextmanager
def following(owner: bpy.types.Object, model: MorphableModel, before: str, after: str) -> Iterator[None]:
    """Wrap a change to the head or to its hair record, so that the hair follows. If there is no record `after`, the
    hair is only hidden, so that the artist's work on it is still there when it comes back."""
    with groom.following(owner), KIND.editing(owner) as thing:
        if thing is None:
            yield
        elif after not in ("", before) and not _is_edited(thing, owner, model, before):
            yield
            _grow(owner, model, after, thing)
        else:
            bound = followers.binding_of(thing, owner, before)
            if after != before:
                thing.data[followers.BINDING] = bound
            with followers.following(thing, owner, partial(_follow, owner, model, bound, thing)):
                yield
    if (thing := KIND.of(owner)) and not after:
        thing[TAKEN_OFF] = True
        objects.retire(thing)
    elif thing and thing.pop(TAKEN_OFF, False):
        thing.hide_render = owner.hide_render
        objects.unhide(thing)


@lru_cache(maxsize=2)
def _weights(model: MorphableModel, grown: str) -> dict[str, np.ndarray]:
    hair, scalp = schema.read_hair(grown)
    return hair_bones.skin_weights(model, scalp, hair.vertices, hair.roots, hair.chains)


def _grow(owner: bpy.types.Object, model: MorphableModel, grown: str, thing: bpy.types.Object) -> None:
    """Replace all of the object's geometry. Its name, its material and its modifiers stay."""
    hair, mesh = schema.read_hair(grown)[0], thing.data
    followers.reset(thing, hair.faces)
    objects.write(mesh.uv_layers.new(name=UV_MAP).uv, "vector", hair.uvs)
    mesh[TOPOLOGY] = followers.bound_topology(grown)
    _follow(owner, model, grown, thing, move=True)
    if armature.BOUND in mesh:
        armature.write_weights(thing, _weights(model, grown))
        hair_rig.place(owner, hair.chains)


def _follow(owner: bpy.types.Object, model: MorphableModel, bound: str, thing: bpy.types.Object, move: bool) -> None:
    placed = head.frame(owner)
    by_key = _key_offsets(owner, model, bound, placed) if schema.is_hair(bound) else {}
    followers.ride(owner, model, bound, thing, move, by_key)


def _key_offsets(
    owner: bpy.types.Object, model: MorphableModel, grown: str, placed: Matrix
) -> dict[str, np.ndarray | None]:
    """Return the hair's shape key offsets. Each vertex copies those of the head vertex that it is rooted in."""
    hair = schema.read_hair(grown)[0]
    rooted, by_key = np.flatnonzero(hair.roots >= 0), {}
    for name, moves in followers.key_moves(
        owner, placed, (*model.expression_names, *VISEMES), hair.roots[rooted]
    ).items():
        by_key[name] = offsets = np.zeros_like(hair.vertices) if np.abs(moves).max(initial=0) > STILL_M else None
        if offsets is not None:
            offsets[rooted] = moves
    return by_key


def _is_edited(thing: bpy.types.Object, owner: bpy.types.Object, model: MorphableModel, grown: str) -> bool:
    """Whether regrowing the hair would lose or scramble any of the artist's work."""
    mesh = thing.data
    grown = mesh.get(followers.BINDING, grown)
    if not (grown and schema.is_hair(grown) and followers.fits(thing, grown)) or followers.is_worked_on(thing, owner):
        return True
    if edits.added_attributes(mesh) != {UV_MAP} or any(map(edits.is_painted, sharing.images_of(thing))):
        return True
    if np.abs(objects.read_uvs(mesh.uv_layers[0]) - schema.read_hair(grown)[0].uvs.reshape(-1, 2)).max() > SAME_UV:
        return True
    weights = _weights(model, grown) if armature.BOUND in mesh else {}
    if list(thing.vertex_groups.keys()) != list(weights):
        return True
    return bool(weights and np.abs(bones.read_weights(thing) - [*weights.values()]).max() > 1 / bones.WEIGHT_LEVELS)

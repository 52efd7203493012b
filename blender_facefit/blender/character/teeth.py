"""The teeth object: modelled teeth and gums, which ride on the two plain bands in the head's own mesh."""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import lru_cache, partial

import bpy
import numpy as np

from ...core.model import teeth, tongue
from ...core.model.morphable import MorphableModel, Part
from ...core.model.skeleton import JAW, skeleton_of
from ...core.values.delivery import UvLayout
from ...core.values.expressions import VISEMES
from .. import objects
from ..project import records
from . import armature, followers, head, materials, sharing

MARK = "facefit_dentition"  # a mesh property: the digest of the UVs that FaceFit last gave the teeth
STILL_M = 1e-4  # A shape key that moves no tooth further than this is left out.
KIND = followers.Follower("Teeth", "facefit_teeth", MARK)
of = KIND.of


def is_intact(thing: bpy.types.Object, model: MorphableModel) -> bool:
    return model.dentition is not None and followers.is_as_grown(thing, model.dentition.faces)


def add(owner: bpy.types.Object, model: MorphableModel) -> None:
    """Give a head modelled teeth, unless it has or has had some."""
    if KIND.pointer in owner or not model.dentition or not teeth.has_cage(model, head.sculpted(owner)):
        return
    thing = KIND.build(owner, materials.ENAMEL)
    followers.reset(thing, model.dentition.faces)
    _lay_out(thing, model, None)
    _regrow(owner, model, thing, move=True)


def bind(owner: bpy.types.Object, model: MorphableModel) -> None:
    """Skin the teeth to the head's rig."""
    if (thing := of(owner)) and model.dentition and armature.BOUND not in thing.data and is_intact(thing, model):
        bones, lower = skeleton_of(model), model.dentition.lower
        upper_weights = bones.weights[:, teeth.jaws(model)[0][:1]]
        weights = np.where(lower, np.array(bones.names)[:, None] == JAW, upper_weights)
        armature.bind(thing, owner, partial(armature.named, model, weights))


def following(owner: bpy.types.Object, model: MorphableModel) -> AbstractContextManager[None]:
    """Wrap a change to the head, so that the teeth follow."""
    return followers.regrowing(
        KIND, owner, model, partial(is_intact, model=model), _regrow, partial(teeth.modelled_teeth, model)
    )


def dress(owner: bpy.types.Object, model: MorphableModel, image: bpy.types.Image, layout: UvLayout | None) -> None:
    """Give the teeth the head's colour map, which was baked to this `layout`, unless they have a material."""
    with KIND.editing(owner) as thing:
        if thing is None:
            return
        if not thing.data.materials:
            thing.data.materials.append(materials.make_enamel(thing.name, image))
        if is_intact(thing, model) and image in sharing.images_of(thing):
            _lay_out(thing, model, layout)


def _lay_out(thing: bpy.types.Object, model: MorphableModel, layout: UvLayout | None) -> None:
    """Point the teeth's UVs at the bands' place in the head's maps. UVs that the artist has edited stay."""
    assert model.dentition
    mesh, faces = thing.data, objects.quads(thing.data)
    assert faces is not None
    if mesh.uv_layers and mesh.get(MARK) != records.digest(objects.read_uvs(mesh.uv_layers[0]).tobytes()):
        return
    corners = model.dentition.uvs[np.where(faces >= 0, faces, faces[:, :1])]
    if layout:
        # Each face takes the affine map of the head's triangle that lies nearest to it in the model's UVs.
        centres, wanted = layout.source.mean(1), corners.mean(1)
        near = np.flatnonzero(((centres > wanted.min(0) - 0.01) & (centres < wanted.max(0) + 0.01)).all(1))
        if not len(near):
            return
        rows = near[np.linalg.norm(wanted[:, None] - centres[near], axis=2).argmin(1)]
        affine = (
            np.linalg.pinv(np.pad(layout.source[rows], ((0, 0), (0, 0), (0, 1)), constant_values=1))
            @ layout.target[rows]
        )
        corners = corners @ affine[:, :2] + affine[:, 2:]
    layer = mesh.uv_layers[0] if mesh.uv_layers else mesh.uv_layers.new(name="UVMap")
    objects.write(layer.uv, "vector", corners[faces >= 0])
    mesh[MARK] = records.digest(objects.read_uvs(layer).tobytes())


@lru_cache(maxsize=2)
def _jaw_keys(model: MorphableModel) -> list[str]:
    """The names of the shape keys that may move the teeth."""
    moving = np.abs(model.expressions[:, model.parts == Part.TEETH]).max((1, 2)) > STILL_M
    return [*(name for name, moves in zip(model.expression_names, moving) if moves or name == tongue.KEY), *VISEMES]


def _regrow(owner: bpy.types.Object, model: MorphableModel, thing: bpy.types.Object, move: bool) -> None:
    placed = head.frame(owner)
    moves = followers.key_moves(owner, placed, _jaw_keys(model), np.arange(len(model.mean)))
    by_key = {name: teeth.modelled_teeth(model, offsets) for name, offsets in moves.items()}
    moving = {name: offsets if np.abs(offsets).max() > STILL_M else None for name, offsets in by_key.items()}
    followers.reshape(
        thing, owner, placed, teeth.modelled_teeth(model, head.sculpted(owner, placed)), moving, move=move
    )

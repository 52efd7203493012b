"""The lashes: a child of the head, so that the head's own mesh keeps the model's topology.

They grow from the lids as the head has them, in each of its shape keys. Like the head, their mesh remembers what
FaceFit last gave it and takes a change as the difference from that, so the artist's edits ride along.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import bpy
import numpy as np
from mathutils import Matrix

from ..core.model import lashes
from ..core.model.morphable import MorphableModel
from ..core.values.landmarks import EYE_RINGS
from . import head, materials, objects, project, records

LASHES = "facefit_lashes"  # on a head: its lashes. It stays when they are deleted, so that none grow again
LIDS = "facefit_lids"  # on their mesh: a record of how each of the head's shape keys moved the lids
GIVEN_KEY = ".facefit_key_{}"  # on their mesh: the offsets that FaceFit last gave a shape key
VARIABLE = "facefit"  # in their drivers
KEY_RANGE = (-10, 10)  # Blender's widest, so that no value of the head's is cut short
EDITED_M = 2e-5  # more than rounding moves a vertex


def of(owner: bpy.types.Object) -> bpy.types.Object | None:
    """The head's own lashes, if they are in the scene."""
    thing = owner.get(LASHES)
    return thing if project.present(thing) and not _is_borrowed(owner) else None


def add(owner: bpy.types.Object, model: MorphableModel) -> None:
    """Give a head lashes, unless it has or has had some."""
    if LASHES in owner or not model.has_eyeballs:
        return
    name, faces = f"{owner.name} Lashes", lashes.faces()
    rest = np.zeros((faces.max() + 1, 3), np.float32)
    mesh = objects.mesh_from_faces(name, faces, rest)
    objects.set_attribute(mesh, head.GIVEN, rest)
    mesh.materials.append(materials.make_matte(name, lashes.COLOUR))
    owner[LASHES] = thing = objects.new_object(name, mesh, owner.users_collection[0])
    thing.parent, thing.hide_render = owner, owner.hide_render
    thing.color = (*lashes.COLOUR, 1)  # which a heat map shows in place of the material
    thing.shape_key_add(name="Basis")
    _regrow(thing, owner, model, move=True)


@contextmanager
def following(owner: bpy.types.Object, model: MorphableModel) -> Iterator[None]:
    """Around a change to a head that is intact. Lashes that are as FaceFit left them also catch up with sculpted lids.
    Edited ones do not, since the artist may have moved them there already."""
    _own(owner)
    thing = of(owner)
    if thing is None or not is_intact(thing):
        yield
        return
    with objects.editable(thing):
        if _is_edited(thing, owner):
            _regrow(thing, owner, model, move=False)
        yield
        _regrow(thing, owner, model, move=True)


def is_intact(thing: bpy.types.Object) -> bool:
    return (
        thing.type == "MESH"
        and head.GIVEN in thing.data.attributes
        and objects.has_faces(thing.data, lashes.faces(), lashes.faces().max() + 1)
    )


def restore(owner: bpy.types.Object) -> None:
    """For a head that is back in the scene: its lashes may have been deleted along with it."""
    if (thing := owner.get(LASHES)) and not project.present(thing) and not _is_borrowed(owner):
        owner.users_collection[0].objects.link(thing)


def hide_strays(collection: bpy.types.Collection) -> None:
    """Lashes whose head is gone from the file would hang in front of a new one."""
    for thing in collection.objects:
        if thing.type == "MESH" and LIDS in thing.data and not thing.parent and not _claims_on(thing):
            objects.retire(thing)


def _claims_on(thing: bpy.types.Object) -> list[bpy.types.Object]:
    return [other for other in bpy.data.objects if other.get(LASHES) == thing]


def _is_borrowed(owner: bpy.types.Object) -> bool:
    """A head that was duplicated without its lashes still points at the original's."""
    thing = owner.get(LASHES)
    return bool(thing and thing.parent and thing.parent != owner and thing.parent.get(LASHES) == thing)


def _own(owner: bpy.types.Object) -> None:
    """Part a copied head's lashes from the original's, unless the two heads share their mesh and so move as one."""
    thing = owner.get(LASHES)
    if not project.present(thing) or thing.type != "MESH":
        return
    if _is_borrowed(owner):
        owner[LASHES] = thing = thing.copy()
        thing.name, thing.parent = f"{owner.name} Lashes", owner
        thing.matrix_parent_inverse, thing.matrix_basis = Matrix(), head.frame(owner) @ head.frame(thing).inverted()
        owner.users_collection[0].objects.link(thing)
    if thing.data.users > 1:
        sharers = (other for other in bpy.data.objects if other.get(LASHES) and other[LASHES].data == thing.data)
        if any(other.data != owner.data and not _is_borrowed(other) for other in sharers):
            with objects.editable(thing):
                thing.data = thing.data.copy()
    keys = thing.data.shape_keys
    for curve in keys.animation_data.drivers if keys and keys.animation_data else ():
        if variable := curve.driver.variables.get(VARIABLE):
            target = variable.targets[0]
            if target.id is None or target.id.data != owner.data:
                target.id = owner


def _is_edited(thing: bpy.types.Object, owner: bpy.types.Object) -> bool:
    """Whether they are anywhere else on the head than where FaceFit put them."""
    back = np.array(head.frame(owner).inverted() @ thing.matrix_parent_inverse @ thing.matrix_basis)
    if _rides_on_the_mesh(thing, owner):
        back = np.eye(4)
    on_head = objects.to_core(head.rest_positions(thing) @ back[:3, :3].T + back[:3, 3])
    return bool(np.abs(on_head - head.given(thing)).max() > EDITED_M)


def _rides_on_the_mesh(thing: bpy.types.Object, owner: bpy.types.Object) -> bool:
    """Whether they have no transform of their own, applied or not, and so belong wherever the head's mesh is."""
    return thing.parent == owner and thing.matrix_basis.is_identity and head.frame(thing).is_identity


def _regrow(thing: bpy.types.Object, owner: bpy.types.Object, model: MorphableModel, *, move: bool) -> None:
    """Without `move`, the mesh stays as it is, and counts from now on as an edit of the new lashes."""
    mesh, placed, own_frame = thing.data, head.frame(owner), head.frame(thing)
    if _rides_on_the_mesh(thing, owner):
        thing.matrix_parent_inverse = placed
    offsets, stale = _changed_lids(mesh, owner, model, placed)
    rest, grown = lashes.grow(model, head.sculpted(owner, placed), offsets)
    changes = {}
    for name in stale:
        attribute = mesh.attributes.get(GIVEN_KEY.format(name))
        if not attribute and (name not in grown or not mesh.shape_keys):
            continue
        new = grown.get(name, 0 * rest)
        if attribute:
            changes[name] = (new - objects.read_vectors(attribute.data, "vector")) * move
        elif name not in mesh.shape_keys.key_blocks:
            changes[name] = new
            _add_key(thing, owner, name)
        objects.set_attribute(mesh, GIVEN_KEY.format(name), new)
    head.displace(mesh, own_frame, (rest - head.given(thing)) * move, changes)
    objects.set_attribute(mesh, head.GIVEN, rest)


def _changed_lids(
    mesh: bpy.types.Mesh, owner: bpy.types.Object, model: MorphableModel, placed: Matrix
) -> tuple[np.ndarray, list[str]]:
    """The names of the head's shape keys that move the lids differently than last time, and (E, V, 3) offsets that
    are zero except on those lids. Growing every key would nearly double the time that a slider takes."""
    rows = np.unique(model.triangles[model.landmarks.triangles[EYE_RINGS]])
    known = records.load(mesh[LIDS]) if LIDS in mesh else {}
    before = dict(zip(known["names"].tolist(), known["moves"])) if known else {}
    keys = owner.data.shape_keys.key_blocks if owner.data.shape_keys else {}
    rest, into_core = head.rest_positions(owner)[rows], np.array(placed.inverted().to_3x3()).T @ objects.AXES
    offsets, stale = np.zeros(model.expressions.shape, np.float32), []
    for index, name in enumerate(model.expression_names):
        if key := keys.get(name):
            moves = ((objects.read_vectors(key.points, "co")[rows] - rest) @ into_core).astype(np.float32)
            if name not in before or before[name].shape != moves.shape:
                before[name] = np.full_like(moves, np.inf)
            if np.abs(moves - before[name]).max() > lashes.STILL_M:
                before[name] = offsets[index, rows] = moves
                stale.append(name)
    if stale or not known:
        names = [name for name in model.expression_names if name in keys]
        mesh[LIDS] = records.dump({"names": np.array(names, str), "moves": np.array([before[name] for name in names])})
    return offsets, stale


def _add_key(thing: bpy.types.Object, owner: bpy.types.Object, name: str) -> None:
    key = thing.shape_key_add(name=name, from_mix=False)
    objects.write(key.points, "co", head.rest_positions(thing))
    key.slider_min, key.slider_max, key.value = *KEY_RANGE, owner.data.shape_keys.key_blocks[name].value
    driver = key.driver_add("value").driver
    driver.type = "SUM"  # needs no Python, so it also works in a file whose scripts are not trusted
    variable = driver.variables.new()
    variable.name = VARIABLE
    # Through the object, which stays the same when it is given a copy of its mesh.
    variable.targets[0].id, variable.targets[0].data_path = owner, f'data.shape_keys.key_blocks["{name}"].value'

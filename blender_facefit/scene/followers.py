"""What the lashes and the hair have in common. Each is a child of the head, so that the head's own mesh keeps the
model's topology, with shape keys that the head's drive.

Like the head, a follower's mesh remembers what FaceFit last gave it and takes a change as the difference from that, so
the artist's edits ride along.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import bpy
import numpy as np
from mathutils import Matrix

from . import head, objects, project

GIVEN_KEY = ".facefit_key_{}"  # on their mesh: the offsets that FaceFit last gave a shape key
VARIABLE = "facefit"  # in their drivers
KEY_RANGE = (-10, 10)  # Blender's widest, so that no value of the head's is cut short
EDITED_M = 2e-5  # more than rounding moves a vertex


@dataclass(frozen=True)
class Follower:
    """One kind of them."""

    title: str  # follows the head's name in the object's
    pointer: str  # the head's property that holds the object. It stays when that is deleted, so that none grows again
    mark: str  # a property that its mesh has
    is_intact: Callable[[bpy.types.Object], bool]  # whether it still has the topology that FaceFit gave it

    def of(self, owner: bpy.types.Object) -> bpy.types.Object | None:
        """The head's own, if it is in the scene."""
        thing = owner.get(self.pointer)
        return thing if project.present(thing) and not self._is_borrowed(owner) else None

    def build(self, owner: bpy.types.Object, faces: np.ndarray, colour: tuple[float, ...]) -> bpy.types.Object:
        """With every vertex at the origin, until `reshape`."""
        name, rest = f"{owner.name} {self.title}", np.zeros((faces.max() + 1, 3), np.float32)
        mesh = objects.mesh_from_faces(name, faces, rest)
        objects.set_attribute(mesh, head.GIVEN, rest)
        owner[self.pointer] = thing = objects.new_object(name, mesh, owner.users_collection[0])
        thing.parent, thing.hide_render = owner, owner.hide_render
        thing.color = (*colour, 1)  # which a heat map shows in place of the material
        thing.shape_key_add(name="Basis")
        return thing

    @contextmanager
    def following(self, owner: bpy.types.Object, regrow: Callable[[bpy.types.Object, bool], None]) -> Iterator[None]:
        """Around a change to a head that is intact. One that is as FaceFit left it also catches up with what was
        sculpted on the head. An edited one does not, since the artist may have moved it there already.
        `regrow` takes the object, and `reshape`'s `move`."""
        thing = self.of(owner)
        if thing is None:
            yield
            return
        with objects.editable(thing):
            intact = self.is_intact(thing)
            if intact and _is_edited(thing, owner):
                regrow(thing, False)
            yield
            if intact:
                regrow(thing, True)

    def restore(self, owner: bpy.types.Object) -> None:
        """For a head that is back in the scene: this may have been deleted along with it."""
        if (thing := owner.get(self.pointer)) and not project.present(thing) and not self._is_borrowed(owner):
            owner.users_collection[0].objects.link(thing)

    def hide_strays(self, collection: bpy.types.Collection) -> None:
        """One whose head is gone from the file would hang in front of a new head."""
        claimed = {other.get(self.pointer) for other in bpy.data.objects}
        for thing in collection.objects:
            if thing.type == "MESH" and self.mark in thing.data and not thing.parent and thing not in claimed:
                objects.retire(thing)

    def own(self, owner: bpy.types.Object) -> None:
        """Part a copied head's from the original's, unless the two heads share their mesh and so move as one."""
        thing = owner.get(self.pointer)
        if not project.present(thing) or thing.type != "MESH":
            return
        if self._is_borrowed(owner):
            owner[self.pointer] = thing = thing.copy()
            thing.name, thing.parent = f"{owner.name} {self.title}", owner
            thing.matrix_parent_inverse, thing.matrix_basis = Matrix(), head.frame(owner) @ head.frame(thing).inverted()
            owner.users_collection[0].objects.link(thing)
        if thing.data.users > 1:
            sharers = (
                other for other in bpy.data.objects if (its := other.get(self.pointer)) and its.data == thing.data
            )
            if any(other.data != owner.data and not self._is_borrowed(other) for other in sharers):
                with objects.editable(thing):
                    thing.data = thing.data.copy()
        keys = thing.data.shape_keys
        for curve in keys.animation_data.drivers if keys and keys.animation_data else ():
            if variable := curve.driver.variables.get(VARIABLE):
                target = variable.targets[0]
                if target.id is None or target.id.data != owner.data:
                    target.id = owner

    def _is_borrowed(self, owner: bpy.types.Object) -> bool:
        """A head that was duplicated alone still points at the original's."""
        thing = owner.get(self.pointer)
        return bool(thing and thing.parent and thing.parent != owner and thing.parent.get(self.pointer) == thing)


def key_moves(owner: bpy.types.Object, placed: Matrix, names: Iterable[str], rows: np.ndarray) -> dict[str, np.ndarray]:
    """How those of these shape keys that the head has move some of its vertices, in the core's space."""
    keys = owner.data.shape_keys.key_blocks if owner.data.shape_keys else {}
    rest, into_core = head.rest_positions(owner)[rows], np.array(placed.inverted().to_3x3()).T @ objects.AXES
    return {
        name: ((objects.read_vectors(keys[name].points, "co")[rows] - rest) @ into_core).astype(np.float32)
        for name in names
        if name in keys
    }


def reshape(
    thing: bpy.types.Object,
    owner: bpy.types.Object,
    placed: Matrix,
    rest: np.ndarray,
    by_key: Mapping[str, np.ndarray | None],
    *,
    move: bool,
) -> None:
    """`placed` is the head's frame. `by_key` has new offsets, with None for a key that moves nothing. Without `move`,
    the mesh stays as it is, and counts from now on as an edit of the new shape."""
    mesh, own_frame = thing.data, head.frame(thing)
    if _rides_on_the_mesh(thing, owner):
        thing.matrix_parent_inverse = placed
    changes = {}
    for name, offsets in by_key.items():
        attribute = mesh.attributes.get(GIVEN_KEY.format(name))
        if not attribute and (offsets is None or not mesh.shape_keys):
            continue
        new = 0 * rest if offsets is None else offsets
        if attribute:
            changes[name] = (new - objects.read_vectors(attribute.data, "vector")) * move
        elif name not in mesh.shape_keys.key_blocks:
            changes[name] = new
            _add_key(thing, owner, name)
        objects.set_attribute(mesh, GIVEN_KEY.format(name), new)
    head.displace(mesh, own_frame, (rest - head.given(thing)) * move, changes)
    objects.set_attribute(mesh, head.GIVEN, rest)


def _is_edited(thing: bpy.types.Object, owner: bpy.types.Object) -> bool:
    """Whether it is anywhere else on the head than where FaceFit put it."""
    back = np.array(head.frame(owner).inverted() @ thing.matrix_parent_inverse @ thing.matrix_basis)
    if _rides_on_the_mesh(thing, owner):
        back = np.eye(4)
    on_head = objects.to_core(head.rest_positions(thing) @ back[:3, :3].T + back[:3, 3])
    return bool(np.abs(on_head - head.given(thing)).max() > EDITED_M)


def _rides_on_the_mesh(thing: bpy.types.Object, owner: bpy.types.Object) -> bool:
    """Whether it has no transform of its own, applied or not, and so belongs wherever the head's mesh is."""
    return thing.parent == owner and thing.matrix_basis.is_identity and head.frame(thing).is_identity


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

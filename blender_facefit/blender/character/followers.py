"""What the lashes and the hair have in common. Each is a child of the head, so that the head's own mesh keeps the
model's topology, with shape keys that the head's drive.

One rule holds for both: an object that the artist has edited moves with the skin, and is never rebuilt unasked. Like
the head, its mesh remembers what FaceFit last gave it and takes a change as the difference from that.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from types import MappingProxyType

import bpy
import numpy as np
from mathutils import Matrix

from ...core.model.morphable import MorphableModel
from .. import objects, project
from ..project import records, schema
from . import binding, bones, head, key_names

GIVEN_KEY = ".facefit_key_{}"  # on their mesh: the offsets that FaceFit last gave a shape key
BINDING = "facefit_binding"  # on their mesh: the record that it moves by, once that is not the latest fit's
VARIABLE = "facefit"  # in their drivers
KEY_RANGE = (-10, 10)  # Blender's widest, so that no value of the head's is cut short
EDITED_M = 2e-5  # more than rounding moves a vertex


@dataclass(frozen=True)
class Follower:
    """One kind of them."""

    title: str  # follows the head's name in the object's
    pointer: str  # the head's property that holds the object. It stays when that is deleted, so that none grows again
    mark: str  # a property that its mesh has

    def of(self, owner: bpy.types.Object) -> bpy.types.Object | None:
        """The head's own, if it is in the scene."""
        thing = owner.get(self.pointer)
        return thing if project.present(thing) and not self._is_borrowed(owner) else None

    def build(self, owner: bpy.types.Object, colour: tuple[float, ...]) -> bpy.types.Object:
        """With an empty mesh, until `reset`."""
        name = f"{owner.name} {self.title}"
        owner[self.pointer] = thing = objects.new_object(name, bpy.data.meshes.new(name), owner.users_collection[0])
        thing.parent, thing.hide_render = owner, owner.hide_render
        thing.color = (*colour, 1)  # which a heat map shows in place of the material
        return thing

    @contextmanager
    def editing(self, owner: bpy.types.Object) -> Iterator[bpy.types.Object | None]:
        """The head's own, out of Edit Mode. None if it has none, or that has no vertices to move."""
        if not (thing := self.of(owner)) or thing.type != "MESH":
            yield None
            return
        with objects.editable(thing):
            yield thing if thing.data.vertices else None

    def put_aside(self, owner: bpy.types.Object) -> bpy.types.Object | None:
        """Make way for a new one. Returns the old, which stays in the scene, hidden."""
        old = self.of(owner)
        owner.pop(self.pointer, None)
        if old:
            objects.retire(old)
            for named in (old, old.data):
                if named.name == f"{owner.name} {self.title}":
                    named.name += " Old"
        return old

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


def reset(thing: bpy.types.Object, faces: np.ndarray) -> None:
    """Give it these faces in place of all its geometry, with every vertex at the origin until `reshape`."""
    mesh, rest = thing.data, np.zeros((faces.max() + 1, 3), np.float32)
    thing.shape_key_clear()
    thing.vertex_groups.clear()
    mesh.clear_geometry()
    mesh.pop(BINDING, None)
    objects.fill_mesh(mesh, faces, rest)
    objects.set_attribute(mesh, head.GIVEN, rest)
    thing.matrix_basis = Matrix()
    thing.shape_key_add(name="Basis")


@contextmanager
def following(thing: bpy.types.Object, owner: bpy.types.Object, follow: Callable[[bool], None]) -> Iterator[None]:
    """Around a change to the head. `follow` takes `reshape`'s `move`.

    An object that lies where FaceFit left it also catches up with what was sculpted on the head. One that the artist
    has moved does not, since they may have moved it there already."""
    if _is_moved(thing, owner):
        follow(False)
    yield
    follow(True)


def binding_of(thing: bpy.types.Object, owner: bpy.types.Object, grown: str = "") -> str:
    """The record that it moves by: its own, or else `grown`. If the artist has changed its topology, it is bound anew,
    as it lies on the head now."""
    mesh = thing.data
    if (record := mesh.get(BINDING, grown)) and fits(thing, record):
        return record
    points = _on_head(thing, owner)
    objects.set_attribute(mesh, head.GIVEN, points)
    mesh[BINDING] = record = schema.write_binding(points, head.sculpted(owner), _topology(mesh))
    return record


def fits(thing: bpy.types.Object, record: str) -> bool:
    """Whether it has the vertices and faces that this binding was made for."""
    is_given = thing.type == "MESH" and head.GIVEN in thing.data.attributes
    return is_given and _topology(thing.data) == bound_topology(record)


@lru_cache(maxsize=4)
def bound_topology(record: str) -> str:
    if not schema.is_hair(record):
        return schema.read_bound_topology(record)
    hair = schema.read_hair(record)[0]
    return f"{len(hair.vertices)} {schema.topology(hair.faces)}"


def ride(
    owner: bpy.types.Object,
    model: MorphableModel,
    record: str,
    thing: bpy.types.Object,
    move: bool,
    by_key: Mapping[str, np.ndarray | None] = MappingProxyType({}),
) -> None:
    """Move each vertex with the skin that this binding ties it to."""
    placed = head.frame(owner)
    reshape(thing, owner, placed, binding.deformed(model, record, head.sculpted(owner, placed)), by_key, move=move)


def is_worked_on(thing: bpy.types.Object, owner: bpy.types.Object) -> bool:
    """Whether the artist has moved it or its vertices, changed its shape keys, or made anything depend on it."""
    users = bpy.data.user_map(subset=[thing], value_types={"OBJECT"})[thing]
    dependents = [user for user in users if thing not in user.values()]  # a head only points at it
    own_skins = [skin for skin in bones.skins(thing) if skin.object == owner.get(project.RIG)]
    added = thing.constraints or thing.animation_data or len(thing.modifiers) > len(own_skins)
    if dependents or added or len(thing.material_slots) > 1 or thing.parent != owner or _is_moved(thing, owner):
        return True
    return _has_edited_keys(thing)


def key_moves(owner: bpy.types.Object, placed: Matrix, names: Iterable[str], rows: np.ndarray) -> dict[str, np.ndarray]:
    """How those of these shape keys that the object has move some of its vertices, in the core's space."""
    rest, into_core = head.rest_positions(owner)[rows], np.array(placed.inverted().to_3x3()).T @ objects.AXES
    return {
        name: ((objects.read_vectors(key.points, "co")[rows] - rest) @ into_core).astype(np.float32)
        for name, key in key_names.find(owner, names).items()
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
        elif not key_names.find(thing, [name]):
            changes[name] = new
            _add_key(thing, owner, name)
        objects.set_attribute(mesh, GIVEN_KEY.format(name), new)
    head.displace(thing, own_frame, (rest - head.given(thing)) * move, changes)
    objects.set_attribute(mesh, head.GIVEN, rest)


def _topology(mesh: bpy.types.Mesh) -> str:
    """A name that changes with the numbering of the vertices, and with the faces between them."""
    faces = objects.quads(mesh)
    digest = records.digest(objects.corners(mesh).tobytes()) if faces is None else _digest_of_quads(faces.tobytes())
    return f"{len(mesh.vertices)} {digest}"


@lru_cache(maxsize=4)  # a slider asks on every move
def _digest_of_quads(faces: bytes) -> str:
    return schema.topology(np.frombuffer(faces, np.int32).reshape(-1, 4))


def _on_head(thing: bpy.types.Object, owner: bpy.types.Object) -> np.ndarray:
    """Its vertices at rest, in the core's space."""
    into_owner = thing.matrix_parent_inverse @ thing.matrix_basis
    if thing.parent != owner:
        into_owner = owner.matrix_world.inverted() @ thing.matrix_world
    back = np.eye(4) if _rides_on_the_mesh(thing, owner) else np.array(head.frame(owner).inverted() @ into_owner)
    return objects.to_core(head.rest_positions(thing) @ back[:3, :3].T + back[:3, 3]).astype(np.float32)


def _is_moved(thing: bpy.types.Object, owner: bpy.types.Object) -> bool:
    """Whether it is anywhere else on the head than where FaceFit put it."""
    return bool(np.abs(_on_head(thing, owner) - head.given(thing)).max() > EDITED_M)


def _has_edited_keys(thing: bpy.types.Object) -> bool:
    mesh, keys = thing.data, thing.data.shape_keys
    if not keys:
        return True
    names, animation = keys.key_blocks.keys()[1:], keys.animation_data
    driven = [curve for curve in animation.drivers if VARIABLE in curve.driver.variables] if animation else []
    if len(driven) != len(names) or (animation and (animation.action or animation.nla_tracks)):
        return True
    for name, moves in key_moves(thing, head.frame(thing), names, np.arange(len(mesh.vertices))).items():
        given = mesh.attributes.get(GIVEN_KEY.format(name))
        if not given or np.abs(moves - objects.read_vectors(given.data, "vector")).max() > EDITED_M:
            return True
    return False


def _rides_on_the_mesh(thing: bpy.types.Object, owner: bpy.types.Object) -> bool:
    """Whether it has no transform of its own, applied or not, and so belongs wherever the head's mesh is."""
    return thing.parent == owner and thing.matrix_basis.is_identity and head.frame(thing).is_identity


def _add_key(thing: bpy.types.Object, owner: bpy.types.Object, name: str) -> None:
    key, source = thing.shape_key_add(name=name, from_mix=False), key_names.find(owner, [name])[name]
    objects.write(key.points, "co", head.rest_positions(thing))
    key.slider_min, key.slider_max, key.value = *KEY_RANGE, source.value
    driver = key.driver_add("value").driver
    driver.type = "SUM"  # needs no Python, so it also works in a file whose scripts are not trusted
    variable = driver.variables.new()
    variable.name = VARIABLE
    # Through the object, which stays the same when it is given a copy of its mesh.
    variable.targets[0].id, variable.targets[0].data_path = owner, f"data.shape_keys.{source.path_from_id('value')}"

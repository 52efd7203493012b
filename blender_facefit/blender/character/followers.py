"""Code shared by the followers: the lashes, teeth and hair. Each is a child object of the head, so that its own
mesh keeps the model's topology, and has shape keys that are driven by the head's.

One rule holds for all: an object that the artist has edited moves with the skin, and is never rebuilt unasked. Like
the head, its mesh records the shape that FaceFit last gave it and applies each change as a delta from that.
"""

from __future__ import annotations

import re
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

GIVEN_KEY = ".facefit_key_{}"  # a mesh attribute: the offsets that FaceFit last gave a shape key
BINDING = "facefit_binding"  # a mesh property: its binding record, once that differs from the latest fit's
VARIABLE = "facefit"  # the name of the variable in the shape keys' drivers
KEY_RANGE = (-10, 10)  # Blender's widest slider range, so that no driven value is clamped
EDITED_M = 2e-5  # A vertex that moved further than this was edited, and not just rounded.


@dataclass(frozen=True)
class Follower:
    """One kind of follower: the lashes, the teeth or the hair."""

    title: str  # the suffix after the head's name in the object's name
    pointer: str  # the head's property for the object; it outlives a deleted object, so that none is regrown
    mark: str  # a mesh property that identifies this kind of follower

    def of(self, owner: bpy.types.Object) -> bpy.types.Object | None:
        """Return the head's own follower of this kind, if it is in the scene."""
        thing = owner.get(self.pointer)
        return thing if project.present(thing) and not self._is_borrowed(owner) else None

    def build(self, owner: bpy.types.Object, colour: tuple[float, ...]) -> bpy.types.Object:
        """Create the follower object. Its mesh is empty until `reset`."""
        name = f"{owner.name} {self.title}"
        owner[self.pointer] = thing = objects.new_object(name, bpy.data.meshes.new(name), owner.users_collection[0])
        thing.parent, thing.hide_render = owner, owner.hide_render
        thing.color = (*colour, 1)  # A heat map shows this colour in place of the material.
        return thing

    @contextmanager
    def editing(self, owner: bpy.types.Object) -> Iterator[bpy.types.Object | None]:
        """Yield the head's follower, out of Edit Mode, or None if there is none or it has no vertices."""
        if not (thing := self.of(owner)) or thing.type != "MESH":
            yield None
            return
        with objects.editable(thing):
            yield thing if thing.data.vertices else None

    def put_aside(self, owner: bpy.types.Object) -> bpy.types.Object | None:
        """Detach the follower to make way for a new one, and return it. It stays in the scene, hidden."""
        old = self.of(owner)
        owner.pop(self.pointer, None)
        if old:
            objects.retire(old)
            for named in (old, old.data):
                if named.name == f"{owner.name} {self.title}":
                    named.name += " Old"
        return old

    def restore(self, owner: bpy.types.Object) -> None:
        """Relink the follower of a restored head, since it may have been deleted with the head."""
        if (thing := owner.get(self.pointer)) and not project.present(thing) and not self._is_borrowed(owner):
            owner.users_collection[0].objects.link(thing)

    def hide_strays(self, collection: bpy.types.Collection) -> None:
        """Hide the followers whose head is gone from the file, which would hang in front of a new head."""
        claimed = {other.get(self.pointer) for other in bpy.data.objects}
        for thing in collection.objects:
            if thing.type == "MESH" and self.mark in thing.data and not thing.parent and thing not in claimed:
                objects.retire(thing)

    def own(self, owner: bpy.types.Object) -> None:
        """Give a duplicated head its own follower, unless the two heads share their mesh and so move as one."""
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
                # Blender 5 leaves the path as it was when the head's key is renamed.
                for key in key_names.find(owner, re.findall(r'\["(.+)"\]', target.data_path)).values():
                    if target.data_path != _value_path(key):
                        target.data_path = _value_path(key)

    def _is_borrowed(self, owner: bpy.types.Object) -> bool:
        """Whether the head points at another head's follower, as it does after being duplicated alone."""
        thing = owner.get(self.pointer)
        return bool(thing and thing.parent and thing.parent != owner and thing.parent.get(self.pointer) == thing)


def reset(thing: bpy.types.Object, faces: np.ndarray) -> None:
    """Replace the object's geometry with these faces. Every vertex is at the origin until `reshape`."""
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
    """Wrap a change to the head, so that `thing` follows it. `follow` is called with the `move` flag of `reshape`.

    An object that lies where FaceFit left it also catches up with what was sculpted on the head. One that the artist
    has moved does not, since they may have moved it there already."""
    if _is_moved(thing, owner):
        follow(False)
    yield
    follow(True)


@contextmanager
def regrowing(
    kind: Follower,
    owner: bpy.types.Object,
    model: MorphableModel,
    is_intact: Callable[[bpy.types.Object], bool],
    regrow: Callable[[bpy.types.Object, MorphableModel, bpy.types.Object, bool], None],
    grown_on: Callable[[np.ndarray], np.ndarray],
) -> Iterator[None]:
    """Wrap a change to the head, for a follower whose vertices are a function `grown_on` of the head's. With FaceFit's
    topology it follows by `regrow`. With an edited one, each vertex moves as the nearest of those would."""
    with kind.editing(owner) as thing:
        if thing is None:
            yield
            return
        record = "" if is_intact(thing) else binding_of(thing, owner)

        def follow(move: bool) -> None:
            if not record:
                return regrow(owner, model, thing, move)
            (points, skin), placed = schema.read_binding(record), head.frame(owner)
            before, after = grown_on(skin), grown_on(head.sculpted(owner, placed))
            moves = (after - before)[binding.nearest_rows(before, points)]
            return reshape(thing, owner, placed, points + moves, {}, move=move)

        with following(thing, owner, follow):
            yield


def is_as_grown(thing: bpy.types.Object, faces: np.ndarray) -> bool:
    """Whether the follower still has these faces, which it was grown with."""
    is_given = thing.type == "MESH" and head.GIVEN in thing.data.attributes and BINDING not in thing.data
    return is_given and objects.has_faces(thing.data, faces, faces.max() + 1)


def binding_of(thing: bpy.types.Object, owner: bpy.types.Object, grown: str = "") -> str:
    """Return the follower's binding record: its own, or else `grown`. If the artist has changed its topology, it is
    rebound in its present position on the head."""
    mesh = thing.data
    if (record := mesh.get(BINDING, grown)) and fits(thing, record):
        return record
    points = _on_head(thing, owner)
    objects.set_attribute(mesh, head.GIVEN, points)
    mesh[BINDING] = record = schema.write_binding(points, head.sculpted(owner), _topology(mesh))
    return record


def fits(thing: bpy.types.Object, record: str) -> bool:
    """Whether the object has the vertices and faces that this binding was made for."""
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
    """Whether the artist has moved the object or its vertices, changed its shape keys, or made anything use it."""
    users = bpy.data.user_map(subset=[thing], value_types={"OBJECT"})[thing]
    dependents = [user for user in users if thing not in user.values()]  # A head only refers to it by a property.
    own_skins = [skin for skin in bones.skins(thing) if skin.object == owner.get(project.RIG)]
    added = thing.constraints or thing.animation_data or len(thing.modifiers) > len(own_skins)
    if dependents or added or len(thing.material_slots) > 1 or thing.parent != owner or _is_moved(thing, owner):
        return True
    return _has_edited_keys(thing)


def key_moves(owner: bpy.types.Object, placed: Matrix, names: Iterable[str], rows: np.ndarray) -> dict[str, np.ndarray]:
    """Return the offsets of the vertices `rows`, in the core's space, for each named shape key that the object has."""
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
    """Give the follower the shape `rest` and the key offsets `by_key`, where None means no movement. `placed` is the
    head's frame. Without `move`, the mesh stays as it is, and counts from now on as an edit of the new shape."""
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
    """Return a digest that changes with the numbering of the vertices, and with the faces between them."""
    faces = objects.quads(mesh)
    digest = records.digest(objects.corners(mesh).tobytes()) if faces is None else _digest_of_quads(faces.tobytes())
    return f"{len(mesh.vertices)} {digest}"


@lru_cache(maxsize=4)  # This is called on every move of a slider.
def _digest_of_quads(faces: bytes) -> str:
    return schema.topology(np.frombuffer(faces, np.int32).reshape(-1, 4))


def _on_head(thing: bpy.types.Object, owner: bpy.types.Object) -> np.ndarray:
    """Return the follower's rest positions relative to the head, in the core's space."""
    into_owner = thing.matrix_parent_inverse @ thing.matrix_basis
    if thing.parent != owner:
        into_owner = owner.matrix_world.inverted() @ thing.matrix_world
    back = np.eye(4) if _rides_on_the_mesh(thing, owner) else np.array(head.frame(owner).inverted() @ into_owner)
    return objects.to_core(head.rest_positions(thing) @ back[:3, :3].T + back[:3, 3]).astype(np.float32)


def _is_moved(thing: bpy.types.Object, owner: bpy.types.Object) -> bool:
    """Whether any of the follower's vertices lies elsewhere on the head than where FaceFit put it."""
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
    """Whether the follower has no transform of its own, applied or not, and so follows the frame of the head's mesh."""
    return thing.parent == owner and thing.matrix_basis.is_identity and head.frame(thing).is_identity


def _add_key(thing: bpy.types.Object, owner: bpy.types.Object, name: str) -> None:
    key, source = thing.shape_key_add(name=name, from_mix=False), key_names.find(owner, [name])[name]
    objects.write(key.points, "co", head.rest_positions(thing))
    key.slider_min, key.slider_max, key.value = *KEY_RANGE, source.value
    driver = key.driver_add("value").driver
    driver.type = "SUM"  # needs no Python, so it also works in a file whose scripts are not trusted
    variable = driver.variables.new()
    variable.name = VARIABLE
    # The driver targets the object, which stays the same when its mesh is replaced by a copy.
    variable.targets[0].id, variable.targets[0].data_path = owner, _value_path(source)


def _value_path(key: bpy.types.ShapeKey) -> str:
    """Return the data path from the head object to this key's value."""
    return f"data.shape_keys.{key.path_from_id('value')}"

"""The head object.

Its mesh records the shape that FaceFit last gave it. A new shape is applied as a delta from that one, to the mesh and
to every shape key, so whatever the artist has sculpted is preserved and nothing else on the object is touched.
"""

from __future__ import annotations

from collections.abc import Mapping

import bpy
import numpy as np
from mathutils import Matrix

from ...core.geometry.mesh import similarity
from ...core.model import rig
from ...core.model.morphable import MorphableModel
from ...core.values.expressions import VISEMES
from .. import objects
from . import bones, key_names, keys, uvs

GIVEN = ".facefit_shape"  # the dot hides it from the attribute list
SCANNED_KEYS = "facefit_scanned_keys"  # marks a mesh with the model's present keys; earlier releases had others
SMILE = ".facefit_smile"  # the person's correction to the smile keys, as FaceFit last gave it


def build(
    name: str, model: MorphableModel, neutral: np.ndarray, smile: np.ndarray | None, collection: bpy.types.Collection
) -> bpy.types.Object:
    mesh = objects.new_mesh(name, model, neutral)
    objects.write(mesh.uv_layers.new(name="UVMap").uv, "vector", model.uvs[model.faces >= 0])
    objects.set_attribute(mesh, GIVEN, neutral)
    _set_smile(mesh, smile)
    mesh[SCANNED_KEYS] = True
    head = objects.new_object(name, mesh, collection)
    uvs.remember(head, model)
    head.shape_key_add(name="Basis")
    for key_name, offsets in zip(model.expression_names, keys.offsets(model, neutral, smile)):
        key = head.shape_key_add(name=key_name, from_mix=False)
        key.value = 0
        objects.write(key.points, "co", objects.to_blender(neutral + offsets))
    for group_name, weights in rig.vertex_groups(model).items():
        bones.set_weights(head.vertex_groups.new(name=group_name), weights)
    return head


def is_intact(head: bpy.types.Object, model: MorphableModel) -> bool:
    """Whether the head still has the model's vertices and faces, so that a new shape can be applied."""
    return head.type == "MESH" and GIVEN in head.data.attributes and objects.has_topology(head.data, model)


def given(head: bpy.types.Object) -> np.ndarray:
    """Return the shape that FaceFit last gave the mesh, in the core's space."""
    return objects.read_vectors(head.data.attributes[GIVEN].data, "vector")


def rest_positions(head: bpy.types.Object) -> np.ndarray:
    """Return the vertices of the basis shape, in object space."""
    if shapes := head.data.shape_keys:
        return objects.read_vectors(shapes.reference_key.points, "co")
    return objects.positions(head.data)


def sculpted(head: bpy.types.Object, placed: Matrix | None = None) -> np.ndarray:
    """Return the neutral shape with the artist's edits, in the core's space. `placed` is its `frame`, if known."""
    inverse = np.array((placed or frame(head)).inverted())
    return objects.to_core(rest_positions(head) @ inverse[:3, :3].T + inverse[:3, 3])


def frame(head: bpy.types.Object) -> Matrix:
    """Estimate the mesh's frame: how Apply Transform or Set Origin has moved the whole mesh inside its object."""
    attribute = head.data.attributes.get(GIVEN)
    if attribute is None or not len(attribute.data):
        return Matrix()
    before, after = objects.to_blender(given(head)).astype(float), rest_positions(head).astype(float)
    moved = np.median(np.linalg.norm(after - before, axis=1))
    if moved < 1e-6:
        return Matrix()
    # A similarity cannot mirror, so a mirrored mesh gets an affine fit, which also absorbs any stretch.
    fit = _affine if np.linalg.det(_affine(before, after, np.ones(len(before)))[0]) < 0 else _similar
    kept = np.ones(len(before))
    for _ in range(4):  # each round keeps the half that fits best, which leaves out what was sculpted
        linear, shift = fit(before, after, kept)
        left = np.linalg.norm(before @ linear.T + shift - after, axis=1)
        kept = (left <= np.median(left)).astype(float)
    return objects.affine(linear, shift) if np.median(left) < moved / 4 else Matrix()


def reshape(head: bpy.types.Object, model: MorphableModel, neutral: np.ndarray, smile: np.ndarray | None) -> None:
    mesh, old, placed = head.data, given(head), frame(head)
    neutral, by_key = neutral.astype(np.float32), {}
    if mesh.shape_keys:
        before, after = keys.offsets(model, old, given_smile(head)), keys.offsets(model, neutral, smile)
        by_key = dict(zip(model.expression_names, map(np.subtract, after, before)))
        for name in key_names.find(head, VISEMES) if model.has_arkit_keys else ():
            by_key[name] = sum((weight * by_key[each] for each, weight in VISEMES[name].items()), 0 * neutral)
    displace(head, placed, neutral - old, by_key)
    objects.set_attribute(mesh, GIVEN, neutral)
    _set_smile(mesh, smile)


def displace(thing: bpy.types.Object, placed: Matrix, change: np.ndarray, by_key: Mapping[str, np.ndarray]) -> None:
    """Move the mesh and all its shape keys by `change`, and the keys named in `by_key` by that much more. The moves are
    in the core's space, and `placed` is the mesh's frame."""
    mesh, by_key = thing.data, {key.name: by_key[name] for name, key in key_names.find(thing, by_key).items()}
    into_mesh = (np.array(placed.to_3x3()) @ objects.AXES).T.astype(np.float32)
    shared = change @ into_mesh
    for key in mesh.shape_keys.key_blocks if mesh.shape_keys else ():
        points = objects.read_vectors(key.points, "co") + shared
        if key.name in by_key:
            for axis, column in zip(points.T, into_mesh.T):  # `@` is slow without BLAS, and most factors are 0.
                for source in np.flatnonzero(column):
                    axis += column[source] * by_key[key.name][:, source]
        objects.write(key.points, "co", points)
    positions = mesh.attributes["position"].data
    objects.write(positions, "vector", objects.read_vectors(positions, "vector") + shared)
    mesh.update()


def set_expression(head: bpy.types.Object, model: MorphableModel, expression: np.ndarray) -> None:
    blocks = key_names.find(head, model.expression_names)
    for key in key_names.find(head, VISEMES).values():
        key.value = 0
    for name, value in zip(model.expression_names, expression.tolist()):
        if key := blocks.get(name):
            key_names.allow(key, value, value)
            key.value = value


def given_smile(head: bpy.types.Object) -> np.ndarray | None:
    """Return the person's own correction that the head's smile keys hold."""
    attribute = head.data.attributes.get(SMILE)
    return objects.read_vectors(attribute.data, "vector") if attribute else None


def _set_smile(mesh: bpy.types.Mesh, smile: np.ndarray | None) -> None:
    if smile is not None:
        objects.set_attribute(mesh, SMILE, smile)
    elif SMILE in mesh.attributes:
        mesh.attributes.remove(mesh.attributes[SMILE])


def _similar(before: np.ndarray, after: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scale, rotation, shift = similarity(before, after, weights)
    return scale * rotation, shift


def _affine(before: np.ndarray, after: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = np.column_stack([before, np.ones(len(before))])
    solution = np.linalg.solve((rows.T * weights) @ rows, (rows.T * weights) @ after)
    return solution[:3].T, solution[3]

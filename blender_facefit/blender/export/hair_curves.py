"""The artist's hair curves as a mesh that an engine can skin. Neither glTF nor FBX has strands.

Each strand becomes a tube of three sides, which shows from all round even where back faces are culled. It takes the
bone weights and the shape keys of the skin at its root.
"""

from __future__ import annotations

from contextlib import ExitStack
from functools import partial
from typing import Any

import bpy
import numpy as np
from bpy.types import Mesh, Object

from .. import objects
from ..character import binding, bones, head, materials
from ..node_trees import add_node, new_geometry_tree

SIDES = 3
ROOT, ROOT_UV = "facefit_root", "surface_uv_coordinate"  # attributes of each strand: ours, and Blender's
STILL_M = 2e-5  # a shape key that moves no root further is left out
# Absorption of red, green and blue by each pigment, from Cycles' Principled Hair BSDF.
EUMELANIN, PHEOMELANIN = np.array([0.506, 0.841, 1.653]), np.array([0.343, 0.733, 1.924])
# Chiang et al. 2016, equation 9, at the default radial roughness of 0.3: absorption = (ln(colour) / 5.89) ** 2.
ABSORPTION_SCALE = 5.89


def surface_of(thing: Object) -> Object | None:
    """The mesh that the object grows from, if it is attached hair curves."""
    return thing.data.surface if thing.type == "CURVES" else None


def as_mesh(thing: Object) -> Mesh:
    """A new mesh of the evaluated strands, as they lie while their surface is at rest."""
    with ExitStack() as undo:
        if surface := surface_of(thing):
            changes = [(surface, "show_only_shape_key", True), (surface, "active_shape_key_index", 0)]
            for holder, name, value in (*changes, *((skin, "show_viewport", False) for skin in bones.skins(surface))):
                undo.callback(setattr, holder, name, getattr(holder, name))
                setattr(holder, name, value)
        carrier = objects.new_object("FaceFit", bpy.data.meshes.new("FaceFit"), bpy.context.scene.collection)
        undo.callback(objects.remove, carrier)
        add_meshing(carrier, undo, source=thing)
        mesh = objects.evaluated_mesh(carrier)
    if not any(mesh.materials):
        mesh.materials.clear()
        for slot in thing.material_slots:
            mesh.materials.append(slot.material)
    uvs = mesh.attributes.get(ROOT_UV)
    if uvs and (uvs.domain, uvs.data_type) == ("POINT", "FLOAT2") and not mesh.uv_layers:
        values = np.empty((len(mesh.vertices), 2), np.float32)
        uvs.data.foreach_get("vector", values.ravel())
        objects.write(mesh.uv_layers.new(name="UVMap").uv, "vector", values[objects.corners(mesh)])
    return mesh


def add_meshing(thing: Object, undo: ExitStack, source: Object | None = None) -> None:
    """Add a last modifier that makes one mesh of the instances, curves and meshes of `source`, or of the object."""
    tree = new_geometry_tree("FaceFit")
    undo.callback(bpy.data.node_groups.remove, tree)
    node = partial(add_node, tree)
    given = node("GeometryNodeObjectInfo", {0: source}) if source else node("NodeGroupInput", {})
    parts = node("GeometryNodeSeparateComponents", {0: node("GeometryNodeRealizeInstances", {0: given["Geometry"]})[0]})
    first = {"Index": node("GeometryNodePointsOfCurve", {})[0], "Value": node("GeometryNodeInputPosition", {})[0]}
    root = node("GeometryNodeFieldAtIndex", first, data_type="FLOAT_VECTOR", domain="POINT")[0]
    stored = {0: parts["Curve"], "Name": ROOT, "Value": root}
    curves = node("GeometryNodeStoreNamedAttribute", stored, data_type="FLOAT_VECTOR", domain="CURVE")[0]
    # A spline's default of 12 segments between points would make a groom too large for any engine.
    curves = node("GeometryNodeSetSplineResolution", {0: curves, "Resolution": 1})[0]
    tubes: dict[int | str, Any] = {0: curves, 1: node("GeometryNodeCurvePrimitiveCircle", {"Resolution": SIDES})[0]}
    if bpy.app.version >= (4, 5):  # earlier releases scale the profile by the radius unasked
        tubes["Scale"] = node("GeometryNodeInputRadius", {})[0]
    joined = node("GeometryNodeJoinGeometry", {0: node("GeometryNodeCurveToMesh", tubes)[0]})[0]
    tree.links.new(parts["Mesh"], joined.node.inputs[0])
    node("NodeGroupOutput", {0: joined})
    thing.modifiers.new("FaceFit", "NODES").node_group = tree


def bind(proxy: Object, thing: Object, surface: Object) -> None:
    """Give the mesh of the hair curves `thing` the weights and the shape keys of the vertex nearest to each root."""
    mesh, rest = proxy.data, head.rest_positions(surface)
    points = objects.positions(mesh)
    roots = objects.read_vectors(mesh.attributes[ROOT].data, "vector") if ROOT in mesh.attributes else points
    roots = np.where(roots.any(1, keepdims=True), roots, points)  # cards that the nodes made have no root
    roots, strands = np.unique(roots, axis=0, return_inverse=True)
    to_surface = np.array(surface.matrix_world.inverted_safe() @ thing.matrix_world)
    nearest = binding.nearest_rows(rest, roots @ to_surface[:3, :3].T + to_surface[:3, 3])
    rows = np.array(nearest, int)[strands.ravel()]

    for group, values in zip(surface.vertex_groups, bones.read_weights(surface)):
        if values[nearest].any():
            bones.set_weights(proxy.vertex_groups.new(name=group.name), values[rows])
    for key in surface.data.shape_keys.key_blocks[1:] if surface.data.shape_keys else ():
        moves = objects.read_vectors(key.points, "co") - objects.read_vectors(key.relative_key.points, "co")
        if not key.mute and np.abs(moves[nearest]).max(initial=0) > STILL_M:
            if not mesh.shape_keys:
                proxy.shape_key_add(name="Basis")
            made = proxy.shape_key_add(name=key.name, from_mix=False)
            made.slider_min, made.slider_max, made.vertex_group = key.slider_min, key.slider_max, key.vertex_group
            objects.write(made.points, "co", points + moves[rows] @ np.linalg.pinv(to_surface[:3, :3]).T)


def replace_hair_shaders(mesh: Mesh, undo: ExitStack) -> None:
    """No exporter reads a hair BSDF, so the strands would be white. Show it a plain material of that colour."""
    for index, material in enumerate(mesh.materials):
        nodes = material.node_tree.nodes if material and material.node_tree else ()
        for node in nodes:
            if node.type in ("BSDF_HAIR_PRINCIPLED", "BSDF_HAIR") and node.outputs[0].is_linked:
                mesh.materials[index] = materials.make_matte(f"{material.name} Colour", _colour_of(node))
                undo.callback(bpy.data.materials.remove, mesh.materials[index])
                break


def _colour_of(node: bpy.types.Node) -> tuple[float, float, float]:
    values = {socket.identifier: socket.default_value for socket in node.inputs}
    match getattr(node, "parametrization", "COLOR"):
        case "MELANIN":
            amount, redness = -np.log(max(1 - values["Melanin"], 1e-4)), values["Melanin Redness"]
            absorption = amount * ((1 - redness) * EUMELANIN + redness * PHEOMELANIN)
            absorption += (np.log(np.maximum(values["Tint"][:3], 1e-4)) / ABSORPTION_SCALE) ** 2
        case "ABSORPTION":
            absorption = np.array(values["Absorption Coefficient"])
        case _:
            return values["Color"][:3]
    return tuple(np.exp(-ABSORPTION_SCALE * np.sqrt(absorption)).tolist())

"""Compares a head's present UVs with the model's UVs, in which its maps are first baked."""

from __future__ import annotations

import bpy
import numpy as np

from ...core.model.morphable import MorphableModel
from ...core.values.delivery import UvLayout
from .. import objects, project
from ..project import records
from . import sharing

MODEL_UVS = ".facefit_uv"  # a corner attribute, which Blender interpolates through cuts and subdivisions like UVs
LAYOUT = "facefit_layout"  # a property of a map that was baked to the artist's UVs: the digest of those UVs
SAME_UV = 1e-5
MOST_OUTSIDE = 0.05  # the share of the triangles that may hang over the edge of the main tile


def remember(thing: bpy.types.Object, model: MorphableModel) -> None:
    """Store the model's UVs on a head that has the model's faces, whichever way they are wound."""
    mesh = thing.data
    if MODEL_UVS not in mesh.attributes:
        faces = objects.quads(mesh)
        assert faces is not None
        order = (faces[:, :, None] == model.faces[:, None]).argmax(-1)
        uvs = np.take_along_axis(model.uvs, order[..., None], 1)[faces >= 0]
        # Blender would list a two-dimensional attribute as a UV map.
        objects.write(
            mesh.attributes.new(MODEL_UVS, "FLOAT_VECTOR", "CORNER").data, "vector", np.pad(uvs, ((0, 0), (0, 1)))
        )


def edited_layout(thing: bpy.types.Object, own_maps: set[bpy.types.Image]) -> UvLayout | None:
    """Return the artist's UV layout, or None if the faces that show `own_maps` still have the model's UVs."""
    with objects.editable(thing):
        mesh = thing.data
        if thing.type != "MESH" or MODEL_UVS not in mesh.attributes or not mesh.uv_layers:
            return None
        nodes = [
            [node for node in sharing.image_nodes(slot.material) if node.image in own_maps] if slot.material else []
            for slot in thing.material_slots
        ]
        source = objects.read_vectors(mesh.attributes[MODEL_UVS].data, "vector")[:, :2]
        target = objects.read_uvs(_layer(mesh, [node for each in nodes for node in each]))
        if np.abs(source - target).max(initial=0) < SAME_UV:
            return None
        corners, slots = np.empty((len(mesh.loop_triangles), 3), np.int32), np.empty(len(mesh.loop_triangles), np.int32)
        mesh.loop_triangles.foreach_get("loops", corners.ravel())
        mesh.loop_triangles.foreach_get("material_index", slots)
    if any(nodes):  # Faces with the artist's own materials are ignored, as their UVs may overlap the rest.
        corners = corners[np.array(list(map(bool, nodes)))[slots.clip(0, len(nodes) - 1)]]
    corners = corners[source[corners].any((1, 2))]  # Faces that were joined on have no UVs in the model.
    if np.abs(source - target)[corners].max(initial=0) < SAME_UV:
        return None
    tiles = np.floor(target[corners].mean(1))
    outside = 1 - np.unique(tiles, axis=0, return_counts=True)[1].max() / len(tiles)
    problem = f"{thing.name}'s UVs lie in several tiles, and FaceFit makes one map: pack them into one tile"
    project.require(problem if outside > MOST_OUTSIDE else "")
    return UvLayout(source[corners], target[corners] - tiles[:, None])


def digest(layout: UvLayout | None) -> str:
    return records.digest(layout.target.tobytes()) if layout else ""


def _layer(mesh: bpy.types.Mesh, image_nodes: list[bpy.types.Node]) -> bpy.types.MeshUVLoopLayer:
    """Return the UV layer that a UV Map node feeds to the image nodes, or else the one that is active for rendering."""
    feeding = [link.from_node for node in image_nodes for link in node.inputs["Vector"].links]
    named = [mesh.uv_layers.get(node.uv_map) for node in feeding if node.type == "UVMAP"]
    return next(filter(None, (*named, *(layer for layer in mesh.uv_layers if layer.active_render))), mesh.uv_layers[0])

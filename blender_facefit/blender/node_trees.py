"""Builds Geometry Nodes trees."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import bpy

SPACING = 220  # from one node to the next in the editor


def new_geometry_tree(name: str) -> bpy.types.NodeTree:
    """Return a tree for a modifier, which takes geometry and gives geometry."""
    tree = bpy.data.node_groups.new(name, "GeometryNodeTree")
    for side in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=side, socket_type="NodeSocketGeometry")
    return tree


def add_node(tree: bpy.types.NodeTree, kind: str, inputs: Mapping[Any, Any], **settings: Any) -> bpy.types.NodeOutputs:
    """Add a node and return its outputs. Each of the `inputs` is a value, or another node's socket to link."""
    made = tree.nodes.new(kind)
    made.location = (SPACING * len(tree.nodes), 0)
    for name, value in settings.items():
        setattr(made, name, value)
    for socket, value in inputs.items():
        if isinstance(value, bpy.types.NodeSocket):
            tree.links.new(value, made.inputs[socket])
        else:
            made.inputs[socket].default_value = value
    return made.outputs

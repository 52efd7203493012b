"""Blender's copies of an object, a collection or a scene share data with the original. FaceFit changes only one of
them, so it first gives that one its own copy of whatever it is about to change."""

from __future__ import annotations

from collections.abc import Callable

import bpy

from .. import objects
from ..project import Person


def own_mesh(person: Person) -> None:
    """Copy the head's mesh if another person shares it. The artist's own linked duplicates are meant to follow it."""
    head = person.head
    if head.data.users > 1:
        heads = (collection.facefit.head for collection in bpy.data.collections)
        if any(other and other != head and other.data == head.data for other in heads):
            with objects.editable(head):
                head.data = head.data.copy()


def swap_images(thing: bpy.types.Object, swap: Callable[[bpy.types.Image], bpy.types.Image | None]) -> None:
    """Replace each image by `swap(image)`, unless that is None, in this object's materials only."""
    users, copies = bpy.data.user_map(), {}

    def serves_others(data: bpy.types.ID) -> bool:
        if isinstance(data, bpy.types.Material | bpy.types.NodeTree):
            return any(serves_others(user) for user in users.get(data, set()) - {data})
        return data not in (thing, thing.data) and not isinstance(data, bpy.types.Screen | bpy.types.WorkSpace)

    def swapped(data: bpy.types.Material | bpy.types.NodeTree) -> bpy.types.ID:
        if data not in copies and not data.library and any(swap(node.image) for node in image_nodes(data)):
            copies[data] = own = data.copy() if serves_others(data) else data
            for node in _nodes(own):
                if node.type == "TEX_IMAGE" and node.image:
                    node.image = swap(node.image) or node.image
                elif node.type == "GROUP" and node.node_tree and (group := swapped(node.node_tree)) != node.node_tree:
                    node.node_tree = group
        return copies.get(data, data)

    for slot in thing.material_slots:
        if slot.material:
            slot.material = swapped(slot.material)


def image_nodes(data: bpy.types.Material | bpy.types.NodeTree) -> list[bpy.types.Node]:
    """Return the Image Texture nodes that have an image, including those inside node groups."""
    groups = [node.node_tree for node in _nodes(data) if node.type == "GROUP" and node.node_tree]
    own = [node for node in _nodes(data) if node.type == "TEX_IMAGE" and node.image]
    return own + [node for group in groups for node in image_nodes(group)]


def images_of(thing: bpy.types.Object) -> set[bpy.types.Image]:
    return {node.image for slot in thing.material_slots if slot.material for node in image_nodes(slot.material)}


def _nodes(data: bpy.types.Material | bpy.types.NodeTree) -> list[bpy.types.Node]:
    tree = data.node_tree if isinstance(data, bpy.types.Material) else data
    return list(tree.nodes) if tree else []

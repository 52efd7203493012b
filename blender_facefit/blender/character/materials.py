"""Principled materials for the skin, the eyes, the inside of the mouth, the lashes and the hair.

Each map is linked straight to its socket, which is the form that all of Blender's exporters understand.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import bpy
import numpy as np

from ...core.model.morphable import MorphableModel, Part

# Red light travels furthest under the skin. The radii are shares of the scale, which is in metres.
SCATTERING = {"Subsurface Radius": (1.0, 0.4, 0.25), "Subsurface Scale": 0.0025}
SURFACES: dict[str, dict[str, Any]] = {
    "Skin": {"IOR": 1.36, "Subsurface Weight": 0.6, **SCATTERING},
    "Eyes": {"IOR": 1.38},
    "Mouth": {"IOR": 1.15},  # Game engines do not shadow its reflections, so they are kept faint.
}
ENAMEL, WET = (0.8, 0.74, 0.62), {"Roughness": 0.3, "IOR": 1.35}
MATTE = {"Roughness": 0.7, "IOR": 1.2}
HAIR = {"Roughness": 0.6, "Specular IOR Level": 0.12}  # its map already has the photos' highlights
SURFACE_OF_PART = {
    Part.SKIN: "Skin",
    Part.SOCKET: "Skin",
    Part.EYE_LEFT: "Eyes",
    Part.EYE_RIGHT: "Eyes",
    Part.TEETH: "Mouth",
    Part.TONGUE: "Mouth",
    Part.MOUTH: "Mouth",
}


def make_materials(name: str, images: Mapping[str, bpy.types.Image]) -> list[bpy.types.Material]:
    """The head's materials, in the order of `material_indices`. They use the colour, normal and roughness maps."""
    return [_material(f"{name} {surface}", images, values) for surface, values in SURFACES.items()]


def material_indices(model: MorphableModel) -> np.ndarray:
    """(F,) the slot of each face."""
    slots = np.array([list(SURFACES).index(SURFACE_OF_PART[part]) for part in Part], np.int32)
    return slots[model.parts[model.faces[:, :3]].max(1)]


def make_matte(name: str, colour: tuple[float, float, float]) -> bpy.types.Material:
    """A two-sided matte material of one linear colour."""
    material, _ = _principled(name, {"Base Color": (*colour, 1), **MATTE})
    material.diffuse_color, material.roughness = (*colour, 1), MATTE["Roughness"]  # for Solid view
    material.specular_intensity = 0  # thin ribbons would glitter in Solid view
    material.use_backface_culling = False
    return material


def make_enamel(name: str, image: bpy.types.Image) -> bpy.types.Material:
    """The material of the modelled teeth and gums, which reads the head's colour map."""
    return _mapped(name, image, WET, ("Base Color",))


def make_hair(name: str, image: bpy.types.Image) -> bpy.types.Material:
    """A two-sided material that takes its colour and its alpha from one map."""
    material = _mapped(name, image, HAIR, ("Base Color", "Alpha"))
    material.roughness, material.specular_intensity = HAIR["Roughness"], HAIR["Specular IOR Level"]  # for Solid view
    material.surface_render_method = "DITHERED"  # EEVEE then needs no sorting of the layers
    material.use_backface_culling = False
    return material


def ior_of(material: bpy.types.Material) -> float | None:
    """The index of refraction of the material's Principled shader, if it has one that is constant."""
    nodes = material.node_tree.nodes if material.node_tree else ()
    sockets = (node.inputs["IOR"] for node in nodes if node.type == "BSDF_PRINCIPLED" and node.outputs[0].is_linked)
    return next((socket.default_value for socket in sockets if not socket.is_linked), None)


def _principled(name: str, values: Mapping[str, Any]) -> tuple[bpy.types.Material, dict[str, bpy.types.NodeSocket]]:
    material = bpy.data.materials.new(name)
    if material.node_tree is None:  # before Blender 5
        material.use_nodes = True
    shader = next(node for node in material.node_tree.nodes if node.type == "BSDF_PRINCIPLED")
    # The head is an open shell with more shells inside it, which a random walk would leak out of.
    shader.subsurface_method = "BURLEY"
    sockets = {socket.identifier: socket for socket in shader.inputs}
    for socket, value in values.items():
        sockets[socket].default_value = value
    return material, sockets


def _mapped(
    name: str, image: bpy.types.Image, values: Mapping[str, Any], targets: tuple[str, ...]
) -> bpy.types.Material:
    """A material whose sockets `targets` take the image's colour and then its alpha."""
    material, sockets = _principled(name, values)
    node = material.node_tree.nodes.new("ShaderNodeTexImage")
    node.name = node.label = "Colour"
    node.image, node.location = image, (-400, 300)
    for output, socket in zip(node.outputs, targets):
        material.node_tree.links.new(output, sockets[socket])
    material.node_tree.nodes.active = node
    return material


def _material(name: str, images: Mapping[str, bpy.types.Image], values: Mapping[str, Any]) -> bpy.types.Material:
    material, sockets = _principled(name, values)
    nodes, links = material.node_tree.nodes, material.node_tree.links
    bumps = nodes.new("ShaderNodeNormalMap")
    bumps.location = (-300, -300)
    links.new(bumps.outputs[0], sockets["Normal"])
    targets = {"colour": sockets["Base Color"], "roughness": sockets["Roughness"], "normal": bumps.inputs[1]}
    for row, (kind, target) in enumerate(targets.items()):
        node = nodes.new("ShaderNodeTexImage")
        node.name = node.label = kind.capitalize()
        node.image, node.location = images[kind], (-620, 300 - 300 * row)
        links.new(node.outputs[0], target)
    nodes.active = nodes["Colour"]  # the one that Solid view shows and Texture Paint paints
    return material

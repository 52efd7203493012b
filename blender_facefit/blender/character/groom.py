"""Hair curves, which lie over the hair's mesh and are ready to comb. Blender's own node groups fill out their guides.

Like the mesh, they are grown again by a new fit only while the artist has not edited them.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import bpy
import numpy as np
from mathutils.bvhtree import BVHTree

from ...core.model.morphable import MorphableModel, Part
from ...core.values.results import Groom
from .. import objects
from ..node_trees import add_node, new_geometry_tree
from ..project import records, schema
from . import binding, edits, followers, head

GROWN = "facefit_groom"  # a property of the curves: the digest of the hair record that they were grown from
SEAL = "facefit_seal"  # another: the digest of their points as FaceFit last left them, while they are unedited
TAKEN_OFF = "facefit_taken_off"  # an object property, set while the head is meant to have no curves
MAP_UV, LOCK, ROOT_UV = "hair_map_uv", "lock_shape", "surface_uv_coordinate"  # attributes; the last is Blender's
STRANDS, SHOWN, RADIUS_M = 28, 0.1, 0.00009  # the strands for each guide, their share in the viewport, and their radius
CLUMP, FRIZZ_M = 0.45, 0.0004
CURL_TURNS = 3  # The Curl group's frequency is in units of this many turns in a metre.
CARRIERS, SOFTNESS_M = 6, 0.004  # the guide points that carry a card's vertex, by inverse squared distance
SHADER = {"Roughness": 0.35, "Radial Roughness": 0.6, "Random Roughness": 0.2}

KIND = followers.Follower("Hair Curves", "facefit_hair_curves", GROWN)


def of(owner: bpy.types.Object) -> bpy.types.Object | None:
    """The curves that the head wears."""
    thing = KIND.of(owner)
    return thing if thing and thing.type == "CURVES" and TAKEN_OFF not in thing else None


def update(owner: bpy.types.Object, model: MorphableModel, grown: str) -> None:
    """Give the head the curves of this hair record. If it has none, any that the head has are only hidden."""
    guides, thing = schema.read_hair(grown)[0].groom if grown else None, KIND.of(owner)
    if guides is None:
        if thing and TAKEN_OFF not in thing:
            thing[TAKEN_OFF] = True
            objects.retire(thing)
        return
    if KIND.pointer not in owner:
        thing = _build(owner)
    elif thing and thing.pop(TAKEN_OFF, False):
        thing.hide_render = owner.hide_render
        objects.unhide(thing)
    digest = records.digest(grown.encode())
    if thing and thing.type == "CURVES" and thing.data.get(GROWN) != digest and not is_edited(thing):
        _grow(thing, owner, model, guides, schema.read_hair(grown)[1])
        thing.data[GROWN] = digest


def dress(owner: bpy.types.Object, image: bpy.types.Image) -> None:
    """Colour the curves from this map of the hair, unless the artist has given them another material or map."""
    if not (thing := of(owner)):
        return
    if not thing.data.materials:
        thing.data.materials.append(_material(thing.name))
    material = thing.data.materials[0]
    node = material.node_tree.nodes.get(GROWN) if material and material.node_tree else None
    if node and (node.image is None or ("facefit_map" in node.image and not edits.is_painted(node.image))):
        node.image = image


@contextmanager
def following(owner: bpy.types.Object) -> Iterator[None]:
    """Wrap a change to the head's rest shape, so that each curve moves with the vertex nearest to its root."""
    if not (thing := KIND.of(owner)) or thing.type != "CURVES":
        yield
        return
    before = head.rest_positions(owner)
    yield
    after, curves = head.rest_positions(owner), thing.data
    if after.shape != before.shape or np.array_equal(after, before) or not len(curves.points):
        return
    untouched, points, offsets = not is_edited(thing), _points(thing), np.empty(len(curves.curve_offset_data), np.int32)
    curves.curve_offset_data.foreach_get("value", offsets)
    to_head = np.array(thing.matrix_parent_inverse @ thing.matrix_basis)
    rows = binding.nearest_rows(before, points[offsets[:-1]] @ to_head[:3, :3].T + to_head[:3, 3])
    moves = (after - before)[rows] @ np.linalg.pinv(to_head[:3, :3]).T
    _place(thing, points + moves.repeat(np.diff(offsets), 0), untouched)


def combing(owner: bpy.types.Object, thing: bpy.types.Object, grown: str, points: np.ndarray) -> np.ndarray:
    """Return how far the artist's combing carries these (N, 3) points of the hair's mesh, in the core's space. Each
    goes with the guide points that were nearest to it."""
    guides = schema.read_hair(grown)[0].groom
    assert guides
    to_core = np.array(head.frame(owner).inverted() @ thing.matrix_parent_inverse @ thing.matrix_basis)
    combed = objects.to_core(_points(thing) @ to_core[:3, :3].T + to_core[:3, 3]).reshape(guides.points.shape)
    moves = combed - guides.points
    moves = (moves - moves[:, :1]).reshape(-1, 3)  # The roots have only followed the skin, as the mesh has.
    tree = binding.point_tree(guides.points.reshape(-1, 3))
    rows, gaps = np.array([[hit[1:] for hit in tree.find_n(point, CARRIERS)] for point in points.tolist()]).T
    pulls = (gaps + SOFTNESS_M) ** -2
    return np.einsum("kn,knc->nc", pulls / pulls.sum(0), moves[rows.astype(int)]).astype(np.float32)


def is_combable(thing: bpy.types.Object, grown: str) -> bool:
    """Whether the curves are still this record's guides, point for point."""
    guides = schema.read_hair(grown)[0].groom if grown else None
    is_own = thing.data.get(GROWN) == records.digest(grown.encode())
    return bool(guides and is_own and len(thing.data.points) == guides.points[..., 0].size)


def _points(thing: bpy.types.Object) -> np.ndarray:
    return objects.read_vectors(thing.data.position_data, "vector")


def is_edited(thing: bpy.types.Object) -> bool:
    """Whether the curves have other points or attributes than FaceFit gave them."""
    return GROWN in thing.data and thing.data.get(SEAL) != _digest(thing)


def _digest(thing: bpy.types.Object) -> str:
    names = sorted(each.name for each in thing.data.attributes if not each.name.startswith("."))
    return records.digest(_points(thing).tobytes() + " ".join(names).encode())


def _place(thing: bpy.types.Object, points: np.ndarray, seal: bool) -> None:
    objects.write(thing.data.position_data, "vector", points)
    thing.data.update_tag()
    if seal:
        thing.data[SEAL] = _digest(thing)


def _build(owner: bpy.types.Object) -> bpy.types.Object:
    name = f"{owner.name} {KIND.title}"
    owner[KIND.pointer] = thing = objects.new_object(name, bpy.data.hair_curves.new(name), owner.users_collection[0])
    thing.parent, thing.hide_render, owner.add_rest_position_attribute = owner, owner.hide_render, True
    thing.data.surface, thing.data.surface_uv_map = owner, next(iter(owner.data.uv_layers.keys()), "")
    thing.modifiers.new("Strands", "NODES").node_group = _node_tree(name)
    return thing


def _grow(
    thing: bpy.types.Object, owner: bpy.types.Object, model: MorphableModel, guides: Groom, scalp: np.ndarray
) -> None:
    """Replace the curves with these guides, which were grown on a head with the vertices `scalp`."""
    curves, (count, points, _) = thing.data, guides.points.shape
    skin = np.flatnonzero((model.parts[model.triangles] == Part.SKIN).all(1))
    tree = BVHTree.FromPolygons(scalp.tolist(), model.triangles[skin].tolist(), all_triangles=True)
    # Each root is bound to the middle of its nearest triangle, since a UV on an edge can be ambiguous.
    under = skin[[tree.find_nearest(root)[2] for root in guides.points[:, 0].tolist()]]
    sculpted = head.sculpted(owner)
    moves = (
        (sculpted - scalp)[model.triangles[under]].mean(1) if sculpted.shape == scalp.shape else np.zeros((count, 3))
    )
    if len(curves.curves):
        curves.remove_curves()
    curves.add_curves([points] * count)
    for name, kind, domain, values in (
        (ROOT_UV, "FLOAT2", "CURVE", model.triangle_uvs[under].mean(1)),
        (MAP_UV, "FLOAT2", "POINT", guides.uvs),
        (LOCK, "FLOAT_VECTOR", "CURVE", guides.locks),
    ):
        attribute = curves.attributes.get(name) or curves.attributes.new(name, kind, domain)
        objects.write(attribute.data, "vector", values)
    placed = np.array(head.frame(owner))
    _place(thing, objects.to_blender(guides.points + moves[:, None]) @ placed[:3, :3].T + placed[:3, 3], True)


def _node_tree(name: str) -> bpy.types.NodeTree:
    """Return a tree that duplicates, clumps, curls and frizzes the guides, and deforms them with the skin."""
    titles = [f"{verb} Hair Curves" for verb in ("Duplicate", "Clump", "Curl", "Frizz")] + ["Set Hair Curve Profile"]
    library = next(Path(bpy.utils.system_resource("DATAFILES")).glob("assets/*/procedural_hair_node_assets.blend"))
    with bpy.data.libraries.load(str(library)) as (_, wanted):
        wanted.node_groups = [title for title in titles if title not in bpy.data.node_groups]
    tree = new_geometry_tree(name)
    node = partial(add_node, tree)
    duplicate, clump, curl, frizz, profile = (
        partial(node, "GeometryNodeGroup", node_tree=bpy.data.node_groups[title]) for title in titles
    )
    shape = node("GeometryNodeInputNamedAttribute", {"Name": LOCK}, data_type="FLOAT_VECTOR")[0]
    spread, radius, pitch = node("ShaderNodeSeparateXYZ", {0: shape})
    frequency = node("ShaderNodeMath", {0: 1 / CURL_TURNS, 1: pitch}, operation="DIVIDE")[0]
    curves = node("NodeGroupInput", {})[0]
    curves = duplicate(
        {0: curves, "Amount": STRANDS, "Viewport Amount": SHOWN, "Radius": spread, "Tip Roundness": 0.6}
    )[0]
    curves = clump({0: curves, "Factor": CLUMP})[0]
    curves = curl({0: curves, "Radius": radius, "Frequency": frequency, "Subdivision": 1})[0]
    curves = frizz({0: curves, "Distance": FRIZZ_M})[0]
    curves = profile({0: curves, "Radius": RADIUS_M})[0]
    node("NodeGroupOutput", {0: node("GeometryNodeDeformCurvesOnSurface", {0: curves})[0]})
    return tree


def _material(name: str) -> bpy.types.Material:
    material = bpy.data.materials.new(name)
    if material.node_tree is None:  # before Blender 5
        material.use_nodes = True
    nodes, links = material.node_tree.nodes, material.node_tree.links
    nodes.remove(next(node for node in nodes if node.type == "BSDF_PRINCIPLED"))
    (output,) = nodes
    place, colour, shader = map(
        nodes.new, ("ShaderNodeAttribute", "ShaderNodeTexImage", "ShaderNodeBsdfHairPrincipled")
    )
    place.attribute_name, colour.name, shader.parametrization = MAP_UV, GROWN, "COLOR"
    place.location, colour.location, shader.location = (-600, 300), (-380, 300), (0, 300)
    for socket, value in SHADER.items():
        shader.inputs[socket].default_value = value
    links.new(place.outputs["Vector"], colour.inputs[0])
    links.new(colour.outputs[0], shader.inputs["Color"])
    links.new(shader.outputs[0], output.inputs[0])
    return material

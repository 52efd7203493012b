"""A printable bust: the head, its hair and a pair of shoulders as one watertight solid, in millimetres.

Blender's voxel remesher unites closed surfaces. The hair is open sheets with an alpha map, so it is first made solid:
its opaque parts are sampled, and each sample is joined to the nearest skin by a row of spheres.
"""

from __future__ import annotations

from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import bmesh
import bpy
import numpy as np
from mathutils.bvhtree import BVHTree

from ...core.body import figure, template
from ...core.export import solid
from ...core.geometry.mesh import unit
from .. import objects, project
from ..character import body, hair, head, sharing
from ..node_trees import new_geometry_tree
from ..project import Person, stored

Surface = tuple[np.ndarray, np.ndarray]  # (V, 3) vertices in the core's space, and (F, 3) or (F, 4) faces

VOXEL_M = 0.0012
HAIR_SPACING_M, HAIR_RADIUS_M, HAIR_VOXEL_M = 0.003, 0.0045, 0.002
HAIR_SMOOTHING = 24  # iterations, which even out the spheres
OPAQUE = 0.5
BASE_M = 0.012  # This much of the underside is pressed flat, since its edge is rounded.


def write(person: Person, path: Path) -> None:
    project.require("" if bpy.app.build_options.openvdb else "this Blender was built without OpenVDB")
    owner, model = person.head, stored.model(person)
    with objects.editable(owner), ExitStack() as undo:
        project.require("" if head.is_intact(owner, model) else f"{owner.name} has another topology")
        shoulders = template.load("bust")
        chest = figure.dressed(shoulders, model, head.sculpted(owner), body.sliders(person)).vertices
        face = solid.with_carved_irises(model, _shaped(owner, owner))
        parts = [_closed((face, model.triangles), 0, undo), _closed((chest, shoulders.faces), 2, undo)]
        if (locks := hair.of(owner)) and locks.type == "MESH":
            with objects.editable(locks):
                parts += _solid_hair(locks, owner, parts[0], undo)
        vertices, faces = solid.joined(parts)
        base = chest[:, 1].min() + BASE_M
        vertices[:, 1] = np.maximum(vertices[:, 1], base)
        whole = _temporary((vertices, faces), undo)
        whole.modifiers.new("Remesh", "REMESH").voxel_size = VOXEL_M
        vertices, triangles = solid.largest_part(*_evaluated(whole))
    vertices[vertices[:, 1] < base + VOXEL_M / 20, 1] = base  # The remesher leaves it flat only to within rounding.
    path.write_bytes(solid.stl_bytes(objects.to_blender(vertices), triangles, person.print_height_mm))


def _shaped(thing: bpy.types.Object, owner: bpy.types.Object) -> np.ndarray:
    """Return the vertices with the shape keys' present values and no modifiers, in the core's space."""
    points, keys = head.rest_positions(thing), thing.data.shape_keys
    bpy.context.view_layer.update()
    for key in keys.key_blocks[1:] if keys else ():
        if key.value and not key.mute:
            shape, basis = (objects.read_vectors(each.points, "co") for each in (key, key.relative_key))
            points += key.value * (shape - basis)
    matrix = np.array((owner.matrix_world @ head.frame(owner)).inverted() @ thing.matrix_world)
    return objects.to_core(points @ matrix[:3, :3].T + matrix[:3, 3])


def _temporary(surface: Surface, undo: ExitStack) -> bpy.types.Object:
    mesh = bpy.data.meshes.new("FaceFit")
    mesh.from_pydata(objects.to_blender(surface[0]).tolist(), [], surface[1].tolist())
    thing = objects.new_object("FaceFit", mesh, bpy.context.scene.collection)
    undo.callback(objects.remove, thing)
    return thing


def _triangles(mesh: bpy.types.Mesh, field: str = "vertices") -> np.ndarray:
    triangles = np.empty((len(mesh.loop_triangles), 3), np.int32)
    mesh.loop_triangles.foreach_get(field, triangles.ravel())
    return triangles


def _evaluated(thing: bpy.types.Object) -> Surface:
    mesh = thing.evaluated_get(bpy.context.evaluated_depsgraph_get()).data
    return objects.to_core(objects.positions(mesh)), _triangles(mesh)


def _closed(surface: Surface, subdivisions: int, undo: ExitStack) -> Surface:
    """Fill the holes, such as the collar's and the backs of the eyeballs, through which the remesher would leak."""
    thing, work = _temporary(surface, undo), bmesh.new()
    undo.callback(work.free)
    work.from_mesh(thing.data)
    bmesh.ops.holes_fill(work, edges=work.edges[:])
    work.to_mesh(thing.data)
    thing.modifiers.new("Subdivision", "SUBSURF").levels = subdivisions  # A print shows facets that shading hides.
    return _evaluated(thing)


def _solid_hair(locks: bpy.types.Object, owner: bpy.types.Object, skin: Surface, undo: ExitStack) -> list[Surface]:
    mesh = locks.data
    uvs = objects.read_uvs(mesh.uv_layers[0]) if mesh.uv_layers else np.zeros((len(mesh.loops), 2))
    corners = np.c_[_shaped(locks, owner)[objects.corners(mesh)], uvs][_triangles(mesh, "loops")]
    samples = solid.scattered(corners, HAIR_SPACING_M / 2)
    if image := next((each for each in sharing.images_of(locks) if each.depth in (32, 128)), None):
        pixels = np.empty((*image.size[:][::-1], 4), np.float32)
        image.pixels.foreach_get(pixels.ravel())
        columns, rows = (samples[:, 3:] % 1 * image.size).astype(int).clip(0, np.array(image.size) - 1).T
        samples = samples[pixels[rows, columns, 3] > OPAQUE]
    if not len(samples):
        return []
    tips = solid.thinned(samples[:, :3], HAIR_SPACING_M)
    tree = BVHTree.FromPolygons(skin[0].tolist(), skin[1].tolist(), all_triangles=True)
    roots, normals = np.array([tree.find_nearest(tip)[:2] for tip in tips.tolist()]).transpose(1, 0, 2)
    # Each row of spheres starts one radius in, so that the solid is no larger than the hair.
    starts = tips - (HAIR_RADIUS_M - VOXEL_M) * unit(tips - roots + 1e-3 * normals)
    centres = solid.thinned(solid.along(starts, roots - HAIR_RADIUS_M * normals, HAIR_SPACING_M), HAIR_SPACING_M)
    cloud = _temporary((centres, np.zeros((0, 3), int)), undo)
    cloud.modifiers.new("Spheres", "NODES").node_group = _sphere_union(undo)
    cloud.modifiers.new("Smooth", "SMOOTH").iterations = HAIR_SMOOTHING
    return [_evaluated(cloud)]


def _sphere_union(undo: ExitStack) -> bpy.types.NodeTree:
    """Return Geometry Nodes that give the surface of the union of a sphere at each vertex."""
    tree = new_geometry_tree("FaceFit")
    undo.callback(bpy.data.node_groups.remove, tree)
    kinds = ("NodeGroupInput", "GeometryNodePointsToVolume", "GeometryNodeVolumeToMesh", "NodeGroupOutput")
    nodes = [tree.nodes.new(kind) for kind in kinds]
    for source, target in pairwise(nodes):
        tree.links.new(source.outputs[0], target.inputs[0])
    spheres = {socket.identifier: socket for socket in nodes[1].inputs}
    if bpy.app.version < (5, 0):
        nodes[1].resolution_mode = "VOXEL_SIZE"
    else:
        spheres["Resolution Mode"].default_value = "Size"
    spheres["Voxel Size"].default_value, spheres["Radius"].default_value = HAIR_VOXEL_M, HAIR_RADIUS_M
    return tree

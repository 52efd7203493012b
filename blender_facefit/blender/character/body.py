"""The clothed body, which is a follower of the head like the hair.

The bust and the full body are two objects. The one that is not in use is only hidden, so that the artist's work on it
is still there when it comes back.
"""

from __future__ import annotations

from dataclasses import fields

import bpy
import numpy as np
from mathutils import Color, Vector

from ...core.body import figure, template
from ...core.body.template import BodyTemplate, Surface
from ...core.model.morphable import MorphableModel
from ...core.values.errors import FaceFitError
from ...core.values.figure import Colour, Figure
from .. import objects, project
from ..project import Person, stored
from . import armature, body_rig, bones, followers, head, materials

TAKEN_OFF = "facefit_taken_off"  # an object property, set while the person has another kind of body or none
SURFACE, TINT = "facefit_surface", "facefit_tint"  # a material's properties: its Surface, and the colour last given
SHOE_COLOUR, SKIN_COLOUR = (0.02, 0.017, 0.015), (0.45, 0.3, 0.23)
TRIM_SHADE = 0.8  # Ribbing is darker than the plain knit of the same yarn.
FINISHES = {Surface.SHOES: (0.45, 1.45), Surface.HANDS: (0.55, 1.36)}  # roughness and IOR
CLOTH = (0.9, 1.2)
SHARP_RAD = 1.1
SKIN_SAMPLE_SIDE = 256

KINDS = {
    "bust": followers.Follower("Bust", "facefit_bust", "facefit_bust"),
    "full": followers.Follower("Body", "facefit_body", "facefit_body"),
}


def of(owner: bpy.types.Object) -> bpy.types.Object | None:
    """The bust or the body that the head is on."""
    return next((thing for kind in KINDS.values() if (thing := kind.of(owner)) and TAKEN_OFF not in thing), None)


def require_possible(person: Person) -> None:
    """Raise FaceFitError unless this person's head can be given a body."""
    project.require(project.why_no_body(person))
    owner = person.head
    project.require("" if armature.can_pose(owner) else f"{owner.name} has no FaceFit rig for a body to join")
    with objects.editable(owner):
        is_intact = head.is_intact(owner, stored.model(person))
    project.require("" if is_intact else f"{owner.name} has another topology, so no body can be fitted to it")
    if armature.is_on_a_body(owner) and not body_rig.is_humanoid(armature.rig_of(owner)):
        project.require(f"{owner.name} is attached to a body of yours already")


def choose(person: Person, kind: str, guess: Figure | None = None) -> None:
    """Give the person this kind of body."""
    if kind in KINDS:
        require_possible(person)
        if not KINDS[kind].of(person.head):  # One that was deleted is made again.
            person.head.pop(KINDS[kind].pointer, None)
    if guess:
        fill_in(person, guess)
    person.body = kind
    _fit(person)
    if thing := of(person.head):
        paint(person, thing)


def fill_in(person: Person, guess: Figure) -> None:
    """Give the sliders that nobody has set their guessed values."""
    for field in fields(guess):
        if not person.figure.is_property_set(field.name):
            setattr(person.figure, field.name, getattr(guess, field.name))


def follow(person: Person) -> None:
    """Fit the body to the head and the sliders as they are now. If that cannot be done, the panel says why."""
    try:
        _fit(person)
    except FaceFitError as error:
        project.tell(person, str(error))


def _fit(person: Person) -> None:
    owner = person.head
    if not project.present(owner) or owner.library or not (person.body in KINDS or of(owner) or any(person.lift)):
        return
    armature.own(owner)
    switched = _take_off_others(person)
    if not (rig := armature.rig_of(owner)):
        return
    if person.body not in KINDS or project.why_no_body(person):
        if not body_rig.remove(owner, rig):
            project.tell(person, f"You have built on the body's bones, so they stay in {rig.name}")
        _stand(person, Vector())
        return
    model, kind, shapes = stored.model(person), KINDS[person.body], template.load(person.body)
    with objects.editable(owner):
        if not head.is_intact(owner, model):
            project.require(f"{owner.name} has another topology, so the body cannot be fitted to it")
        placed = head.frame(owner)
        fitted = figure.dressed(shapes, model, head.sculpted(owner, placed), sliders(person))
        body_rig.place(owner, rig, fitted, new_pose=switched)
        _stand(person, placed.to_3x3() @ Vector(objects.to_blender(fitted.ground) * (person.body == "full")))
        if is_new := kind.pointer not in owner:
            _build(person, kind, shapes, model, rig)
        kind.own(owner)
        with kind.editing(owner) as thing:
            if thing and head.GIVEN in thing.data.attributes and _has_topology(thing, shapes):
                followers.reshape(thing, owner, placed, fitted.vertices, {}, move=True)
            elif thing:
                project.tell(person, f"You changed the topology of {thing.name}, so it keeps its shape")
            if thing and is_new:
                thing.data.set_sharp_from_angle(angle=SHARP_RAD)
                paint(person, thing)


def sliders(person: Person) -> Figure:
    return Figure(**{field.name: getattr(person.figure, field.name) for field in fields(Figure)})


def paint(person: Person, thing: bpy.types.Object) -> None:
    """Give the clothes the sliders' colours, and the hands that of the neck. A colour that the artist changed in the
    material stays until its slider is moved."""
    top, skin = np.array(person.figure.top_colour), _neck_colour(person)
    colours = {Surface.TOP: top, Surface.TRIM: TRIM_SHADE * top, Surface.TROUSERS: person.figure.trousers_colour}
    for material in (slot.material for slot in thing.material_slots if slot.material and SURFACE in slot.material):
        if material[SURFACE] in colours:
            _tint(material, tuple(map(float, colours[material[SURFACE]])), even_if_edited=True)
        elif material[SURFACE] == Surface.HANDS and skin:
            _tint(material, skin, even_if_edited=False)


def _take_off_others(person: Person) -> bool:
    """Show only the kind of body that the person has. Return whether that hid another."""
    hid = False
    for name, kind in KINDS.items():
        thing, is_worn = kind.of(person.head), name == person.body
        if thing and not is_worn and TAKEN_OFF not in thing:
            thing[TAKEN_OFF] = hid = True
            objects.retire(thing)
        elif thing and is_worn and thing.pop(TAKEN_OFF, False):
            thing.hide_render = person.head.hide_render
            objects.unhide(thing)
    return hid


def _has_topology(thing: bpy.types.Object, shapes: BodyTemplate) -> bool:
    return objects.has_faces(thing.data, shapes.faces, shapes.shapes.shape[1])


def _stand(person: Person, ground: Vector) -> None:
    """Raise the head, with its photos, so that this point of its object space is where its origin was at first."""
    shift = person.head.matrix_basis.to_3x3() @ (Vector(person.lift) - ground)
    for thing in (person.head, *(person.gallery.objects if person.gallery else ())):
        if thing == person.head or not thing.parent:
            thing.location += shift
    person.origin, person.lift = Vector(person.origin) + shift, ground


def _build(
    person: Person, kind: followers.Follower, shapes: BodyTemplate, model: MorphableModel, rig: bpy.types.Object
) -> None:
    thing = kind.build(person.head, person.figure.top_colour[:])
    mesh, (surfaces, slots) = thing.data, np.unique(shapes.surfaces, return_inverse=True)
    objects.fill_mesh(mesh, shapes.faces, shapes.shapes[0])
    objects.set_attribute(mesh, head.GIVEN, shapes.shapes[0])
    mesh[kind.mark] = mesh[armature.BOUND] = True
    objects.write(mesh.uv_layers.new(name="UVMap").uv, "vector", shapes.uvs)
    for surface in map(Surface, surfaces):
        colour = SKIN_COLOUR if surface == Surface.HANDS else SHOE_COLOUR
        material = materials.make_matte(f"{person.id_data.name} {surface.name.title()}", colour)
        inputs = _shader(material).inputs
        inputs["Roughness"].default_value, inputs["IOR"].default_value = FINISHES.get(surface, CLOTH)
        material[SURFACE], material[TINT] = int(surface), colour
        mesh.materials.append(material)
    objects.write(mesh.polygons, "material_index", slots)
    for name, weights in figure.skin_weights(shapes, model).items():
        bones.set_weights(thing.vertex_groups.new(name=name), weights)
    thing.modifiers.new("Rig", "ARMATURE").object = rig


def _shader(material: bpy.types.Material) -> bpy.types.Node:
    return next((node for node in material.node_tree.nodes if node.type == "BSDF_PRINCIPLED"), None)


def _tint(material: bpy.types.Material, colour: tuple[float, ...], *, even_if_edited: bool) -> None:
    if not (shader := _shader(material)) or np.allclose(colour, material[TINT], atol=1e-5):
        return
    socket = shader.inputs["Base Color"]
    if even_if_edited or np.allclose(socket.default_value[:3], material[TINT], atol=1e-5):
        socket.default_value = material.diffuse_color = (*colour, 1)
        material[TINT] = colour


def _neck_colour(person: Person) -> Colour | None:
    """Return the median colour of the neck's texture, in linear RGB."""
    mesh, model = person.head.data, stored.model(person)
    if not (person.colour and mesh.uv_layers and person.head.mode == "OBJECT" and head.is_intact(person.head, model)):
        return None
    small = person.colour.copy()
    try:
        if not small.size[0]:
            return None
        small.scale(SKIN_SAMPLE_SIDE, SKIN_SAMPLE_SIDE)
        pixels = np.empty((SKIN_SAMPLE_SIDE, SKIN_SAMPLE_SIDE, 4), np.float32)
        small.pixels.foreach_get(pixels.ravel())
    finally:
        bpy.data.images.remove(small)
    on_neck = model.regions["neck"][objects.corners(mesh)] > 0.9
    columns, rows = (objects.read_uvs(mesh.uv_layers[0])[on_neck] * SKIN_SAMPLE_SIDE).astype(int).T % SKIN_SAMPLE_SIDE
    return Color(np.median(pixels[rows, columns, :3], 0)).from_srgb_to_scene_linear()[:]

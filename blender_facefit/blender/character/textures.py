"""The texture maps as packed images. One that the artist has painted, or saved to a file, is never replaced."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import bpy

from ...core.model.morphable import MorphableModel
from ...core.values.delivery import UvLayout
from .. import objects, project
from ..project import Person, stored
from . import body, edits, hair, materials, sharing, teeth, uvs

MAPS = ("colour", "normal", "roughness")
PROPERTIES = {**{kind: kind for kind in MAPS}, "hair": "hair_map"}  # the person's property for each kind of map
KIND = "facefit_map"  # an image's property: which kind of map it is


def new_map(name: str, kind: str, png: bytes) -> bpy.types.Image:
    image = objects.packed_image(name, png, ".png", is_data=kind not in ("colour", "hair"))
    image[KIND] = kind
    edits.seal_image(image)
    return image


def edited_layout(person: Person) -> UvLayout | None:
    """Return the UV layout that the head's next maps must be baked to, or None if it has the model's UVs."""
    if not project.present(person.head):
        return None
    return uvs.edited_layout(person.head, {image for image in sharing.images_of(person.head) if KIND in image})


def update(person: Person, maps: Mapping[str, bytes]) -> Iterator[None]:
    layout = uvs.digest(edited_layout(person)) if maps else ""
    for kind, png in maps.items():
        image = new_map(f"{person.id_data.name} {kind}", kind, png)
        if layout and kind in MAPS:
            image[uvs.LAYOUT] = layout
        _replace(person, kind, image)
        yield
    if maps and person.head:
        dress(person, stored.model(person))
        dress_teeth(person, stored.model(person))
        if thing := _wearer(person, "hair"):
            hair.dress(thing, person.hair_map)
        if thing := body.of(person.head):
            body.paint(person, thing)
        new = {getattr(person, PROPERTIES[kind]): _wearer(person, kind) for kind in maps}
        if unused := [image.name for image, thing in new.items() if thing and image not in sharing.images_of(thing)]:
            project.tell(person, f"Your own textures and materials are kept. The new maps: {', '.join(unused)}")
    elif person.head and (thing := hair.of(person.head)) and person.colour and not thing.material_slots:
        project.tell(person, "The hair is new, and has no colour until you click Texture")


def _wearer(person: Person, kind: str) -> bpy.types.Object | None:
    """Return the object that takes this kind of map. Edited hair from an earlier fit keeps its own map's alpha."""
    if not person.head or kind != "hair":
        return person.head
    thing = hair.KIND.of(person.head)
    return thing if thing and hair.is_grown_from(thing, person.hair_shape) else None


def _replace(person: Person, kind: str, new: bpy.types.Image) -> None:
    """Replace the map on this head only, so that a copy of the head keeps the maps that it has."""
    if person.head:
        sharing.own_mesh(person)
        hair.KIND.own(person.head)
        teeth.KIND.own(person.head)
    thing = _wearer(person, kind)
    known = {getattr(person, PROPERTIES[kind]), *(sharing.images_of(thing) if thing else ())}
    earlier = {image for image in known if image and image.get(KIND) == kind and not edits.is_painted(image)}
    setattr(person, PROPERTIES[kind], new)
    for wearer in filter(None, (thing, person.head and teeth.of(person.head))):
        sharing.swap_images(wearer, lambda image: new if image in earlier else None)
    for old, users in bpy.data.user_map(subset=earlier).items():
        if not old.use_fake_user and all(isinstance(user, bpy.types.Screen) for user in users):
            name = old.name
            old.user_remap(new)  # An Image Editor may be showing the old image.
            bpy.data.images.remove(old)
            new.name = name


def dress(person: Person, model: MorphableModel) -> None:
    """Give the head materials, if it has none and there are maps for them."""
    mesh, images = person.head.data, {kind: getattr(person, kind) for kind in MAPS}
    if mesh.materials or not all(images.values()):
        return
    if person.colour.get(uvs.LAYOUT, "") != uvs.digest(edited_layout(person)):
        project.tell(person, f"The maps are for other UVs, so {person.head.name} has no colour until you click Texture")
        return
    with objects.editable(person.head):
        for material in materials.make_materials(person.id_data.name, images):
            mesh.materials.append(material)
        if objects.has_topology(mesh, model):
            objects.write(mesh.polygons, "material_index", materials.material_indices(model))


def dress_teeth(person: Person, model: MorphableModel) -> None:
    """Give the teeth the colour map, if it was baked to the UVs that the head has."""
    if person.colour and teeth.of(person.head):
        layout = edited_layout(person)
        if person.colour.get(uvs.LAYOUT, "") == uvs.digest(layout):
            teeth.dress(person.head, model, person.colour, layout)


def release(person: Person) -> None:
    """Clear the person's references to the maps, which stay on the head that uses them."""
    for name in PROPERTIES.values():
        setattr(person, name, None)

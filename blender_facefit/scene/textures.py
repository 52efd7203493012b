"""The head's texture maps as packed images. One that the artist has painted, or saved to a file, is never replaced."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import bpy

from ..core.model.morphable import MorphableModel
from . import materials, objects, project, records, stored
from .project import Person

MAPS = ("colour", "normal", "roughness")


def update(person: Person, maps: Mapping[str, bytes]) -> Iterator[None]:
    for kind, png in maps.items():
        old = getattr(person, kind)
        new = objects.packed_image(f"{person.id_data.name} {kind}", png, ".png")
        new["facefit_digest"] = records.digest(png)
        if kind != "colour":
            new.colorspace_settings.name = "Non-Color"
        if old and _is_untouched(old):
            name = old.name
            old.user_remap(new)
            bpy.data.images.remove(old)
            new.name = name
        setattr(person, kind, new)
        yield
    if maps and person.head:
        dress(person, stored.model(person))
        if unused := [image.name for kind in maps if (image := getattr(person, kind)).users == 1]:
            project.tell(person, f"Your own textures and materials are kept. The new maps: {', '.join(unused)}")


def dress(person: Person, model: MorphableModel) -> None:
    """Give the head materials, if it has none and there are maps for them."""
    mesh, images = person.head.data, {kind: getattr(person, kind) for kind in MAPS}
    if mesh.materials or not all(images.values()):
        return
    with objects.editable(person.head):
        for material in materials.make_materials(person.id_data.name, images):
            mesh.materials.append(material)
        if objects.has_topology(mesh, model):
            objects.write(mesh.polygons, "material_index", materials.material_indices(model))


def release(person: Person) -> None:
    """Leave the maps to the head that has them."""
    for kind in MAPS:
        setattr(person, kind, None)


def _is_untouched(image: bpy.types.Image) -> bool:
    packed = image.packed_file
    return bool(packed) and not image.is_dirty and records.digest(packed.data) == image.get("facefit_digest")

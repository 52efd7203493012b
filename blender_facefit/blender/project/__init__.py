"""The people in a scene, and what state their projects are in. The panel asks on every redraw, so no numpy here."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path

import bpy

from ...core.values.errors import FaceFitError
from .properties import FORMAT_VERSION, SEGMENT_NAMES
from .properties import FaceFitPerson as Person
from .properties import FaceFitPhoto as Entry

PERSON_SPACING_M = 1.4
RIG = "facefit_rig"  # a head's property; it outlives a deleted rig, so that no new rig is made
GAZE = "facefit_gaze"  # a head's property that holds the target of its eyes


def people(scene: bpy.types.Scene) -> list[Person]:
    return [collection.facefit for collection in scene.collection.children_recursive if collection.facefit.version]


def active_person(scene: bpy.types.Scene) -> Person | None:
    everyone = people(scene)
    return next((p for p in everyone if p.id_data == scene.facefit_person), everyone[0] if everyone else None)


def person_with(head: bpy.types.Object) -> Person | None:
    if not hasattr(bpy.types.Collection, "facefit"):  # the add-on is not enabled
        return None
    return next((person for person in people(bpy.context.scene) if person.head == head), None)


def active_photo(person: Person | None) -> Entry | None:
    return person.photos[person.active] if person and 0 <= person.active < len(person.photos) else None


def add_person(scene: bpy.types.Scene, name: str = "Person") -> Person:
    left = min((person.origin[0] - PERSON_SPACING_M for person in people(scene)), default=0)
    collection = bpy.data.collections.new(name)
    scene.collection.children.link(collection)
    scene.facefit_person = collection
    person = collection.facefit
    person.version, person.origin = FORMAT_VERSION, (left, 0, 0)
    for segment in SEGMENT_NAMES:
        person.segments.add().name = segment
    return person


def sliders(person: Person) -> dict[str, bpy.types.PropertyGroup]:
    """Return the groups that have a strength and a lock, by name, in the core's order."""
    return {**dict(person.segments.items()), "Ears": person.ears, "Skull": person.skull, "Neck": person.neck}


def owner(entry: Entry) -> Person:
    return entry.id_data.facefit


def row_of(entry: Entry) -> int:
    return list(owner(entry).photos).index(entry)


def gallery(person: Person) -> bpy.types.Collection:
    """Return the collection of photo planes, fits and cameras, creating it if needed. It is left out of renders."""
    if not person.gallery:
        person.gallery = bpy.data.collections.new(f"{person.id_data.name} Photos")
        person.gallery.hide_render = True
    if person.gallery not in person.id_data.children_recursive:
        person.id_data.children.link(person.gallery)
    return person.gallery


def present(thing: bpy.types.Object | None) -> bool:
    """Whether the object is in a collection. A deleted one stays in the file while the project points at it."""
    return thing is not None and bool(thing.users_collection)


def absolute(path: str, holder: bpy.types.ID | None = None) -> Path:
    return Path(os.path.abspath(bpy.path.abspath(path, library=holder.library if holder else None)))


def photo_path(entry: Entry) -> Path:
    """Return the photo's last known path, or else its path relative to the .blend, if the two were moved together."""
    path = absolute(entry.path)
    return absolute(entry.beside) if entry.beside and not path.exists() and absolute(entry.beside).exists() else path


def remember_paths(blend: str) -> None:
    """Update the stored photo and model paths just before the file is saved as `blend`."""
    for person in (collection.facefit for collection in bpy.data.collections):
        if not person.version or why_closed(person):
            continue
        if bpy.data.filepath and person.fitted_model.startswith("//"):
            if chosen_model(person) == fitted_model(person):
                person.model_file = fitted_model(person)
            person.fitted_model = fitted_model(person)
        for entry in person.photos:
            if not (entry.packed or is_missing(entry)):
                entry.path = str(photo_path(entry))
                with suppress(ValueError):  # The photo may be on another drive.
                    entry.beside = bpy.path.relpath(entry.path, start=os.path.dirname(blend))


def is_missing(entry: Entry) -> bool:
    return not (entry.packed and entry.packed.packed_file) and not os.path.isfile(photo_path(entry))


def missing_photos(person: Person) -> list[Entry]:
    return [entry for entry in person.photos if entry.use and is_missing(entry)]


def deleted(person: Person) -> list[str]:
    """Return readable names for the person's objects that are no longer in the scene."""
    expected = {"the head": person.head} if person.shape else {}
    for entry in person.photos:
        if entry.image:
            expected |= {f"{entry.name}'s plane": entry.plane, f"{entry.name}'s camera": entry.camera}
        if entry.fit:
            expected |= {f"{entry.name}'s fit": entry.fit_object, f"{entry.name}'s fit camera": entry.fit_camera}
    return [name for name, thing in expected.items() if not present(thing)]


def borrows_rig(head: bpy.types.Object) -> bool:
    """Whether the head points at another head's rig, as it does after being duplicated alone."""
    rig = head.get(RIG)
    return bool(rig and rig.parent and rig.parent != head and rig.parent.get(RIG) == rig)


def gaze_target(head: bpy.types.Object) -> bpy.types.Object | None:
    return head.get(GAZE)


def is_eye_warp(modifier: bpy.types.Modifier) -> bool:
    """Whether this is one of the two Warp modifiers that aimed the eyes in version 1 of the project."""
    return modifier.type == "WARP" and modifier.vertex_group in ("Aim.L", "Aim.R")


def shapes_head(entry: Entry) -> bool:
    return entry.use and entry.for_shape and not entry.reason


def pin_rows(entry: Entry) -> list[dict]:
    return json.loads(entry.pins).get(owner(entry).topology, [])


def chosen_model(person: Person) -> str:
    return str(absolute(person.model_file)) if person.model == "FILE" else person.model


def fitted_model(person: Person) -> str:
    return str(absolute(person.fitted_model)) if person.fitted_model.startswith("//") else person.fitted_model


def is_readable(person: Person) -> bool:
    return person.version == FORMAT_VERSION


def is_outdated(person: Person) -> bool:
    return 0 < person.version < FORMAT_VERSION


def why_closed(person: Person) -> str:
    """Return why the project is read-only, or an empty string. The other `why_` functions answer in the same way."""
    if person.version > FORMAT_VERSION:
        return "A newer FaceFit saved this person: update the add-on"
    if is_outdated(person):  # Blender 4.2 does not tell add-ons when data is appended.
        return "An older FaceFit saved this person: save the file and open it again"
    return "This person is linked from another file: append them instead" if person.id_data.library else ""


def why_no_fit(person: Person | None) -> str:
    if not person or not person.photos:
        return "Add photos first"
    if not any(entry.use for entry in person.photos):
        return "Every photo is switched off"
    if missing := missing_photos(person):
        return f"{missing[0].name} has been moved or deleted: relink it, or switch it off"
    if person.model == "FILE" and not os.path.isfile(chosen_model(person)):
        return "The model's file is not there: choose it in the settings"
    return why_closed(person)


def why_no_head(person: Person | None) -> str:
    if not person or not person.shape:
        return "Reconstruct the head first"
    return why_closed(person) if present(person.head) else "The head was deleted: restore it, or reconstruct"


def why_no_body(person: Person | None) -> str:
    if (problem := why_no_head(person)) or (person and person.fitted_model == "makehuman"):
        return problem
    return "The body fits only the MakeHuman model: reconstruct the head with that one"


def why_no_face_controls(person: Person) -> str:
    return why_no_head(person) or ("" if person.fitted_model == "makehuman" else "These need the MakeHuman model")


def why_no_pose(entry: Entry | None) -> str:
    return "" if entry and entry.posed else "The head has not been fitted to this photo"


def require(problem: str) -> None:
    if problem:
        raise FaceFitError(problem)


def tell(person: Person, message: str) -> None:
    """Add a line to the notice in the panel."""
    if message not in person.notice:
        person.notice = f"{person.notice}\n{message}".strip()

"""The photos in the scene: for each a row in the list, a reference plane, a camera, and its own fit."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

import bpy
import numpy as np
from mathutils import Matrix, Vector

from ...core.geometry.camera import Camera
from ...core.merge.quality import normal_deviation
from ...core.values.delivery import BACKDROP, StandIn
from .. import objects, project
from ..character import edits, head
from ..project import Entry, Person, stored
from ..project.properties import SEGMENT_NAMES
from . import cameras, originals, viewport

# The gallery is a contact sheet beside the head: columns of photos, each with a small copy of its fit, in metres.
ROWS = 3
CELL = (0.23, 0.12)
FIRST_PLANE = Vector((0.19, 0, 0.1))
PLANE_TO_FIT = Vector((0.108, 0, 0.01))
PLANE_SIDE = 0.112
FIT_SCALE = 0.34
SHOWN = 4 * ROWS  # Later photos start hidden, as each visible one costs a texture and a mesh on the GPU.
BLANK_SIDE = 256  # pixels: enough to give a photo's plane its proportions
HEAD_CENTRE, HEAD_SPAN = np.array([0, -0.015, 0.03]), np.array([0.3, 0.33])  # in the core's space


def plane_location(entry: Entry) -> Vector:
    column, row = divmod(entry.slot, ROWS)
    return Vector(project.owner(entry).origin) + FIRST_PLANE + Vector((column * CELL[0], 0, -row * CELL[1]))


def fit_location(entry: Entry) -> Vector:
    return plane_location(entry) + PLANE_TO_FIT


def fit_matrix(location: Vector, camera: Camera) -> Matrix:
    """Return the matrix that turns a fit so that the front view shows it as the person appears in the photo."""
    return objects.affine(FIT_SCALE * objects.AXES @ camera.rotation @ objects.AXES.T, location)


def add(person: Person, stand_in: StandIn) -> Entry:
    """Add a photo to the person. `stand_in` holds either the whole photo or no pixels."""
    path, frame = stand_in.photo.path, stand_in.photo.frame
    # A name that isn't valid UTF-8 can't be a Blender name.
    name = path.name.encode(errors="replace").decode() + ("" if frame is None else f" #{frame}")
    names = itertools.chain([name], (f"{name} ({count})" for count in itertools.count(2)))
    free_name, slots = next(n for n in names if n not in person.photos), {entry.slot for entry in person.photos}
    entry = person.photos.add()
    entry.name, entry.slot = free_name, next(slot for slot in itertools.count() if slot not in slots)
    entry.path, entry.frame = str(path.absolute()), -1 if frame is None else frame
    for segment in SEGMENT_NAMES:
        entry.ratings.add().name = segment
    set_photo(entry, stand_in)
    return entry


def set_photo(entry: Entry, whole: StandIn, *, keep_copy: bool = False) -> None:
    """Update the entry from its decoded file. The .blend keeps none of the pixels until a fit finds the person."""
    originals.unload(entry)
    entry.reason, entry.digest = whole.problem, whole.photo.digest
    if not whole.problem:
        entry.size = whole.size
    if whole.jpeg:
        originals.keep(entry.digest, whole.photo.frame, whole.jpeg, whole.thumbnail)
    if any(entry.size):
        if not (keep_copy and entry.image):
            set_copy(entry, None)
        restore(entry)


def set_copy(entry: Entry, cutout: StandIn | None) -> None:
    """Replace the image that the .blend keeps of a photo. With no cut-out, it is a blank of the same proportions."""
    name = f"{entry.name} view"
    if cutout:
        image = objects.packed_image(name, cutout.jpeg, ".jpg")
        originals.set_thumbnail(image, cutout.thumbnail)
    else:
        image = bpy.data.images.new(name, *(max(round(side * BLANK_SIDE / max(entry.size)), 1) for side in entry.size))
        image.generated_color = (*[BACKDROP / 255] * 3, 1)
        objects.set_srgb(image)
    old, entry.image = entry.image, image
    originals.show(entry)
    if old:
        originals.swap(entry, old, originals.shown(entry))
        if not old.users:
            bpy.data.images.remove(old)
            image.name = name


def remove(person: Person, row: int) -> list[str]:
    """Remove a photo. Return the names of its objects that are kept because the artist has edited them."""
    entry = person.photos[row]
    originals.unload(entry)
    kept, image = _discard(entry, ("fit_camera", "fit_object", "camera", "plane")), entry.image
    if person.texture_photo == entry.name:
        person.texture_photo = ""
    person.photos.remove(row)
    person.active = max(0, min(person.active, len(person.photos) - 1))
    if image and not image.users:
        bpy.data.images.remove(image)
    return kept


def tell_kept(person: Person, names: Iterable[str]) -> None:
    for name in names:
        project.tell(person, f"You edited {name}, so it is kept")


def restore(entry: Entry) -> None:
    """Put back whichever of the photo's objects are not in the scene."""
    gallery = project.gallery(project.owner(entry))
    for thing in (entry.plane, entry.camera, entry.fit_object, entry.fit_camera):
        if thing and not project.present(thing):
            gallery.objects.link(thing)
    if entry.image and not entry.plane:
        entry.plane = plane = objects.new_object(entry.name, None, gallery, hidden=entry.slot >= SHOWN)
        plane.empty_display_type, plane.empty_display_size, plane.data = "IMAGE", PLANE_SIDE, entry.image
        plane.location, plane.rotation_euler = plane_location(entry), (np.pi / 2, 0, 0)
    if entry.image and not entry.camera:
        entry.camera = cameras.new(f"{entry.name} Camera", entry.image, gallery)
    place_camera(entry)
    originals.show(entry)
    if entry.fit and not (entry.fit_object and entry.fit_camera):
        show_fit(entry)


def place_camera(entry: Entry, frame: Matrix | None = None) -> None:
    """Align the photo's camera with the head. Pass the head's `frame` if it is already known."""
    person = project.owner(entry)
    if entry.camera:
        frame = frame or (head.frame(person.head) if person.head else Matrix.Translation(person.origin))
        cameras.place(_own_camera(entry, "camera"), stored.camera(entry), tuple(entry.size), person.head, frame)


def place_cameras(person: Person) -> None:
    frame = head.frame(person.head) if person.head else None
    for entry in person.photos:
        place_camera(entry, frame)


def show_fit(entry: Entry) -> None:
    """Create or update the mesh of the photo's own fit, with its expression, and the camera that aligns it."""
    person, fit = project.owner(entry), stored.fit(entry)
    if fit is None:
        tell_kept(person, _discard(entry, ("fit_camera", "fit_object")))
        return
    model, gallery = stored.model(person), project.gallery(person)
    neutral = model.shape(fit.identity)
    mesh = objects.new_mesh(f"{entry.name} Fit", model, model.express(neutral, fit.pose.expression))
    objects.set_attribute(mesh, "normal_deviation", normal_deviation(model, neutral))
    edits.seal_mesh(mesh)
    if entry.fit_object and not edits.has_edited_mesh(entry.fit_object):
        old = entry.fit_object.data
        for material in old.materials:
            mesh.materials.append(material)
        entry.fit_object.data, name = mesh, old.name
        if not old.users:
            bpy.data.meshes.remove(old)
            mesh.name = name
    else:
        if entry.fit_object:
            project.tell(
                person, f"You edited {entry.fit_object.name}, so it is kept, hidden, and the fit is a new object"
            )
            objects.hide(entry.fit_object)
        entry.fit_object = objects.new_object(mesh.name, mesh, gallery, hidden=entry.slot >= SHOWN)
        entry.fit_object.matrix_basis = fit_matrix(fit_location(entry), fit.pose.camera)
    cameras.place(_own_camera(entry, "fit_camera"), fit.pose.camera, fit.size, entry.fit_object, Matrix())


def look_through(area: bpy.types.Area, person: Person) -> None:
    """Show the selected photo, closing in on the head where that has been placed."""
    entry = project.active_photo(person)
    if not (entry and entry.image and project.is_readable(person)):
        return
    if not project.present(entry.camera):
        restore(entry)
    place_camera(entry)
    centre, span = np.array(entry.size) / 2, 1.1 * np.array(entry.size)
    if entry.posed:
        camera = stored.camera(entry)
        centre, span = camera.project(HEAD_CENTRE), HEAD_SPAN * camera.focal / camera.depth(HEAD_CENTRE)
    viewport.look_through(area, entry, tuple(centre), tuple(span))


def restore_all(person: Person) -> Iterator[None]:
    for entry in person.photos:
        restore(entry)
        yield


def _own_camera(entry: Entry, role: str) -> bpy.types.Object:
    """Return the photo's camera for this role. If the artist has adjusted it, leave it to them and make a new one."""
    person, old = project.owner(entry), getattr(entry, role)
    if old and not cameras.is_adjusted(old):
        return old
    name = f"{entry.name} {role.replace('_', ' ').title()}"
    setattr(entry, role, cameras.new(name, originals.shown(entry), project.gallery(person)))
    if project.present(old):
        project.tell(person, f"You changed {old.name}, so it stays as you have it, and the photo has a new camera")
    return getattr(entry, role)


def _discard(entry: Entry, roles: Iterable[str]) -> list[str]:
    """Remove the photo's objects in these roles, children first. Return the names of the edited ones, which stay."""
    kept = []
    for role in roles:
        thing = getattr(entry, role)
        edited = project.present(thing) and (
            edits.is_built_on(thing, project.owner(entry).gallery)
            or (role == "fit_object" and _is_reworked(entry))
            or (thing.type == "CAMERA" and cameras.is_adjusted(thing))
        )
        setattr(entry, role, None)
        if edited:
            kept.append(thing.name)
        else:
            objects.remove(thing)
    return kept


def _is_reworked(entry: Entry) -> bool:
    fit = entry.fit_object
    in_place = np.allclose([*fit.location, *fit.scale], [*fit_location(entry), *[FIT_SCALE] * 3], atol=1e-4)
    return not in_place or edits.has_edited_mesh(fit)

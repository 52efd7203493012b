"""The calls that scripts use. Each blocks until it is done, and raises FaceFitError with a message for the user.

A person is a collection's `facefit` property, and a photo is an item of `person.photos`. The panel's controls are
properties of those two. Pixels count from the top left corner of the upright photo.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterable, Sequence

import bpy
import numpy as np

from .blender import events, job_runner, jobs, project
from .blender.animation import takes
from .blender.animation.take_state import why_no_arkit_keys
from .blender.character import attachment, body, expressions, hair, head, heat, lashes, shape, studio, teeth
from .blender.export.exporters import export_head
from .blender.photos import gallery, masks, pins
from .blender.project import Entry, Person, schema, stored
from .core.values.errors import FaceFitError
from .core.values.figure import BODIES

AnyPath = str | os.PathLike[str]
Pixel = Sequence[float]


def people() -> list[Person]:
    events.upgrade_projects()  # Timers do not run in background mode, so the upgrade is made here.
    return project.people(bpy.context.scene)


def add_person(name: str = "Person") -> Person:
    return project.add_person(bpy.context.scene, name)


def add_photos(person: Person, *sources: AnyPath | bpy.types.Image) -> None:
    """Add photos from files, folders, videos, and images in this .blend."""
    images = [source for source in sources if isinstance(source, bpy.types.Image)]
    job_runner.run(person, jobs.add_photos([source for source in sources if source not in images], images))


def remove_photo(photo: Entry) -> None:
    person = _open(photo)
    kept = gallery.remove(person, project.row_of(photo))
    if person.shape:
        try:
            shape.remerge(person)
        except FaceFitError as error:
            person.notice = str(error)
    gallery.tell_kept(person, kept)


def relink(person: Person, place: AnyPath) -> None:
    """Find the missing photos by name, anywhere under a folder."""
    job_runner.run(person, jobs.relink(person, project.absolute(os.fspath(place))))


def restore(person: Person) -> None:
    """Put back the head, planes, cameras and fits that were deleted."""
    project.require(project.why_closed(person))
    if person.shape:
        shape.restore_head(person)
    deque(gallery.restore_all(person), 0)


def reconstruct(person: Person) -> bpy.types.Object:
    """Fit, merge and texture. Returns the head."""
    job_runner.run(person, jobs.reconstruct(person))
    return person.head


def fit(person: Person) -> None:
    """Fit each photo that is new or has changed, and leave the head as it is."""
    job_runner.run(person, jobs.reconstruct(person, "fit"))


def merge(person: Person) -> bpy.types.Object:
    """Make the shape from the fits, and refine it against all photos and pins. Returns the head."""
    job_runner.run(person, jobs.reconstruct(person, "shape"))
    return person.head


def texture(person: Person) -> None:
    """Project the photos onto the head as it is now, sculpting included."""
    job_runner.run(person, jobs.texture(person))


def rebuild_hair(person: Person) -> bpy.types.Object:
    """Give the head the last fit's hair, in place of hair that was edited or deleted. The old object is kept."""
    project.require(project.why_no_head(person))
    return shape.rebuild(person, hair.KIND)


def rebuild_teeth(person: Person) -> bpy.types.Object:
    """Make new teeth, in place of those that were edited or deleted. The old object is kept."""
    project.require(project.why_no_head(person))
    return shape.rebuild(person, teeth.KIND)


def rebuild_lashes(person: Person) -> bpy.types.Object:
    """Grow new lashes, in place of those that were edited or deleted. The old object is kept."""
    project.require(project.why_no_head(person))
    return shape.rebuild(person, lashes.KIND)


def set_body(person: Person, kind: str) -> bpy.types.Object | None:
    """Put the head on a clothed "bust" or "full" body, and return that. "head" takes it off. The sliders are in
    `person.figure`, and those that have not been set are guessed."""
    project.require("" if kind in BODIES else f"There is no body {kind!r}: give one of {', '.join(BODIES)}")
    project.require(project.why_no_head(person))
    if kind in body.KINDS:
        job_runner.run(person, jobs.set_body(person, kind))
    else:
        body.choose(person, kind)
    return body.of(person.head)


def attach(person: Person, armature: bpy.types.Object, bone: str = "") -> None:
    """Put the head on your own body's armature. `bone` is its head bone, if that has no usual name."""
    attachment.attach(person, armature, bone)


def add_pin(photo: Entry, at: Pixel, to: Pixel | None = None) -> int:
    """Pin the point of the head that is now over pixel `at`, and drag it `to` another. Returns the pin's index."""
    _drag(pins.grab(photo, _pixel(at)), photo, at if to is None else to)
    return len(stored.pins(photo)) - 1


def move_pin(photo: Entry, index: int, to: Pixel) -> None:
    _drag(pins.Drag(photo, stored.pins(photo), _pin_index(photo, index)), photo, to)


def remove_pin(photo: Entry, index: int) -> None:
    """Remove a pin. The head's shape changes at the next `merge`."""
    _open(photo)
    kept = list(stored.pins(photo))
    del kept[_pin_index(photo, index)]
    stored.set_pins(photo, tuple(kept))


def pin_pixels(photo: Entry) -> np.ndarray:
    """Return (pins, 2, 2): each pin's target pixel, and the pixel to which its point on the head projects."""
    project.require(pins.why_not(photo))
    return np.stack([np.reshape([pin.pixel for pin in stored.pins(photo)], (-1, 2)), pins.on_head(photo)], 1)


def landmarks(photo: Entry) -> np.ndarray:
    """Return the (478, 2) pixels of MediaPipe's landmarks."""
    project.require("" if photo.fit else f"{photo.name} has no fit, and so no landmarks")
    return schema.read_landmarks(photo.fit).found.copy()


def disable_landmarks(photo: Entry, indices: Iterable[int]) -> None:
    """Leave these landmarks out of the next fit, and use all the others."""
    _open(photo)
    chosen, count = {int(index) for index in indices}, len(landmarks(photo))
    project.require("" if chosen <= set(range(count)) else f"Landmarks are numbered from 0 to {count - 1}")
    stored.set_disabled_landmarks(photo, chosen)


def set_mask(photo: Entry, mask: np.ndarray | None) -> None:
    """`mask` covers the whole photo at any resolution, top row first, and is True where to ignore it."""
    _open(photo)
    stored.set_mask(photo, _mask(mask))


def set_unmask(photo: Entry, unmask: np.ndarray | None) -> None:
    """Like `set_mask`, but True where to use the photo even if FaceFit finds an occluder. The mask outranks it."""
    _open(photo)
    stored.set_unmask(photo, _mask(unmask))


def automatic_mask(photo: Entry) -> np.ndarray:
    """Return the photo's automatic occluder mask, top row first, including any parts that were erased since."""
    project.require("" if photo.image else f"{photo.name} could not be read")
    return masks.automatic(photo, masks.brush_shape(photo.size))


def use_expression(person: Person, photo: Entry | None) -> None:
    """Set the shape keys to a photo's expression, or with None to neutral."""
    project.require(project.why_no_head(person) or (project.why_no_pose(photo) if photo else ""))
    model = stored.model(person)
    values = stored.pose(photo, model).expression if photo else np.zeros(len(model.expressions))
    head.set_expression(person.head, model, values)


def set_expression(person: Person, name: str, strength: float = 1) -> None:
    """Set the shape keys to a preset, such as "smile"."""
    project.require(why_no_arkit_keys(person))
    expressions.set_preset(person.head, name, strength)


def add_visemes(person: Person) -> None:
    """Add the 15 Oculus visemes as shape keys. Any that the head has stay as they are."""
    project.require(why_no_arkit_keys(person))
    shape.add_visemes(person)


def track(person: Person, video: AnyPath) -> bpy.types.Action:
    """Animate the head as the face in a video moves, from the scene's first frame. Returns the shape keys' Action."""
    job_runner.run(person, jobs.track(person, project.absolute(os.fspath(video))))
    return person.head.data.shape_keys.animation_data.action


def import_take(person: Person, path: AnyPath) -> bpy.types.Action:
    """Animate the head from a CSV file of Live Link Face, as `track` does. Returns the shape keys' Action."""
    job_runner.run(person, jobs.import_take(person, project.absolute(os.fspath(path))))
    return person.head.data.shape_keys.animation_data.action


def adjust_take(person: Person) -> bpy.types.Action:
    """Key the latest take again, as the person's `take_` properties are now. Returns the shape keys' Action."""
    project.require(why_no_arkit_keys(person) or ("" if person.take else "Track a video or import a take first"))
    deque(takes.adjust(person), 0)
    return person.head.data.shape_keys.animation_data.action


def set_up_studio(person: Person) -> bpy.types.Object:
    """Add a portrait camera and three lights, or aim those that have not been moved. Returns the camera."""
    project.require(project.why_no_head(person))
    bpy.context.view_layer.update()
    return studio.set_up(person, bpy.context.scene)


def export(person: Person, path: AnyPath) -> None:
    """Write the head in the format that the file's extension names."""
    project.require(project.why_no_head(person))
    if os.fspath(path).lower().endswith(".stl"):
        job_runner.run(person, jobs.prepare_body(person))
    heat.paint(person.head, "NONE")
    try:
        export_head(person.head, project.absolute(os.fspath(path)))
    finally:
        heat.paint(person.head, person.heat_map)


def _open(photo: Entry) -> Person:
    project.require(project.why_closed(project.owner(photo)))
    return project.owner(photo)


def _mask(given: np.ndarray | None) -> np.ndarray | None:
    project.require("" if given is None or np.ndim(given) == 2 else "A mask is an array of rows and columns")
    return None if given is None else np.asarray(given, bool)


def _pixel(given: Pixel) -> Pixel:
    project.require("" if np.shape(given) == (2,) and np.isfinite(given).all() else f"{given} is not a pixel's x and y")
    return given


def _pin_index(photo: Entry, index: int) -> int:
    count = len(stored.pins(photo))
    project.require("" if -count <= index < count else f"{photo.name} has {count} pins, so there is no pin {index}")
    return index % count


def _drag(drag: pins.Drag | None, photo: Entry, to: Pixel) -> None:
    if drag is None:
        raise FaceFitError(f"The head does not cover that pixel of {photo.name}")
    drag.move(_pixel(to))
    drag.commit(project.owner(photo))

"""Converts between the project's Blender properties and the core's value types."""

from __future__ import annotations

import json
from dataclasses import asdict, astuple, replace
from functools import lru_cache
from pathlib import Path

import bpy
import numpy as np

from ...core.geometry.camera import Camera, focal_in_pixels
from ...core.model.library import prepared_path, read_prepared
from ...core.model.morphable import MorphableModel
from ...core.values.errors import FaceFitError
from ...core.values.hairstyle import OPTIONS, Hairstyle
from ...core.values.job import Photo, Pin, SegmentSettings, Settings, TextureSettings
from ...core.values.results import PhotoFit, Pose
from .. import project
from . import Entry, Person, schema
from .records import digest

NOT_LOADED = "The face model is not loaded on this computer yet"
UNPLACED_VIEW_M = 0.45  # the width in metres that an unplaced photo's shorter side is assumed to span at the head


def prepared_model(name: str) -> MorphableModel:
    path = prepared_path(name)
    try:
        return read_prepared(path)
    except (FileNotFoundError, FaceFitError) as error:  # A later load repairs a damaged file, or says why it cannot.
        raise FaceFitError(NOT_LOADED) from error


@lru_cache(maxsize=2)
def topology(of: MorphableModel) -> str:
    return schema.topology(of.faces)


def model(person: Person) -> MorphableModel:
    """Return the model whose mesh the stored shapes and pins refer to. Its modes may have changed since then."""
    project.require(project.why_closed(person))
    found = prepared_model(project.fitted_model(person))
    if topology(found) != person.topology:
        raise FaceFitError("The face model has another mesh than this head was made with: reconstruct it")
    return found


def why_no_model(person: Person) -> str:
    try:
        model(person)
    except FaceFitError as error:
        return str(error)
    return ""


def keeps_model(person: Person) -> bool:
    """Whether the next fit uses the same model as the last, so that fits and pins carry over."""
    return project.chosen_model(person) == project.fitted_model(person) and not why_no_model(person)


def fit(entry: Entry) -> PhotoFit | None:
    return schema.read_fit(entry.fit, model(project.owner(entry))) if entry.fit else None


def pins(entry: Entry) -> tuple[Pin, ...]:
    if not (rows := project.pin_rows(entry)):
        return ()
    on = model(project.owner(entry))
    return tuple(schema.read_pin(row, on) for row in rows)


def set_pins(entry: Entry, new: tuple[Pin, ...]) -> None:
    person = project.owner(entry)
    rows = [schema.write_pin(pin, model(person)) for pin in new]
    entry.pins = json.dumps(json.loads(entry.pins) | {person.topology: rows})


def disabled_landmarks(entry: Entry) -> tuple[int, ...]:
    return tuple(json.loads(entry.disabled_landmarks))


def set_disabled_landmarks(entry: Entry, indices: set[int]) -> None:
    entry.disabled_landmarks = json.dumps(sorted(indices))


def mask(entry: Entry) -> np.ndarray | None:
    return schema.read_mask(entry.mask) if entry.mask else None


def set_mask(entry: Entry, new: np.ndarray | None) -> None:
    entry.mask = schema.write_mask(new) if new is not None and new.any() else ""


def unmask(entry: Entry) -> np.ndarray | None:
    return schema.read_mask(entry.unmask) if entry.unmask else None


def set_unmask(entry: Entry, new: np.ndarray | None) -> None:
    entry.unmask = schema.write_mask(new) if new is not None and new.any() else ""


def camera(entry: Entry) -> Camera:
    """Return the camera that aligns the head with the photo, or a front view if the photo is not placed yet."""
    if entry.pose:
        return schema.read_camera(entry.pose)
    focal = focal_in_pixels(entry.focal_mm, tuple(entry.size))
    return Camera(
        np.eye(3), np.array([0, 0, -UNPLACED_VIEW_M * focal / min(entry.size)]), focal, np.array(entry.size) / 2
    )


def pose(entry: Entry, of: MorphableModel) -> Pose:
    found = schema.read_pose(entry.pose, of) if entry.pose else Pose(camera(entry), np.zeros(len(of.expressions)))
    shape = project.owner(entry).shape
    return replace(found, smile=schema.read_head(shape).smile) if shape else found


def set_pose(entry: Entry, new: Pose) -> None:
    entry.pose = schema.write_pose(new, model(project.owner(entry)))


def image_file(image: bpy.types.Image) -> Path:
    """Return a file that the child process can read. A packed image is copied to Blender's temporary folder."""
    if not image.packed_file:
        return project.absolute(image.filepath, image)
    data = image.packed_file.data
    path = Path(bpy.app.tempdir, "facefit", digest(data), bpy.path.clean_name(Path(image.name).stem)).with_suffix(
        Path(image.filepath).suffix or ".png"
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    if not (path.is_file() and path.stat().st_size == len(data)):  # A rewritten file would be decoded again.
        path.write_bytes(data)
    return path


def photo(entry: Entry) -> Photo:
    person = project.owner(entry)
    return Photo(
        image_file(entry.packed) if entry.packed and entry.packed.packed_file else project.photo_path(entry),
        frame=entry.frame if entry.frame >= 0 else None,
        for_shape=entry.for_shape,
        for_texture=entry.for_texture,
        face=tuple(entry.face) if entry.face[0] >= 0 else None,
        focal_mm=entry.focal_mm if entry.lock_focal else None,
        mask=mask(entry),
        unmask=unmask(entry),
        pins=pins(entry) if project.pin_rows(entry) and keeps_model(person) else (),
        disabled_landmarks=disabled_landmarks(entry),
        digest=entry.digest,
    )


def fit_inputs(entry: Entry) -> str:
    """A digest that changes whenever fitting this photo alone would give another answer."""
    person = project.owner(entry)
    inputs = {
        "content": entry.digest,
        "frame": entry.frame,
        "for_shape": entry.for_shape,
        "face": list(entry.face),
        "focal_mm": entry.focal_mm if entry.lock_focal else None,
        "mask": entry.mask,
        "unmask": entry.unmask,
        "pins": project.pin_rows(entry) if keeps_model(person) else [],
        "disabled_landmarks": disabled_landmarks(entry),
        "model": project.chosen_model(person),
        "landmarker": person.landmarker,
        "stiffness": person.stiffness,
        "eye_distance_mm": person.eye_distance_mm if person.use_eye_distance else None,
    }
    return digest(json.dumps(inputs, sort_keys=True).encode())


def segments(person: Person, entries: list[Entry]) -> tuple[SegmentSettings, ...]:
    def forced(segment: int, way: str) -> frozenset[int]:
        return frozenset(index for index, entry in enumerate(entries) if entry.ratings[segment].force == way)

    return tuple(
        SegmentSettings(
            segment.measure,
            segment.threshold if segment.use_threshold else None,
            segment.count or None,
            forced(index, "IN"),
            forced(index, "OUT"),
        )
        for index, segment in enumerate(person.segments)
    )


def settings(person: Person, entries: list[Entry]) -> Settings:
    """Return the settings for a job on the photos in `entries`."""
    only = next((index for index, entry in enumerate(entries) if entry.name == person.texture_photo), None)
    return Settings(
        model=project.chosen_model(person),
        method=person.method,
        landmarker=person.landmarker,
        matcher=person.matcher,
        stiffness=person.stiffness,
        same_expression=person.same_expression,
        same_camera=person.same_camera,
        eye_distance_mm=person.eye_distance_mm if person.use_eye_distance else None,
        segments=segments(person, entries),
        texture=TextureSettings(
            int(person.texture_size),
            only,
            person.keep_light,
            person.texture_from_best,
            teeth_colour=tuple(person.teeth_colour) if person.use_teeth_colour else None,
            iris_colour=tuple(person.iris_colour) if person.use_iris_colour else None,
            hair_colour=tuple(person.hair_colour) if person.use_hair_colour else None,
        ),
        hair=person.hair,
        hairstyle=Hairstyle(*(getattr(person, name) for name in OPTIONS)),
        density=person.density,
    )


def adopt(person: Person, photos: tuple[Photo, ...], asked: Settings) -> None:
    """Set the controls of a new person to those of a job that ran outside Blender."""
    if asked.model in person.bl_rna.properties["model"].enum_items:
        person.model = asked.model
    else:
        person.model, person.model_file = "FILE", str(Path(asked.model).resolve())
    for name in ("method", "landmarker", "matcher", "stiffness", "same_expression", "same_camera", "hair", "density"):
        setattr(person, name, getattr(asked, name))
    for name, value in zip(OPTIONS, astuple(asked.hairstyle)):
        setattr(person, name, value)
    person.print_height_mm = asked.print_height_mm
    for name, value in asdict(asked.avatar).items():
        setattr(person.avatar, name, value)
    if asked.eye_distance_mm:
        person.use_eye_distance, person.eye_distance_mm = True, asked.eye_distance_mm
    for index, (segment, given) in enumerate(zip(person.segments, asked.segments)):
        segment.measure, segment.count = given.measure, given.count or 0
        if given.threshold is not None:
            segment.use_threshold, segment.threshold = True, given.threshold
        for row in given.forced_in | given.forced_out:
            person.photos[row].ratings[index].force = "OUT" if row in given.forced_out else "IN"
    if texture := asked.texture:
        sizes = person.bl_rna.properties["texture_size"].enum_items.keys()
        person.texture_size = min(sizes, key=lambda size: abs(int(size) - texture.size))
        person.texture_photo = "" if texture.photo is None or texture.best else person.photos[texture.photo].name
        person.keep_light, person.texture_from_best = texture.keep_light, texture.best
        if texture.teeth_colour:
            person.use_teeth_colour, person.teeth_colour = True, texture.teeth_colour
        if texture.iris_colour:
            person.use_iris_colour, person.iris_colour = True, texture.iris_colour
        if texture.hair_colour:
            person.use_hair_colour, person.hair_colour = True, texture.hair_colour
    for entry, source in zip(person.photos, photos):
        entry.for_shape, entry.for_texture, entry.face = source.for_shape, source.for_texture, source.face or (-1, -1)
        if source.focal_mm:
            entry.lock_focal, entry.focal_mm = True, source.focal_mm
        set_mask(entry, source.mask)
        set_unmask(entry, source.unmask)
        set_disabled_landmarks(entry, set(source.disabled_landmarks))

"""Between the project's properties and the core's value types."""

from __future__ import annotations

import base64
import json
import zlib
from dataclasses import astuple, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ..core.geometry.camera import Camera, focal_in_pixels
from ..core.model.library import prepared_path
from ..core.model.morphable import MorphableModel
from ..core.model.store import read_model
from ..core.values import archive
from ..core.values.errors import FaceFitError
from ..core.values.job import Photo, Pin, SegmentSettings, Settings, TextureSettings
from ..core.values.results import Pose
from . import project
from .project import Entry, Person

SAME_MODEL_M = 1e-5
NOT_LOADED = "The face model is not loaded on this computer yet"
UNPLACED_VIEW_M = 0.45  # how much of the photo's shorter side a head is assumed to stand in


def dump(value: Any) -> str:
    return "" if value is None else base64.b64encode(archive.pack(value)).decode()


@lru_cache(maxsize=128)
def load(text: str) -> Any:
    """The value is shared between callers: don't change it."""
    return archive.unpack(base64.b64decode(text)) if text else None


def digest(data: bytes) -> str:
    return f"{zlib.crc32(data):08x}"


@lru_cache(maxsize=2)
def _read_model(path: Path, changed: int) -> MorphableModel:
    return read_model(path)


def prepared_model(name: str) -> MorphableModel:
    path = prepared_path(name)
    if not path.is_file():
        raise FaceFitError(NOT_LOADED)
    return _read_model(path, path.stat().st_mtime_ns)


def model_sample(of: MorphableModel) -> np.ndarray:
    """A few vertices of each shape, by which to know a model again."""
    rows = np.linspace(0, len(of.mean) - 1, 16).astype(int)
    return np.concatenate([of.mean[None, rows], of.identity[:, rows]])


def was_fitted_with(person: Person, candidate: MorphableModel) -> bool:
    """Two computers round differently as they prepare one model, so a digest would not do."""
    known, found = load(person.model_sample), model_sample(candidate)
    return known is not None and known.shape == found.shape and np.allclose(known, found, atol=SAME_MODEL_M)


def model(person: Person) -> MorphableModel:
    """The model that the person's stored fits belong to."""
    project.require(project.why_closed(person))
    found = prepared_model(person.fitted_model)
    if not was_fitted_with(person, found):
        raise FaceFitError("The face model has changed since this head was made: reconstruct it")
    return found


def why_no_model(person: Person) -> str:
    try:
        model(person)
    except FaceFitError as error:
        return str(error)
    return ""


def pins(entry: Entry) -> tuple[Pin, ...]:
    return tuple(Pin(triangle, tuple(weights), tuple(pixel)) for triangle, weights, pixel in project.pin_rows(entry))


def set_pins(entry: Entry, new: tuple[Pin, ...]) -> None:
    entry.pins = json.dumps(json.loads(entry.pins) | {project.owner(entry).topology: list(map(astuple, new))})


def disabled_landmarks(entry: Entry) -> tuple[int, ...]:
    return tuple(json.loads(entry.disabled_landmarks))


def set_disabled_landmarks(entry: Entry, indices: set[int]) -> None:
    entry.disabled_landmarks = json.dumps(sorted(indices))


def mask(entry: Entry) -> np.ndarray | None:
    if not entry.mask:
        return None
    bits, width = load(entry.mask)
    return np.unpackbits(bits, axis=1, count=width).astype(bool)


def set_mask(entry: Entry, new: np.ndarray | None) -> None:
    entry.mask = dump((np.packbits(new, axis=1), new.shape[1])) if new is not None and new.any() else ""


def camera(entry: Entry) -> Camera:
    """What lines the head up on the photo; for a photo not yet placed, a view of the head from the front."""
    if entry.pose:
        return load(entry.pose).camera
    focal = focal_in_pixels(entry.focal_mm, tuple(entry.size))
    return Camera(
        np.eye(3), np.array([0, 0, -UNPLACED_VIEW_M * focal / min(entry.size)]), focal, np.array(entry.size) / 2
    )


def pose(entry: Entry, of: MorphableModel) -> Pose:
    known = load(entry.pose)
    if known and len(known.expression) == len(of.expressions):
        return known
    return Pose(camera(entry), np.zeros(len(of.expressions)))


def image_file(image: bpy.types.Image) -> Path:
    """A file that the child process can read. A packed image is copied to Blender's own temporary folder."""
    if not image.packed_file:
        return project.absolute(image.filepath, image)
    data = image.packed_file.data
    path = Path(bpy.app.tempdir, "facefit", digest(data), bpy.path.clean_name(Path(image.name).stem)).with_suffix(
        Path(image.filepath).suffix or ".png"
    )
    path.parent.mkdir(parents=True, exist_ok=True)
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
        pins=pins(entry) if project.chosen_model(person) == person.fitted_model else (),
        disabled_landmarks=disabled_landmarks(entry),
    )


def fit_inputs(given: Photo, asked: Settings) -> str:
    """A digest that changes whenever fitting this photo alone would give another answer."""
    content = given.path.stat()
    # A packed image's copy is written anew each time, into a folder named for its content.
    when = given.path.parent.name if given.path.is_relative_to(bpy.app.tempdir) else content.st_mtime_ns
    options = (asked.model, asked.landmarker, asked.stiffness, asked.eye_distance_mm)
    return digest(archive.pack((replace(given, path=Path(), for_texture=True), content.st_size, when, options)))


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
    """For a job on these of the person's photos."""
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
        texture=TextureSettings(int(person.texture_size), only, person.keep_light),
    )


def adopt(person: Person, photos: tuple[Photo, ...], asked: Settings) -> None:
    """Set the controls of a new person to those of a job that ran outside Blender."""
    if asked.model in person.bl_rna.properties["model"].enum_items:
        person.model = asked.model
    else:
        person.model, person.model_file = "FILE", str(Path(asked.model).resolve())
    for name in ("method", "landmarker", "matcher", "stiffness", "same_expression", "same_camera"):
        setattr(person, name, getattr(asked, name))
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
        person.texture_photo = "" if texture.photo is None else person.photos[texture.photo].name
        person.keep_light = texture.keep_light
    for entry, source in zip(person.photos, photos):
        entry.for_shape, entry.for_texture, entry.face = source.for_shape, source.for_texture, source.face or (-1, -1)
        if source.focal_mm:
            entry.lock_focal, entry.focal_mm = True, source.focal_mm
        set_mask(entry, source.mask)
        set_disabled_landmarks(entry, set(source.disabled_landmarks))

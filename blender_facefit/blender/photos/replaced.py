"""Handles a photo whose file has changed since it was added, without losing the artist's pins and masks."""

from __future__ import annotations

import json

import numpy as np

from ...core.values.delivery import Registration, StandIn
from .. import project
from ..project import Entry, schema, stored
from . import gallery, masks, originals

MARKS = ("pins", "mask", "unmask", "face", "disabled_landmarks")  # the properties in the photo's pixel space


def as_last_seen(entry: Entry) -> StandIn:
    """Return the best copy that the project still has of the earlier picture."""
    whole, packed = originals.file_of(entry), entry.image.packed_file if entry.image else None
    jpeg = whole.read_bytes() if whole.is_file() else packed.data if packed else b""
    return StandIn(stored.photo(entry), tuple(entry.size), jpeg)


def take_over(entry: Entry, new: StandIn, moved: Registration | None) -> None:
    """Adopt the file's new contents. `moved` maps the old picture into the new one, or is None if they differ."""
    unchanged = moved and moved.is_identity and tuple(entry.size) == new.size
    if not unchanged:
        _carry_marks(entry, new.size, moved) if moved else _swap_marks(entry, new.photo.digest)
        entry.fit = entry.fit_inputs = entry.hidden = entry.grade = entry.grade_reason = ""
        entry.score = 0
        gallery.show_fit(entry)
    # In a project saved without digests, a retouched photo cannot be told from the same file.
    gallery.set_photo(entry, new, keep_copy=bool(unchanged) and entry.digest in ("", new.photo.digest))


def _carry_marks(entry: Entry, size: tuple[int, int], moved: Registration) -> None:
    """Move the pins, masks and camera to match a photo that was cropped or resized."""
    pins = json.loads(entry.pins)
    for pin in (pin for rows in pins.values() for pin in rows):
        pin["pixel"] = moved.apply(np.array(pin["pixel"])).tolist()
    entry.pins = json.dumps(pins)
    if entry.face[0] >= 0:
        entry.face = moved.apply(np.array(entry.face)).clip(0)
    old_box, shape = moved.apply(np.array([(0, 0), entry.size])).ravel().tolist(), masks.brush_shape(size)
    stored.set_mask(entry, masks.resampled(stored.mask(entry), old_box, shape, (0, 0, *size)))
    stored.set_unmask(entry, masks.resampled(stored.unmask(entry), old_box, shape, (0, 0, *size)))
    if entry.pose:
        entry.pose = schema.with_camera(entry.pose, stored.camera(entry).cropped(moved.origin, moved.scale))


def _swap_marks(entry: Entry, digest: str) -> None:
    """Set aside the old picture's pins and masks, and restore any that were set aside for the new picture."""
    aside = json.loads(entry.marks_aside)
    if marks := {name: getattr(entry, name) for name in MARKS if _is_marked(entry, name)}:
        aside[entry.digest] = {name: value if isinstance(value, str) else value[:] for name, value in marks.items()}
    news = ", and its pins and masks are set aside until the earlier one is back" if marks else ""
    project.tell(project.owner(entry), f"{entry.name} is another picture now, so it needs a new fit{news}")
    for name in (*MARKS, "pose", "posed"):
        entry.property_unset(name)
    for name, value in aside.pop(digest, {}).items():
        setattr(entry, name, value)
    entry.marks_aside = json.dumps(aside)


def _is_marked(entry: Entry, name: str) -> bool:
    return entry.face[0] >= 0 if name == "face" else getattr(entry, name) != entry.bl_rna.properties[name].default

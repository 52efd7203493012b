"""Follows a photo whose file has other contents than when it was added, without losing the artist's marks on it."""

from __future__ import annotations

import json

import numpy as np

from ...core.values.delivery import Registration, StandIn
from .. import project
from ..project import Entry, schema, stored
from . import gallery, masks, originals

MARKS = ("pins", "mask", "unmask", "face", "disabled_landmarks")  # the photo's properties that lie on its pixels


def as_last_seen(entry: Entry) -> StandIn:
    """The most that the project has of the earlier picture."""
    whole, packed = originals.file_of(entry), entry.image.packed_file if entry.image else None
    jpeg = whole.read_bytes() if whole.is_file() else packed.data if packed else b""
    return StandIn(stored.photo(entry), tuple(entry.size), jpeg)


def take_over(entry: Entry, new: StandIn, moved: Registration | None) -> None:
    """`moved` is how the earlier picture lies in the new one, or None if this is another picture."""
    unchanged = moved and moved.is_identity and tuple(entry.size) == new.size
    if not unchanged:
        _carry_marks(entry, new.size, moved) if moved else _swap_marks(entry, new.photo.digest)
        entry.fit = entry.fit_inputs = entry.hidden = entry.grade = entry.grade_reason = ""
        entry.score = 0
        gallery.show_fit(entry)
    # A project from before the digests has no way to tell a retouched photo from the same file.
    gallery.set_photo(entry, new, keep_copy=bool(unchanged) and entry.digest in ("", new.photo.digest))


def _carry_marks(entry: Entry, size: tuple[int, int], moved: Registration) -> None:
    """For a photo that was cropped or resized."""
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
    """Marks mean nothing on another picture, so they are set aside until their own picture is back."""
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

"""Shows whole photos while Blender runs, and keeps them out of the .blend, which packs only what shows the person.

The worker decodes a photo into Blender's temporary folder. An image of that file then takes the packed copy's place on
the photo's plane and cameras, and is removed for the moment of each save. The panel uses this, so no numpy here.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path

import bpy

from ..project import Entry

PREFIX = ".FaceFit photo "  # starts the name of a whole photo's image; the dot hides it from Blender's lists
PACKED_COPY = "facefit_packed_copy"  # a property of a whole photo's image: the image that is saved in its place


def keep(digest: str, frame: int | None, jpeg: bytes, thumbnail: bytes) -> None:
    """Write a decoded photo to Blender's temporary folder, where it lasts until Blender closes."""
    path = _file(digest, -1 if frame is None else frame)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".rgba").write_bytes(thumbnail)
    path.write_bytes(jpeg)


def file_of(entry: Entry) -> Path:
    """Return the path at which `keep` stores this photo. The file may not exist."""
    return _file(entry.digest, entry.frame)


def shown(entry: Entry) -> bpy.types.Image | None:
    """The whole photo if it is loaded, and otherwise its packed copy."""
    return bpy.data.images.get(_name(entry)) or entry.image


def show(entry: Entry) -> None:
    """Show the whole photo in place of its packed copy, if `keep` has stored it."""
    if not entry.image or entry.id_data.library or not (path := file_of(entry)).is_file():
        return
    if not (image := bpy.data.images.get(_name(entry))):
        image = bpy.data.images.load(str(path))
        image.name, image.colorspace_settings.name = _name(entry), entry.image.colorspace_settings.name
        set_thumbnail(image, path.with_suffix(".rgba").read_bytes())
    image[PACKED_COPY] = entry.image
    swap(entry, entry.image, image)


def unload(entry: Entry) -> None:
    """Put the packed copy back."""
    if image := bpy.data.images.get(_name(entry)):
        swap(entry, image, entry.image)
        if not image.users:
            bpy.data.images.remove(image)


def show_all() -> None:
    for entry in entries():
        show(entry)


def unload_all() -> None:
    for entry in entries():
        unload(entry)
    # The artist's copies of planes and cameras may still use whole-photo images.
    for image in [image for image in bpy.data.images if image.name.startswith(PREFIX) and not image.library]:
        if copy := image.get(PACKED_COPY):
            image.user_remap(copy)
        bpy.data.images.remove(image)


def entries() -> Iterator[Entry]:
    """All the photos in the file."""
    return (entry for collection in bpy.data.collections for entry in collection.facefit.photos)


def swap(entry: Entry, old: bpy.types.Image, new: bpy.types.Image) -> None:
    """Replace the image on this photo's objects only, because a copy of the person shares the same images."""
    if entry.plane and entry.plane.data == old:
        entry.plane.data = new
    for camera in filter(None, (entry.camera, entry.fit_camera)):
        for background in camera.data.background_images:
            if background.image == old:
                background.image = new


def set_thumbnail(image: bpy.types.Image, rgba: bytes) -> None:
    """Set the image's preview from a square of RGBA bytes."""
    preview = image.preview_ensure()
    preview.image_size = preview.icon_size = (math.isqrt(len(rgba) // 4),) * 2
    for pixels in (preview.image_pixels, preview.icon_pixels):
        pixels.foreach_set(memoryview(rgba).cast("i"))


def _name(entry: Entry) -> str:
    return f"{PREFIX}{entry.digest[:16]} {entry.frame}"


def _file(digest: str, frame: int) -> Path:
    return Path(bpy.app.tempdir, "facefit", "photos", f"{bpy.path.clean_name(digest)} {frame}.jpg")

"""Encodes photos and texture maps for Blender."""

from __future__ import annotations

import io
from dataclasses import fields, replace
from typing import Any

from PIL import Image, ImageOps

from ..photos.decode import read_photo
from ..system.parallel import each
from ..values.delivery import THUMBNAIL_SIDE, Delivery, StandIn
from ..values.errors import FaceFitError
from ..values.job import Photo
from ..values.results import Result, Textures

STAND_IN_SIDE = 2048


def stand_in(photo: Photo) -> StandIn:
    try:
        decoded = read_photo(photo, STAND_IN_SIDE)
    except FaceFitError as error:
        return StandIn(photo, problem=str(error))
    image = Image.fromarray(decoded.pixels)
    square = (THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    thumbnail = ImageOps.flip(ImageOps.pad(ImageOps.contain(image, square).convert("RGBA"), square))
    return StandIn(photo, decoded.size, _encoded(image, "JPEG", quality=92), thumbnail.tobytes())


def maps(textures: Textures | None) -> dict[str, bytes]:
    names = [field.name for field in fields(textures) if getattr(textures, field.name) is not None] if textures else []
    images = [Image.fromarray(getattr(textures, name)) for name in names]
    return dict(zip(names, each(lambda image: _encoded(image, "PNG", compress_level=1), images)))


def delivery(result: Result, *, with_stand_ins: bool) -> Delivery:
    def if_used(index: int) -> StandIn:
        """A photo that was left out may show anything, so none of it goes into a file that is passed on."""
        photo, reason = result.photos[index], result.reasons[index]
        return StandIn(photo, problem=reason) if reason else stand_in(photo)

    stand_ins = tuple(each(if_used, range(len(result.photos)))) if with_stand_ins else ()
    return Delivery(replace(result, textures=None, preview=None), maps(result.textures), stand_ins)


def _encoded(image: Image.Image, kind: str, **options: Any) -> bytes:
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()

"""Encodes photos and texture maps for Blender."""

from __future__ import annotations

import io
from dataclasses import fields, replace

import cv2
import numpy as np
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
    image.save(stream := io.BytesIO(), "JPEG", quality=92)
    return StandIn(photo, decoded.size, stream.getvalue(), thumbnail.tobytes())


def maps(textures: Textures | None) -> dict[str, bytes]:
    names = [field.name for field in fields(textures) if getattr(textures, field.name) is not None] if textures else []
    return dict(zip(names, each(png, [getattr(textures, name) for name in names])))


def png(image: np.ndarray) -> bytes:
    """Of grey, RGB or RGBA levels. OpenCV's default, runs of like differences, is twice as fast as Pillow's fastest."""
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR if image.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
    return cv2.imencode(".png", image)[1].tobytes()


def delivery(result: Result, *, with_stand_ins: bool) -> Delivery:
    def if_used(index: int) -> StandIn:
        """A photo that was left out may show anything, so none of it goes into a file that is passed on."""
        photo, reason = result.photos[index], result.reasons[index]
        return StandIn(photo, problem=reason) if reason else stand_in(photo)

    stand_ins = tuple(each(if_used, range(len(result.photos)))) if with_stand_ins else ()
    return Delivery(replace(result, textures=None, preview=None), maps(result.textures), stand_ins)

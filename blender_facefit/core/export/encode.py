"""Encodes photos and texture maps for Blender."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from ..photos.decode import read_photo
from ..system.assets import file_sha256
from ..system.parallel import each
from ..values.delivery import THUMBNAIL_SIDE, Delivery, StandIn
from ..values.errors import FaceFitError
from ..values.job import Photo
from ..values.results import Result, Textures
from .cutout import cut_out

STAND_IN_SIDE = 2048


def with_digests(photos: Sequence[Photo]) -> list[Photo]:
    """Each photo with the digest of its file as it is now, which is empty if that cannot be read."""

    def digest(path: Path) -> str:
        try:
            return file_sha256(path)
        except OSError:
            return ""

    paths = list(dict.fromkeys(photo.path for photo in photos))  # a video's frames share one
    digests = dict(zip(paths, each(digest, paths)))
    return [replace(photo, digest=digests[photo.path]) for photo in photos]


def stand_in(photo: Photo, trim: Callable[[np.ndarray], np.ndarray] = np.asarray) -> StandIn:
    try:
        decoded = read_photo(photo, STAND_IN_SIDE)
    except FaceFitError as error:
        return StandIn(photo, problem=str(error))
    image = Image.fromarray(trim(decoded.pixels))
    square = (THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    thumbnail = ImageOps.flip(ImageOps.pad(ImageOps.contain(image, square).convert("RGBA"), square))
    image.save(stream := io.BytesIO(), "JPEG", quality=92)
    return StandIn(photo, decoded.size, stream.getvalue(), thumbnail.tobytes())


def maps(textures: Textures | None) -> dict[str, bytes]:
    names = [field.name for field in fields(textures) if getattr(textures, field.name) is not None] if textures else []
    return dict(zip(names, each(png, [getattr(textures, name) for name in names])))


def png(image: np.ndarray) -> bytes:
    """Encode a grey, RGB or RGBA image. OpenCV's default, run-length encoding, is twice Pillow's best speed."""
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR if image.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
    return cv2.imencode(".png", image)[1].tobytes()


def delivery(result: Result, cut: Iterable[int] = ()) -> Delivery:
    """Encode a result for Blender, with cut-outs of the photos in `cut`. Unused photos may show anyone and get none."""
    used = [index for index in cut if not result.reasons[index]]
    known = all(result.photos[index].digest for index in used)
    photos = [result.photos[index] for index in used]
    pairs = list(zip(used, photos if known else with_digests(photos)))
    cutouts = each(lambda pair: stand_in(pair[1], partial(cut_out, result=result, index=pair[0])), pairs)
    return Delivery(replace(result, textures=None, draw_preview=None), maps(result.textures), dict(zip(used, cutouts)))

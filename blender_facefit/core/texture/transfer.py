"""Transfers maps from the model's UVs to those that the artist has given the head."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from ..geometry.raster import rasterise
from ..values.delivery import UvLayout
from ..values.job import Settings
from ..values.results import Textures

LARGEST_SIDE = 8192
BAND = 256  # rows are rasterised this many at a time, which bounds the memory
NOTICEABLE = 1.25  # Beyond this magnification the map would look soft.
ENLARGED_SHARE = 0.25  # the share of triangles that must be enlarged; the face alone has more


def baking_for(layout: UvLayout | None, settings: Settings) -> Settings:
    """The settings to bake with in the model's UVs. Where the artist has enlarged islands, that takes a larger map."""
    if not (layout and settings.texture):
        return settings
    before, after = (np.abs(np.linalg.det(_edges(uvs))) for uvs in (layout.source, layout.target))
    if (after > NOTICEABLE**2 * before).mean() < ENLARGED_SHARE:
        return settings
    return replace(settings, texture=replace(settings.texture, size=min(2 * settings.texture.size, LARGEST_SIDE)))


def transferred(textures: Textures | None, layout: UvLayout | None, settings: Settings) -> Textures | None:
    """The maps in the artist's UVs, at the size that was asked for. The hair's map has UVs of its own."""
    if not (textures and layout and settings.texture):
        return textures
    places, triangles = texel_sources(layout, len(textures.colour))
    colour, normal, roughness = (
        resample(image, places) for image in (textures.colour, textures.normal, textures.roughness)
    )
    # A tangent-space normal is measured along U and V, so it turns with its island. The new tangent is dP/du, which is
    # the first column of the Jacobian d(source)/d(target); a mirrored island flips the bitangent.
    jacobians = np.linalg.pinv(_edges(layout.target)) @ _edges(layout.source)
    tangents = jacobians[:, 0] / np.linalg.norm(jacobians[:, 0], axis=1, keepdims=True).clip(1e-12)
    turns = np.c_[tangents, np.sign(np.linalg.det(jacobians))].astype(np.float32)
    for rows in (slice(top, top + BAND) for top in range(0, len(normal), BAND)):
        cosine, sine, flip = np.moveaxis(turns[triangles[rows]], -1, 0)
        x, y = np.moveaxis(normal[rows, :, :2] - np.float32(127.5), -1, 0)
        normal[rows, :, :2] = (np.stack([cosine * x + sine * y, flip * (cosine * y - sine * x)], -1) + 128).clip(0, 255)
    size, maps = (settings.texture.size,) * 2, (colour, normal, roughness, textures.hair)
    return Textures(*(cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in maps if each is not None))


def texel_sources(layout: UvLayout, side: int) -> tuple[np.ndarray, np.ndarray]:
    """For each texel in the target UVs: its (x, y) in a source map of the same side, and its triangle.

    A texel outside the islands takes those of the nearest one inside, which pads every seam."""
    source, target = (uvs * [side, -side] + [0, side] for uvs in (layout.source, layout.target))
    places, triangles = np.zeros((side, side, 2), np.float32), np.full((side, side), -1, np.int32)
    for top in range(0, side, BAND):
        raster = rasterise(target - [0, top], (side, min(BAND, side - top)))
        places[top : top + BAND] = raster.image(raster.interpolate(source) - 0.5)  # OpenCV centres texels on integers.
        triangles[top : top + BAND] = raster.image(raster.triangles, -1)
    if (outside := triangles < 0).all():
        return places, 0 * triangles
    labels = cv2.distanceTransformWithLabels(outside.view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)[1]
    nearest = np.flatnonzero(~outside)[labels[outside] - 1]
    places[outside], triangles[outside] = places.reshape(-1, 2)[nearest], triangles.ravel()[nearest]
    return places, triangles


def resample(image: np.ndarray, places: np.ndarray) -> np.ndarray:
    return cv2.remap(image, places[..., 0], places[..., 1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def _edges(corners: np.ndarray) -> np.ndarray:
    """(T, 2, 2) with two edges of each triangle as its rows."""
    return (corners[:, 1:] - corners[:, :1]).astype(float)

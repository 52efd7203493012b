"""Composes the full-size albedo map from the photos, their mirror image, the fill, and the painted eyes and teeth."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from ..geometry.mesh import unit
from ..imaging.kernels import times
from ..imaging.lighting import LUMINANCE
from ..imaging.noise import noise
from ..imaging.picture import sample
from ..model.morphable import Part
from ..model.openings import EYES, eye_centres
from ..system.progress import Step
from ..values.landmarks import EYE_RINGS
from .albedo import Albedo
from .atlas import GRID
from .eyes import measure_eyes, paint_eye
from .fill import Fill
from .layer import Layer
from .photos import Blend
from .surface import Surface
from .teeth import find_front_teeth, measure_enamel, mouth_occlusion, paint_teeth, tooth_places, upper_fronts
from .tiles import Tile, by_tiles

# The lid margins' colours are factors on the skin's: the upper lies under the lashes, and the lower is pink.
UPPER_MARGIN, LOWER_MARGIN, MARGIN_COVER = 0.22, np.array([0.95, 0.8, 0.82]), 0.7
LIP_LINE = 0.3  # The line between the lips is darkened by this fraction, as it is too fine for the mesh to shade.
BROW_STRANDS = np.array([0.4, 3, 0.4], np.float32)  # This scales the noise so that a brow's hairs lie along it.
CROWN = unit(np.array([0, 1, -0.55], np.float32))  # the direction from the skull's centre to the hair whorl


def _around(mask: np.ndarray) -> tuple[slice, slice]:
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return slice(top, top + height), slice(left, left + width)


def project_photos(layers: Sequence[Layer], parts: Sequence[np.ndarray], zoom: int, progress: Step) -> np.ndarray:
    """Blend the photos at their own resolution with the weights in `parts`. Texels that none covers are black."""
    factors = [times(layer.gain, part) for layer, part in zip(layers, parts)]
    total = sum(parts, np.full((GRID, GRID), 1e-6, np.float32))

    def paint(tile: Tile) -> np.ndarray:
        shares = tile.enlarge(total)
        colours = np.zeros((*shares.shape, 3), np.float32)
        for layer, part, factor in zip(layers, parts, factors):
            if tile.cut(part).any():
                # Only the box with non-zero weight is sampled, since most photos cover just a corner of a tile.
                box, shot = _around(tile.enlarge(part) > 0), layer.shot
                x, y = cv2.split(tile.enlarge(layer.pixels)[box])
                x, y = (axis / shot.zoom + float(start - 0.5) for axis, start in zip((x, y), shot.origin))
                photo = cv2.remap(shot.observation.crop.pixels, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
                colours[box] += photo * tile.enlarge(factor)[box]
        return times(colours, 1 / shares)

    return by_tiles(paint, zoom, 3, progress)


def complete(
    surface: Surface,
    photos: np.ndarray,
    albedo: Albedo,
    fill: Fill,
    blend: Blend,
    iris: np.ndarray | None,
    enamel: np.ndarray | None,
    progress: Step,
) -> np.ndarray:
    """Compose the final albedo map. `iris` and `enamel` are the colours that the artist chose, if any."""
    model, atlas = surface.model, surface.atlas
    points, teeth = atlas.spread(surface.vertices), atlas.spread(tooth_places(model, surface.vertices))
    centres = eye_centres(model, surface.vertices) if surface.has_eyeballs else np.empty((0, 3))
    eyes = measure_eyes(blend.in_colour(), blend.tone)
    enamel = measure_enamel(blend.in_colour()) if enamel is None else enamel
    front_teeth, fronts = find_front_teeth(blend.in_colour()), atlas.shares(upper_fronts(model, surface.normals))
    if iris is not None:
        eyes = replace(eyes[0], rings=np.tile(iris, (3, 1))), replace(eyes[1], rings=np.tile(iris, (3, 1)))
    upper, lower = (
        atlas.shares(MARGIN_COVER * zone)[..., None] for zone in (surface.upper_margins, surface.lower_margins)
    )
    skin, grey = 255 * np.exp(blend.tone), blend.is_monochrome
    uncovered = (1 - upper - lower).clip(0) * (1 - LIP_LINE * atlas.shares(surface.lip_line)[..., None])
    uncovered *= atlas.shares(mouth_occlusion(model, surface.vertices))[..., None]
    margins = (
        upper * skin * UPPER_MARGIN + lower * skin * (LOWER_MARGIN @ LUMINANCE if grey else LOWER_MARGIN)
    ).astype(np.float32)
    own, mirrored = (times(albedo.gain, share * albedo.detail) for share in (blend.own, blend.mirrored))
    mirrored *= blend.mirror_gain
    rest = 1 - blend.trust * albedo.detail
    filling, contrast, combed = times(fill.colours, 255 * rest), fill.contrast, fill.combed
    along = (points @ CROWN)[..., None] * CROWN
    strands = (points - along) / (np.linalg.norm(points - along, axis=-1, keepdims=True) + 0.01) * 0.08 + 0.12 * along
    strands = np.where(cv2.dilate(fill.brows, np.ones((5, 5)))[..., None] > 0, points * BROW_STRANDS, strands)

    def paint(tile: Tile) -> np.ndarray:
        colours = tile.cut(photos) * tile.enlarge(own)
        if tile.cut(mirrored).any():
            colours += sample(photos, tile.enlarge(atlas.twins) * tile.zoom) * tile.enlarge(mirrored)
        here = tile.enlarge(points)
        if tile.cut(rest).max() > 1e-3:
            grain = noise(here * 1500) + 0.6 * noise(here * 550)
            if tile.cut(combed).any():
                along_hair = tile.enlarge(strands)
                grain += tile.enlarge(combed) * (noise(along_hair * 800) + 0.8 * noise(along_hair * 220) - 0.7 * grain)
            colours += times(tile.enlarge(filling), 1 + tile.enlarge(contrast) * grain)
        parts = tile.enlarge(atlas.parts, cv2.INTER_NEAREST)
        colours = times(colours, tile.enlarge(uncovered)) + tile.enlarge(margins)
        for part, eye, centre, ring in zip(EYES, eyes, centres, surface.marks[EYE_RINGS[::-1]]):
            if (mask := parts == part).any():
                box = _around(mask)
                colours[mask] = 255 * paint_eye(eye, here[box] - centre, ring - centre)[mask[box]]
        if (mask := parts == Part.TEETH).any():
            colours[mask] = 255 * paint_teeth(tile.enlarge(teeth)[mask], enamel)
            if front_teeth:
                colours[mask] *= 1 + (tile.enlarge(fronts)[mask] * (front_teeth.at(here[mask]) - 1))[:, None]
        return colours

    return by_tiles(paint, len(photos) // len(own), 3, progress)

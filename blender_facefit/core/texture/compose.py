"""The colour map at full size: the photos, then their mirror image, then the fill, and the painted parts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from ..geometry.mesh import unit
from ..imaging.lighting import LUMINANCE
from ..imaging.noise import noise
from ..imaging.picture import sample
from ..model.morphable import Part
from ..model.openings import EYES, eye_centres
from ..values.landmarks import EYE_RINGS
from .eyes import measure_eyes, paint_eye
from .fill import Fill
from .layer import Layer
from .photos import Blend
from .surface import Surface
from .teeth import measure_enamel, paint_teeth, tooth_places
from .tiles import Tile, by_tiles

# The lids' moist edges, as shares of the skin's colour: the upper lies under the lashes, and the lower is pink.
UPPER_MARGIN, LOWER_MARGIN, MARGIN_COVER = 0.22, np.array([0.95, 0.8, 0.82]), 0.7
LIP_LINE = 0.3  # how much darker the lips are where they meet: the crease is too fine for the mesh to shade
CROWN = unit(np.array([0, 1, -0.55], np.float32))  # where hair grows away from, seen from the middle of the skull


def project_photos(layers: Sequence[Layer], parts: Sequence[np.ndarray], fill: Fill, zoom: int) -> np.ndarray:
    """The layers in their shares, sampled from the photos at their own resolution."""
    factors = [layer.gain * part[..., None] for layer, part in zip(layers, parts)]
    rest = 255 * fill.colours * (1 - sum(parts, np.zeros_like(fill.colours[..., 0])))[..., None]

    def paint(tile: Tile) -> np.ndarray:
        colours = tile.enlarge(rest)
        for layer, part, factor in zip(layers, parts, factors):
            if tile.cut(part).any():
                x, y = cv2.split(tile.enlarge(layer.pixels))
                shot = layer.shot
                x, y = (axis / shot.zoom + float(start - 0.5) for axis, start in zip((x, y), shot.origin))
                photo = cv2.remap(shot.observation.crop.pixels, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
                colours += photo * tile.enlarge(factor)
        return colours

    return by_tiles(paint, zoom, 3)


def complete(
    surface: Surface,
    photos: np.ndarray,
    own: np.ndarray,
    mirrored: np.ndarray,
    fill: Fill,
    blend: Blend,
    iris: np.ndarray | None,
) -> np.ndarray:
    """`own` and `mirrored` are each cell's shares of the projected `photos` and of their mirror image. `iris` is
    the artist's colour for the eyes."""
    model, atlas = surface.model, surface.atlas
    points, teeth = atlas.spread(surface.vertices), atlas.spread(tooth_places(model, surface.vertices))
    centres = eye_centres(model, surface.vertices) if surface.has_eyeballs else np.empty((0, 3))
    eyes, enamel = measure_eyes(blend.in_colour(), blend.tone), measure_enamel(blend.in_colour())
    if iris is not None:
        eyes = replace(eyes[0], rings=np.tile(iris, (3, 1))), replace(eyes[1], rings=np.tile(iris, (3, 1)))
    upper, lower = (
        atlas.shares(MARGIN_COVER * zone)[..., None] for zone in (surface.upper_margins, surface.lower_margins)
    )
    skin, grey = 255 * np.exp(blend.tone), bool(blend.layers) and blend.in_colour()[0][0].shot.is_monochrome
    uncovered = (1 - upper - lower).clip(0) * (1 - LIP_LINE * atlas.shares(surface.lip_line)[..., None])
    margins = (
        upper * skin * UPPER_MARGIN + lower * skin * (LOWER_MARGIN @ LUMINANCE if grey else LOWER_MARGIN)
    ).astype(np.float32)
    rest = 1 - own - mirrored
    filling, contrast = 255 * fill.colours * rest[..., None], atlas.shares(fill.contrast)
    combed = atlas.shares(fill.hair) * fill.straightness
    along = (points @ CROWN)[..., None] * CROWN
    strands = (points - along) / (np.linalg.norm(points - along, axis=-1, keepdims=True) + 0.01) * 0.08 + 0.12 * along

    def paint(tile: Tile) -> np.ndarray:
        colours = tile.cut(photos) * tile.enlarge(own)[..., None]
        if tile.cut(mirrored).any():
            colours += sample(photos, tile.enlarge(atlas.twins) * tile.zoom) * tile.enlarge(mirrored)[..., None]
        here = tile.enlarge(points)
        if tile.cut(rest).max() > 1e-3:
            grain = noise(here * 1500) + 0.6 * noise(here * 550)
            if tile.cut(combed).any():
                along_hair = tile.enlarge(strands)
                grain += tile.enlarge(combed) * (noise(along_hair * 800) + 0.8 * noise(along_hair * 220) - 0.7 * grain)
            colours += tile.enlarge(filling) * (1 + tile.enlarge(contrast) * grain)[..., None]
        parts = tile.enlarge(atlas.parts, cv2.INTER_NEAREST)
        colours = colours * tile.enlarge(uncovered)[..., None] + tile.enlarge(margins)
        for part, eye, centre, ring in zip(EYES, eyes, centres, surface.marks[EYE_RINGS[::-1]]):
            if (mask := parts == part).any():
                colours[mask] = 255 * paint_eye(eye, here - centre, ring - centre)[mask]
        if (mask := parts == Part.TEETH).any():
            colours[mask] = 255 * paint_teeth(tile.enlarge(teeth)[mask], enamel)
        return colours

    return by_tiles(paint, len(photos) // len(own), 3)

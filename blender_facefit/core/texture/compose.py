"""The colour map at full size: the photos, then their mirror image, then the fill, and the painted parts."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from ..geometry.mesh import unit
from ..imaging.picture import sample
from ..model.morphable import Part
from ..model.rig import EYES, eye_centres
from .eyes import Eye, paint_eye
from .fill import Fill
from .layer import Layer
from .surface import Surface
from .teeth import paint_teeth, tooth_places
from .tiles import Tile, by_tiles, noise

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
    eyes: Sequence[Eye],
    tone: np.ndarray,
) -> np.ndarray:
    """`own` and `mirrored` are each cell's shares of the projected `photos` and of their mirror image."""
    model, atlas = surface.model, surface.atlas
    points, teeth = atlas.spread(surface.vertices), atlas.spread(tooth_places(model, surface.vertices))
    centres = eye_centres(model, surface.vertices) if surface.has_eyeballs else np.empty((0, 3))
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
        for part, eye, centre in zip(EYES, eyes, centres):
            if (mask := parts == part).any():
                colours[mask] = 255 * paint_eye(eye, here - centre, tone)[mask]
        if (mask := parts == Part.TEETH).any():
            colours[mask] = 255 * paint_teeth(tile.enlarge(teeth)[mask])
        return colours

    return by_tiles(paint, len(photos) // len(own), 3)

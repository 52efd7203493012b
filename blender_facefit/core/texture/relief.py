"""Makes the normal and roughness maps. Height follows the albedo's fine detail (dark is deep), plus pores."""

from __future__ import annotations

import cv2
import numpy as np

from ..geometry.mesh import smoothstep
from ..imaging.colour import logarithm
from ..imaging.lighting import LUMINANCE
from ..imaging.noise import noise
from ..model.morphable import Part
from ..model.openings import EYES, sphere
from ..system.progress import Step, quietly
from ..values.landmarks import FOREHEAD, NOSE_BRIDGE, NOSE_TIP
from .atlas import GRID
from .surface import Surface
from .tiles import Tile, by_tiles

DEPTH_M, CONTRAST_LIMIT = 0.0003, 0.1  # depth per unit of log colour; higher contrast is pigment or hair
PORE_M, PORE_DEPTH_M = 0.00045, 0.000012
SKIN, OILY, LIPS, HAIR, TEARS = 0.54, 0.45, 0.48, 0.72, 0.15
# The cornea is more tightly curved than the eyeball, which makes its catchlight small.
CORNEA_RADIUS_M, CORNEA_RIM_M = 0.0078, 0.006
WET = {Part.EYE_LEFT: 0.06, Part.EYE_RIGHT: 0.06, Part.TEETH: 0.25, Part.TONGUE: 0.35, Part.MOUTH: 0.35}


def _roughness(surface: Surface, hair: np.ndarray) -> np.ndarray:
    marks = surface.marks
    middle = np.linspace([marks[NOSE_TIP], marks[NOSE_BRIDGE]], [marks[NOSE_BRIDGE], marks[FOREHEAD]], 6)
    values = SKIN + (OILY - SKIN) * smoothstep(0.035, 0.008, surface.distance(middle.reshape(-1, 3)))
    values += (LIPS - values) * surface.model.regions["lips"]
    values += (HAIR - values) * hair
    values += (TEARS - values) * np.maximum(surface.upper_margins, surface.lower_margins)
    for part, value in WET.items():
        values[surface.model.parts == part] = value
    return values


def make_relief(
    surface: Surface, colour: np.ndarray, hair: np.ndarray, progress: Step = quietly
) -> tuple[np.ndarray, np.ndarray]:
    """Return the normal and roughness maps, given the full-size albedo map and the (V,) hair coverage."""
    atlas, regions, zoom = surface.atlas, surface.model.regions, len(colour) // GRID
    points, roughness = atlas.spread(surface.vertices), atlas.spread(_roughness(surface, hair))
    # These are metres per texel. They are large between two UV islands, which flattens the normal map there.
    down, across = (np.linalg.norm(step, axis=-1).clip(3e-4) / zoom for step in np.gradient(points, axis=(0, 1)))
    skin = (atlas.parts == Part.SKIN).astype(np.float32)
    pores = atlas.shares((1 - regions["lips"]) * (1 - 0.7 * regions["eyelids"]) * (0.6 + 0.4 * regions["face"]))

    eyeballs = {eye: sphere(surface.vertices[surface.model.parts == eye]) for eye in EYES if surface.has_eyeballs}

    def paint(tile: Tile) -> np.ndarray:
        grey = logarithm(tile.cut(colour).astype(np.float32) @ (LUMINANCE / 255))
        fine = cv2.GaussianBlur(grey, (0, 0), 0.17 * zoom) - cv2.stackBlur(grey, (4 * zoom + 1,) * 2)
        fine /= np.sqrt(1 + (fine / CONTRAST_LIMIT) ** 2)
        pits = noise(tile.enlarge(points) / PORE_M).clip(0) * tile.enlarge(pores)
        height, on_skin = DEPTH_M * fine - PORE_DEPTH_M * pits, tile.enlarge(skin)
        shaped = on_skin.copy()
        for part, (centre, radius) in eyeballs.items():
            if (ball := tile.enlarge(atlas.parts, cv2.INTER_NEAREST) == part).any():
                offsets = tile.enlarge(points) - centre.astype(np.float32)
                bulge = (
                    (CORNEA_RIM_M**2 - (offsets[..., :2] ** 2).sum(-1)).clip(0) * (1 / CORNEA_RADIUS_M - 1 / radius) / 2
                )
                height[ball], shaped[ball & (bulge > 0) & (offsets[..., 2] > 0)] = bulge[ball], 1
        # Rows run down and V runs up, so the second slope keeps its sign.
        x = cv2.Sobel(height, -1, 1, 0, scale=-1 / 8) * shaped / tile.enlarge(across)
        y = cv2.Sobel(height, -1, 0, 1, scale=1 / 8) * shaped / tile.enlarge(down)
        z = 127.5 / np.sqrt(1 + x * x + y * y)
        rough = tile.enlarge(roughness) + on_skin * (0.025 * pits - 0.5 * fine)
        return cv2.merge([127.5 + x * z, 127.5 + y * z, 127.5 + z, 255 * rough])

    maps = by_tiles(paint, zoom, 4, progress)
    return cv2.cvtColor(maps, cv2.COLOR_RGBA2RGB), maps[..., 3].copy()

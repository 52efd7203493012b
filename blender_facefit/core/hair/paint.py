"""Paints the hair's RGBA texture: projected photos where they face the hair, and synthesised strands elsewhere."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import numpy as np

from ..geometry.mesh import smoothstep
from ..imaging.colour import GAMMA, median
from ..imaging.kernels import exp, times
from ..imaging.lighting import LUMINANCE
from ..imaging.picture import sample
from ..model.auricles import auricles
from ..model.morphable import MorphableModel
from ..system.parallel import each
from ..system.progress import Step, part, quietly
from ..values.observation import Label
from .guides import trace
from .mesh import LEAST_COVER, caps
from .photo import HairPhoto, ProjectedSheet, Source
from .rays import ACROSS, AREAS_M2, SHAPE, blurred, relaxed
from .sheet import APART_M, Piece, Sheet
from .strands import draw_strands
from .tile import Tile, tiles_of

LARGEST_SIDE = 2048  # A larger texture is upsampled from this size, as photos seldom show hair more finely.
COLOUR_FACING, DETAIL_FACING, SHARPEST = (0.05, 0.35), (0.3, 0.55), 8  # view-angle cosines; their blend exponent
KEPT_SHADING, WIDEST_SHADING = 0.8, 0.5  # the fraction of broad log shading that is kept, and its limit
AMBIENT = 0.55  # Hair that faces away from the camera gets about this fraction of the light; a render reapplies it.
MIRRORED, GUESS, SPREAD_M = 0.05, 0.004, 0.0015  # weights of the mirror image and the median; diffusion length
# The drawn strands take the photos' contrast in log brightness, within limits. Light scatters through fair hair and
# fills its shadows, so the limits fall as the hair's sRGB level rises.
LEVELS, LEAST_CONTRAST, MOST_CONTRAST = (0.1, 0.3, 0.6), (0.24, 0.11, 0.055), (0.32, 0.17, 0.085)
DRAWN = (0.85, 0.15)  # the share of that contrast where no photo shows the hair, and where one does
SHARPENING = 1.2  # The layers are offset from each other, which blurs the detail that they share.
LIFT = 0.1  # a log gain that makes up for the shadows of the cards
OPACITY, SHEER = (1.0, 0.85), 0.4  # of each layer of cards; and the share of it that gives way to a photo on the cap
TEXEL_M = 0.55  # about the length of a sheet's grid, so that a texel is this over the tile's side
# The rows are for the hairline, where the painted scalp takes over, for hanging ends, and for the edge of cloth. The
# columns are the coverage at which the hair starts to fade in, the fade's span, its jitter per strand, and how far a
# photo shifts the coverage.
EDGES = np.array([[0.5, 0.5, 0.09, 0.1], [0.4, 0.2, 0.14, 0.3], [0.42, 0.06, 0, 0.1]], np.float32)
FOLD_M = 0.007  # the blur that turns drawn locks into folds of cloth
HANGING, HAIRLINE_CELLS = 0.3, 1.5
STRAYING = (-1, 1.8)  # the limits of a strand's jitter, in standard deviations
EDGE_FROM, EDGE_TO = (0.15, 0.35), (1, 0.8)  # A photo shifts only coverage that lies between these two ramps.


def _broad_colours(
    projections: Sequence[ProjectedSheet], sheet: Sheet, fallback: np.ndarray, keep_light: bool
) -> np.ndarray:
    """Return (ROWS, COLUMNS, 3) low-frequency log colours. Where no photo shows the hair, they fade to its median."""
    sums = np.zeros((*SHAPE, 4))
    as_seen = keep_light or sheet.piece == Piece.BEARD  # A beard has to match the one painted on the skin beside it.
    for projected in projections:
        pure, facing = projected.read(projected.photo.pure), projected.facing
        weights = pure * smoothstep(*COLOUR_FACING, facing) * (0.2 + facing**2) * (sheet.cover > LEAST_COVER)
        lit = 0 if as_seen else np.log(AMBIENT + (1 - AMBIENT) * facing)[..., None] / GAMMA
        sums += np.dstack([projected.photo.broad(projected.pixels) - lit, np.ones(SHAPE)]) * weights[..., None]
    sums += MIRRORED * sums[:, ACROSS]
    logs, weights = sums[..., :3] / (sums[..., 3:] + 1e-9), sums[..., 3:]
    usual = median(logs.reshape(-1, 3), (weights[..., 0] * AREAS_M2).ravel()) if weights.sum() > 1 else fallback
    if not keep_light:
        light = (logs - usual) @ LUMINANCE
        logs += (np.clip(KEPT_SHADING * light, -WIDEST_SHADING, WIDEST_SHADING) - light)[..., None]
    return relaxed((logs * weights + GUESS * usual) / (weights + GUESS), weights + GUESS, SPREAD_M)


def _photographed(projections: Sequence[ProjectedSheet], tile: Tile) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each texel's detail from the best-facing photo, its trust, and a vote from -1 (skin) to 1 (hair)."""
    detail, sides = np.zeros((tile.side, tile.side, 4), np.float32), np.zeros((tile.side, tile.side, 2), np.float32)
    trust = np.zeros((tile.side, tile.side), np.float32)
    for projected in projections:
        pixels, facing = tile.spread(projected.pixels), projected.facing
        seen = sample(projected.photo.detail, pixels, cv2.BORDER_CONSTANT)
        sharp, clear, vote = cv2.split(
            tile.spread(np.dstack([facing**SHARPEST, smoothstep(*DETAIL_FACING, facing), facing**3]))
        )
        trust = np.maximum(trust, clear * seen[..., 3])
        sharp *= seen[..., 3]
        seen[..., 3] = 1
        detail += times(seen, sharp)
        sides += times(sample(projected.photo.sides, pixels, cv2.BORDER_CONSTANT), vote)
    hair, skin = cv2.split(sides)
    *colours, weights = cv2.split(detail)
    return cv2.merge([colour / (weights + 1e-9) for colour in colours]), trust, (hair - skin) / (hair + skin + 0.1)


def _softened(sheet: Sheet) -> np.ndarray:
    """Return the coverage with a softened hairline. A half-transparent inner layer shadows the skin under it, which
    would draw a dark line along a sharp hairline."""
    sharp = blurred(sheet.cover, 0.5)
    return sharp + (1 - sheet.hangs) * (np.minimum(blurred(sheet.cover, HAIRLINE_CELLS), sharp) - sharp)


def _paint_sheet(
    photos: Sequence[HairPhoto], sheet: Sheet, tile: Tile, fallback: np.ndarray, keep_light: bool
) -> list[np.ndarray]:
    """Return an RGBA tile for each layer of the sheet."""
    cover = tile.spread(_softened(sheet))
    projections, used = [photo.projected(sheet) for photo in photos], cover > LEAST_COVER / 3
    with ThreadPoolExecutor(1) as spare_core:
        photographed = spare_core.submit(_photographed, projections, tile)
        broad = spare_core.submit(_broad_colours, projections, sheet, fallback, keep_light)
        drawn, (_, *strands) = draw_strands(trace(sheet), sheet.locks, tile, TEXEL_M / tile.side)
    if cloth := sheet.label == Label.THING:
        drawn = cv2.stackBlur(drawn, (round(FOLD_M * tile.side / TEXEL_M) | 1,) * 2)
    some = cv2.blur(drawn, (3, 3))[::4, ::4][used[::4, ::4]]
    drawn = (drawn - some.mean()) / (some.std() + 1e-6)
    level = np.exp(np.median(broad.result()[sheet.cover >= min(0.5, sheet.cover.max())] @ LUMINANCE))
    seen = np.average([0, *(photo.contrast for photo in photos)], weights=[1e-9, *(photo.area for photo in photos)])
    contrast = float(np.clip(seen, np.interp(level, LEVELS, LEAST_CONTRAST), np.interp(level, LEVELS, MOST_CONTRAST)))
    detail, trust, say = photographed.result()
    invented = contrast * drawn * np.maximum(DRAWN[0] * np.sqrt(1 - trust**2), DRAWN[1])
    detail = times(detail, SHARPENING * trust * used) + cv2.merge([invented * used] * 3)
    colours = cv2.convertScaleAbs(exp(tile.spread(broad.result() + LIFT) + detail), alpha=255)

    rooted = EDGES[2 if cloth else 0]
    start, span, ragged, sway = cv2.split(tile.spread(rooted + sheet.hangs[..., None] * (EDGES[1] - rooted)))
    # Where a photo faces the hair's edge, it places that edge more finely than the rays do.
    cover += sway * say * smoothstep(*EDGE_FROM, cover) * smoothstep(*EDGE_TO, cover)
    edge = smoothstep(0, 1, (cover + ragged * drawn.clip(*STRAYING) - start) / span)
    apart = smoothstep(0.8 * APART_M, 2 * APART_M, np.linalg.norm(sheet.outer - sheet.cap, axis=-1))
    # Where the hair is lifted off the skin, a hole in the cap would show the dark space under it.
    lifted = tile.spread(smoothstep(0, 1, apart) * smoothstep(HANGING, 0, sheet.hangs) * (sheet.cover > 0.5))
    # Cards fade out at the hairline, but hang past the cap's hem.
    room = tile.spread(apart**2) * np.maximum(edge, tile.spread(smoothstep(HANGING, 1, sheet.hangs)))
    room *= 1 - SHEER * trust * edge
    alphas = [np.maximum(edge, lifted), *(opacity * alpha * room for opacity, alpha in zip(OPACITY, strands))]
    return [cv2.merge([colours, cv2.convertScaleAbs(alpha, alpha=255)]) for alpha in alphas]


def paint_hair(
    model: MorphableModel,
    vertices: np.ndarray,
    sheets: Sequence[Sheet],
    sources: Sequence[Source],
    fallback: np.ndarray,
    size: int,
    keep_light: bool,
    progress: Step = quietly,
) -> np.ndarray:
    """Return the (size, size, 4) uint8 sRGB and alpha map. `fallback` is the log colour if no photo shows the hair."""
    points, triangles = caps(sheets)
    points, triangles = np.vstack([vertices, points]), np.vstack([model.triangles, len(vertices) + triangles])
    labels, side = [sheet.label for sheet in sheets], min(size, LARGEST_SIDE)
    ears = (vertices[(auricles(model) > 0.5) & (way * vertices[:, 0] > 0)] for way in (1, -1))
    lobes = np.array([ear[ear[:, 1].argmin()] for ear in ears])
    photos = {
        label: each(
            partial(HairPhoto, vertices=points, triangles=triangles, label=label, lobes=lobes),
            sources,
            part(progress, number / 4, (number + 1) / 4),
        )
        for number, label in enumerate(set(labels))
    }
    image = np.zeros((side, side, 4), np.uint8)

    def paint(piece: int) -> None:
        starts, share = tiles_of(piece)
        tile = Tile(int(side * share))
        for (left, top), square in zip(
            (side * starts).astype(int), _paint_sheet(photos[labels[piece]], sheets[piece], tile, fallback, keep_light)
        ):
            image[top : top + tile.side, left : left + tile.side] = square

    each(paint, range(len(sheets)), part(progress, 0.5, 1))
    return cv2.resize(image, (size, size))

"""Draws the strands of each lock into its layer's square of the texture: clumped, curled and frizzy."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from .curl import Locks
from .guides import POINTS, Guides
from .rays import COLUMNS, STEP_M
from .tile import Tile

STRAND_M, TONES = 0.0009, 3  # the spacing of a lock's strands at its root, and the number of shades that they have
POINTS_IN_TURN = 10
WAVES = 2 * np.pi * 5 / COLUMNS  # The waves' phase drifts to and fro five times around the head.
ROOTS, TIPS = (0, 0.22), (0.62, 1)  # the ranges along a lock in which its strands start and end
LIT = ((0.15, 0.45), (0.5, 0.8))  # A lock bulges into the light between two places in these ranges.
# These are in levels of a uint8 image: the mean, and the spreads among locks and among strands.
MIDDLE, LOCK_LEVELS, STRAND_LEVELS, LIT_LEVELS = 128, 42, 30, 40
SHADOW_M, SHADOW_LEVELS, GAP_LEVEL = 0.002, 60, 70  # a lock's shadow on those below; the cap between its strands
SEAM = 0.47  # A guide that comes this far from the middle of its tile may have strands past the seam.
SHIFT = 4  # OpenCV takes points with this many fractional bits.


def _strands(guides: Guides, locks: Locks, tile: Tile, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the (G, strands, points, 2) fixed-point texels of the strands, and of their lit stretches."""
    spread = locks.width - 2 * locks.radius * (0.5 + 0.5 * locks.loops)
    count = TONES * max(round(spread / STRAND_M / TONES / (1 + locks.loops)), 2)
    points = max(POINTS + 2, round(POINTS_IN_TURN * locks.length / locks.pitch))
    # Every lock has the same strands in another order, so that a lock does not depend on how many others there are.
    own = random.random((64, 8, count, 1), np.float32)[guides.seeds % 64]
    place, start, end, lit_from, lit_to, wander, lag, size = np.moveaxis(own, 1, 0)
    place = 2 * place - 1
    phase, girth = guides.randoms.T[2:4, :, None, None].astype(np.float32)
    if not locks.loops:  # Neighbouring locks wave together, so the phase goes on from the root's place.
        columns, rows = guides.cells[:, 0].T[..., None, None].astype(np.float32)
        phase, girth = rows * STEP_M / locks.pitch + np.sin(columns * WAVES) / 3 + phase / 5, 0.4 + girth / 5
    lengths = guides.lengths[:, None, None].astype(np.float32)
    frames = np.dstack([tile.texels(guides.cells), guides.along * tile.scale, guides.across * tile.scale])
    frames = frames.astype(np.float32)
    rows = np.broadcast_to(np.arange(len(frames), dtype=np.float32)[:, None], (len(frames), count * points))

    def between(first: np.ndarray, last: np.ndarray) -> np.ndarray:
        t = first + (last - first) * np.linspace(0, 1, points, dtype=np.float32)
        angles = 2 * np.pi * (t * lengths / (locks.pitch * (0.75 + 0.5 * girth)) + phase + 0.15 * lag)
        radii = locks.radius * (0.7 + 0.3 * size)
        across = place * spread / 2 * (1 - (1 - locks.clump) * t**2) + radii * np.sin(angles)
        across += locks.frizz * 2 * t * np.sin(9 * t + 40 * wander) * (0.3 + 2 * wander**4)
        along = locks.loops * radii * np.cos(angles)
        frame = cv2.remap(frames, (t * (POINTS - 1)).reshape(rows.shape), rows, cv2.INTER_LINEAR).reshape(*t.shape, 6)
        texels = [frame[..., k] + along * frame[..., 2 + k] + across * frame[..., 4 + k] for k in (0, 1)]
        return (np.stack(texels, -1) * 2**SHIFT).astype(np.int32)

    def within(limits: tuple[float, float], shares: np.ndarray) -> np.ndarray:
        return limits[0] + (limits[1] - limits[0]) * shares

    # The strands in the middle of a lock are the longest, which tapers it.
    whole = between(within(ROOTS, start), within(TIPS, 1 - end * (0.4 + 0.6 * np.abs(place))))
    return whole, between(within(LIT[0], lit_from), within(LIT[1], lit_to))


def _draw_layer(guides: Guides, locks: Locks, tile: Tile, layer: int) -> tuple[np.ndarray, np.ndarray]:
    """Return one layer's brightness times its alpha, and its alpha."""
    image = np.zeros((tile.side, tile.side, 3), np.uint8)  # OpenCV cannot antialias two channels.
    if len(guides.seeds):
        whole, lit = _strands(guides, locks, tile, np.random.default_rng(layer))
        levels = MIDDLE + LOCK_LEVELS * (2 * guides.randoms[:, 4] - 1)
        period = round(COLUMNS * tile.scale[0] * 2**SHIFT)
        # A lock that crosses the seam at the back is drawn again on the other side of the tile.
        columns = tile.texels(guides.cells)[..., 0] - tile.side / 2
        wraps = np.sign(columns.mean(1)) * (np.abs(columns).max(1) > SEAM * tile.side)
        for lock in np.argsort(guides.randoms[:, 0]):
            shades = levels[lock] + STRAND_LEVELS * (np.arange(TONES) - TONES / 2)
            groups = [*np.split(whole[lock], TONES), np.split(lit[lock], TONES)[-1]]
            for strands, shade in zip(groups, [*shades, shades[-1] + LIT_LEVELS]):
                copies = list(strands - np.array([wraps[lock] * period, 0], np.int32)) if wraps[lock] else []
                cv2.polylines(image, [*strands, *copies], False, (shade, 255, 0), 1, cv2.LINE_AA, SHIFT)
    return image[..., 0].astype(np.float32), image[..., 1] / np.float32(255)


def draw_strands(
    layers: Sequence[Guides], locks: Locks, tile: Tile, texel_m: float
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the brightness of all the layers as they are seen from outside, and the alpha of each."""
    total, alphas = np.full((tile.side, tile.side), GAP_LEVEL, np.float32), []
    for layer, guides in enumerate(layers):
        light, alpha = _draw_layer(guides, locks, tile, layer)
        if layer:
            total -= SHADOW_LEVELS * cv2.blur(alpha, (round(2 * SHADOW_M / texel_m) | 1,) * 2) ** 2
        total += light - alpha * total
        alphas.append(alpha)
    return total, alphas

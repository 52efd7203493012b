"""A picture with alpha as a PNG of 256 colours. Needs numpy alone.

glTF has no other way to make such a map small, and hair has few hues: its map comes to a third of the size.
"""

from __future__ import annotations

import struct
import zlib

import numpy as np

from ...geometry.products import squared_distances

# Clear, see-through and solid texels each have entries of their own, so that the clear and the solid stay exactly so.
# The colour of a clear texel shows only where it is filtered with its neighbours.
ALPHAS, ENTRIES = (1, 255), (8, 120, 128)
WEIGHTS = np.array([1, 1, 1, 0.7], np.float32)  # the weight of an error in each channel
BITS = 6  # texels that agree in so many bits of each channel get the same entry
ROUNDS, SAMPLES = 8, 12_000


def paletted_png(pixels: np.ndarray) -> bytes:
    """Encode an (h, w, 4) uint8 image, top row first, as a PNG with a palette."""
    height, width, _ = pixels.shape
    texels = np.ascontiguousarray(pixels).reshape(-1, 4)
    kinds, indices = np.digitize(np.arange(256), ALPHAS).astype(np.uint8)[texels[:, 3]], np.zeros(len(texels), np.uint8)
    cells = np.zeros(len(texels), np.int32)
    for channel in texels.T:
        cells = cells << BITS | channel >> 8 - BITS
    palette, entry_of = np.zeros((0, 4)), np.zeros(1 << 4 * BITS, np.uint8)
    example_of = np.zeros(len(entry_of), np.int32)
    for kind, count in enumerate(ENTRIES):
        if len(rows := np.flatnonzero(kinds == kind)):
            centres = _centres(texels[rows[:: len(rows) // SAMPLES + 1]] * WEIGHTS, count)
            own = cells[rows]
            example_of[own[::-1]] = rows[::-1]  # The last write wins, which finds each cell's first texel unsorted.
            examples = rows[example_of[own] == rows]
            for some in np.array_split(examples, len(examples) // SAMPLES + 1):  # Batches keep the table small.
                entry_of[cells[some]] = len(palette) + squared_distances(centres, texels[some] * WEIGHTS).argmin(0)
            indices[rows], palette = entry_of[own], np.r_[palette, centres / WEIGHTS]
    palette = np.rint(palette).astype(np.uint8)
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 3, 0, 0, 0),
        b"PLTE" + palette[:, :3].tobytes(),
        b"tRNS" + palette[:, 3].tobytes(),
        b"IDAT" + zlib.compress(np.pad(indices.reshape(height, width), ((0, 0), (1, 0))).tobytes(), 4),
        b"IEND",
    )
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def _centres(points: np.ndarray, count: int) -> np.ndarray:
    """Return up to `count` cluster centres by k-means, with k-means++ seeding (Arthur and Vassilvitskii 2007)."""
    random, gaps, chosen = np.random.default_rng(0), np.full(len(points), 1e6), list[int]()
    channels = np.ascontiguousarray(points.T)  # sums along the last axis are slow where it is short
    while len(chosen) < count and gaps.any():
        chosen.append(random.choice(len(points), p=gaps / gaps.sum()))
        gaps = np.minimum(gaps, ((channels - points[chosen[-1], :, None]) ** 2).sum(0))
    centres = points[chosen]
    for _ in range(ROUNDS):
        nearest = squared_distances(centres, points).argmin(0)
        sizes = np.bincount(nearest, minlength=len(centres))[:, None]
        sums = np.stack([np.bincount(nearest, channel, len(centres)) for channel in channels], 1)
        centres = np.where(sizes > 0, sums / sizes.clip(1), centres)
    return centres

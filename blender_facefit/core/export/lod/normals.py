"""Bakes what a coarse mesh has lost into its normal map. The two meshes share their UVs, so no rays are cast."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...geometry.raster import rasterise

FRAMES_SIDE = 1024  # Tangent frames are compared at this size at most, which gives the finest face several texels.
MARGIN = 4  # padding around each UV island, in texels of that size
LEAST_UP = 0.2  # a normal that lies flatter than this on the coarse face would be lit from behind


@dataclass(frozen=True)
class Frames:
    """A mesh's tangent space, at the corners of its T triangles."""

    uvs: np.ndarray  # (T, 3, 2)
    axes: np.ndarray  # (T, 3, 3, 3): the tangent, the bitangent and the normal


def rebased(pixels: np.ndarray, full: Frames, coarse: Frames) -> np.ndarray:
    """Convert the full mesh's (h, w, 3) normal map, in [0, 1] with the bottom row first, to the coarse mesh's tangent
    space: n_coarse = axes_coarse^-T @ axes_full^T @ n_full."""
    height, width, _ = pixels.shape
    size = min(width, FRAMES_SIDE), min(height, FRAMES_SIDE)
    (theirs, on_theirs), (ours, on_ours) = _drawn(full, size), _drawn(coarse, size)
    duals = np.stack([np.cross(ours[k - 2], ours[k - 1], axis=0) for k in range(3)])
    duals *= np.sign((duals[2] * ours[2]).sum(0))  # This is the inverse up to scale, which normalising removes.
    known = on_theirs & on_ours
    changes = np.einsum("icn,jcn->ijn", duals, theirs)
    changes[..., ~known] = np.eye(3)[..., None]
    nearest = _padded(known.reshape(size[::-1]))
    nearest = nearest[np.arange(height) * size[1] // height][:, np.arange(width) * size[0] // width]
    normals = np.ascontiguousarray(np.moveaxis(2 * pixels - 1, -1, 0))
    made = np.array([sum(part[nearest] * normal for part, normal in zip(row, normals)) for row in changes])
    made[2] = np.maximum(made[2], LEAST_UP * np.hypot(made[0], made[1]) + 1e-12)
    return np.moveaxis(made / (2 * np.sqrt((made * made).sum(0))) + 0.5, 0, -1)


def _drawn(frames: Frames, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Rasterise the tangent frames in UV space. Return the (3, 3, texels) axes and a (texels,) coverage mask."""
    raster, axes = rasterise(frames.uvs * size, size), np.zeros((9, size[0] * size[1]), np.float32)
    axes[:, raster.pixels] = raster.interpolate(frames.axes.reshape(-1, 3, 9)).T
    return axes.reshape(3, 3, -1), axes[6:].any(0)


def _padded(known: np.ndarray) -> np.ndarray:
    """For each texel, the flat index of a known one within the margin, or else its own."""
    nearest = np.arange(known.size, dtype=np.int32).reshape(known.shape)
    for axis, step in [(0, 1), (0, -1), (1, 1), (1, -1)] * MARGIN:
        reached = ~known & np.roll(known, step, axis)
        nearest, known = np.where(reached, np.roll(nearest, step, axis), nearest), known | reached
    return nearest

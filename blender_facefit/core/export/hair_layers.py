"""Composites the hair over a render of the head, alpha-blending all of a pixel's fragments in depth order."""

from __future__ import annotations

import numpy as np

from ..geometry.camera import Camera
from ..geometry.mesh import triangulate, unit, vertex_normals
from ..geometry.raster import rasterise
from ..imaging.lighting import to_linear, to_srgb
from ..values.results import Hair

LIFT_M = 0.001  # a depth bias: the hair's edge lies on the skin, whose depth is sampled elsewhere in the pixel
MOST_OPAQUE = 0.999  # This keeps the logarithm of the transmittance finite.


class HairLayers:
    """The fragments of hair that one camera sees. `albedo` and `normals` are (fragments, 3)."""

    def __init__(self, hair: Hair, image: np.ndarray, camera: Camera, head_depths: np.ndarray) -> None:
        """`image` is the hair's RGBA map. `head_depths` is (height, width, samples)."""
        corners = triangulate(hair.faces)
        triangles, (height, width, samples) = hair.faces.ravel()[corners], head_depths.shape
        raster = rasterise(camera.project(hair.vertices)[triangles], (width, height))  # This keeps every fragment.
        values = np.c_[camera.depth(hair.vertices), vertex_normals(hair.vertices, triangles)][triangles]
        values = raster.interpolate(np.dstack([hair.uvs.reshape(-1, 2)[corners], values]))
        columns, rows = (values[:, :2] * len(image)).astype(int).clip(0, len(image) - 1).T
        texels, depths = image.reshape(-1, 4).take((len(image) - 1 - rows) * len(image) + columns, 0), values[:, 2]
        in_front = np.mean(
            [sample.take(raster.pixels) > depths - LIFT_M for sample in head_depths.reshape(-1, samples).T], 0
        )
        alpha = in_front * texels[:, 3] * (MOST_OPAQUE / 255)

        kept = np.flatnonzero(alpha)
        kept = kept[np.lexsort((depths[kept], raster.pixels[kept]))]
        self._pixels, clear = raster.pixels[kept], np.log1p(-alpha[kept])
        before = np.cumsum(clear) - clear
        self._shares = alpha[kept] * np.exp(before - before[np.searchsorted(self._pixels, self._pixels)])
        self.albedo, self.normals = to_linear(texels[kept, :3]), unit(values[kept, 3:])

    def over(self, picture: np.ndarray, colours: np.ndarray) -> np.ndarray:
        """Composite the fragments, with these linear `colours`, over the uint8 sRGB `picture`."""
        behind = to_linear(picture).reshape(-1, 3)
        changes = self._shares[:, None] * (colours - behind[self._pixels])
        total = np.stack([np.bincount(self._pixels, channel, len(behind)) for channel in changes.T], 1)
        return to_srgb((behind + total).astype(np.float32)).reshape(picture.shape)

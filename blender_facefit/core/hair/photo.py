"""A photo's hair, split into broad colour and detail; and where a piece of the hair lies in it."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from ..geometry.camera import Camera, pixels_per_metre
from ..geometry.mesh import smoothstep, unit
from ..geometry.raster import render
from ..imaging.colour import logarithm
from ..imaging.kernels import minus, times
from ..imaging.lighting import LUMINANCE
from ..imaging.picture import Picture, sample
from ..values.observation import Crop, Label
from .gravity import swung
from .sheet import Sheet, normals_of
from .view import FAR_M, OWN

PIXEL_M, DEPTH_PIXEL_M = 0.0005, 0.002
BROAD_M, BROAD_STEP = 0.01, 4  # the blur that splits colour from detail; the blurred image's stride
FROM_WALL_M, FROM_SKIN_M = (0.001, 0.005), (0.001, 0.004)  # distances over which a pixel becomes pure hair
WALL_CELLS = 24  # the side of the grid on which the background's local colour is estimated
WALL_SHARE, ALIKE = (0.35, 0.7), 0.3  # a share of the way from hair to background; a negligible log colour step
GAPS_M = (0.03, 0.012)  # The background shows between locks only this near the outline.
EARRING_M, FROM_EARRING_M = 0.025, (0.011, 0.02)  # how far one hangs; distances from that line
HIDDEN_M = (0.012, 0.006)


@dataclass(frozen=True)
class Source:
    crop: Crop
    camera: Camera
    exposure: np.ndarray  # (3,) gains to the skin's exposure and white balance
    dye: np.ndarray  # (3,) further gains for the hair on the scalp


def _unlike_the_wall(logs: np.ndarray, hair: np.ndarray, from_wall: np.ndarray) -> np.ndarray:
    """Return weights that fall from 1 to 0 as a pixel's colour goes from the hair's to the nearby background's."""
    if not (hair > 0.5).any():
        return hair
    wall, size = (from_wall == 0).astype(np.float32), logs.shape[1::-1]
    sums = cv2.resize(cv2.merge([times(logs, wall), wall]), (WALL_CELLS,) * 2, interpolation=cv2.INTER_AREA)
    sums = cv2.GaussianBlur(sums, (0, 0), 1.5)
    usual = np.median(logs[hair > 0.5][::7], 0)
    way = sums[..., :3] / (sums[..., 3:] + 1e-6) - usual
    way = cv2.resize(way / ((way**2).sum(-1, keepdims=True) + ALIKE**2), size)
    return 1 - smoothstep(*WALL_SHARE, (minus(logs, usual) * way) @ np.ones(3, np.float32)) * smoothstep(
        *GAPS_M, from_wall
    )


class HairPhoto:
    """One photo's hair. `pure` says how purely each pixel is hair. `detail` holds the high-frequency log colour, with
    `pure` as a fourth channel. `sides` holds the shares of hair and of skin. `contrast` is the standard
    deviation of the detail, over an `area` in square metres."""

    def __init__(
        self, source: Source, vertices: np.ndarray, triangles: np.ndarray, label: Label, lobes: np.ndarray
    ) -> None:
        """Analyse the pixels that have `label`. The mesh holds everything that can occlude them, and `lobes` are the
        (N, 3) tips of its ears."""
        picture = Picture(source.crop, 1 / (PIXEL_M * pixels_per_metre(source.camera)))
        self.camera = source.camera.cropped(source.crop.origin, picture.scale)
        pixel_m = 1 / pixels_per_metre(self.camera)
        hair, own = picture.share(label), picture.share(*set(OWN) - {label})

        def distance(marked: np.ndarray) -> np.ndarray:
            return cv2.distanceTransform((~marked).view(np.uint8), cv2.DIST_L2, 3).clip(0, 1e3) * np.float32(pixel_m)

        from_wall, from_skin = distance(hair + own < 0.5), distance(own > 0.5)
        pure = smoothstep(*FROM_WALL_M, from_wall) * smoothstep(*FROM_SKIN_M, from_skin)
        # The segmentation takes earrings for hair, so the place where they hang is not read.
        earrings = np.zeros(hair.shape, np.uint8)
        for x, y in self.camera.project(lobes).astype(int).tolist():
            cv2.line(earrings, (x, y), (x, y + round(EARRING_M / pixel_m)), (1,))
        pure *= smoothstep(*FROM_EARRING_M, distance(earrings > 0))
        gains = source.exposure * (source.dye if label == Label.HAIR else 1)
        logs = cv2.LUT(picture.pixels, logarithm(np.outer(np.arange(256), gains / 255).astype(np.float32))[None])
        pure *= _unlike_the_wall(logs, pure, from_wall)
        sums = cv2.stackBlur(cv2.merge([times(logs, pure), pure]), (round(4 * BROAD_M / pixel_m) | 1,) * 2)
        *colours, weights = cv2.split(sums)
        broad = cv2.merge([colour / (weights.clip(0) + 1e-3) for colour in colours])
        logs = logs - broad
        self.pure, self.detail = pure, cv2.merge([logs, pure])
        self._broad = broad[::BROAD_STEP, ::BROAD_STEP].copy()
        self.sides = cv2.blur(cv2.merge([hair, own]), (3, 3))
        inside = (logs[::2, ::2] @ LUMINANCE)[pure[::2, ::2] > 0.9]
        self.area, self.contrast = len(inside) * (2 * pixel_m) ** 2, float(inside.std()) if len(inside) else 0.0

        scale = min(pixel_m / DEPTH_PIXEL_M, 1)
        self._small = self.camera.cropped(np.zeros(2), scale)
        width, height = np.ceil(np.array(hair.shape[::-1]) * scale).astype(int).tolist()
        raster = render(vertices, triangles, self._small, (width, height))
        self._depths = cv2.dilate(raster.image(raster.depth, FAR_M), np.ones((2, 2)))

    def broad(self, pixels: np.ndarray) -> np.ndarray:
        """Sample the low-frequency log colour at `pixels`."""
        return sample(self._broad, (pixels - 0.5) / BROAD_STEP + 0.5)

    def projected(self, sheet: Sheet) -> ProjectedSheet:
        points = (sheet.cap + sheet.outer) / 2
        behind = self.camera.depth(points) - sample(self._depths, self._small.project(points))
        facing = (normals_of(points) * unit(self.camera.position - points)).sum(-1).clip(0)
        points += sheet.hangs[..., None] * (swung(points, sheet.centre, self.camera) - points)
        return ProjectedSheet(self, self.camera.project(points), facing * smoothstep(*HIDDEN_M, behind))


@dataclass(frozen=True)
class ProjectedSheet:
    """A sheet's points in one photo."""

    photo: HairPhoto
    pixels: np.ndarray
    facing: np.ndarray  # the cosine with the view; 0 where hidden

    def read(self, image: np.ndarray) -> np.ndarray:
        return sample(image, self.pixels, cv2.BORDER_CONSTANT)

"""The hair's colour and transparency."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..geometry.camera import Camera, pixels_per_metre
from ..geometry.mesh import smoothstep, triangulate, unit
from ..geometry.raster import render
from ..imaging.colour import GAMMA, logarithm, median
from ..imaging.lighting import LUMINANCE
from ..imaging.noise import noise
from ..imaging.picture import Picture, sample
from ..model.morphable import MorphableModel
from ..system.parallel import each
from ..values.observation import Crop, Label
from . import strands
from .grow import ACROSS, Shell, normals_of
from .layers import MARGIN, TILES, layer_radii, make_mesh
from .rays import AREAS_M2, COLUMNS, ROWS, blurred, relaxed
from .witness import OWN

PIXEL_M, DEPTH_PIXEL_M = 0.0005, 0.002
LARGEST_TILE = 1024  # a larger texture is this one enlarged: photos seldom show hair more finely
BROAD_M = 0.01  # what is finer is detail
FROM_WALL_M, FROM_SKIN_M = (0.001, 0.005), (0, 0.0015)  # between which a pixel comes to be the hair's alone
WALL_CELLS, WALL_SHARE, ALIKE, GAPS_M = 24, (0.35, 0.7), 0.3, (0.03, 0.012)  # see `_unlike_the_wall`
COLOUR_FACING, DETAIL_FACING, SHARPEST = (0.05, 0.35), (0.3, 0.55), 8  # cosines with the view; and a power of them
HIDDEN_M = (0.012, 0.006)
KEPT_SHADING, WIDEST_SHADING = 0.8, 0.5  # of the broad differences in log brightness; and the most that is left
AMBIENT = 0.55  # hair that turns away from the camera gets about this share of the light, and will again in a render
MIRRORED, GUESS, SPREAD_M, FLOW_M = 0.05, 0.004, 0.0015, 0.008
WHORL = np.array([0, 0.085, -0.05])  # from the middle of the skull
STRAND_M, LOCK_M = 0.0006, 0.0025  # the widths of the made-up strands and locks
PLAIN_CONTRAST, STRAND_CONTRAST, LEAST_CONTRAST = 0.1, 0.45, 0.05  # in log brightness; the second as a share
# By layer: how many deviations of noise a strand has to pass to show, how opaque it is, and how much lighter it is
# painted: the coat lies in the others' shadow.
SPARSENESS, OPACITIES, LIFTS = (-9, 0, 0.5), (1, 0.6, 0.4), (0.1, 0.08, 0.08)
SHARPENING = 1.2  # the layers lie apart, which blurs the detail that they share
# By the hairline, where the painted scalp takes over, and by hanging ends: the coverage from which the hair fades in,
# the span over which it does, and how far each strand strays from that.
EDGES = np.array([[0.45, 0.45, 0.09], [0.4, 0.2, 0.14]], np.float32)


@dataclass(frozen=True)
class Source:
    crop: Crop
    camera: Camera
    exposure: np.ndarray  # (3,) gains to the skin's exposure and white balance


def _unlike_the_wall(logs: np.ndarray, hair: np.ndarray, from_wall: np.ndarray) -> np.ndarray:
    """From 1 to 0 as a pixel's colour goes from the hair's to that of the wall nearby, which shows between locks."""
    if not (hair > 0.5).any():
        return hair
    wall, size = (from_wall == 0).astype(np.float32), logs.shape[1::-1]
    sums = cv2.resize(np.dstack([logs * wall[..., None], wall]), (WALL_CELLS,) * 2, interpolation=cv2.INTER_AREA)
    sums = cv2.GaussianBlur(sums, (0, 0), 1.5)
    usual = np.median(logs[hair > 0.5][::7], 0)
    way = sums[..., :3] / (sums[..., 3:] + 1e-6) - usual
    way = cv2.resize(way / ((way**2).sum(-1, keepdims=True) + ALIKE**2), size)
    return 1 - smoothstep(*WALL_SHARE, np.einsum("hwc,hwc->hw", logs - usual, way)) * smoothstep(*GAPS_M, from_wall)


class _Photo:
    """A source at the hair's own scale, and which rays' points it sees."""

    def __init__(self, source: Source, vertices: np.ndarray, triangles: np.ndarray, points: np.ndarray) -> None:
        picture = Picture(source.crop, 1 / (PIXEL_M * pixels_per_metre(source.camera)))
        self.camera = camera = source.camera.cropped(source.crop.origin, picture.scale)
        pixel_m, hair, own = 1 / pixels_per_metre(camera), picture.share(Label.HAIR), picture.share(*OWN)

        def distance(marked: np.ndarray) -> np.ndarray:
            return cv2.distanceTransform((~marked).view(np.uint8), cv2.DIST_L2, 3).clip(0, 1e3) * np.float32(pixel_m)

        def local(values: np.ndarray) -> np.ndarray:
            return cv2.stackBlur(values, (round(4 * BROAD_M / pixel_m) | 1,) * 2)

        from_wall, from_skin = distance(hair + own < 0.5), distance(own > 0.5)
        pure = smoothstep(*FROM_WALL_M, from_wall) * smoothstep(*FROM_SKIN_M, from_skin)
        logs = logarithm(picture.pixels * (source.exposure / 255).astype(np.float32))
        pure *= _unlike_the_wall(logs, pure, from_wall)
        broad = local(logs * pure[..., None]) / (local(pure)[..., None] + 1e-4)
        self.broad, self.detail = np.dstack([broad, pure]), np.dstack([logs - broad, pure])
        self.sides = cv2.blur(np.dstack([hair, own]), (3, 3))
        light = (logs - broad) @ LUMINANCE
        inside = np.minimum(from_wall - np.mean(FROM_WALL_M), from_skin - FROM_SKIN_M[1])
        self.swatch = strands.Swatch(light * pure, inside, strands.directions(light, pure**2, pixel_m), pixel_m)

        scale = min(pixel_m / DEPTH_PIXEL_M, 1)
        small = camera.cropped(np.zeros(2), scale)
        raster = render(vertices, triangles, small, tuple(np.ceil(np.array(hair.shape[::-1]) * scale).astype(int)))
        nearest = sample(cv2.dilate(raster.image(raster.depth, 1e3), np.ones((2, 2))), small.project(points))
        self.pixels = camera.project(points)
        self.facing = (normals_of(points) * unit(camera.position - points)).sum(-1)
        self.facing *= smoothstep(*HIDDEN_M, camera.depth(points) - nearest)

    def read(self, image: np.ndarray) -> np.ndarray:
        return sample(image, self.pixels, cv2.BORDER_CONSTANT)


def _broad_colours(photos: Sequence[_Photo], shell: Shell, fallback: np.ndarray, keep_light: bool) -> np.ndarray:
    """(ROWS, COLUMNS, 3) log colours. Out of sight they fade to the hair's median colour."""
    sums = np.zeros((ROWS, COLUMNS, 4))
    for photo in photos:
        seen = photo.read(photo.broad)
        weights = (
            seen[..., 3] * smoothstep(*COLOUR_FACING, photo.facing) * (0.2 + photo.facing**2) * (shell.cover > 0.3)
        )
        lit = 0 if keep_light else np.log(AMBIENT + (1 - AMBIENT) * photo.facing.clip(0))[..., None] / GAMMA
        sums += np.dstack([seen[..., :3] - lit, np.ones_like(weights)]) * weights[..., None]
    sums += MIRRORED * sums[:, ACROSS]
    logs, weights = sums[..., :3] / (sums[..., 3:] + 1e-9), sums[..., 3]
    usual = median(logs.reshape(-1, 3), (weights * AREAS_M2).ravel()) if weights.sum() > 1 else fallback
    if not keep_light:
        light = (logs - usual) @ LUMINANCE
        logs += (np.clip(KEPT_SHADING * light, -WIDEST_SHADING, WIDEST_SHADING) - light)[..., None]
    return relaxed(
        (logs * weights[..., None] + GUESS * usual) / (weights + GUESS)[..., None], weights + GUESS, SPREAD_M
    )


def _flow(photos: Sequence[_Photo], points: np.ndarray, shell: Shell) -> np.ndarray:
    """(ROWS, COLUMNS, 3, 2) along the strands and across them: as the photos show, and else as hair usually falls."""
    usual = strands.tangents(points, normals_of(points), shell.rays.centre + WHORL)
    total, weights = np.zeros((ROWS, COLUMNS), complex), np.zeros((ROWS, COLUMNS))
    for photo in photos:
        lines = photo.read(photo.swatch.lines) @ [1, 1j]
        along, across = ((photo.camera.project(points + 1e-3 * usual[..., k]) - photo.pixels) @ [1, 1j] for k in (0, 1))
        # The mix of the two tangents whose image runs along the line.
        back = np.conj(np.sqrt(lines))
        weight = np.abs(lines) ** 2 * smoothstep(0.1, 0.5, photo.facing) * photo.read(photo.broad)[..., 3]
        total += weight * np.exp(2j * np.arctan2(-(along * back).imag, (across * back).imag))
        weights += weight
    mean = (total + GUESS) / (weights + GUESS)
    x, y = np.moveaxis(relaxed(np.dstack([mean.real, mean.imag]), weights + GUESS, FLOW_M / 2), -1, 0)
    angles = np.arctan2(y, x) / 2
    return usual @ np.moveaxis([[np.cos(angles), -np.sin(angles)], [np.sin(angles), np.cos(angles)]], (0, 1), (2, 3))


class _Tile:
    """One layer's square of the texture."""

    def __init__(self, side: int) -> None:
        shares = ((np.arange(side) + 0.5) / side - MARGIN) / (1 - 2 * MARGIN)
        self.cells = np.dstack(np.meshgrid(shares * COLUMNS, (shares * (ROWS - 1)).clip(0, ROWS - 1))).astype("f4")
        self.texels_per_cell = side * (1 - 2 * MARGIN) / np.array([COLUMNS, ROWS - 1])

    def spread(self, values: np.ndarray) -> np.ndarray:
        return sample(values.astype(np.float32), self.cells + 0.5, cv2.BORDER_WRAP)

    def steps(self, points: np.ndarray, along: np.ndarray) -> np.ndarray:
        """The texels that a metre `along` spans. A direction has no sign, so its doubled angle is interpolated."""
        axes = np.stack([(np.roll(points, -1, 1) - np.roll(points, 1, 1)) / 2, np.gradient(points, axis=0)], -2)
        cells = np.linalg.solve(axes @ np.swapaxes(axes, -1, -2) + 1e-7 * np.eye(2), axes @ along[..., None])[..., 0]
        doubled = (cells * self.texels_per_cell @ [1, 1j]) ** 2
        sizes, angles = cv2.cartToPolar(*cv2.split(self.spread(np.dstack([doubled.real, doubled.imag]))))
        return cv2.merge(cv2.polarToCart(np.sqrt(sizes), angles / 2))


def _photographed(photos: Sequence[_Photo], tile: _Tile) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The detail of the photo that faces each texel best, the trust in it, and the votes for hair and skin."""
    detail, sides = np.zeros((*tile.cells.shape[:2], 4), np.float32), np.zeros_like(tile.cells)
    trust = np.zeros(tile.cells.shape[:2], np.float32)
    for photo in photos:
        pixels, facing = tile.spread(photo.pixels), photo.facing.clip(0)
        seen = sample(photo.detail, pixels, cv2.BORDER_CONSTANT)
        sharp, clear = cv2.split(tile.spread(np.dstack([facing**SHARPEST, smoothstep(*DETAIL_FACING, facing)])))
        trust = np.maximum(trust, clear * seen[..., 3])
        sharp *= seen[..., 3]
        seen[..., 3] = 1
        detail += seen * sharp[..., None]
        sides += sample(photo.sides, pixels, cv2.BORDER_CONSTANT) * tile.spread(facing**3)[..., None]
    return detail[..., :3] / (detail[..., 3:] + 1e-9), trust, sides


def _unit_noise(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    return values / (values[::4, ::4][among[::4, ::4]].std(0) + 1e-6)


def paint_hair(
    model: MorphableModel,
    vertices: np.ndarray,
    shell: Shell,
    sources: Sequence[Source],
    fallback: np.ndarray,
    size: int,
    keep_light: bool,
) -> np.ndarray:
    """(size, size, 4) uint8 sRGB and alpha. `fallback` is the log colour for hair that no photo shows any of."""
    points, mesh, tile = shell.rays.at(layer_radii(shell)[1]), make_mesh(shell), _Tile(min(size // 2, LARGEST_TILE))
    coat = mesh.faces[: len(mesh.faces) // len(TILES)]
    both = np.vstack([vertices, mesh.vertices])
    triangles = np.vstack([model.triangles, len(vertices) + coat.ravel()[triangulate(coat)]])
    photos = each(lambda source: _Photo(source, both, triangles, points), sources)
    swatches = [photo.swatch for photo in photos if photo.swatch.inside.max() > strands.GRAIN_M]
    frames, texels, straight = _flow(photos, points, shell), tile.spread(points), strands.straightness(swatches)
    cover = tile.spread(blurred(shell.cover, 0.5))

    fine, locks = noise(texels / np.float32(STRAND_M)), noise(texels / np.float32(LOCK_M))
    patches, contrast = locks, PLAIN_CONTRAST
    if swatches:
        best = max(swatches, key=lambda swatch: (swatch.inside > 0).sum())
        patches = strands.patched(best, points, frames, texels)
        contrast = max(float(best.detail[best.inside > 0].std()), LEAST_CONTRAST)
    made = np.dstack([patches, fine + 0.3 * locks, noise(texels / np.float32(-1.3 * STRAND_M)) - 0.2 * locks, fine])
    made = _unit_noise(strands.drawn_out(made, tile.steps(points, frames[..., 0]), straight), cover > 0.5)
    patches, *grains, fine = cv2.split(made)

    detail, trust, sides = _photographed(photos, tile)
    invented = contrast * (
        np.sqrt(1 - trust**2) * patches * (1 - STRAND_CONTRAST / 2) + STRAND_CONTRAST * (1 - 0.6 * trust) * fine
    )
    logs = (
        tile.spread(_broad_colours(photos, shell, fallback, keep_light))
        + detail * (SHARPENING * trust[..., None])
        + invented[..., None]
    )
    # Where a photo faces the hair's edge, it places that edge more finely than the rays do.
    hair, skin = cv2.split(sides)
    cover += (hair - skin) / (hair + skin + 0.1) * 0.3 * smoothstep(0.15, 0.35, cover) * smoothstep(1, 0.8, cover)
    start, span, ragged = cv2.split(tile.spread(EDGES[0] + shell.hangs[..., None] * (EDGES[1] - EDGES[0])))

    image, side = np.zeros((2 * len(cover),) * 2 + (4,), np.uint8), len(cover)
    for (column, row), grain, sparseness, opacity, lift in zip(
        TILES, [grains[1], *grains], SPARSENESS, OPACITIES, LIFTS
    ):
        colour = (255 * np.exp(logs + lift)).clip(0, 255).astype(np.uint8)
        alpha = smoothstep(0, 1, (cover + ragged * grain.clip(-1, 1.8) - start) / span)
        alpha *= opacity * smoothstep(sparseness - 1, sparseness + 1, grain)
        quarter = image[row * side :, column * side :][:side, :side]
        quarter[..., :3], quarter[..., 3] = colour, 255 * alpha
    return cv2.resize(image, (size, size))

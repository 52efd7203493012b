"""One photo unwrapped onto the atlas."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from ..geometry.mesh import smoothstep, unit
from ..imaging.lighting import LUMINANCE
from ..imaging.picture import sample
from ..model.morphable import Part
from ..values.landmarks import EYE_RINGS, INNER_LIPS
from .colour import logarithm, typical_skin
from .ears import onto_ears
from .register import onto_landmarks
from .shot import PIXEL_M, Shot
from .surface import Surface

STEP_M = 0.007  # a jump in depth that marks an occluding edge
HIDDEN_BEHIND_M = 0.003
BACKGROUND_DIFFERENCE = 0.1
OPEN_MOUTH_M = 0.0015
TYPICAL_MISFIT_M = 0.003
TYPICAL_EXPRESSION_M = 0.005


@dataclass
class Layer:
    """Maps on the atlas, which each step of the bake refines in place."""

    shot: Shot
    shown: np.ndarray  # in the shot's frame: 1 where the photo may show the person's skin or hair
    pixels: np.ndarray  # (G, G, 2) where each cell lies in the shot's frame
    seen: np.ndarray  # (G, G, 3) the photo's colours there
    gain: np.ndarray  # (G, G, 3) what turns them into the texture's
    trust: np.ndarray  # (G, G) from 0 to 1: whether the photo shows this cell of the head at all
    quality: np.ndarray  # (G, G) how well, against the other photos

    @property
    def logs(self) -> np.ndarray:
        return logarithm(self.seen * self.gain)

    def worth(self, surface: Surface) -> float:
        """How much of the face it shows, and how well."""
        return float(surface.atlas.gather(self.trust * self.quality) @ (surface.areas * surface.bare))

    def at_vertices(self, surface: Surface) -> tuple[np.ndarray, np.ndarray]:
        """(V, 3) log colours, and (V,) trust."""
        return gathered(surface, self.logs, self.trust)


def gathered(surface: Surface, values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each vertex's weighted mean of a (G, G, C) map, and its mean weight."""
    total = surface.atlas.gather(weights)
    return surface.atlas.gather(values * weights[..., None]) / (total[:, None] + 1e-9), total * surface.skin


def _distance(marked: np.ndarray) -> np.ndarray:
    """Metres to the nearest marked pixel."""
    return cv2.distanceTransform((~marked).view(np.uint8), cv2.DIST_L2, 3).clip(0, 1000) * np.float32(PIXEL_M)


def _on_person(shot: Shot, surface: Surface, depths: np.ndarray) -> np.ndarray:
    """The person mask is coarse, so near its edge the background is told by its colour too."""
    face = shot.raster.image(surface.model.regions["face"][surface.model.triangles[shot.raster.triangles, 0]]) > 0.5
    outline = _distance(depths > 50)
    outside = (shot.person < 0.5) & ~(face & (outline > 0.008))
    small = (shot.image.shape[1] // 8, shot.image.shape[0] // 8)
    clear = ((_distance(~outside) > 0.003) & shot.usable).astype(np.float32)[..., None]
    sums = cv2.resize(np.concatenate([shot.image * clear, clear], -1), small, interpolation=cv2.INTER_AREA)
    sums = cv2.resize(cv2.GaussianBlur(sums, (0, 0), 1.5), shot.raster.size)
    difference = np.abs(shot.image - sums[..., :3] / (sums[..., 3:] + 1e-12)) @ np.ones(3, np.float32) / 3
    reach = np.where(face, outline < 0.005, True) & (_distance(outside) < 0.014)
    return smoothstep(0.0015, 0.006, _distance(outside | (reach & (difference < BACKGROUND_DIFFERENCE))))


def _openings(shot: Shot, surface: Surface) -> np.ndarray:
    """0 on the eyeballs and inside an open mouth, which are no part of the skin."""
    mask = np.ones(shot.usable.shape, np.uint8)
    if shot.landmarks is not None:
        rings = [ring for ring in EYE_RINGS if surface.has_eyeballs]
        gap = np.linalg.norm(shot.landmarks[13] - shot.landmarks[14]) * PIXEL_M
        for ring in rings + [INNER_LIPS] * bool(gap > OPEN_MOUTH_M):
            outline = np.round((shot.landmarks[ring] - 0.5) * 16).astype(np.int32)
            cv2.fillPoly(mask, [outline], (0,), shift=4)
            if ring is INNER_LIPS:
                cv2.polylines(mask, [outline], True, (0,), 2, shift=4)
    return mask.astype(np.float32)


def _sharpness(shot: Shot, surface: Surface) -> float:
    """Fine contrast over coarser contrast, on the face."""
    grey = logarithm(shot.image @ LUMINANCE)
    fine, coarse = cv2.GaussianBlur(grey, (0, 0), 1), cv2.GaussianBlur(grey, (0, 0), 3)
    corner = surface.model.triangles[shot.raster.triangles, 0]
    face = shot.raster.pixels[(surface.model.regions["face"][corner] > 0.5) & (shot.facing[corner] > 0.5)]
    return float((np.abs(grey - fine).ravel()[face].sum() + 1e-3) / (np.abs(fine - coarse).ravel()[face].sum() + 1))


def _quality(shot: Shot, surface: Surface, misfit: float) -> np.ndarray:
    """(V,) from the viewing angle, the sharpness, the fit and the expression."""
    rounded = (unit(surface.rounded_normals) * unit(shot.camera.position - shot.vertices)).sum(1)
    moved = np.linalg.norm(shot.vertices - surface.vertices, axis=1)
    moved += np.average(moved, weights=surface.areas * surface.model.regions["face"])
    doubts = (1 + (misfit / TYPICAL_MISFIT_M) ** 2) * (1 + (moved / TYPICAL_EXPRESSION_M) ** 2)
    detail = _sharpness(shot, surface) ** 0.5 * max(shot.zoom, 0.2) ** -0.15
    return ((rounded + shot.facing) / 2).clip(0.02) * detail * doubts**-0.3


def make_layer(surface: Surface, shot: Shot) -> Layer:
    atlas, raster = surface.atlas, shot.raster
    depths = raster.image(raster.depth, 100)
    nearest, furthest = (cv2.morphologyEx(depths, way, np.ones((2, 2))) for way in (cv2.MORPH_ERODE, cv2.MORPH_DILATE))
    # The head never fits exactly, so what lies beside an occluding edge may belong to its other side.
    from_edge = _distance(furthest - nearest > STEP_M)
    shown = _on_person(shot, surface, depths) * smoothstep(0.001, 0.005, _distance(~shot.usable))
    shown *= _openings(shot, surface)
    quality = (0.4 + 0.6 * smoothstep(0, 0.012, from_edge)) * (1 - 0.4 * smoothstep(0.9, 1, shot.image[..., 1]))

    projected = shot.camera.project(shot.vertices)
    moves, misfit = onto_landmarks(surface, shot)
    bare = np.flatnonzero(surface.bare)
    bare = bare[:: 1 + len(bare) // 4000]
    tone = typical_skin(logarithm(sample(shot.image, projected[bare])), (surface.areas * shot.facing.clip(0))[bare])
    ear_moves, belief = onto_ears(surface, shot, tone)
    on_head, pixels = atlas.spread(projected), atlas.spread(projected + moves + ear_moves)
    # Hair stands off the skull, so it smears sooner than skin does.
    facing = atlas.spread(shot.facing - 0.12 * surface.hairy)
    behind = atlas.spread(shot.camera.depth(shot.vertices)) - sample(depths, on_head)
    visible = (
        smoothstep(2 * HIDDEN_BEHIND_M, HIDDEN_BEHIND_M, behind) * smoothstep(0.15, 0.45, facing) * atlas.shares(belief)
    )
    visible *= sample(smoothstep(0.0005, 0.004, from_edge), on_head) * (atlas.parts == Part.SKIN)
    seen = sample(shot.image, pixels)
    return Layer(
        shot,
        shown,
        pixels,
        seen,
        np.ones_like(seen),
        visible * sample(shown, pixels, cv2.BORDER_CONSTANT),
        atlas.spread(_quality(shot, surface, misfit)).clip(0.01) * sample(quality, on_head),
    )

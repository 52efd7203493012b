"""One photo unwrapped onto the atlas."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np

from ..geometry.mesh import smoothstep, unit
from ..imaging.colour import logarithm
from ..imaging.kernels import exp, times
from ..imaging.lighting import LUMINANCE
from ..imaging.picture import sample
from ..model.morphable import Part
from ..values.observation import Label
from .belonging import distance, own_pixels, strays
from .register import onto_landmarks
from .shot import Shot
from .surface import Surface

STEP_M = 0.007  # a jump in depth that marks an occluding edge
HIDDEN_BEHIND_M = 0.003
FROM_EDGE_M, CLEAR_OF_EDGE_M = (0.0005, 0.004), 0.012  # distances from an occluding edge: trusted, and at full quality
GRAZING, HAIR_GRAZING = (0.15, 0.45), 0.12  # the view-angle cosines over which skin fades in; an offset for hair
TYPICAL_MISFIT_M, TYPICAL_EXPRESSION_M = 0.003, 0.005
AT_EDGE, BURNT = 0.4, 0.6  # The quality is multiplied by these at an occluding edge, and on overexposed pixels.
BURNING = (0.9, 1)  # the range of the green channel over which a pixel becomes overexposed
SHARPNESS_POWER, RESOLUTION_POWER, DOUBT_POWER = 0.5, 0.15, 0.3
FINEST_ZOOM = 0.2  # A photo of any higher resolution gets no extra weight.
NO_DEPTH_M = 100
BARE = (Label.SKIN, Label.EARS, Label.NECK)
# Stray light rises by these amounts: at a slant, where skin mirrors its surroundings; off the face, where the mesh is
# too inexact to predict the shading; and near an occluder, which casts a shadow or bends the light.
SLANTED, OFF_FACE, OCCLUDED = 2.0, 1.5, 0.6
SLANT, NEAR_OCCLUDER_M = (0.75, 0.25), (0.02, 0.004)  # a range of cosines with the view; of distances


@dataclass(frozen=True)
class Layer:
    """One photo's maps on the atlas. Each step of the bake derives a new layer from the previous one."""

    shot: Shot
    shown: np.ndarray  # in the shot's frame: 1 where the photo may show the person's skin or hair
    pixels: np.ndarray  # (G, G, 2) where each cell lies in the shot's frame
    seen: np.ndarray  # (G, G, 3) the photo's colours there
    gain: np.ndarray  # (G, G, 3) the factor from the photo's colours to the texture's
    trust: np.ndarray  # (G, G) from 0 to 1: whether the photo shows this cell of the head at all
    quality: np.ndarray  # (G, G) how well the photo shows the cell, relative to the other photos
    stray_light: np.ndarray  # (G, G) the variance of the light that no lamp explains, as k in `albedo.py`

    @property
    def logs(self) -> np.ndarray:
        return logarithm(self.seen * self.gain)

    def share(self, *labels: Label) -> np.ndarray:
        """Return a soft (G, G) mask of the cells that have one of these labels."""
        return sample(cv2.blur(self.shot.shows(*labels).astype(np.float32), (5, 5)), self.pixels)

    def bare_skin(self, surface: Surface) -> tuple[np.ndarray, np.ndarray]:
        """Return the (V, 3) log colours and the (V,) trust of the bare skin."""
        return self.at_vertices(surface, self.share(*BARE) + 0.01)

    def brightened(self, logs: np.ndarray) -> Layer:
        return replace(self, gain=self.gain * exp(logs))

    def doubted(self, shares: np.ndarray) -> Layer:
        return replace(self, trust=self.trust * shares)

    def worth(self, surface: Surface) -> float:
        """Return the area of bare facial skin that the layer shows, weighted by quality."""
        return float(surface.atlas.gather(self.trust * self.quality) @ (surface.areas * surface.bare))

    def at_vertices(self, surface: Surface, among: np.ndarray | float = 1) -> tuple[np.ndarray, np.ndarray]:
        """Return (V, 3) log colours and (V,) trust, with the cells weighted by the mask `among`."""
        return gathered(surface, self.logs, self.trust * among)


def gathered(surface: Surface, values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each vertex's weighted mean of a (G, G, C) map, and its mean weight."""
    total = surface.atlas.gather(weights)
    return surface.atlas.gather(times(values, weights)) / (total[:, None] + 1e-9), total * surface.skin


def _sharpness(shot: Shot, surface: Surface) -> float:
    """Return the ratio of fine to coarse contrast on the face."""
    grey = logarithm(shot.image @ LUMINANCE)
    fine, coarse = cv2.GaussianBlur(grey, (0, 0), 1), cv2.GaussianBlur(grey, (0, 0), 3)
    corner = surface.model.triangles[shot.raster.triangles, 0]
    face = shot.raster.pixels[(surface.model.regions["face"][corner] > 0.5) & (shot.facing[corner] > 0.5)]
    return float((np.abs(grey - fine).ravel()[face].sum() + 1e-3) / (np.abs(fine - coarse).ravel()[face].sum() + 1))


def _quality(shot: Shot, surface: Surface, misfit: float) -> np.ndarray:
    """Return (V,) quality weights from the viewing angle, the sharpness, the fit's error and the expression."""
    rounded = (unit(surface.rounded_normals) * unit(shot.camera.position - shot.vertices)).sum(1)
    moved = np.linalg.norm(shot.vertices - surface.vertices, axis=1)
    moved += np.average(moved, weights=surface.areas * surface.model.regions["face"])
    doubts = (1 + (misfit / TYPICAL_MISFIT_M) ** 2) * (1 + (moved / TYPICAL_EXPRESSION_M) ** 2)
    detail = _sharpness(shot, surface) ** SHARPNESS_POWER * max(shot.zoom, FINEST_ZOOM) ** -RESOLUTION_POWER
    return ((rounded + shot.facing) / 2).clip(0.02) * detail * doubts**-DOUBT_POWER


def _lowered(left: float, where: np.ndarray) -> np.ndarray:
    return 1 - (1 - left) * where


def make_layer(surface: Surface, shot: Shot) -> Layer:
    atlas, raster = surface.atlas, shot.raster
    depths = raster.image(raster.depth, NO_DEPTH_M)
    # The head never fits exactly, so what lies beside an occluding edge may belong to its other side.
    from_edge = distance(cv2.morphologyEx(depths, cv2.MORPH_GRADIENT, np.ones((2, 2))) > STEP_M)
    quality = _lowered(AT_EDGE, smoothstep(CLEAR_OF_EDGE_M, 0, from_edge)) * _lowered(
        BURNT, smoothstep(*BURNING, shot.image[..., 1])
    )

    projected, shown = shot.camera.project(shot.vertices), own_pixels(shot, surface)
    moves, misfit = onto_landmarks(surface, shot)
    on_head, pixels = atlas.spread(projected), atlas.spread(projected + moves)
    # Hair stands off the skull, so it smears at a less grazing angle than skin does.
    hair = np.maximum(
        atlas.shares(surface.hairy), sample(cv2.blur(shot.shows(Label.HAIR).astype(np.float32), (9, 9)), pixels)
    )
    trust = smoothstep(*GRAZING, atlas.spread(shot.facing) - HAIR_GRAZING * hair)
    behind = atlas.spread(shot.camera.depth(shot.vertices)) - sample(depths, on_head)
    trust *= smoothstep(2 * HIDDEN_BEHIND_M, HIDDEN_BEHIND_M, behind) * (atlas.parts == Part.SKIN)
    trust *= sample(smoothstep(*FROM_EDGE_M, from_edge), on_head) * sample(shown, pixels, cv2.BORDER_CONSTANT)
    for nearness, zone in strays(shot, surface):
        trust *= 1 - sample(nearness, pixels) * atlas.shares(zone)
    quality = sample(quality, on_head)
    occluded = smoothstep(*NEAR_OCCLUDER_M, distance(shot.shows(Label.THING, Label.CLOTHES, Label.HAIR)))
    rounded = (unit(surface.rounded_normals) * unit(shot.camera.position - shot.vertices)).sum(1)
    inexact = np.maximum(surface.off_face, surface.auricles) * (1 - surface.hairy)
    stray = SLANTED * smoothstep(*SLANT, rounded) * (1 - surface.features) + OFF_FACE * inexact
    seen = sample(shot.image, pixels)
    return Layer(
        shot,
        shown,
        pixels,
        seen,
        np.ones_like(seen),
        trust,
        atlas.spread(_quality(shot, surface, misfit)).clip(0.01) * quality,
        atlas.spread(stray).clip(0) + OCCLUDED * sample(occluded, pixels),
    )

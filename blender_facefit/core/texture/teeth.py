"""Paints the enamel. If a model's teeth are two plain bands, it also paints the single teeth and the gums."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..geometry.mesh import edges_of, smoothstep
from ..imaging.lighting import LUMINANCE
from ..model.morphable import MorphableModel, Part
from ..values.observation import Label
from .layer import Layer
from .shot import PIXEL_M

ENAMEL, GUM, GAP = np.array([0.97, 0.93, 0.86]), np.array([0.66, 0.36, 0.35]), np.array([0.3, 0.2, 0.16])
# Adult crown widths from the middle backwards, and the height of the front ones, in millimetres.
UPPER_WIDTHS, LOWER_WIDTHS = (8.5, 6.5, 7.5, 7, 7, 10, 9, 9), (5.3, 5.7, 7, 7, 7, 11, 10, 10)
CROWN_MM = 10.5
GAP_DEPTH, BACK_SHADE, BACK_M = 0.65, 0.4, (0.012, 0.045)  # darkening between teeth, and towards the throat
LIT_QUANTILE, DIMMEST_TEETH, LEAST_TEETH_M2 = 0.75, 0.5, 6e-5  # A darker or smaller opening shows no teeth.
OWN_TINT = 0.5  # The measured tint counts half, as it includes red bounced off the lips, which a renderer adds again.


def tooth_places(model: MorphableModel, vertices: np.ndarray) -> np.ndarray:
    """Return (V, 3) tooth coordinates: the signed count of teeth from the midline, the height from the biting edge in
    crowns, and the depth behind the front teeth in metres. Modelled teeth get the middle of a crown throughout."""
    places, teeth = np.tile([0.5, 0.4, 0], (len(vertices), 1)), np.flatnonzero(model.parts == Part.TEETH)
    if not len(teeth):
        return places
    places[teeth, 2] = vertices[teeth, 2].max() - vertices[teeth, 2]
    edges = edges_of(model.triangles)
    pieces = connected_components(sparse.coo_matrix((edges[:, 0] + 1, edges.T), (len(vertices),) * 2), False)[1]
    bands = [teeth[pieces[teeth] == piece] for piece in np.unique(pieces[teeth])]
    if len(bands) != 2:
        return places
    bands.sort(key=lambda band: -model.mean[band, 1].mean())
    for band, widths, up in zip(bands, (UPPER_WIDTHS, LOWER_WIDTHS), (1, -1)):
        x, y, z = 1000 * model.mean[band].T
        arch = np.abs(x).max()
        along = arch * np.arctan2(x, z - z.max() + arch)
        near = np.abs(along[:, None] - along) < 4
        edge = np.where(near, up * y, np.inf).min(1)
        places[band, 0] = np.sign(along) * np.interp(np.abs(along), np.cumsum((0, *widths)), np.arange(len(widths) + 1))
        places[band, 1] = (up * y - near @ edge / near.sum(1)) / CROWN_MM
    return places


def measure_enamel(layers: Sequence[tuple[Layer, np.ndarray]]) -> np.ndarray:
    """Return the (3,) enamel colour: a fixed brightness, with some of the tint that the photos show."""
    seen = np.concatenate(
        [ENAMEL[None], *(layer.shot.image[layer.shot.shows(Label.TEETH)] * gain for layer, gain in layers)]
    )
    light = seen @ LUMINANCE
    lit = seen[light >= np.quantile(light, LIT_QUANTILE)].mean(0)
    if len(seen) * PIXEL_M**2 < LEAST_TEETH_M2 or lit @ LUMINANCE < DIMMEST_TEETH:
        return ENAMEL
    return (ENAMEL + OWN_TINT * (lit * (ENAMEL @ LUMINANCE) / (lit @ LUMINANCE) - ENAMEL)).clip(0, 1)


def paint_teeth(places: np.ndarray, enamel: np.ndarray) -> np.ndarray:
    """(..., 3) colours from interpolated `tooth_places`."""
    count, height, depth = np.moveaxis(places[..., None], -2, 0)
    off_centre = np.abs(2 * (count % 1) - 1)
    colours = enamel * (1 - 0.07 * off_centre**3 - 0.03 * height * np.array([0.6, 1, 1.8]))
    gap = smoothstep(0.88, 1.06, off_centre + 0.3 * smoothstep(0.2, 0, height) * off_centre**2)
    colours += GAP_DEPTH * gap * (GAP - colours)
    colours += smoothstep(-0.04, 0.04, height - 1 + 0.38 * off_centre**2.5) * (GUM - colours)
    return colours * (1 - BACK_SHADE * smoothstep(*BACK_M, depth))

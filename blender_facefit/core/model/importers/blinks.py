"""Moves the stretch of a blink away from the lashes.

A photo of an open eye has lashes and eyeliner on the skin above the lid's edge. A scanned blink stretches just that
skin over the whole eye. So the vertices slide over the shut lid: those beside the edge go down with it, and plain skin
from higher up covers the eye.
"""

from __future__ import annotations

import numpy as np
from scipy.interpolate import RBFInterpolator

from ...geometry.mesh import smoothstep, vertex_normals
from ...values.landmarks import EYE_RINGS, INNER_CORNER
from ..morphable import MorphableModel, Part

RIGID_M = (0.012, 0.002)  # Over these heights above its edge, a lid comes to move as one with that.
BEHIND_EDGE_M, BEYOND_CORNERS_M, FACING, SMOOTHING_M = 0.008, 0.004, 0.3, 0.01


def unstretched_blinks(model: MorphableModel) -> np.ndarray:
    """Return the model's (E, V, 3) expressions with their blinks changed."""
    expressions, (x, y, z) = model.expressions.copy(), model.mean.T
    for ring, name in zip(EYE_RINGS, ("eyeBlinkRight", "eyeBlinkLeft")):
        if not (model.has_eyeballs and name in model.expression_names):
            continue
        blink, edge = expressions[model.expression_names.index(name)], np.r_[ring[INNER_CORNER:], ring[0]]
        marks, moves = (model.landmarks.at(values, model.triangles)[edge] for values in (model.mean, blink))
        within = x.clip(marks[:, 0].min(), marks[:, 0].max())
        level, depth, drop = (
            np.polynomial.Polynomial.fit(marks[:, 0], values, 4)(within) for values in (*marks.T[1:], moves[:, 1])
        )
        lid = (model.parts == Part.SKIN) & (y > level) & (y < level + RIGID_M[0]) & (z > depth - BEHIND_EDGE_M)
        lid &= np.abs(x - within) < BEYOND_CORNERS_M
        lid &= vertex_normals(model.mean, model.triangles)[:, 2] > 0  # The lid's inner side stays as it is.
        carried = (
            drop * np.interp(y - level, RIGID_M[::-1], (1, 0)) * smoothstep(BEYOND_CORNERS_M, 0, np.abs(x - within))
        )
        slides, shut = (carried - blink[:, 1])[lid].clip(None, 0), model.mean + blink
        outside = shut[lid & (vertex_normals(shut, model.triangles)[:, 2] > FACING)]
        surface = RBFInterpolator(outside[:, :2], outside[:, 2], kernel="linear", degree=1, smoothing=SMOOTHING_M)
        blink[lid, 1] += slides
        blink[lid, 2] += surface((model.mean + blink)[lid, :2]) - surface(shut[lid, :2])
    return expressions

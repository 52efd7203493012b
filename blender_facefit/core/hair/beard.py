"""Builds a thick beard. It starts as an ellipsoid that hangs from the jaw, as long as the photos show it, and is carved
wherever a photo shows no beard. It is assumed symmetric, so one three-quarter view bounds it from both sides.

Its rays fan out from the floor of the mouth. A short beard and the moustache stay painted on.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from ..geometry.mesh import smoothstep, unit
from ..model.morphable import MorphableModel, Part
from ..values.landmarks import CHIN, OUTER_LIPS
from ..values.observation import Label
from .curl import Locks
from .flow import tangent
from .rays import ACROSS, ROWS, SHAPE, TURNS, blurred, cast, filled
from .sheet import Piece, Sheet, cap_depth
from .view import HairView

MIDDLE_M = np.array([0, 0.025, -0.035])  # the centre of the rays and the ellipsoid, from the chin
PLUMB_M = np.array([0, 0, -0.018])  # from the chin: the top of the line along which the length is measured
# These lengths are measured below the chin. From the front, a short beard on the throat seems to hang up to 3 cm.
SHORTEST_M, LONGEST_M, STEP_M = 0.033, 0.16, 0.002
HALF_WIDTH_M, OVERHANG = 0.075, 1.15  # the ellipsoid's half width; its length relative to the beard's
FULLNESS, FULLEST_M = 0.3, 0.012  # the beard's depth off the jaw: a share of its length, and a cap
# The beard fades in over these heights about the mouth, distances from the lips, and offsets from the chin.
CHEEKS_M, LIPS_M, THROAT_M = (0.02, -0.035), (0.007, 0.026), (-0.045, -0.02)
MIRRORED, DENIED = 0.6, 0.25  # the weight of the other side's votes, and the majority that ends a ray
OFF_SKIN_M = (0.0005, 0.004)  # thicknesses between which the mesh takes over from the paint
WHORL_M = np.array([0, 0.04, 0])  # the point that the strands flow away from, relative to the mouth
LOCKS = Locks(0.04, 0.013, 0.006, 0.4, 0.2, 0.3, 0.0012, 0.02, 0, 0.0008)
ABOVE_THROAT_M = 0.012  # Only skin this far above the chin carries the beard.
FIRST_TILT_RAD = 0.9  # from straight up
TILTS = np.broadcast_to(np.linspace(FIRST_TILT_RAD, np.pi - 0.003, ROWS)[:, None], SHAPE)
WAYS = np.dstack([np.sin(TILTS) * np.sin(TURNS), np.cos(TILTS), np.sin(TILTS) * np.cos(TURNS)])


def _skin(model: MorphableModel, vertices: np.ndarray, middle: np.ndarray) -> np.ndarray:
    """(ROWS, COLUMNS) the radii at which the rays leave the head."""
    offsets, triangles = vertices - middle, model.triangles[(model.parts[model.triangles] == Part.SKIN).all(1)]
    x, y, z = offsets.T
    rows = (np.arctan2(np.hypot(x, z), y) - FIRST_TILT_RAD) / (np.pi - FIRST_TILT_RAD) * (ROWS - 1)
    found, hit = cast(rows, np.arctan2(x, z), triangles, np.linalg.norm(offsets, axis=1, keepdims=True))
    return filled(found[..., 0], hit)


def _reach(hair_views: Sequence[HairView], roots: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return (ROWS, COLUMNS), how far the beard extends along each ray before the photos vote against it."""
    points = roots.reshape(-1, 1, 3) + steps[:, None] * WAYS.reshape(-1, 1, 3)
    yes, no = np.sum([hair_view.beard(points) for hair_view in hair_views], 0).reshape(2, *SHAPE, -1)
    denial = no - yes + MIRRORED * (no - yes)[:, ACROSS]
    return np.asarray(STEP_M * np.cumprod(ndimage.uniform_filter1d(denial, 3) < DENIED, -1).sum(-1))


def find_beard(model: MorphableModel, vertices: np.ndarray, hair_views: Sequence[HairView]) -> Sheet | None:
    marks, steps = model.landmarks.at(vertices, model.triangles), np.arange(0, LONGEST_M, STEP_M)
    plumb = marks[CHIN] + PLUMB_M - steps[:, None] * np.eye(3)[1]
    yes, no = np.sum([hair_view.beard(plumb) for hair_view in hair_views], 0)
    length = steps[(np.cumsum(no > yes + DENIED) < 2) & (yes > 0.5)].max(initial=0)
    if length < SHORTEST_M:
        return None
    middle, full = marks[CHIN] + MIDDLE_M, min(FULLNESS * length, FULLEST_M)
    skin = _skin(model, vertices, middle)
    roots = middle + skin[..., None] * WAYS
    egg = 1 / np.linalg.norm(WAYS / [HALF_WIDTH_M, MIDDLE_M[1] + OVERHANG * length, full - MIDDLE_M[2]], axis=-1)
    ahead = smoothstep(*THROAT_M, roots[..., 1] - marks[CHIN, 1] + np.minimum(roots[..., 2] - middle[2], 0))
    wanted = np.maximum(egg - skin, full * ahead)
    wanted *= smoothstep(*CHEEKS_M, roots[..., 1] - marks[OUTER_LIPS, 1].mean())
    wanted *= smoothstep(*LIPS_M, cKDTree(marks[OUTER_LIPS]).query(roots)[0])
    thickness = np.minimum(wanted, _reach(hair_views, roots, steps[steps <= wanted.max() + STEP_M]))
    radii = np.maximum(blurred(skin + thickness, (1.2, 2.5)), skin)
    thickness = np.minimum(radii - skin, 2 * blurred(thickness, (1.2, 2.5)))
    radii = skin + np.maximum(thickness, OFF_SKIN_M[0])
    # Hanging hair follows the jaw, and not the throat that its ray passes through.
    outer = np.maximum(middle + radii[..., None] * WAYS, [-np.inf, marks[CHIN, 1], -np.inf])
    face = np.flatnonzero((model.regions["face"] > 0.5) & (vertices[:, 1] > marks[CHIN, 1] + ABOVE_THROAT_M))
    surface = middle + radii[..., None] * WAYS
    flow = unit(surface - marks[OUTER_LIPS].mean(0) - WHORL_M) - [0, 1, 0]
    return Sheet(
        roots,
        surface - cap_depth(thickness, LOCKS)[..., None] * WAYS,
        surface,
        smoothstep(*OFF_SKIN_M, thickness),
        np.zeros(SHAPE),
        face[cKDTree(vertices[face]).query(outer)[1]],
        tangent(flow, surface),
        LOCKS,
        middle,
        step=2,
        piece=Piece.BEARD,
        label=Label.BEARD,
    )

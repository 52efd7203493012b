"""Segments and named regions of a head, worked out from its landmarks so that any model gets them."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from ...geometry.mesh import smoothstep
from ...values.landmarks import CHIN, EYE_RINGS, FOREHEAD, NOSE_BASE, NOSE_BRIDGE, NOSE_WINGS, OUTER_LIPS
from ..morphable import Part, Segment


def _outside(points: np.ndarray, ring: np.ndarray) -> np.ndarray:
    """Signed distance from a closed ring as seen from the front: negative inside."""
    a = ring[:, :2] - points[:, None, :2]
    b = np.roll(a, -1, axis=1)
    along = (-(a * (b - a)).sum(-1) / ((b - a) ** 2).sum(-1).clip(1e-20)).clip(0, 1)
    distance = np.linalg.norm(a + along[..., None] * (b - a), axis=-1).min(1)
    winding = np.arctan2(a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0], (a * b).sum(-1)).sum(1)
    return np.where(np.abs(winding) > np.pi, -distance, distance)


def _ears(vertices: np.ndarray, eye: np.ndarray) -> np.ndarray:
    x, y, z = np.abs(vertices[:, 0]), vertices[:, 1] - eye[1], vertices[:, 2] - eye[2]
    level = (y > -0.045) & (y < 0.02) & (z < -0.055)
    if not level.any():  # a model of the face alone
        return np.zeros(len(vertices))
    rim = level & (x > x[level].max() - 0.008)
    radius = np.hypot((y - y[rim].mean() + 0.007) / 0.036, (z - z[rim].mean() - 0.008) / 0.023)
    return smoothstep(1.1, 0.95, radius) * smoothstep(-0.032, -0.024, x - x[level].max())


def find_regions(vertices: np.ndarray, parts: np.ndarray, marks: np.ndarray) -> dict[str, np.ndarray]:
    """`marks` are the (478, 3) landmarks on the same head. Distances are in metres."""
    eye = marks[EYE_RINGS].mean((0, 1))
    y, z = (vertices - eye).T[1:]
    ears = _ears(vertices, eye)
    # The jaw line climbs from the chin towards the ear, and the hair line falls from the forehead to the nape.
    jaw = np.interp(z, [-0.16, -0.085, -0.06, 0], [-0.06, -0.06, -0.095, marks[CHIN, 1] - eye[1] - 0.008])
    hair = np.interp(z, [-0.12, -0.07, -0.04, -0.015], [-0.06, 0, 0.03, marks[FOREHEAD, 1] - eye[1] + 0.008])
    neck, scalp = smoothstep(0.004, -0.004, y - jaw), smoothstep(-0.005, 0.005, y - hair)
    near_lips = smoothstep(0.012, 0.007, cKDTree(marks[OUTER_LIPS]).query(vertices)[0] - 0.008)
    regions = {
        "face": (1 - neck) * (1 - scalp) * (1 - ears) * smoothstep(-0.072, -0.062, z),
        "lips": smoothstep(0.001, -0.001, _outside(vertices, marks[OUTER_LIPS])) * near_lips,
        "eyelids": smoothstep(0.008, 0.004, cKDTree(marks[EYE_RINGS.ravel()]).query(vertices)[0]),
        "ears": ears,
        "scalp": scalp * (1 - ears),
        "neck": neck * (1 - ears),
    }
    return {name: (weights * (parts == Part.SKIN)).astype(np.float32) for name, weights in regions.items()}


def find_segments(vertices: np.ndarray, parts: np.ndarray, marks: np.ndarray) -> np.ndarray:
    eye = marks[EYE_RINGS].mean((0, 1))
    x, y = np.abs(vertices[:, 0] - eye[0]), vertices[:, 1]
    front = vertices[:, 2] > eye[2] - 0.03
    eye_x, wing_x, mouth_x = (np.abs(marks[ring, 0] - eye[0]).max() for ring in (EYE_RINGS, NOSE_WINGS, OUTER_LIPS))
    base, bridge = marks[NOSE_BASE, 1] - 0.004, marks[NOSE_BRIDGE, 1] + 0.004
    eyes = np.hypot((x - 0.7 * eye_x) / (0.6 * eye_x), (y - eye[1] - 0.005) / 0.023) < 1
    mouth = np.hypot(x / (mouth_x + 0.013), (y - marks[OUTER_LIPS, 1].mean()) / 0.023) < 1
    nose = (y > base) & (y < bridge) & (x < np.interp(y, [base + 0.02, bridge], [wing_x + 0.005, 0.01]))
    segments = np.full(len(vertices), Segment.SURROUND, np.uint8)
    segments[front & eyes | np.isin(parts, [Part.EYE_LEFT, Part.EYE_RIGHT, Part.SOCKET])] = Segment.EYES
    segments[front & mouth | np.isin(parts, [Part.TEETH, Part.TONGUE, Part.MOUTH])] = Segment.MOUTH
    segments[front & nose & (parts == Part.SKIN)] = Segment.NOSE
    return segments

"""From a source's bare mesh and bases to a model that knows its landmarks, regions, colours and threshold."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from ...values.landmarks import IRISES, LOWER_LIP, UPPER_LIP
from .. import calibration
from ..morphable import MorphableModel, Part, SurfacePoints, mouth_opening
from ..variation import typical_deviation
from .blinks import unstretched_blinks
from .regions import find_regions, find_segments
from .registration import Warp, nearest_points, seen_landmarks, smooth_warp
from .smiles import learned_smile
from .source import Source, fit_sphere

IRIS_RADIUS_M = 0.00585
LIP_GAP_M = 0.008
PART_COLOURS = {
    Part.EYE_LEFT: (0.6, 0.56, 0.53),
    Part.EYE_RIGHT: (0.6, 0.56, 0.53),
    Part.TEETH: (0.7, 0.65, 0.55),
    Part.TONGUE: (0.4, 0.1, 0.1),
    Part.MOUTH: (0.3, 0.06, 0.06),
    Part.SOCKET: (0.45, 0.18, 0.16),
}


def embed_landmarks(source: Source, marks: np.ndarray) -> SurfacePoints:
    """The surface points for (478, 3) landmarks near the mean. Each lands on the right lip, and irises on the eyes."""
    triangles, marks = source.triangles, marks.copy()
    corner_parts = source.parts[triangles]
    skin = (corner_parts == Part.SKIN).all(1)

    # Closed lips touch, so part them first: each column of lip landmarks moves as its outermost one does.
    lips = np.stack([UPPER_LIP, LOWER_LIP]).reshape(2, 4, 9)
    borders = nearest_points(source.mean, triangles, marks[lips[:, -1].ravel()], skin)
    moves = borders.at(source.expressions, triangles).reshape(-1, 2, 9, 3)
    parting = mouth_opening(source.expression_names, moves[:, 0, 4, 1] - moves[:, 1, 4, 1], LIP_GAP_M)
    marks[lips] += np.tensordot(parting, moves, 1)[:, None]
    found = nearest_points(source.mean + np.tensordot(parting, source.expressions, 1), triangles, marks, skin)

    rim = IRIS_RADIUS_M * np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]])
    for iris, eye in zip(IRISES, (Part.EYE_RIGHT, Part.EYE_LEFT)):
        if (source.parts == eye).any():
            centre, radius = fit_sphere(source.mean[source.parts == eye].astype(float))
            points = centre + np.c_[rim, np.sqrt(radius**2 - (rim**2).sum(1))]
            on_eye = nearest_points(source.mean, triangles, points, corner_parts[:, 0] == eye)
            found.triangles[iris], found.weights[iris] = on_eye.triangles, on_eye.weights
    return found


def _mirror(source: Source) -> np.ndarray:
    apart = np.where(source.parts == Part.EYE_RIGHT, Part.EYE_LEFT, source.parts)[:, None]  # keeps parts from mixing
    return cKDTree(np.c_[source.mean, apart]).query(np.c_[source.mean * [-1, 1, 1], apart])[1].astype(np.int32)


def _spread(points: np.ndarray, values: np.ndarray, vertices: np.ndarray) -> np.ndarray:
    """Interpolate `values` (C, N, 3) at scattered points to (C, V, 3); far away it flattens to their average."""
    distances, near = cKDTree(points).query(vertices, 4)
    weights = 1 / (distances + 5e-4) ** 3
    local = np.einsum("cvki,vk->cvi", values[:, near], weights / weights.sum(1, keepdims=True))
    trust = np.exp(-((distances[:, :1] / 0.015) ** 2))
    return (trust * local + (1 - trust) * np.median(values, axis=1, keepdims=True)).astype(np.float32)


def warp_to(source: Source) -> Warp:
    """From the calibration's head to a source that is not registered to it: upright, in metres, facing +Z."""
    return smooth_warp(calibration.read("surface")["rendered_landmarks"], seen_landmarks(source))


def assemble(name: str, source: Source, warp: Warp = np.asarray) -> MorphableModel:
    surface, (expressions, smile_modes) = calibration.read("surface"), learned_smile(source)
    landmarks = embed_landmarks(source, warp(surface["landmarks"]))
    marks = landmarks.at(source.mean, source.triangles)
    colours = _spread(warp(surface["points"]), surface["colours"].astype(np.float32), source.mean)
    for part, colour in PART_COLOURS.items():
        colours[:, source.parts == part] = 0
        colours[0, source.parts == part] = colour
    model = MorphableModel(
        name=name,
        mean=source.mean.astype(np.float32),
        identity=source.identity.astype(np.float32),
        expressions=expressions.astype(np.float32),
        expression_names=source.expression_names,
        faces=source.faces.astype(np.int32),
        uvs=source.uvs.astype(np.float32),
        parts=source.parts.astype(np.uint8),
        segments=find_segments(source.mean, source.parts, marks),
        regions=find_regions(source.mean, source.parts, marks),
        mirror=_mirror(source),
        landmarks=landmarks,
        threshold_deg=np.inf,
        colour_mean=colours[0],
        colour_modes=colours[1:],
        smile_modes=smile_modes.astype(np.float32),
        dentition=source.dentition,
    )
    thresholds = calibration.read("thresholds")
    # A model with no derived threshold of its own gets one in proportion to how much its random faces vary.
    threshold = thresholds[name] if name in thresholds else thresholds["ratio"] * typical_deviation(model)[-1]
    return replace(model, expressions=unstretched_blinks(model), threshold_deg=float(threshold))

"""What report.json says about a result."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..geometry.camera import Camera, focal_in_mm
from ..merge.grade import grade
from ..model.morphable import MorphableModel, Segment
from ..system.written import REPORT_VERSION
from ..values.results import Pose, Result

SEGMENTS = tuple(segment.name.lower() for segment in Segment)


def report(result: Result, model: MorphableModel) -> dict[str, Any]:
    settings = result.settings
    return {
        "generator": "FaceFit",
        "version": REPORT_VERSION,
        "model": settings.model,
        "landmarker": settings.landmarker,
        "method": settings.method,
        "matcher": None if settings.method == "merge" else settings.matcher,
        "threshold_deg": _plain(model.threshold_deg),
        "advice": [*result.merged.notes, *result.head.advice],
        "filled_in": list(result.head.filled_in),
        "texture_photo": settings.texture.photo if settings.texture else None,
        "timings": {stage: round(seconds, 3) for stage, seconds in result.timings.items()},
        "photos": [_photo(result, model, index) for index in range(len(result.photos))],
    }


def _photo(result: Result, model: MorphableModel, index: int) -> dict[str, Any]:
    photo, size, reason, merged = result.photos[index], result.sizes[index], result.reasons[index], result.merged
    fit, pose = result.fits[index], result.head.poses[index]
    hidden = result.hidden[index]
    graded = grade(model, fit, hidden) if fit else None
    pose = pose or (Pose(fit.pose.camera, fit.pose.expression) if fit else None)
    quality = {name: dict(zip((*SEGMENTS, "face"), _plain(table[index]))) for name, table in merged.quality.items()}
    return {
        "path": str(photo.path),
        "frame": photo.frame,
        "used": reason is None,
        "reason": reason,
        "size": _plain(size) if size else None,
        "camera": _camera(pose.camera, size) if pose and size else None,
        "expression": dict(zip(model.expression_names, _plain(pose.expression))) if pose else None,
        "grade": graded.word if graded else None,
        "grade_reason": graded.why if graded else None,
        "hidden": list(hidden.kinds) if hidden else [],
        "quality": quality if fit else None,
        "ranks": {name: rank if rank >= 0 else None for name, rank in zip(SEGMENTS, merged.ranks[index].tolist())},
        "weights": dict(zip(SEGMENTS, _plain(merged.weights[index]))),
    }


def _camera(camera: Camera, size: tuple[int, int]) -> dict[str, Any]:
    return {
        "rotation": _plain(camera.rotation),
        "translation": _plain(camera.translation),
        "focal_px": _plain(camera.focal),
        "focal_mm": _plain(focal_in_mm(camera.focal, size)),
        "principal": _plain(camera.principal),
    }


def _plain(values: Any) -> Any:
    """Convert numbers and arrays to rounded JSON values. JSON has no NaN or infinity, so those become None."""
    if np.ndim(values):
        return [_plain(value) for value in values]
    return round(np.asarray(values).item(), 6) if math.isfinite(values) else None

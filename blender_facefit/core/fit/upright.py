"""A photo that lies on its side is fitted the right way up, so that it gives the very same head, and then turned back.

Each function turns a value by quarter turns of its photo, which count as in `np.rot90`.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..geometry.camera import Camera
from ..photos.turning import turn_crop, turn_points, turn_size
from ..values.observation import Observation
from ..values.results import PhotoFit, Pose

QUARTER = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])


def stand_up(seen: Observation) -> Observation:
    turns, size = seen.quarter_turns, seen.size
    if not turns:
        return seen
    pins = [replace(pin, pixel=tuple(turn_points(np.array(pin.pixel), size, turns))) for pin in seen.photo.pins]
    return Observation(
        replace(seen.photo, pins=tuple(pins)),
        turn_size(size, turns),
        turn_crop(seen.crop, size, turns),
        None if seen.landmarks is None else turn_points(seen.landmarks, size, turns),
        seen.exif_focal_mm,
    )


def turn_pose(pose: Pose, size: tuple[int, int], turns: int) -> Pose:
    roll, camera = np.linalg.matrix_power(QUARTER, turns % 4), pose.camera
    principal = turn_points(camera.principal, size, turns)
    return replace(pose, camera=Camera(roll @ camera.rotation, roll @ camera.translation, camera.focal, principal))


def turn_fit(fit: PhotoFit, turns: int) -> PhotoFit:
    if not turns:
        return fit
    return replace(
        fit,
        size=turn_size(fit.size, turns),
        pose=turn_pose(fit.pose, fit.size, turns),
        landmarks=turn_points(fit.landmarks, fit.size, turns),
        landmarks_fitted=turn_points(fit.landmarks_fitted, fit.size, turns),
    )

"""Finds the photos that are mirror images of the rest, as many phones save a selfie.

No face's freckles and lines are symmetric. So a mirrored photo matches the others better with its sides swapped.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy.spatial.distance import cdist

from ..geometry.camera import is_steep, view_direction
from ..model.derived import kept_on_disk
from ..model.morphable import MorphableModel, mouth_opening
from ..solve.space import fixed_space
from ..solve.state import State
from ..system.parallel import each
from ..system.progress import Step, quietly
from ..values.landmarks import LOWER_LIP_MIDDLE, UPPER_LIP_MIDDLE
from ..values.observation import Crop, Observation
from ..values.results import AnyPose, ModelPose, PhotoFit
from .matching import flow
from .matching.unwrap import Unwrap, face_chart
from .visibility import VisibilityBuffer

ZOOM, REACH = 1.7, 10  # the unwraps' zoom, and the search radius in their texels
LEAST_TRUST = 25  # is added to each sum of match trust, so that a few matches decide nothing
MIRRORED_ODDS = 1.15  # how many times as well a photo has to match with its sides swapped
FLIP = np.diag([-1, 1, 1])
PARTED_M = 0.02  # the lips are opened this far, so that no landmark finds its twin on the other lip


def _handedness(
    model: MorphableModel, vertices: np.ndarray, views: Mapping[int, tuple[Observation, ModelPose]], progress: Step
) -> dict[int, float]:
    """Return for each photo its match score against the mirrored most frontal photo, over that against the original."""
    chart, space = face_chart(model), fixed_space(model, vertices)

    def described(seen: Observation, pose: ModelPose) -> flow.Grain:
        return flow.describe(Unwrap(chart, VisibilityBuffer(State.posed(space, [pose]), 0), seen.crop, ZOOM))

    first = max(views, key=lambda key: view_direction(views[key][1].camera)[2])
    seen, pose = views[first]
    direct, swapped = (
        described(seen, pose),
        described(mirror_observation(model, seen), mirror_pose(model, pose, seen.size)),
    )

    def odds(key: int) -> float:
        other = described(*views[key])
        same, opposite = (
            LEAST_TRUST + (found.trust.sum() if (found := flow.match(side, other, REACH)) else 0)
            for side in (direct, swapped)
        )
        return float(opposite / same)

    rest = [key for key in views if key != first]
    return {first: 0.0} | dict(zip(rest, each(odds, rest, progress)))


def find_mirrored(
    model: MorphableModel,
    vertices: np.ndarray,
    views: Mapping[int, tuple[Observation, ModelPose]],
    progress: Step = quietly,
) -> list[int]:
    """Return the photos to flip: the smaller of the two handedness groups, or on a tie the one shot from nearer. A
    video's frames count as one photo, and a photo that the artist has pinned is never flipped."""
    facing = {
        key: view for key, view in views.items() if view[0].landmarks is not None and not is_steep(view[1].camera)
    }
    by_frontality = sorted(facing, key=lambda key: view_direction(facing[key][1].camera)[2])
    files = {facing[key][0].photo.path: key for key in by_frontality}
    if len(files) < 2:
        return []
    odds = _handedness(model, vertices, {key: facing[key] for key in files.values()}, progress)
    kinds = [[key for key in odds if (odds[key] > MIRRORED_ODDS) == swapped] for swapped in (False, True)]
    fewer = min(kinds, key=lambda keys: (len(keys), sum(np.linalg.norm(views[key][1].camera.position) for key in keys)))
    paths = {views[key][0].photo.path for key in fewer}
    return [key for key, (seen, _) in views.items() if seen.photo.path in paths and not seen.photo.pins]


@lru_cache(maxsize=2)
@kept_on_disk
def _twin_landmarks(model: MorphableModel) -> np.ndarray:
    from scipy.optimize import linear_sum_assignment  # It is slow to import, and only needed once for a model.

    moves = model.landmarks.at(model.expressions, model.triangles)
    parting = mouth_opening(
        model.expression_names, moves[:, UPPER_LIP_MIDDLE, 1] - moves[:, LOWER_LIP_MIDDLE, 1], PARTED_M
    )
    marks = model.landmarks.at(model.express(model.mean, parting), model.triangles)
    return linear_sum_assignment(cdist(marks, marks @ FLIP, "sqeuclidean"))[1]


def _mirror_landmarks(model: MorphableModel, points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    swapped = points[_twin_landmarks(model)]
    return np.c_[size[0] - swapped[:, 0], swapped[:, 1:]]


def mirror_observation(model: MorphableModel, seen: Observation) -> Observation:
    def mirrored(crop: Crop) -> Crop:
        origin = np.array([seen.size[0] - crop.origin[0] - crop.size[0] / crop.scale, crop.origin[1]])
        pixels, labels, person = (image[:, ::-1].copy() for image in (crop.pixels, crop.labels, crop.person))
        return Crop(pixels, origin, crop.scale, labels, person)

    return replace(
        seen,
        photo=replace(
            seen.photo, disabled_landmarks=tuple(_twin_landmarks(model)[list(seen.photo.disabled_landmarks)].tolist())
        ),
        crop=mirrored(seen.crop),
        wide=seen.wide and mirrored(seen.wide),
        landmarks=None if seen.landmarks is None else _mirror_landmarks(model, seen.landmarks, seen.size),
        mirrored=not seen.mirrored,
    )


def mirror_pose(model: MorphableModel, pose: AnyPose, size: tuple[int, int]) -> AnyPose:
    """Return the pose for the flipped photo. The unmirrored head lines up with it only as far as it is symmetric."""
    camera, names = pose.camera, model.expression_names
    twins = [
        names.index(name.replace("Left", "Right") if "Left" in name else name.replace("Right", "Left"))
        for name in names
    ]
    principal = np.array([size[0] - camera.principal[0], camera.principal[1]])
    camera = replace(
        camera, rotation=FLIP @ camera.rotation @ FLIP, translation=FLIP @ camera.translation, principal=principal
    )
    return replace(pose, camera=camera, expression=pose.expression[twins])


def mirror_fit(model: MorphableModel, fit: PhotoFit) -> PhotoFit:
    """The fit for the flipped photo. Its pose and landmarks are mirrored, and its shape is not."""
    return replace(
        fit,
        pose=mirror_pose(model, fit.pose, fit.size),
        landmarks=_mirror_landmarks(model, fit.landmarks, fit.size),
        landmarks_fitted=_mirror_landmarks(model, fit.landmarks_fitted, fit.size),
        landmarks_used=fit.landmarks_used[_twin_landmarks(model)],
    )

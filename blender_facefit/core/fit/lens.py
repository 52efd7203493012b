"""Which photos share a lens, and the prior on each lens. The prior depends on the photos alone."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..geometry.camera import Camera, focal_in_mm, focal_in_pixels, pixels_per_metre
from ..geometry.mesh import smoothstep
from ..model.morphable import MorphableModel
from ..solve.solver import Cauchy, Jacobian, Term
from ..solve.state import PERSPECTIVE, PRINCIPAL, State, stepped_camera
from ..values.observation import Observation
from .terms.landmarks import face_scale

USUAL_DISTANCE_M, SELFIE_NEAREST_M = 1.2, 0.4
WIDE_FOCAL_MM, PHONE_FOCAL_MM = 35.0, 27.0
PHONE_SHAPES = np.array([4 / 3, 16 / 9])
# A frame counts as uncropped if its ratio is this near to a phone's: within the rounding of a resize, but not a crop.
SHAPE_TOLERANCE = (0.006, 0.002)
SELFIE_FROM_M, SELFIE_UP_TO_M = (0.17, 0.33), (0.8, 0.4)  # the distances between which a selfie comes to be likely
# Standard deviations of the log focal length: with no tag, with a tag, locked, and between untagged photos of one size.
UNKNOWN_FOCAL, EXIF_FOCAL, LOCKED, ALIKE_FOCAL = 0.6, 0.03, 1e-3, 0.07
# These are Cauchy scales, since a crop leaves a tag stale, and photos of one size may be from several lenses.
STALE_TAG_SIGMAS, OTHER_LENS_SIGMAS = 2, 4
PRINCIPAL_SPREAD = 0.03  # as a share of the photo's diagonal
SHOT_ZOOM = 1.5  # Within one shot, leaning in or turning changes a face's scale by less than this factor.


def usual_focal(size: tuple[int, int], scale: float) -> float:
    """Guess the focal length in pixels for a face of `scale` pixels per metre. Cropping changes the field of view but
    not the usual portrait distance, so that distance is the better guide. A frame with a phone's aspect ratio counts as
    a selfie to the degree that a phone's lens would put the face at arm's length."""
    phone = focal_in_pixels(PHONE_FOCAL_MM, size)
    uncropped = smoothstep(*SHAPE_TOLERANCE, np.abs(max(size) / min(size) - PHONE_SHAPES).min())
    distance = np.array(phone / scale)
    selfie = uncropped * smoothstep(*SELFIE_FROM_M, distance) * smoothstep(*SELFIE_UP_TO_M, distance)
    portrait = max(USUAL_DISTANCE_M * scale, focal_in_pixels(WIDE_FOCAL_MM, size))
    return float(1 / (selfie / max(SELFIE_NEAREST_M * scale, phone) + (1 - selfie) / portrait))


def tagged_focal_mm(observation: Observation) -> float | None:
    return observation.photo.focal_mm or observation.exif_focal_mm


def expected_focal(observation: Observation, scale: float) -> float:
    known = tagged_focal_mm(observation)
    return focal_in_pixels(known, observation.size) if known else usual_focal(observation.size, scale)


def borrowed_focal_mm(observation: Observation, others: Sequence[tuple[Observation, Camera]]) -> float | None:
    """Return the photo's tagged focal length, or else the median fitted one of the other photos of its size."""
    alike = [focal_in_mm(camera.focal, seen.size) for seen, camera in others if _same_size(seen, observation)]
    return tagged_focal_mm(observation) or (float(np.median(alike)) if alike else None)


def _same_size(first: Observation, second: Observation) -> bool:
    return sorted(first.size) == sorted(second.size)


def lens_blocks(observations: Sequence[Observation], scales: Sequence[float], same_camera: bool) -> list[int]:
    """Each photo's intrinsics block. The frames of a video's shot share one, and so do photos of one size with one
    focal tag. `scales` are the faces' pixels per metre, which tell a zoom or a cut to another lens."""
    shots: dict[int, tuple[Path, float]] = {}  # by frame: its video, and the smallest scale in its shot
    smallest: dict[Path, float] = {}
    for index in np.argsort(scales).tolist():
        if (photo := observations[index].photo).frame is not None:
            if scales[index] > SHOT_ZOOM * smallest.get(photo.path, 0):
                smallest[photo.path] = scales[index]
            shots[index] = photo.path, smallest[photo.path]

    def lens(index: int, seen: Observation) -> Hashable:
        if same_camera:
            return seen.photo.focal_mm
        return shots.get(index) or tagged_focal_mm(seen) or str(index), seen.photo.focal_mm, seen.size

    blocks: dict[Hashable, int] = {}
    return [blocks.setdefault(lens(index, seen), len(blocks)) for index, seen in enumerate(observations)]


def with_shared_lenses(
    cameras: Sequence[Camera], observations: Sequence[Observation], blocks: Sequence[int]
) -> list[Camera]:
    """Give each camera its block's median intrinsics, while keeping the head's place and size in its image."""
    sizes = np.array([seen.size for seen in observations])
    diagonals = np.hypot(*sizes.T)[:, None]
    own = np.array([[camera.focal, *(camera.principal - size / 2)] for camera, size in zip(cameras, sizes)]) / diagonals
    changes = diagonals * ([np.median(own[np.equal(blocks, block)], axis=0) for block in blocks] - own)
    return [
        stepped_camera(camera, np.r_[0, change[1:] / camera.focal, np.zeros(6)]).dolly_zoomed(camera.focal + change[0])
        for camera, change in zip(cameras, changes)
    ]


@dataclass
class LensPrior(Term[State]):
    """A normal prior on one view's log focal length and principal point. If `tied`, the focal length's centre moves
    with the state's common one."""

    view: int
    centre: np.ndarray  # (3,)
    weights: np.ndarray  # (3,) one over each standard deviation
    loss: Cauchy | None = None
    tied: bool = False

    def residuals(self, state: State) -> np.ndarray:
        camera = state.cameras[self.view]
        focal = np.log(camera.focal) - self.tied * state.values[state.common_block.start]
        return self.weights * (np.array([focal, *camera.principal]) - self.centre)

    def jacobian(self, state: State) -> Jacobian:
        slopes, common = np.zeros((3, 4)), state.common_block.start
        slopes[0, [PERSPECTIVE, -1]] = -1 / state.perspective(self.view), -float(self.tied)
        camera, first = state.cameras[self.view], state.first_cameras[self.view]
        slopes[1:, PRINCIPAL] = camera.focal * np.eye(2)
        slopes[1:, PERSPECTIVE] = (camera.principal - first.principal) * slopes[0, PERSPECTIVE]
        return Jacobian(self.weights[:, None] * slopes, (state.lens_block(self.view), slice(common, common + 1)))


def _expected_log_focal(model: MorphableModel, seen: Observation, camera: Camera) -> float:
    scale = pixels_per_metre(camera) if seen.landmarks is None else face_scale(model, seen.landmarks)
    return float(np.log(expected_focal(seen, scale) / np.hypot(*seen.size)))


def lens_priors(state: State, observations: Sequence[Observation]) -> list[Term[State]]:
    """The priors of each intrinsics block. Untagged blocks of the usual size are also drawn to one another."""
    expected = [_expected_log_focal(state.space.model, *view) for view in zip(observations, state.cameras)]
    usual = max(observations, key=lambda seen: sum(_same_size(seen, other) for other in observations))
    priors: list[Term[State]] = []
    alike, focal_only = [], np.array([1.0, 0, 0])
    for block in set(state.lenses):
        views = np.flatnonzero(np.equal(state.lenses, block)).tolist()
        view = max(views, key=lambda index: bool(tagged_focal_mm(observations[index])))
        seen = observations[view]
        tagged, diagonal = tagged_focal_mm(seen), np.hypot(*seen.size)
        centre = np.array([np.mean(np.take(expected, view if tagged else views)) + np.log(diagonal), *seen.size])
        spreads = np.array([LOCKED if seen.photo.focal_mm else UNKNOWN_FOCAL, *[PRINCIPAL_SPREAD * diagonal] * 2])
        priors.append(own := LensPrior(view, centre / [1, 2, 2], 1 / spreads))
        if tagged:
            priors.append(replace(own, weights=focal_only / EXIF_FOCAL, loss=Cauchy(STALE_TAG_SIGMAS, np.ones(1))))
        elif _same_size(seen, usual):
            alike.append(view)
    if len(alike) > 1:
        median = np.median([np.log(state.cameras[view].focal) for view in alike])
        centre = focal_only * (median - state.values[state.common_block.start])
        loss = Cauchy(OTHER_LENS_SIGMAS, np.ones(1))
        priors += [LensPrior(view, centre, focal_only / ALIKE_FOCAL, loss, tied=True) for view in alike]
    return priors

"""The steps from photos to a whole head with its hair."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from threading import Lock

import numpy as np

from ..fit.detail import detail_space
from ..fit.finish.confidence import confidence
from ..fit.framing import fit_onto_file, pose_from_file
from ..fit.joint import PLANS, Fitted, head_of, line_up, refine
from ..fit.matching.unwrap import face_chart
from ..fit.mirrored import find_mirrored, mirror_observation
from ..fit.profile import fit_lone_profile, shows_one_eye
from ..fit.rounds import Plan, View
from ..fit.single import fit_photo, is_doubtful
from ..fit.terms.appearance import skin_samples
from ..fit.whole.fitting import fit_whole, spread_views
from ..fit.whole.modes import modes_of
from ..fit.whole.pins import meet_pins, set_aside
from ..geometry.camera import is_steep
from ..hair.grow import grow
from ..hair.sheet import Sheet, make_mesh
from ..merge.ranking import merge, prepare_merge
from ..model.morphable import MorphableModel
from ..photos.observe import observe
from ..photos.turning import turn_fit
from ..solve.space import identity_space
from ..system.parallel import each
from ..system.progress import Step, quietly
from ..texture.atlas import atlas_of
from ..values.job import Photo, Settings
from ..values.observation import Observation, Skipped
from ..values.results import Head, Merged, PhotoFit, Pose
from .memory import Memory

SHAPE_CROP_SIDE = 1100


def derived_for(settings: Settings, stop_after: str) -> list[Callable[[MorphableModel], object]]:
    """What later stages work out from the model alone, and keep. There, the other cores would wait for it."""
    wanted: list[Callable[[MorphableModel], object]] = [identity_space, skin_samples, face_chart, prepare_merge]
    if stop_after != "fit":
        wanted += [modes_of] if settings.method == "merge" else [modes_of, detail_space]
    return [*wanted, atlas_of] if stop_after == "texture" and settings.texture else wanted


def observe_photos(
    model: MorphableModel,
    photos: Sequence[Photo],
    settings: Settings,
    memory: Memory | None,
    progress: Step,
    also: Iterable[int] = (),
) -> tuple[list[Observation | Skipped], list[Observation | None]]:
    """What became of each photo, and what the fit is to see of it. Photos that the settings name are always used."""
    texture = settings.texture
    needed = {*also, *(index for segment in settings.segments for index in segment.forced_in)}
    needed |= {texture.photo} if texture and texture.photo is not None else set()
    side, memo = max(SHAPE_CROP_SIDE, texture.size if texture else 0), memory.observed if memory else None
    found = observe(photos, settings.landmarker, crop_side=side, needed=needed, memo=memo, progress=progress)
    return found, [set_aside(model, seen) if isinstance(seen, Observation) else None for seen in found]


def fit_each(
    model: MorphableModel,
    observations: Sequence[Observation | None],
    settings: Settings,
    known: Mapping[int, PhotoFit],
    progress: Step,
    on_fit: Callable[[int, PhotoFit], None],
) -> list[PhotoFit | None]:
    usable = {index: seen for index, seen in enumerate(observations) if seen and seen.landmarks is not None}
    reporting = Lock()

    def fit(index: int) -> PhotoFit:
        seen = usable[index]
        if index in known:
            return turn_fit(known[index], seen.quarter_turns)
        fitted = fit_photo(model, seen, settings)
        with reporting:
            on_fit(index, fit_onto_file(model, seen, fitted))
        return fitted

    fits = dict(zip(usable, each(fit, usable, progress)))
    return [fits.get(index) for index in range(len(observations))]


def mend_hard_views(
    model: MorphableModel,
    observations: Sequence[Observation | None],
    fits: Sequence[PhotoFit | None],
    settings: Settings,
    progress: Step = quietly,
) -> tuple[list[Observation | None], list[PhotoFit | None]]:
    """Turns back the mirror images, and places true profiles that no other photo can."""
    observations, fits = list(observations), list(fits)
    fitted = {key: (seen, fit) for key, (seen, fit) in enumerate(zip(observations, fits)) if seen and fit}
    if all(is_doubtful(fit) for _, fit in fitted.values()):
        for key, (seen, fit) in fitted.items():
            if shows_one_eye(seen.crop) and not seen.pins:
                fits[key] = fit_lone_profile(model, seen, fit)
        return observations, fits
    usual = model.shape(np.mean([fit.identity for _, fit in fitted.values() if not is_doubtful(fit)], axis=0))
    for key in find_mirrored(model, usual, {key: (seen, fit.pose) for key, (seen, fit) in fitted.items()}, progress):
        observations[key] = turned = mirror_observation(model, fitted[key][0])
        fits[key] = fit_photo(model, turned, settings)
    return observations, fits


def merge_fits(
    model: MorphableModel, photos: Sequence[Photo], fits: Sequence[PhotoFit | None], settings: Settings
) -> Merged:
    return merge(model, [fit if photo.for_shape else None for photo, fit in zip(photos, fits)], settings.segments)


def from_files(
    model: MorphableModel, observations: Sequence[Observation | None], poses: Mapping[int, Pose]
) -> dict[int, Pose]:
    return {key: pose_from_file(model, seen, pose) for key, pose in poses.items() if (seen := observations[key])}


def shaping(observations: Sequence[Observation | None]) -> dict[int, Observation]:
    return {key: seen for key, seen in enumerate(observations) if seen and seen.photo.for_shape}


def _may_be_profile(seen: Observation, fit: PhotoFit) -> bool:
    return is_steep(fit.pose.camera) or (is_doubtful(fit) and shows_one_eye(seen.crop))


def views_of(
    observations: Sequence[Observation | None],
    fits: Sequence[PhotoFit | None],
    merged: Merged,
    settings: Settings,
    start_poses: Mapping[int, Pose],
) -> list[View | None]:
    views: list[View | None] = []
    for index, (seen, fit) in enumerate(zip(observations, fits)):
        pose, doubtful = start_poses.get(index) if seen and seen.pins else None, False
        kept = (merged.ranks[index] >= 0) | (settings.method == "joint")
        wanted = seen is not None and (seen.photo.for_shape or seen.photo.for_texture)
        if fit and not pose:
            pose, doubtful = fit.pose, bool(seen and not seen.pins and _may_be_profile(seen, fit))
            if seen and not (fit.landmarks_used.any() or seen.pins):
                seen = replace(seen, landmarks=None)
        views.append(View(seen, pose, kept, doubtful) if seen and wanted else None)
    return views


def make_face(
    model: MorphableModel,
    views: Sequence[View | None],
    merged: Merged,
    settings: Settings,
    refined: bool,
    progress: Step,
    plans: Sequence[Plan] = PLANS,
) -> tuple[Head, Fitted | None]:
    if settings.method == "merge" or not refined:
        return line_up(model, views, merged, settings, progress), None
    fitted = refine(model, views, merged, settings, progress, plans)
    return head_of(fitted, confidence(fitted.state, fitted.terms), views, merged, settings), fitted


def make_head(
    model: MorphableModel,
    observations: Sequence[Observation | None],
    fits: Sequence[PhotoFit | None],
    merged: Merged,
    settings: Settings,
    plans: Sequence[Plan] = PLANS,
) -> Head:
    """The head by the chosen method, lined up on every photo."""
    return make_face(model, views_of(observations, fits, merged, settings, {}), merged, settings, True, quietly, plans)[
        0
    ]


def complete_head(
    model: MorphableModel, head: Head, observations: Sequence[Observation | None], settings: Settings
) -> tuple[Head, tuple[Sheet, ...]]:
    """The head with its own ears, skull, neck and hair; and the hair's pieces, for the texture."""
    whole = fit_whole(model, head, shaping(observations), settings.stiffness)
    return pinned_and_grown(model, whole, observations, settings, quietly)


def pinned_and_grown(
    model: MorphableModel, whole: Head, observations: Sequence[Observation | None], settings: Settings, progress: Step
) -> tuple[Head, tuple[Sheet, ...]]:
    head = meet_pins(model, whole, shaping(observations))
    sheets = grow_hair(model, head.vertices, observations, head.poses, settings, progress)
    return replace(head, hair=make_mesh(sheets) if sheets and settings.hair == "mesh" else None), sheets


def grow_hair(
    model: MorphableModel,
    vertices: np.ndarray,
    observations: Sequence[Observation | None],
    poses: Sequence[Pose | None],
    settings: Settings,
    progress: Step,
) -> tuple[Sheet, ...]:
    views = [
        (seen.hair_crop, pose.camera)
        for seen, pose in zip(observations, poses)
        if seen and pose and seen.photo.for_shape
    ]
    if settings.hair == "none" or not views:
        return ()
    chosen = spread_views(dict(enumerate(camera for _, camera in views)))
    return grow(model, vertices, [views[key] for key in chosen], progress)

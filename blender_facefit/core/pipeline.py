"""The whole job: observations, a fit for each photo, the merged head, the refined head, the hair, the texture."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from threading import Lock
from types import MappingProxyType

import numpy as np
from threadpoolctl import threadpool_limits

from .fit.framing import file_size, fit_onto_file, pose_from_file, pose_onto_file
from .fit.joint import PLANS, line_up, refine
from .fit.mirrored import find_mirrored, mirror_observation, mirror_pose
from .fit.profile import fit_lone_profile, shows_one_eye
from .fit.rounds import Plan, View
from .fit.single import fit_photo, is_doubtful
from .fit.solve.detail import detail_space
from .fit.whole.fitting import fit_whole, spread_views
from .fit.whole.pins import meet_pins, set_aside
from .geometry.camera import is_steep
from .hair.grow import grow
from .hair.sheet import Piece, Sheet, make_mesh
from .merge.grade import best_for_texture
from .merge.ranking import merge
from .model.library import load_model
from .model.morphable import MorphableModel
from .photos.labels import hidden_in
from .photos.observe import observe
from .photos.turning import turn_fit
from .system.parallel import each, release_memory
from .values.errors import FaceFitError
from .values.job import Photo, Settings, TextureSettings
from .values.observation import Observation, Skipped
from .values.results import Head, Merged, PhotoFit, Pose, Result, Textures

Progress = Callable[[float, str], None]
STAGES = {
    "model": 0.03,
    "observe": 0.12,
    "fit": 0.12,
    "merge": 0.01,
    "refine": 0.27,
    "whole": 0.08,
    "texture": 0.32,
    "preview": 0.05,
}
SHAPE_CROP_SIDE = 1100
CROP_PIXELS = 8e7  # all the photos' crops together
NO_FACE = "no face found"
NOT_WANTED = "switched off for both shape and texture"


class _Stages:
    """Times each stage, and turns its own progress into the job's."""

    def __init__(self, progress: Progress, last: str) -> None:
        self.timings: dict[str, float] = {}
        self._progress, self._total = progress, self._before(last) + STAGES[last]

    @staticmethod
    def _before(stage: str) -> float:
        return sum(list(STAGES.values())[: list(STAGES).index(stage)])

    @contextmanager
    def __call__(self, stage: str, message: str) -> Iterator[Progress]:
        def progress(fraction: float, message: str) -> None:
            self._progress(min((self._before(stage) + fraction * STAGES[stage]) / self._total, 1), message)

        started = time.perf_counter()
        progress(0, message)
        # The stages run photos side by side, which is faster than threads within each small matrix product.
        with threadpool_limits(1, "blas"):
            yield progress
        release_memory()
        self.timings[stage] = time.perf_counter() - started


def _quietly(*_: object) -> None:
    pass


def reconstruct(
    photos: Sequence[Photo],
    settings: Settings,
    *,
    known_fits: Mapping[int, PhotoFit] = MappingProxyType({}),
    start_poses: Mapping[int, Pose] = MappingProxyType({}),
    stop_after: str = "texture",
    preview: bool = False,
    progress: Progress = _quietly,
    on_fit: Callable[[int, PhotoFit], None] = _quietly,
) -> Result:
    """`stop_after` is "fit", "shape" or "texture". Mappings are by the photo's index."""
    texture = settings.texture if stop_after == "texture" else None
    stage = _Stages(progress, "preview" if texture else "merge" if stop_after == "fit" else "whole")
    with stage("model", "Preparing the face model"):
        model = load_model(settings.model)
    with stage("observe", "Finding faces") as report:
        found = observe(photos, settings.landmarker, crop_side=_crop_side(len(photos), texture), progress=report)
    as_read = [set_aside(model, seen) if isinstance(seen, Observation) else None for seen in found]
    with stage("fit", "Fitting each photo") as report:
        fits = _fit_each(model, as_read, settings, known_fits, report, on_fit)
        observations, fits = mend_hard_views(model, as_read, fits, settings)
    if not any(fits):
        raise FaceFitError(_nothing_usable(found))
    with stage("merge", "Merging the best of each fit"), ThreadPoolExecutor(1) as spare_core:
        if stop_after != "fit" and settings.method != "merge":
            spare_core.submit(detail_space, model)  # it is kept, and the next stage needs it
        merged = merge(model, [fit if photo.for_shape else None for photo, fit in zip(photos, fits)], settings.segments)
    with stage("refine", "Refining the head against all the photos") as report:
        starts = {
            key: pose_from_file(model, seen, pose) for key, pose in start_poses.items() if (seen := observations[key])
        }
        head = make_head(model, observations, fits, merged, settings, starts, stop_after != "fit", report)
    sheets: tuple[Sheet, ...] = ()
    if stop_after != "fit":
        with stage("whole", "Fitting the ears, skull, neck and hair"):
            head, sheets = complete_head(model, head, observations, settings)

    textures, picture, hidden = None, None, tuple(hidden_in(seen) if seen else None for seen in as_read)
    if texture and texture.best:
        offered = [fit if photo.for_texture and pose else None for photo, fit, pose in zip(photos, fits, head.poses)]
        texture = replace(texture, photo=best_for_texture(model, offered, hidden))
        settings = replace(settings, texture=texture)  # so that the result says which it was
    if texture:
        with stage("texture", "Making the texture") as report:
            textures = _textures(model, head.vertices, head.colours, sheets, observations, head.poses, settings, report)
        if preview:
            from .output.preview import make_preview

            with stage("preview", "Drawing the preview"):
                picture = make_preview(model, head, textures, observations)
    poses = tuple(
        pose_onto_file(model, seen, pose) if pose and seen else None for pose, seen in zip(head.poses, observations)
    )
    return Result(
        settings,
        tuple(photos),
        tuple(file_size(seen) if seen else None for seen in observations),
        tuple(map(_reason, found, poses)),
        tuple(fit_onto_file(model, seen, fit) if fit and seen else None for fit, seen in zip(fits, observations)),
        merged,
        replace(head, poses=poses),
        textures,
        picture,
        stage.timings,
        hidden,
    )


def mend_hard_views(
    model: MorphableModel,
    observations: Sequence[Observation | None],
    fits: Sequence[PhotoFit | None],
    settings: Settings,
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
    for key in find_mirrored(model, usual, {key: (seen, fit.pose) for key, (seen, fit) in fitted.items()}):
        observations[key] = turned = mirror_observation(model, fitted[key][0])
        fits[key] = fit_photo(model, turned, settings)
    return observations, fits


def _may_be_profile(seen: Observation, fit: PhotoFit) -> bool:
    return is_steep(fit.pose.camera) or (is_doubtful(fit) and shows_one_eye(seen.crop))


def make_head(
    model: MorphableModel,
    observations: Sequence[Observation | None],
    fits: Sequence[PhotoFit | None],
    merged: Merged,
    settings: Settings,
    start_poses: Mapping[int, Pose] = MappingProxyType({}),
    refined: bool = True,
    progress: Progress = _quietly,
    plans: Sequence[Plan] = PLANS,
) -> Head:
    """The head by the chosen method, lined up on every photo."""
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
    if settings.method == "merge" or not refined:
        return line_up(model, views, merged, settings)
    return refine(model, views, merged, settings, progress, plans)


def complete_head(
    model: MorphableModel, head: Head, observations: Sequence[Observation | None], settings: Settings
) -> tuple[Head, tuple[Sheet, ...]]:
    """The head with its own ears, skull, neck and hair; and the hair's pieces, for the texture."""
    shaping = {key: seen for key, seen in enumerate(observations) if seen and seen.photo.for_shape}
    head = meet_pins(model, fit_whole(model, head, shaping, settings.stiffness), shaping)
    sheets = _hair(model, head.vertices, observations, head.poses, settings)
    return replace(head, hair=make_mesh(sheets) if sheets and settings.hair == "mesh" else None), sheets


def _hair(
    model: MorphableModel,
    vertices: np.ndarray,
    observations: Sequence[Observation | None],
    poses: Sequence[Pose | None],
    settings: Settings,
) -> tuple[Sheet, ...]:
    views = [
        (seen.hair_crop, pose.camera)
        for seen, pose in zip(observations, poses)
        if seen and pose and seen.photo.for_shape
    ]
    if settings.hair == "none" or not views:
        return ()
    return grow(model, vertices, [views[key] for key in spread_views(dict(enumerate(camera for _, camera in views)))])


def retexture(
    photos: Sequence[Photo],
    settings: Settings,
    neutral_vertices: np.ndarray,
    poses: Sequence[Pose | None],
    colours: np.ndarray,
    *,
    progress: Progress = _quietly,
) -> Textures:
    """Project the photos again, onto a head that may have been sculpted."""
    model, texture = load_model(settings.model), settings.texture or TextureSettings()
    found = observe(
        photos,
        settings.landmarker,
        crop_side=_crop_side(len(photos), texture),
        progress=lambda fraction, message: progress(0.25 * fraction, message),
    )
    views = {
        key: (set_aside(model, seen), pose_from_file(model, seen, pose))
        for key, (seen, pose) in enumerate(zip(found, poses))
        if isinstance(seen, Observation) and pose
    }
    with threadpool_limits(1, "blas"):
        for key in find_mirrored(model, neutral_vertices, views):
            seen, pose = views[key]
            views[key] = mirror_observation(model, seen), mirror_pose(model, pose, seen.size)
        observations, turned = zip(*(views.get(key, (None, None)) for key in range(len(photos))))
        return _textures(
            model,
            neutral_vertices,
            colours,
            _hair(model, neutral_vertices, observations, turned, settings),
            observations,
            turned,
            settings,
            lambda fraction, message: progress(0.25 + 0.75 * fraction, message),
        )


def _crop_side(count: int, texture: TextureSettings | None) -> int:
    return int(min(max(SHAPE_CROP_SIDE, texture.size if texture else 0), np.sqrt(CROP_PIXELS / max(count, 1))))


def _fit_each(
    model: MorphableModel,
    observations: Sequence[Observation | None],
    settings: Settings,
    known: Mapping[int, PhotoFit],
    progress: Progress,
    on_fit: Callable[[int, PhotoFit], None],
) -> list[PhotoFit | None]:
    reporting, done = Lock(), []

    def fit(index: int) -> PhotoFit | None:
        seen = observations[index]
        if seen is None or seen.landmarks is None:
            return None
        if index in known:
            return turn_fit(known[index], seen.quarter_turns)
        fitted = fit_photo(model, seen, settings)
        with reporting:
            done.append(index)
            on_fit(index, fit_onto_file(model, seen, fitted))
            progress(len(done) / len(observations), "Fitting each photo")
        return fitted

    return each(fit, range(len(observations)))


def _textures(
    model: MorphableModel,
    vertices: np.ndarray,
    colours: np.ndarray,
    sheets: tuple[Sheet, ...],
    observations: Sequence[Observation | None],
    poses: Sequence[Pose | None],
    settings: Settings,
    progress: Progress,
) -> Textures:
    from .texture.bake import make_textures

    views = [
        (seen, pose) if seen and pose and seen.photo.for_texture else None for seen, pose in zip(observations, poses)
    ]
    return make_textures(
        model,
        vertices,
        colours,
        views,
        settings.texture or TextureSettings(),
        progress,
        sheets=sheets if settings.hair == "mesh" else (),
        cropped=all(sheet.piece != Piece.SHELL for sheet in sheets),
        shaven=settings.hair == "none",
    )


def _reason(seen: Observation | Skipped, pose: Pose | None) -> str | None:
    if isinstance(seen, Skipped):
        return seen.reason
    if not (seen.photo.for_shape or seen.photo.for_texture):
        return NOT_WANTED
    return None if pose else NO_FACE


def _nothing_usable(found: Sequence[Observation | Skipped]) -> str:
    lines = [f"  {seen.photo.path.name}: {_reason(seen, None)}" for seen in found]
    return "\n".join(["No photo can be used: at least one has to show the face from the front or half turned.", *lines])

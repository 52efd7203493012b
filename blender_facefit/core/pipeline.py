"""The whole job: observations, a fit for each photo, the merged head, the refined head, the hair, the texture."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field, replace
from threading import Lock
from types import MappingProxyType

import numpy as np
from threadpoolctl import threadpool_limits

from .fit.again import Solution, hair_on, solve_again, with_the_rest
from .fit.finish.confidence import confidence
from .fit.framing import file_size, fit_onto_file, pose_from_file, pose_onto_file
from .fit.joint import PLANS, Fitted, head_of, line_up, refine
from .fit.matching.unwrap import face_chart
from .fit.mirrored import find_mirrored, mirror_observation
from .fit.profile import fit_lone_profile, shows_one_eye
from .fit.rounds import Plan, View
from .fit.single import fit_photo, is_doubtful
from .fit.solve.detail import detail_space
from .fit.solve.space import expression_columns, identity_space
from .fit.terms.appearance import skin_samples
from .fit.whole.fitting import fit_whole, spread_views
from .fit.whole.modes import modes_of
from .fit.whole.pins import meet_pins, set_aside
from .geometry.camera import is_steep
from .hair.grow import grow
from .hair.sheet import Piece, Sheet, make_mesh
from .merge.grade import best_for_texture
from .merge.ranking import merge, prepare_merge
from .model.library import load_model
from .model.morphable import MorphableModel
from .nets.net import release_tflite
from .photos.labels import hidden_in
from .photos.observe import observe
from .photos.turning import turn_fit
from .system.memo import Memo
from .system.parallel import each, release_memory
from .system.progress import Progress, Step, part, quietly, saying
from .texture.atlas import atlas_of
from .values.errors import FaceFitError
from .values.job import Photo, Settings, TextureSettings
from .values.observation import NO_FACE, NOT_NEEDED, Observation, Skipped
from .values.results import Head, Hidden, Merged, PhotoFit, Pose, Result, Textures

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
NOT_WANTED = "switched off for both shape and texture"


@dataclass(frozen=True)
class _PaintedHair:
    """What the last texture made of the hair. Its mesh rides on a sculpted head as it is, and so its map can stay."""

    settings: Settings
    as_read: Sequence[Observation | None]
    poses: Sequence[Pose | None]  # in the terms of the photos' files
    image: np.ndarray | None
    cropped: bool

    def holds_for(
        self, settings: Settings, as_read: Sequence[Observation | None], poses: Sequence[Pose | None]
    ) -> bool:
        """Whether nothing has changed but the head's vertices."""

        def facts(given: Settings, views: Sequence[Observation | None], placed: Sequence[Pose | None]) -> object:
            cameras = [pose and np.hstack([np.ravel(x) for x in astuple(pose.camera)]).tolist() for pose in placed]
            # A `Memo` gives the very same crop for as long as the file, the face and the masks stay the same.
            crops = [seen and (id(seen.crop), seen.photo.for_shape, seen.photo.for_texture) for seen in views]
            return given.model, given.hair, given.texture, crops, cameras

        return facts(settings, as_read, poses) == facts(self.settings, self.as_read, self.poses)


@dataclass
class Memory:
    """What a process that stays alive keeps from one job for the next."""

    observed: Memo = field(default_factory=Memo)
    solution: Solution | None = None
    hair: _PaintedHair | None = None


class _Stages:
    """Times each stage, and turns its own progress into the job's."""

    def __init__(self, progress: Progress, last: str) -> None:
        self.timings: dict[str, float] = {}
        self._progress, self._total = progress, self._before(last) + STAGES[last]

    @staticmethod
    def _before(stage: str) -> float:
        return sum(list(STAGES.values())[: list(STAGES).index(stage)])

    @contextmanager
    def __call__(self, stage: str, message: str) -> Iterator[Step]:
        started = time.perf_counter()
        step = saying(self.progress_of(stage), message)
        step(0)
        # The stages run photos side by side, which is faster than threads within each small matrix product.
        with threadpool_limits(1, "blas"):
            yield step
        release_memory()
        self.timings[stage] = time.perf_counter() - started

    def progress_of(self, stage: str) -> Progress:
        start, share = self._before(stage) / self._total, STAGES[stage] / self._total
        return lambda fraction, message: self._progress(min(start + fraction * share, 1), message)


def reconstruct(
    photos: Sequence[Photo],
    settings: Settings,
    *,
    known_fits: Mapping[int, PhotoFit] = MappingProxyType({}),
    start_poses: Mapping[int, Pose] = MappingProxyType({}),
    stop_after: str = "texture",
    preview: bool = False,
    memory: Memory | None = None,
    progress: Progress = quietly,
    on_fit: Callable[[int, PhotoFit], None] = quietly,
) -> Result:
    """`stop_after` is "fit", "shape" or "texture". Mappings are by the photo's index. A `memory` saves time, and
    changes nothing in the result."""
    texture = settings.texture if stop_after == "texture" else None
    stage = _Stages(progress, "preview" if texture else "merge" if stop_after == "fit" else "whole")
    with stage("model", "Preparing the face model"):
        model = load_model(settings.model)
    with stage("observe", "Finding faces") as step, ThreadPoolExecutor(1) as spare_core:
        for prepare in _derived(settings, stop_after):
            spare_core.submit(prepare, model)
        found, as_read = _observe(model, photos, settings, memory, step)
    with stage("fit", "Fitting each photo") as step:
        fits = _fit_each(model, as_read, settings, known_fits, part(step, 0, 0.7), on_fit)
        observations, fits = mend_hard_views(model, as_read, fits, settings, part(step, 0.7, 1))
    if not any(fits):
        raise FaceFitError(_nothing_usable(found))
    with stage("merge", "Merging the best of each fit"):
        merged = _merge(model, photos, fits, settings)
    with stage("refine", "Refining the head against all the photos") as step:
        views = _views(observations, fits, merged, settings, _from_files(model, observations, start_poses))
        head, fitted = _face(model, views, merged, settings, stop_after != "fit", step)
    sheets: tuple[Sheet, ...] = ()
    if stop_after != "fit":
        with stage("whole", "Fitting the ears, skull, neck and hair") as step:
            face, whole = head, fit_whole(model, head, _shaping(observations), settings.stiffness, part(step, 0, 0.7))
            head, sheets = _pinned_and_grown(model, whole, observations, settings, part(step, 0.7, 1))
        if memory:
            memory.solution = fitted and Solution(settings, as_read, observations, fits, fitted, face, whole, head)
    del views, fitted
    if not memory:  # the texture needs their room
        for kept in (detail_space, identity_space, expression_columns, modes_of):
            kept.cache_clear()
        release_tflite()

    textures, picture, hidden = None, None, _hidden(as_read)
    if texture and texture.best:
        offered = [fit if photo.for_texture and pose else None for photo, fit, pose in zip(photos, fits, head.poses)]
        texture = replace(texture, photo=best_for_texture(model, offered, hidden))
        settings = replace(settings, texture=texture)  # so that the result says which it was
    if texture:
        with stage("texture", "Making the texture"):
            report = stage.progress_of("texture")
            textures = _textures(
                model,
                head.vertices,
                head.colours,
                sheets,
                _is_cropped(sheets),
                observations,
                head.poses,
                settings,
                report,
            )
        if not memory:
            atlas_of.cache_clear()
        if preview:
            from .output.preview import make_preview

            with stage("preview", "Drawing the preview") as step:
                picture = make_preview(model, head, textures, observations, step)
    result = _result(model, settings, found, observations, fits, merged, head, hidden)
    if memory and textures:
        memory.hair = _PaintedHair(settings, as_read, result.head.poses, textures.hair, _is_cropped(sheets))
    return replace(result, textures=textures, preview=picture, timings=stage.timings)


def repin(
    photos: Sequence[Photo],
    settings: Settings,
    *,
    known_fits: Mapping[int, PhotoFit],
    start_poses: Mapping[int, Pose],
    memory: Memory,
    progress: Progress = quietly,
) -> Result | None:
    """The shape, by the last fit's evidence, if no more than pins have changed since. None if it takes a whole fit."""
    if (last := memory.solution) is None:
        return None
    model = load_model(settings.model)
    progress(0, "Refining the head against all the photos")
    with threadpool_limits(1, "blas"):
        found, as_read = _observe(model, photos, settings, memory, quietly)
        if not last.is_of(as_read):
            return None
        changed = [new if old and new and old.pins != new.pins else None for old, new in zip(last.as_read, as_read)]
        with ThreadPoolExecutor(1) as spare_core:
            refits = spare_core.submit(_fit_each, model, changed, settings, known_fits, quietly, quietly)
            fitted = solve_again(last, as_read, settings)
        if fitted is None:
            return None
        observations, fits = last.turned_back(as_read), [new or old for new, old in zip(refits.result(), last.fits)]
        merged = _merge(model, photos, fits, settings)
        views = _views(observations, fits, merged, settings, _from_files(model, observations, start_poses))
        face = head_of(fitted, last.face.confidence, views, merged, settings)
        head = meet_pins(model, with_the_rest(model, last, face, observations), _shaping(observations))
    head = replace(head, hair=hair_on(last, head.vertices))
    return _result(model, settings, found, observations, fits, merged, head, _hidden(as_read))


def _derived(settings: Settings, stop_after: str) -> list[Callable[[MorphableModel], object]]:
    """What later stages work out from the model alone, and keep. There, the other cores would wait for it."""
    wanted: list[Callable[[MorphableModel], object]] = [identity_space, skin_samples, face_chart, prepare_merge]
    if stop_after != "fit":
        wanted += [modes_of] if settings.method == "merge" else [modes_of, detail_space]
    return [*wanted, atlas_of] if stop_after == "texture" and settings.texture else wanted


def _observe(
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


def _merge(
    model: MorphableModel, photos: Sequence[Photo], fits: Sequence[PhotoFit | None], settings: Settings
) -> Merged:
    return merge(model, [fit if photo.for_shape else None for photo, fit in zip(photos, fits)], settings.segments)


def _from_files(
    model: MorphableModel, observations: Sequence[Observation | None], poses: Mapping[int, Pose]
) -> dict[int, Pose]:
    return {key: pose_from_file(model, seen, pose) for key, pose in poses.items() if (seen := observations[key])}


def _shaping(observations: Sequence[Observation | None]) -> dict[int, Observation]:
    return {key: seen for key, seen in enumerate(observations) if seen and seen.photo.for_shape}


def _hidden(as_read: Sequence[Observation | None]) -> tuple[Hidden | None, ...]:
    return tuple(hidden_in(seen) if seen else None for seen in as_read)


def _result(
    model: MorphableModel,
    settings: Settings,
    found: Sequence[Observation | Skipped],
    observations: Sequence[Observation | None],
    fits: Sequence[PhotoFit | None],
    merged: Merged,
    head: Head,
    hidden: tuple[Hidden | None, ...],
) -> Result:
    """In the terms of the photos' files."""
    poses = tuple(
        pose_onto_file(model, seen, pose) if pose and seen else None for pose, seen in zip(head.poses, observations)
    )
    reasons, advice = tuple(map(_reason, found, poses)), head.advice
    if NOT_NEEDED in reasons:
        advice += (f"{reasons.count(None)} of the {len(found)} photos were enough: the sharpest ones of each pose.",)
    return Result(
        settings,
        tuple(seen.photo for seen in found),
        tuple(file_size(seen) if seen else None for seen in observations),
        reasons,
        tuple(fit_onto_file(model, seen, fit) if fit and seen else None for fit, seen in zip(fits, observations)),
        merged,
        replace(head, poses=poses, advice=advice),
        hidden=hidden,
    )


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


def _may_be_profile(seen: Observation, fit: PhotoFit) -> bool:
    return is_steep(fit.pose.camera) or (is_doubtful(fit) and shows_one_eye(seen.crop))


def make_head(
    model: MorphableModel,
    observations: Sequence[Observation | None],
    fits: Sequence[PhotoFit | None],
    merged: Merged,
    settings: Settings,
    plans: Sequence[Plan] = PLANS,
) -> Head:
    """The head by the chosen method, lined up on every photo."""
    return _face(model, _views(observations, fits, merged, settings, {}), merged, settings, True, quietly, plans)[0]


def _views(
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


def _face(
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


def complete_head(
    model: MorphableModel, head: Head, observations: Sequence[Observation | None], settings: Settings
) -> tuple[Head, tuple[Sheet, ...]]:
    """The head with its own ears, skull, neck and hair; and the hair's pieces, for the texture."""
    whole = fit_whole(model, head, _shaping(observations), settings.stiffness)
    return _pinned_and_grown(model, whole, observations, settings, quietly)


def _pinned_and_grown(
    model: MorphableModel, whole: Head, observations: Sequence[Observation | None], settings: Settings, progress: Step
) -> tuple[Head, tuple[Sheet, ...]]:
    head = meet_pins(model, whole, _shaping(observations))
    sheets = _hair(model, head.vertices, observations, head.poses, settings, progress)
    return replace(head, hair=make_mesh(sheets) if sheets and settings.hair == "mesh" else None), sheets


def _hair(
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


def retexture(
    photos: Sequence[Photo],
    settings: Settings,
    neutral_vertices: np.ndarray,
    poses: Sequence[Pose | None],
    colours: np.ndarray,
    *,
    memory: Memory | None = None,
    progress: Progress = quietly,
) -> Textures:
    """Project the photos again, onto a head that may have been sculpted. If that is all that has changed since the
    last texture in `memory`, the hair keeps its map."""
    model, settings = load_model(settings.model), replace(settings, texture=settings.texture or TextureSettings())
    step, posed = saying(progress, "Finding faces"), {key: pose for key, pose in enumerate(poses) if pose}
    with threadpool_limits(1, "blas"):
        as_read = _observe(model, photos, settings, memory, part(step, 0, 0.15), posed)[1]
        observations = [seen if key in posed else None for key, seen in enumerate(as_read)]
        if memory and memory.solution and memory.solution.is_of(as_read):
            mirrored = [key for key, seen in enumerate(memory.solution.observations) if seen and seen.mirrored]
        else:
            starts = _from_files(model, observations, posed)
            views = {key: (seen, starts[key]) for key, seen in enumerate(observations) if seen}
            mirrored = find_mirrored(model, neutral_vertices, views, part(step, 0.15, 0.2))
        observations = [
            mirror_observation(model, seen) if seen and key in mirrored else seen
            for key, seen in enumerate(observations)
        ]
        turned = list(map(_from_files(model, observations, posed).get, range(len(photos))))
        kept = memory.hair if memory and memory.hair and memory.hair.holds_for(settings, as_read, poses) else None
        sheets = () if kept else _hair(model, neutral_vertices, observations, turned, settings, part(step, 0.2, 0.25))
        cropped = kept.cropped if kept else _is_cropped(sheets)
        textures = _textures(
            model,
            neutral_vertices,
            colours,
            sheets,
            cropped,
            observations,
            turned,
            settings,
            lambda fraction, message: progress(0.25 + 0.75 * fraction, message),
        )
    if kept:
        return replace(textures, hair=kept.image)
    if memory:
        memory.hair = _PaintedHair(settings, as_read, poses, textures.hair, cropped)
    return textures


def _fit_each(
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


def _textures(
    model: MorphableModel,
    vertices: np.ndarray,
    colours: np.ndarray,
    sheets: tuple[Sheet, ...],
    cropped: bool,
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
        cropped=cropped,
        shaven=settings.hair == "none",
    )


def _is_cropped(sheets: Sequence[Sheet]) -> bool:
    return all(sheet.piece != Piece.SHELL for sheet in sheets)


def _reason(seen: Observation | Skipped, pose: Pose | None) -> str | None:
    if isinstance(seen, Skipped):
        return seen.reason
    if not (seen.photo.for_shape or seen.photo.for_texture):
        return NOT_WANTED
    return None if pose else NO_FACE


def _nothing_usable(found: Sequence[Observation | Skipped]) -> str:
    lines = [f"  {seen.photo.path.name}: {_reason(seen, None)}" for seen in found]
    return "\n".join(["No photo can be used: at least one has to show the face from the front or half turned.", *lines])

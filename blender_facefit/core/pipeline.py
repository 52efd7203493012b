"""The whole job: observations, a fit for each photo, the merged head, the refined head, the hair, the texture."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import MappingProxyType

from threadpoolctl import threadpool_limits

from .fit.again import Solution, hair_on, solve_again, with_the_rest
from .fit.joint import head_of
from .fit.solve.detail import detail_space
from .fit.solve.space import expression_columns, identity_space
from .fit.whole.fitting import fit_whole
from .fit.whole.modes import modes_of
from .fit.whole.pins import meet_pins
from .hair.sheet import Sheet
from .job.memory import Memory, PaintedHair
from .job.outcome import hidden_of, nothing_usable, result_of
from .job.shape import (
    derived_for,
    fit_each,
    from_files,
    make_face,
    mend_hard_views,
    merge_fits,
    observe_photos,
    pinned_and_grown,
    shaping,
    views_of,
)
from .job.stages import Stages
from .job.texturing import is_cropped, paint
from .merge.grade import best_for_texture
from .model.library import load_model
from .nets.net import release_tflite
from .system.progress import Progress, part, quietly
from .texture.atlas import atlas_of
from .values.errors import FaceFitError
from .values.job import Photo, Settings
from .values.results import PhotoFit, Pose, Result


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
    stage = Stages(progress, "preview" if texture else "merge" if stop_after == "fit" else "whole")
    with stage("model", "Preparing the face model"):
        model = load_model(settings.model)
    with stage("observe", "Finding faces") as step, ThreadPoolExecutor(1) as spare_core:
        for prepare in derived_for(settings, stop_after):
            spare_core.submit(prepare, model)
        found, as_read = observe_photos(model, photos, settings, memory, step)
    with stage("fit", "Fitting each photo") as step:
        fits = fit_each(model, as_read, settings, known_fits, part(step, 0, 0.7), on_fit)
        observations, fits = mend_hard_views(model, as_read, fits, settings, part(step, 0.7, 1))
    if not any(fits):
        raise FaceFitError(nothing_usable(found))
    with stage("merge", "Merging the best of each fit"):
        merged = merge_fits(model, photos, fits, settings)
    with stage("refine", "Refining the head against all the photos") as step:
        views = views_of(observations, fits, merged, settings, from_files(model, observations, start_poses))
        head, fitted = make_face(model, views, merged, settings, stop_after != "fit", step)
    sheets: tuple[Sheet, ...] = ()
    if stop_after != "fit":
        with stage("whole", "Fitting the ears, skull, neck and hair") as step:
            face, whole = head, fit_whole(model, head, shaping(observations), settings.stiffness, part(step, 0, 0.7))
            head, sheets = pinned_and_grown(model, whole, observations, settings, part(step, 0.7, 1))
        if memory:
            memory.solution = fitted and Solution(settings, as_read, observations, fits, fitted, face, whole, head)
    del views, fitted
    if not memory:  # the texture needs their room
        for kept in (detail_space, identity_space, expression_columns, modes_of):
            kept.cache_clear()
        release_tflite()

    textures, picture, hidden = None, None, hidden_of(as_read)
    if texture and texture.best:
        offered = [fit if photo.for_texture and pose else None for photo, fit, pose in zip(photos, fits, head.poses)]
        texture = replace(texture, photo=best_for_texture(model, offered, hidden))
        settings = replace(settings, texture=texture)  # so that the result says which it was
    if texture:
        with stage("texture", "Making the texture"):
            report = stage.progress_of("texture")
            textures = paint(
                model,
                head.vertices,
                head.colours,
                sheets,
                is_cropped(sheets),
                observations,
                head.poses,
                settings,
                report,
            )
        if not memory:
            atlas_of.cache_clear()
        if preview:
            from .export.preview import make_preview

            with stage("preview", "Drawing the preview") as step:
                picture = make_preview(model, head, textures, observations, step)
    result = result_of(model, settings, found, observations, fits, merged, head, hidden)
    if memory and textures:
        memory.hair = PaintedHair(settings, as_read, result.head.poses, textures.hair, is_cropped(sheets))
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
        found, as_read = observe_photos(model, photos, settings, memory, quietly)
        if not last.is_of(as_read):
            return None
        changed = [new if old and new and old.pins != new.pins else None for old, new in zip(last.as_read, as_read)]
        with ThreadPoolExecutor(1) as spare_core:
            refits = spare_core.submit(fit_each, model, changed, settings, known_fits, quietly, quietly)
            fitted = solve_again(last, as_read, settings)
        if fitted is None:
            return None
        observations, fits = last.turned_back(as_read), [new or old for new, old in zip(refits.result(), last.fits)]
        merged = merge_fits(model, photos, fits, settings)
        views = views_of(observations, fits, merged, settings, from_files(model, observations, start_poses))
        face = head_of(fitted, last.face.confidence, views, merged, settings)
        head = meet_pins(model, with_the_rest(model, last, face, observations), shaping(observations))
    head = replace(head, hair=hair_on(last, head.vertices))
    return result_of(model, settings, found, observations, fits, merged, head, hidden_of(as_read))

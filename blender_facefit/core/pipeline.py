"""The whole job, and the only place that puts its stages in order:

photos → observations → a fit for each → the merge → the refined face → ears, skull and neck → hair → texture

A process that stays alive passes a `Memory`. A stage whose inputs have not changed is then not run again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Lock
from types import MappingProxyType

import numpy as np
from threadpoolctl import threadpool_limits

from .fit import refit
from .fit.detail import detail_space
from .fit.finish.confidence import confidence
from .fit.finish.face import merged_face, refined_face
from .fit.framing import fit_onto_file, in_files_terms, nothing_usable, poses_from_files
from .fit.joint import PLANS, refine, views_of
from .fit.matching.unwrap import face_chart
from .fit.mirrored import find_mirrored, mirror_observation
from .fit.profile import fit_lone_profile, shows_one_eye
from .fit.rounds import Fitted, Plan
from .fit.single import fit_photo, is_doubtful
from .fit.terms.appearance import skin_samples
from .fit.whole.fitting import fit_whole
from .fit.whole.modes import modes_of
from .fit.whole.pins import meet_pins, set_aside
from .hair.groom import make_groom
from .hair.grow import grow_hair
from .hair.mesh import make_mesh
from .hair.sheet import Piece, Sheet
from .merge.grade import best_for_texture
from .merge.ranking import merge, prepare_merge
from .model.hair_bones import find_chains
from .model.library import load_model
from .model.morphable import MorphableModel
from .model.rig import model_pose
from .nets.net import release_tflite
from .photos.labels import hidden_in
from .photos.observe import observe
from .photos.turning import turn_fit
from .solve.space import expression_columns, identity_space
from .system.memo import Memo, key_of
from .system.parallel import each
from .system.progress import Progress, Step, part, quietly, saying
from .system.stages import Stages
from .texture.atlas import atlas_of
from .values.errors import FaceFitError
from .values.job import Photo, Settings, TextureSettings
from .values.observation import Observation, Skipped
from .values.results import Head, Merged, PhotoFit, Pose, Result, Textures

SHAPE_CROP_SIDE = 1100
Observations = Sequence[Observation | None]  # by photo
Fits = Sequence[PhotoFit | None]


@dataclass(frozen=True)
class Shape:
    """The outputs of the stages from the merge to the hair. The refit after a pin is released starts from them."""

    evidence_key: object  # identifies all of their inputs but the pins
    observations: Observations  # with the mirror images turned back
    fits: Fits
    merged: Merged
    fitted: Fitted | None
    face: Head
    whole: Head  # with ears, skull and neck, but before the pins on those
    head: Head


@dataclass
class Memory:
    """The caches that a long-lived process keeps between jobs."""

    observed: Memo = field(default_factory=Memo)
    stages: Memo = field(default_factory=Memo)
    shape: Shape | None = None
    # The last texture's input key (without the vertices), its hair map, and whether the hair is close-cropped.
    hair: tuple[object, np.ndarray | None, bool] | None = None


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
    texture, stays, memory = settings.texture if stop_after == "texture" else None, bool(memory), memory or Memory()
    stage = Stages(progress, "texture" if texture else "merge" if stop_after == "fit" else "whole")
    with stage("model", "Preparing the face model"):
        model = load_model(settings.model)

    with stage("observe", "Finding faces") as step, ThreadPoolExecutor(1) as spare_core:
        for derive in _derived_for(settings, stop_after):
            spare_core.submit(derive, model)
        found, as_read = observe_photos(model, photos, settings, memory, step)

    with stage("fit", "Fitting each photo") as step:
        fits = fit_each(model, as_read, settings, known_fits, memory, part(step, 0, 0.7), on_fit)
        mend = partial(mend_hard_views, model, as_read, fits, settings, part(step, 0.7, 1))
        observations, fits = memory.stages.get(key_of("mend", model, as_read, fits, _shaping(settings)), mend)
    if not any(fits):
        raise FaceFitError(nothing_usable(found))

    with stage("merge", "Merging the best of each fit"):
        merged = merge_fits(model, observations, fits, settings)
        finished = partial(in_files_terms, model, found, observations, fits, merged)

    inputs = key_of(model, observations, fits, start_poses, _shaping(settings), stop_after == "fit")
    with stage("refine", "Refining the head against all the photos") as step:
        method = replace(settings, method="merge") if stop_after == "fit" else settings
        make = partial(make_face, model, observations, fits, merged, method, start_poses, step)
        head, fitted = memory.stages.get(("face", inputs), make)

    sheets: tuple[Sheet, ...] = ()
    if stop_after != "fit":
        with stage("whole", "Fitting the ears, skull, neck and hair") as step:
            face, complete = head, partial(complete_head, model, head, observations, settings, step)
            whole, head, sheets = memory.stages.get(("whole", inputs), complete)
        key = _evidence_key(model, as_read, settings)
        memory.shape = Shape(key, observations, fits, merged, fitted, face, whole, head)
    memory.stages.sweep()
    if not stays:  # The texture needs the room.
        memory, fitted = Memory(), None
        for kept in (detail_space, identity_space, expression_columns, modes_of):
            kept.cache_clear()
        release_tflite()

    if not texture:
        return replace(finished(settings, head), timings=stage.timings)
    posed = _for_texture(observations, head.poses)
    if texture.best:  # The result's settings then say which photo it was.
        settings = replace(settings, texture=replace(texture, photo=_best_photo(model, observations, fits, posed)))
    with stage("texture", "Making the texture"):
        cropped, report = _is_cropped(sheets), stage.progress_of("texture")
        textures = paint(model, head.vertices, head.colours, sheets, cropped, posed, settings, report)
    result = replace(finished(settings, head), textures=textures)
    memory.hair = _hair_key(settings, as_read, result.head.poses), textures.hair, cropped
    if not stays:
        atlas_of.cache_clear()
    if preview:
        from .export.preview import make_preview

        result = replace(result, draw_preview=partial(make_preview, model, head, textures, observations))
    return replace(result, timings=stage.timings)


def repin(
    photos: Sequence[Photo],
    settings: Settings,
    *,
    known_fits: Mapping[int, PhotoFit],
    start_poses: Mapping[int, Pose],
    memory: Memory,
    progress: Progress = quietly,
) -> Result | None:
    """Refit the shape to the last fit's evidence if only pins have changed. Return None if a full fit is needed."""
    if (last := memory.shape) is None or last.fitted is None:
        return None
    model = load_model(settings.model)
    progress(0, "Refining the head against all the photos")
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(1) as spare_core:
        found, as_read = observe_photos(model, photos, settings, memory)
        if last.evidence_key != _evidence_key(model, as_read, settings):
            return None
        pairs = list(zip(last.observations, as_read))
        if any(old and new and old.mirrored and new.photo.pins for old, new in pairs):
            return None
        observations = [old if old and old.mirrored else new for old, new in pairs]
        if not refit.can_refit(last.fitted, _for_shape(observations)):
            return None
        repinned = [new if old and new and old.pins != new.pins else None for old, new in pairs]
        refits = spare_core.submit(fit_each, model, repinned, settings, known_fits, Memory())
        starts = poses_from_files(model, observations, start_poses)
        views = views_of(model, observations, last.fits, last.merged, settings, starts)
        face = refined_face(last.fitted, views, last.merged, settings, last.face.confidence)
        whole = refit.with_outer_parts(model, face, last.face, last.whole, _for_shape(observations))
        head = meet_pins(model, whole, _for_shape(observations))
        fits = [new or old for new, old in zip(refits.result(), last.fits)]
        merged = merge_fits(model, observations, fits, settings)
    head = replace(head, colours=merged.colours, hair=refit.hair_on(last.head, head.vertices))
    return in_files_terms(model, found, observations, fits, merged, settings, head)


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
    """Projects the photos again, onto a head that may have been sculpted. If that is all that has changed since the
    last texture in `memory`, the hair keeps its map, because its mesh only rides along."""
    model, settings = load_model(settings.model), replace(settings, texture=settings.texture or TextureSettings())
    step, posed = saying(progress, "Finding faces"), {key: pose for key, pose in enumerate(poses) if pose}
    memory = memory or Memory()
    with threadpool_limits(1, "blas"):
        as_read = observe_photos(model, photos, settings, memory, part(step, 0, 0.15), posed)[1]
        observations = [seen if key in posed else None for key, seen in enumerate(as_read)]
        if memory.shape and memory.shape.evidence_key == _evidence_key(model, as_read, settings):
            mirrored = [key for key, seen in enumerate(memory.shape.observations) if seen and seen.mirrored]
        else:
            starts = poses_from_files(model, observations, posed)
            fitted = {key: (seen, model_pose(model, starts[key])) for key, seen in enumerate(observations) if seen}
            mirrored = find_mirrored(model, neutral_vertices, fitted, part(step, 0.15, 0.2))
        for key in mirrored:
            if (seen := observations[key]) and not seen.photo.pins:
                observations[key] = mirror_observation(model, seen)
        upright = list(map(poses_from_files(model, observations, posed).get, range(len(photos))))

        hair_key, sheets = _hair_key(settings, as_read, poses), tuple[Sheet, ...]()
        kept = memory.hair if memory.hair and memory.hair[0] == hair_key else None
        if not kept and settings.hair != "none":
            sheets = grow_hair(
                model, neutral_vertices, _for_shape(observations), upright, part(step, 0.2, 0.25), settings.hairstyle
            )
        cropped, views = kept[2] if kept else _is_cropped(sheets), _for_texture(observations, upright)

        def report(share: float, message: str) -> None:
            progress(0.25 + 0.75 * share, message)

        textures = paint(model, neutral_vertices, colours, sheets, cropped, views, settings, report)
    memory.hair = kept or (hair_key, textures.hair, cropped)
    return replace(textures, hair=memory.hair[1])


def observe_photos(
    model: MorphableModel,
    photos: Sequence[Photo],
    settings: Settings,
    memory: Memory,
    progress: Step = quietly,
    also: Iterable[int] = (),
) -> tuple[list[Observation | Skipped], Observations]:
    """Return each photo's outcome, and the observations to fit. Photos that the settings name are always used."""
    texture = settings.texture
    needed = {*also, *(index for segment in settings.segments for index in segment.forced_in)}
    needed |= {texture.photo} if texture and texture.photo is not None else set()
    side = max(SHAPE_CROP_SIDE, texture.size if texture else 0)
    found = observe(photos, settings.landmarker, crop_side=side, needed=needed, memo=memory.observed, progress=progress)
    return found, [set_aside(model, seen) if isinstance(seen, Observation) else None for seen in found]


def fit_each(
    model: MorphableModel,
    observations: Observations,
    settings: Settings,
    known: Mapping[int, PhotoFit],
    memory: Memory,
    progress: Step = quietly,
    on_fit: Callable[[int, PhotoFit], None] = quietly,
) -> Fits:
    usable = {index: seen for index, seen in enumerate(observations) if seen and seen.landmarks is not None}
    reporting = Lock()

    def fit(index: int) -> PhotoFit:
        seen = usable[index]
        if index in known:
            return turn_fit(known[index], seen.quarter_turns)
        key = key_of("fit", model, seen, settings.landmarker, settings.stiffness)
        fitted = memory.stages.get(key, partial(fit_photo, model, seen, settings))
        with reporting:
            on_fit(index, fit_onto_file(model, seen, fitted))
        return fitted

    return list(map(dict(zip(usable, each(fit, usable, progress))).get, range(len(observations))))


def mend_hard_views(
    model: MorphableModel, observations: Observations, fits: Fits, settings: Settings, progress: Step = quietly
) -> tuple[Observations, Fits]:
    """Flip mirrored photos back. If every fit is doubtful, fit the true profiles by their outlines instead."""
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


def merge_fits(model: MorphableModel, observations: Observations, fits: Fits, settings: Settings) -> Merged:
    shaping = _for_shape(observations)
    return merge(model, [fit if key in shaping else None for key, fit in enumerate(fits)], settings.segments)


def make_face(
    model: MorphableModel,
    observations: Observations,
    fits: Fits,
    merged: Merged,
    settings: Settings,
    start_poses: Mapping[int, Pose] = MappingProxyType({}),
    progress: Step = quietly,
    plans: Sequence[Plan] = PLANS,
) -> tuple[Head, Fitted | None]:
    """Return the face made by the chosen method and aligned to every photo, and the joint fit if there is one."""
    views = views_of(model, observations, fits, merged, settings, poses_from_files(model, observations, start_poses))
    if settings.method == "merge":
        return merged_face(model, views, merged, settings, progress), None
    fitted = refine(model, views, merged, settings, progress, plans)
    return refined_face(fitted, views, merged, settings, confidence(fitted, settings)), fitted


def complete_head(
    model: MorphableModel, face: Head, observations: Observations, settings: Settings, progress: Step = quietly
) -> tuple[Head, Head, tuple[Sheet, ...]]:
    """Fit the ears, skull and neck. Return that head, the same head with its outer pins met and its hair added, and the
    hair's sheets."""
    shaping = _for_shape(observations)
    whole = fit_whole(model, face, shaping, settings.stiffness, part(progress, 0, 0.7))
    head, step = meet_pins(model, whole, shaping), part(progress, 0.7, 1)
    sheets = (
        ()
        if settings.hair == "none"
        else grow_hair(model, head.vertices, shaping, head.poses, step, settings.hairstyle)
    )
    if sheets and settings.hair != "painted":
        mesh, groom = make_mesh(sheets), make_groom(sheets) if settings.hair == "curves" else None
        chains = find_chains(model, head.vertices, mesh.vertices, mesh.roots)
        head = replace(head, hair=replace(mesh, style=settings.hairstyle, groom=groom, chains=chains))
    return whole, head, sheets


def paint(
    model: MorphableModel,
    vertices: np.ndarray,
    colours: np.ndarray,
    sheets: tuple[Sheet, ...],
    cropped: bool,
    views: Sequence[tuple[Observation, Pose] | None],
    settings: Settings,
    progress: Progress = quietly,
) -> Textures:
    from .texture.bake import make_textures  # A job that ends at the shape need not wait for this import.

    texture, sheets = settings.texture or TextureSettings(), () if settings.hair == "painted" else sheets
    bake = partial(make_textures, sheets=sheets, cropped=cropped, shaven=settings.hair == "none")
    return bake(model, vertices, colours, views, texture, progress)


def _best_photo(model: MorphableModel, observations: Observations, fits: Fits, usable: Sequence[object]) -> int | None:
    offered = [fit if flag else None for fit, flag in zip(fits, usable)]
    return best_for_texture(model, offered, [hidden_in(seen) if seen else None for seen in observations])


def _derived_for(settings: Settings, stop_after: str) -> list[Callable[[MorphableModel], object]]:
    """List the cached functions of the model that later stages need, so that a spare core can run them early."""
    wanted: list[Callable[[MorphableModel], object]] = [identity_space, skin_samples, face_chart, prepare_merge]
    if stop_after != "fit":
        wanted += [modes_of] if settings.method == "merge" else [modes_of, detail_space]
    return [*wanted, atlas_of] if stop_after == "texture" and settings.texture else wanted


def _for_shape(observations: Observations) -> dict[int, Observation]:
    return {key: seen for key, seen in enumerate(observations) if seen and seen.photo.for_shape}


def _for_texture(observations: Observations, poses: Sequence[Pose | None]) -> list[tuple[Observation, Pose] | None]:
    pairs = zip(observations, poses)
    return [(seen, pose) if seen and pose and seen.photo.for_texture else None for seen, pose in pairs]


def _is_cropped(sheets: Sequence[Sheet]) -> bool:
    return all(sheet.piece != Piece.SHELL for sheet in sheets)


def _shaping(settings: Settings) -> Settings:
    """Return the settings with those that do not affect the shape reset."""
    return replace(settings, texture=None, density=Settings().density)


def _evidence_key(model: MorphableModel, as_read: Observations, settings: Settings) -> object:
    return key_of(model, [seen and (seen.source, replace(seen.photo, pins=())) for seen in as_read], _shaping(settings))


def _hair_key(settings: Settings, as_read: Observations, poses: Sequence[Pose | None]) -> object:
    crops = [seen and (seen.source, seen.photo.for_shape, seen.photo.for_texture) for seen in as_read]
    return key_of(
        settings.model,
        settings.hair,
        settings.hairstyle,
        settings.texture,
        crops,
        [pose and pose.camera for pose in poses],
    )

"""`facefit reconstruct` and `facefit example`."""

from __future__ import annotations

import math
import time
from argparse import Namespace
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..core.system import assets
from ..core.system.progress import Progress
from ..core.values.delivery import Delivery
from ..core.values.errors import FaceFitError
from ..core.values.hairstyle import Hairstyle
from ..core.values.job import Photo, SegmentSettings, Settings, TextureSettings
from ..core.values.observation import NOT_NEEDED
from ..core.values.results import Result
from . import bodies
from .console import WrongCall, counting_seconds, interruption_put_off, list_files, progress_lines, say, tell_notes
from .route import Blender, to_blender


def run(arguments: Namespace, host: Blender | None) -> None:
    from ..core.export import folder, staging
    from ..core.export.report import report
    from ..core.model.library import load_model

    formats, names = formats_of(arguments), file_names(arguments)
    out = arguments.out.absolute()  # Blender 4.2's USD exporter can change the working folder
    destination = folder.Destination(out, "head", arguments.overwrite)
    folder.check_folder(destination, names, getattr(arguments, "inputs", ()))
    with staging.claimed(out):
        blender, progress, notes = to_blender(host) if formats else None, progress_lines(arguments.quiet), []
        result, started = make_head(arguments, progress), time.perf_counter()
        with staging.unfinished(out) as scratch, counting_seconds(partial(progress, 1.0), "Writing the files"):
            delivery = write_plain_files(result, scratch, blender)
            if blender:
                notes = blender("write_delivery", delivery, scratch, formats, out)
            result = replace(result, timings={**result.timings, "files": time.perf_counter() - started})
            content, photos = report(result, load_model(result.settings.model)), [each.path for each in result.photos]
            with interruption_put_off():
                published = folder.publish(scratch, content, destination, photos)
    summarise(result)
    tell_notes(notes)
    list_files(published.written, published.removed)


def formats_of(arguments: Namespace) -> tuple[str, ...]:
    """Return the file formats that Blender has to write for these arguments."""
    return () if arguments.shape_only else tuple(dict.fromkeys(["blend", "glb", *arguments.format]))


def file_names(arguments: Namespace) -> list[str]:
    """Return the names of the files that a head made with these arguments is written to."""
    from ..core.export import folder
    from ..core.model.library import load_model, prepared_path

    if arguments.shape_only and (arguments.format or arguments.visemes or arguments.body in ("bust", "full")):
        raise WrongCall("--shape-only writes just the OBJ files, so it cannot go with --format, --visemes or --body.")
    try:
        prepared_path(arguments.model)
    except FaceFitError as error:
        raise WrongCall(str(error)) from error
    if arguments.visemes and not load_model(arguments.model).has_arkit_keys:
        raise WrongCall(f"Visemes are mixed from ARKit's shape keys, which {arguments.model} lacks.")
    bodies.check(arguments)
    formats = formats_of(arguments)
    names = [*folder.SHAPE_FILES, *(folder.TEXTURE_FILES if formats else ()), *(f"head.{kind}" for kind in formats)]
    if arguments.hair in ("mesh", "curves"):
        names += [folder.HAIR_MESH, *((folder.HAIR_MATERIAL, folder.HAIR_MAP) if formats else ())]
    return names


def make_head(arguments: Namespace, progress: Progress) -> Result:
    from ..core import pipeline
    from ..core.system.parallel import release_memory

    photos = _photos(arguments, progress)
    result = pipeline.reconstruct(
        photos,
        _settings(arguments, photos),
        stop_after="shape" if arguments.shape_only else "texture",
        preview=not arguments.shape_only,
        memory=pipeline.Memory() if arguments.command == "batch" else None,  # The nets then stay loaded.
        progress=progress,
        on_fit=lambda index, fit: None,
    )
    if bodies.needs_figure(arguments):
        progress(1.0, "Preparing the body")
        result = bodies.with_figure(result, arguments)
    release_memory()
    return result


def write_plain_files(result: Result, scratch: Path, blender: Blender | None) -> Delivery:
    """Write the files that need no Blender while it loads, and return the result encoded for it.

    They are finished before Blender does anything: bpy 4.2 can crash if Python threads run during an operator."""
    from threadpoolctl import threadpool_limits

    from ..core.export import encode, folder
    from ..core.model.library import load_model

    def write() -> Delivery:
        delivery = encode.delivery(result, range(len(result.photos)) if blender else ())
        folder.write_files(result, delivery.maps, load_model(result.settings.model), scratch)
        return delivery

    with threadpool_limits(1, "blas"), ThreadPoolExecutor(1) as spare_core:
        writing = spare_core.submit(write)
        if blender:
            blender("load")
    return writing.result()


def _photos(arguments: Namespace, progress: Progress) -> list[Photo]:
    from ..core.photos.sources import gather

    paths = map(assets.fetch, assets.EXAMPLE_PHOTOS) if arguments.command == "example" else arguments.inputs
    found = gather(list(paths), lambda fraction, message: progress(0, message))
    photos = [replace(photo, focal_mm=arguments.focal) for photo in found]
    for name, *pixel in arguments.face:
        try:
            x, y = map(float, pixel)
        except ValueError:
            x = y = math.nan
        if not math.isfinite(x + y):
            raise WrongCall(f"--face needs a photo and then two numbers, not {' '.join(pixel)!r}.")
        index = _index_of(name, photos)
        photos[index] = replace(photos[index], face=(x, y))
    return photos


def _index_of(name: str, photos: Sequence[Photo]) -> int:
    """The photo that a path or a bare file name means. VIDEO#FRAME is that frame, and VIDEO its first chosen one."""

    def spellings(photo: Photo, path: Path | str) -> tuple[str, str]:
        return str(path), f"{path}#{photo.frame}"

    by_path = [
        i for i, photo in enumerate(photos) if str(Path(name).resolve()) in spellings(photo, photo.path.resolve())
    ]
    matches = by_path or [i for i, photo in enumerate(photos) if name in spellings(photo, photo.path.name)]
    if len({photos[index].path for index in matches}) != 1:
        raise WrongCall(f"{name!r} names {'several' if matches else 'none'} of the photos given.")
    return matches[0]


def _settings(arguments: Namespace, photos: Sequence[Photo]) -> Settings:
    best = arguments.texture_photo == "best"
    chosen = None if best or arguments.texture_photo is None else _index_of(arguments.texture_photo, photos)
    texture = TextureSettings(
        arguments.texture_size,
        chosen,
        arguments.keep_light,
        best,
        arguments.iris_colour,
        arguments.hair_colour,
        arguments.teeth_colour,
    )
    return Settings(
        model=arguments.model,
        method=arguments.method,
        landmarker=arguments.landmarker,
        matcher=arguments.matcher,
        stiffness=arguments.stiffness,
        same_expression=arguments.same_expression,
        same_camera=arguments.same_camera,
        eye_distance_mm=arguments.eye_distance,
        segments=(SegmentSettings(arguments.measure, arguments.threshold, arguments.count),) * 4,
        texture=None if arguments.shape_only else texture,
        hair=arguments.hair,
        hairstyle=Hairstyle(
            arguments.hair_length, arguments.hair_curl, arguments.hair_parting, arguments.hair_tie, arguments.headwear
        ),
        density=arguments.density or Settings().density,
        visemes=arguments.visemes,
        body=bodies.kind_of(arguments),
        print_height_mm=arguments.print_height,
        avatar=bodies.avatar_terms(arguments),
    )


def summarise(result: Result) -> None:
    from ..core.merge.grade import grade
    from ..core.merge.quality import rate
    from ..core.model.library import load_model

    model, texture = load_model(result.settings.model), result.settings.texture
    names = [f"{photo.path}{'' if photo.frame is None else f', frame {photo.frame}'}" for photo in result.photos]
    for name, reason, fit, hidden in zip(names, result.reasons, result.fits, result.hidden):
        if reason and reason != NOT_NEEDED:  # One note counts all the photos that were not needed.
            say(f"Left out {name}: {reason}")
        elif fit:
            graded = grade(model, fit, hidden)
            say(f"{graded.word.title()}, {rate(model, fit)['normal'][-1]:.1f} degrees: {name}: {graded.why}")
    if texture and texture.best and texture.photo is not None:
        say(f"The texture is from the best-rated photo, {names[texture.photo]}")
    tell_notes([*result.merged.notes, *result.head.advice])
    say(f"Made a head from {result.reasons.count(None)} of {len(result.photos)} photos.")

"""The command line. Exit status: 0 with a head, 1 when none could be made, 2 for a wrong call."""

from __future__ import annotations

import math
import signal
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ..core.system import assets
from ..core.system.libraries import naming_missing_libraries
from ..core.system.quiet import STDOUT, silenced
from ..core.values.errors import FaceFitError
from ..core.values.job import Photo, SegmentSettings, Settings, TextureSettings
from ..core.values.results import Result
from .arguments import make_parser

SceneWriter = Callable[[Result, Path, Sequence[str], Path], None]  # see `scene.files.write_scene`
INTERRUPTED = 128 + signal.SIGINT


class WrongCall(FaceFitError):
    """The arguments parse, but do not fit the files."""


def main(argv: Sequence[str] | None = None, write_scene: SceneWriter | None = None) -> int:
    """`write_scene` writes the files that need Blender; by default the bpy module does, in this process."""
    try:
        arguments = make_parser().parse_args(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    try:
        with _unwinding_on_terminate(), naming_missing_libraries():
            _run(arguments, write_scene)
    except FaceFitError as error:
        return _fail(str(error), 2 if isinstance(error, WrongCall) else 1)
    except KeyboardInterrupt:
        return _fail("Stopped.", INTERRUPTED)
    except OSError as error:
        return _fail(f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}")
    return 0


def _run(arguments: Namespace, write_scene: SceneWriter | None) -> None:
    from ..core.model.library import prepared_path
    from ..core.output import folder, staging

    if arguments.shape_only and arguments.format:
        raise WrongCall("--shape-only writes just the OBJ files, so it cannot go with --format.")
    try:
        prepared_path(arguments.model)
    except FaceFitError as error:
        raise WrongCall(str(error)) from error
    formats = () if arguments.shape_only else tuple(dict.fromkeys(["blend", "glb", *arguments.format]))
    names = [*folder.SHAPE_FILES, *(folder.TEXTURE_FILES if formats else ()), *(f"head.{kind}" for kind in formats)]
    if arguments.hair == "mesh":
        names += [folder.HAIR_MESH, *((folder.HAIR_MATERIAL, folder.HAIR_MAP) if formats else ())]
    out = arguments.out.absolute()  # Blender 4.2's USD exporter can change the working folder
    folder.check_folder(out, names, overwrite=arguments.overwrite)
    with staging.claimed(out):
        if formats and write_scene is None:
            from ..scene.files import write_scene  # now, so that a missing system library shows before the long wait

        progress = _progress(arguments.quiet)
        result = _reconstruct(arguments, progress)
        progress(1.0, "Writing the files")
        written = _write(result, out, formats, write_scene, overwrite=arguments.overwrite)
    _summarise(result, written)


def _reconstruct(arguments: Namespace, progress: Callable[[float, str], None]) -> Result:
    from ..core import pipeline
    from ..core.system.parallel import release_memory

    photos = _photos(arguments, progress)
    result = pipeline.reconstruct(
        photos,
        _settings(arguments, photos),
        stop_after="shape" if arguments.shape_only else "texture",
        preview=not arguments.shape_only,
        progress=progress,
        on_fit=lambda index, fit: None,
    )
    release_memory()
    return result


def _write(
    result: Result, out: Path, formats: Sequence[str], write_scene: SceneWriter | None, *, overwrite: bool
) -> list[Path]:
    from ..core.model.library import load_model
    from ..core.output import folder, staging
    from ..core.output.report import report

    started, model = time.perf_counter(), load_model(result.settings.model)
    with staging.unfinished(out) as scratch:
        folder.write_files(result, model, scratch)
        if formats and write_scene:
            # Blender would print an interruption inside its exporters as a traceback, and call it their failure.
            with _interruption_put_off(), silenced(STDOUT):
                write_scene(result, scratch, formats, out)
        result = replace(result, timings={**result.timings, "files": time.perf_counter() - started})
        with _interruption_put_off():
            return folder.publish(scratch, report(result, model), out, overwrite=overwrite)


def _photos(arguments: Namespace, progress: Callable[[float, str], None]) -> list[Photo]:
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
        arguments.texture_size, chosen, arguments.keep_light, best, arguments.iris_colour, arguments.hair_colour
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
        density=arguments.density,
    )


def _progress(quiet: bool) -> Callable[[float, str], None]:
    last = ""

    def show(fraction: float, message: str) -> None:
        nonlocal last
        if not quiet and message != last:
            _say(f"{fraction:4.0%}  {message}")
        last = message

    return show


def _summarise(result: Result, written: Sequence[Path]) -> None:
    from ..core.merge.grade import grade
    from ..core.merge.quality import rate
    from ..core.model.library import load_model

    model, texture = load_model(result.settings.model), result.settings.texture
    names = [f"{photo.path}{'' if photo.frame is None else f', frame {photo.frame}'}" for photo in result.photos]
    for name, reason, fit, hidden in zip(names, result.reasons, result.fits, result.hidden):
        if reason:
            _say(f"Left out {name}: {reason}")
        elif fit:
            graded = grade(model, fit, hidden)
            _say(f"{graded.word.title()}, {rate(model, fit)['normal'][-1]:.1f} degrees: {name}: {graded.why}")
    if texture and texture.best and texture.photo is not None:
        _say(f"The texture is from the best-rated photo, {names[texture.photo]}")
    for advice in (*result.merged.notes, *result.head.advice):
        _say(f"Note: {advice}")
    _say(f"Made a head from {result.reasons.count(None)} of {len(result.photos)} photos. Wrote:")
    for path in written:
        _say(f"  {path}")


def _say(text: str) -> None:
    """File names may hold control characters, which a terminal would obey."""
    print("".join(c if c >= " " or c == "\n" else repr(c)[1:-1] for c in text), file=sys.stderr, flush=True)


def _fail(message: str, status: int = 1) -> int:
    _say(f"facefit: {message}")
    return status


@contextmanager
def _unwinding_on_terminate() -> Iterator[None]:
    """Take a kill as Ctrl+C, so that scratch files are removed on the way out."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def _interruption_put_off() -> Iterator[None]:
    """Ctrl+C or a kill takes effect when the block ends."""
    received: list[int] = []
    previous = {
        number: signal.signal(number, lambda number, frame: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        if received:
            raise KeyboardInterrupt

"""`facefit track`."""

from __future__ import annotations

import shutil
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

from ..core.export.paths import portable_path
from ..core.system.progress import Progress
from ..core.system.written import REPORT, REPORT_VERSION, read_report, written_files
from ..core.values.take import Performer
from . import bodies, reconstruct
from .console import WrongCall, interruption_put_off, list_files, progress_lines, say, tell_notes
from .route import Blender, to_blender

TAKE, FILM = "take.csv", "preview.mp4"
SHARES = {"head": (0, 0.25), "track": (0.25, 0.6), "film": (0.6, 0.95)}  # each stage's range of the progress


def run(arguments: Namespace, host: Blender | None) -> None:
    from ..core.export import folder, staging
    from ..core.track.film import write_film
    from ..core.track.live_link import take_lines
    from ..core.track.tracking import check_video, summary, track

    video, out, formats = arguments.inputs[0].absolute(), arguments.out.absolute(), reconstruct.formats_of(arguments)
    if video.is_dir():
        raise WrongCall(f"{video} is a folder, and track takes one video.")
    if arguments.head and (arguments.body or bodies.given_sliders(arguments)):
        raise WrongCall("A head from --head keeps the body that it has, so the body's options cannot go with it.")
    if {"vrm", "stl"} & set(arguments.format):
        raise WrongCall("VRM and STL hold no animation: write them with reconstruct, or from the panel.")
    check_video(video)
    head = arguments.head and arguments.head.absolute()
    in_place = bool(head) and (out / "head.blend").exists() and head.samefile(out / "head.blend")
    kind = "head and take" if in_place and folder.kind_in(out) != "take" else "take"
    destination = folder.Destination(out, kind, arguments.overwrite, in_place)
    copied = _files_beside(head) if head and not in_place else []
    names = [REPORT, *(path.name for path in copied)] if head else reconstruct.file_names(arguments)
    names += [*(f"head.{suffix}" for suffix in formats), TAKE, FILM]
    needed = [video, *([head] if head and not in_place else [])]
    folder.check_folder(destination, names, needed)
    blender, show = to_blender(host), progress_lines(arguments.quiet)

    def progress(stage: str) -> Progress:
        start, end = SHARES[stage]
        return lambda fraction, message: show(start + fraction * (end - start), message)

    with staging.claimed(out), staging.unfinished(out) as scratch:
        for path in copied:
            shutil.copyfile(path, scratch / path.name)
        if head:
            performer, report = _given_head(head, video, blender, with_report=in_place or bool(copied))
        else:
            performer, report = _new_head(arguments, video, scratch, blender, progress("head"))
        needed += blender("linked_files")
        folder.check_folder(destination, names, needed)
        started = time.perf_counter()
        take = track(video, performer, progress("track"))
        report["take"] = summary(take, out) | {"seconds": round(time.perf_counter() - started, 3)}
        with (scratch / TAKE).open("w", encoding="ascii", newline="") as file:
            file.writelines(take_lines(take))
        write_film(scratch / FILM, take, performer, progress("film"))
        show(1, "Writing the files")
        notes = blender("save_take", take, arguments.density, arguments.visemes, scratch, formats, out)
        with interruption_put_off():
            published = folder.publish(scratch, _portable(report, out), destination, needed)
    tell_notes(notes)
    say(f"Tracked {len(take.times)} frames.")
    list_files(published.written, published.removed)


def _portable(report: dict[str, Any], out: Path) -> dict[str, Any]:
    """Return the report with paths relative to its own folder. A given head's photo paths are relative to wherever its
    run was started, so a photo that is not found from here keeps just its name."""

    def named(text: str) -> str:
        found = [path for path in (out / text, Path(text)) if path.exists()]
        return portable_path(found[0], out) if found else Path(text).name

    photos = (
        {"photos": [photo | {"path": named(photo["path"])} for photo in report["photos"]]} if "photos" in report else {}
    )
    return report | photos | ({"model": named(report["model"])} if "model" in report else {})


def _new_head(
    arguments: Namespace, video: Path, scratch: Path, blender: Blender, progress: Progress
) -> tuple[Performer, dict[str, Any]]:
    from ..core.export.report import report
    from ..core.model.library import load_model

    if not (model := load_model(arguments.model)).has_arkit_keys:
        raise WrongCall(f"A take needs ARKit's shape keys, which {arguments.model} lacks.")
    result = reconstruct.make_head(arguments, progress)
    reconstruct.summarise(result)
    delivery = reconstruct.write_plain_files(result, scratch, blender)
    return blender("open_head", delivery, video), report(result, model)


def _given_head(blend: Path, video: Path, blender: Blender, *, with_report: bool) -> tuple[Performer, dict[str, Any]]:
    from ..core.model.library import prepare_model

    if isinstance(opened := blender("open_head", blend, video), str):
        prepare_model(opened)
        opened = blender("open_head", blend, video)
    earlier = (read_report(blend.parent) or {}) if with_report else {}
    return opened, earlier | {"generator": "FaceFit", "version": REPORT_VERSION}


def _files_beside(blend: Path) -> list[Path]:
    """The OBJ files and the maps that were written with a head, as long as neither it nor they have been changed."""
    from ..core.export import folder
    from ..core.system.assets import file_sha256

    sums = written_files(blend.parent) or {}

    def is_unchanged(path: Path) -> bool:
        return path.is_file() and sums.get(path.name) == file_sha256(path)

    return list(filter(is_unchanged, map(blend.with_name, folder.HEAD_FILES))) if is_unchanged(blend) else []

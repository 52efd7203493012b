"""`facefit batch`: a head for each person in a folder, in one process, so that everything is loaded once."""

from __future__ import annotations

import traceback
from argparse import Namespace
from pathlib import Path

from ..core.values.errors import FaceFitError
from . import reconstruct
from .console import WrongCall, list_files, say
from .route import Blender


def run(arguments: Namespace, host: Blender | None) -> None:
    from ..core.export import contact_sheet, staging

    if arguments.face or arguments.texture_photo not in (None, "best"):
        raise WrongCall("--face and --texture-photo name one person's photo, so they cannot go with batch.")
    out, failures, made = arguments.out.absolute(), {}, 0
    names, people = reconstruct.file_names(arguments), _people(arguments.folder, out)
    with staging.claimed(out):
        contact_sheet.check(out, arguments.overwrite)
        for number, (name, source) in enumerate(people.items(), 1):
            is_done = not arguments.overwrite and _is_done(out / name, names)
            say(f"{number} of {len(people)}: {name}{' is done already' if is_done else ''}")
            if is_done:
                continue
            try:
                reconstruct.run(Namespace(**vars(arguments) | {"inputs": [source], "out": out / name}), host)
                made += 1
            except Exception as error:  # noqa: BLE001 (the others still get their heads)
                if not isinstance(error, FaceFitError | OSError):
                    say(traceback.format_exc())
                failures[name] = str(error)
                say(f"No head for {name}: {error}")
        if not arguments.shape_only:
            list_files([contact_sheet.write(out, list(people), failures)], [])
    say(f"Made {made}, skipped {len(people) - made - len(failures)} and failed {len(failures)}.")
    if failures:
        raise FaceFitError(f"No head could be made for {', '.join(failures)}.")


def _people(folder: Path, out: Path) -> dict[str, Path]:
    """Return each subfolder, photo and video by the name of its output folder."""
    from ..core.export.contact_sheet import NAME
    from ..core.photos.sources import media_in

    if not folder.is_dir():
        raise WrongCall(f"{folder} is not a folder.")
    if folder.resolve() == out.resolve():
        raise WrongCall("--out has to be another folder than the photos'.")
    subfolders = [path for path in sorted(folder.iterdir()) if path.is_dir() and not path.name.startswith(".")]
    people: dict[str, Path] = {}
    for source in (
        *(path for path in subfolders if not out.resolve().is_relative_to(path.resolve())),
        *media_in(folder),
    ):
        name = source.name if source.is_dir() else source.stem
        if name.casefold() in map(str.casefold, (*people, NAME)):  # Windows and macOS ignore case.
            raise WrongCall(f"{source} would be written to {out / name}, which is taken. Rename it.")
        people[name] = source
    if not people:
        raise FaceFitError(f"There is no subfolder, photo or video in {folder}.")
    return people


def _is_done(out: Path, names: list[str]) -> bool:
    """Whether the folder has a finished head in every format that is asked for. A bald head has no hair's files."""
    from ..core.export import folder

    wanted = set(names) - {folder.HAIR_MESH, folder.HAIR_MATERIAL, folder.HAIR_MAP}
    return folder.kind_in(out) is not None and all((out / name).is_file() for name in wanted)

"""Puts a result into an output folder, without harming what the user keeps there.

The report lists the SHA-256 of each file that FaceFit wrote. A file is replaced or removed only while it still has
that sum, and never while the new result needs it.
"""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..model.morphable import MorphableModel
from ..system.assets import file_sha256
from ..system.atomic import move
from ..system.written import REPORT, read_report, written_files
from ..values.errors import FaceFitError
from ..values.results import Result
from .encode import png
from .wavefront import hair_mtl_text, mtl_text, obj_text

MESH, MATERIAL, PREVIEW = "head.obj", "head.mtl", "preview.png"
HAIR_MESH, HAIR_MATERIAL, HAIR_MAP = "hair.obj", "hair.mtl", "hair.png"
MAPS = {"colour": "texture.png", "normal": "normal.png", "roughness": "roughness.png"}
SHAPE_FILES = (MESH, REPORT)
TEXTURE_FILES = (MATERIAL, *MAPS.values(), PREVIEW)
HEAD_FILES = (MESH, *TEXTURE_FILES, HAIR_MESH, HAIR_MATERIAL, HAIR_MAP)  # A take changes none of these.
# These are the kinds of result. Each is made from different inputs, so one kind never replaces another unasked.
KINDS = {"head": "a head", "take": "a take", "head and take": "a head of its own with a take"}


@dataclass(frozen=True)
class Destination:
    """The folder that a run writes to, and what it may do there."""

    folder: Path
    kind: str  # one of KINDS
    overwrite: bool
    in_place: bool = False  # whether it adds a take to the folder's own head, whose other files then stay


@dataclass(frozen=True)
class Published:
    written: list[Path]
    removed: list[Path]


def write_files(result: Result, maps: Mapping[str, bytes], model: MorphableModel, scratch: Path) -> None:
    """Write the meshes, and the maps and the preview if there are any. `maps` comes from `encode.maps`."""
    mesh = obj_text("head", result.head.vertices, model.faces, model.uvs, MATERIAL if result.textures else None)
    (scratch / MESH).write_bytes(mesh.encode())
    if result.textures:
        (scratch / MATERIAL).write_bytes(mtl_text(**MAPS).encode())
        for field, name in MAPS.items():
            (scratch / name).write_bytes(maps[field])
    if hair := result.head.hair:
        image = maps.get("hair")
        mesh = obj_text("hair", hair.vertices, hair.faces, hair.uvs, None if image is None else HAIR_MATERIAL)
        (scratch / HAIR_MESH).write_bytes(mesh.encode())
        if image is not None:
            (scratch / HAIR_MATERIAL).write_bytes(hair_mtl_text(HAIR_MAP).encode())
            (scratch / HAIR_MAP).write_bytes(image)
    if result.draw_preview:
        (scratch / PREVIEW).write_bytes(png(result.draw_preview()))


def kind_in(folder: Path) -> str | None:
    """Which of KINDS the folder holds, if any."""
    report = read_report(folder)
    if report is None or not _earlier_files(folder):
        return None
    return kind if (kind := report.get("kind")) in tuple(KINDS) else "take" if "take" in report else "head"


def check_folder(destination: Destination, names: Collection[str], needed: Iterable[Path]) -> list[str]:
    """Raise FaceFitError unless files of these names can take the place of the earlier run's with nothing lost.

    `needed` are the files that the new result is made from or refers to. Returns the names that are to be removed."""
    folder = destination.folder
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise FaceFitError(f"Cannot write to {folder}: {nearest} is not a folder that you may write to.")
    replaced = [name for name in dict.fromkeys(names) if (folder / name).exists()]
    if folders := [name for name in replaced if (folder / name).is_dir()]:
        raise FaceFitError(f"Cannot write {folder / folders[0]}: a folder has that name.")
    used = _names_in(folder, needed)
    if lost := [name for name in replaced if name in used]:
        raise FaceFitError(f"This run needs {folder / lost[0]}, and would write over it. Choose another --out.")
    staying = {*names, *used, *(HEAD_FILES if destination.in_place else ())}
    removed = [name for name in _earlier_files(folder) if name not in staying]
    if destination.overwrite:
        return removed
    if (earlier := kind_in(folder)) not in (None, destination.kind) and not destination.in_place:
        raise FaceFitError(
            f"{folder} holds {KINDS[earlier]}, which this run would replace with {KINDS[destination.kind]}. "
            "Nothing was touched. "
            + ("To animate that head, pass it with --head. Or choose" if destination.kind == "take" else "Choose")
            + " another --out, or pass --overwrite."
        )
    written = written_files(folder)
    changed = [
        name
        for name in (*replaced, *removed)
        if written is None or (name != REPORT and written.get(name) != file_sha256(folder / name))
    ]
    if changed:
        raise FaceFitError(
            f"FaceFit did not write, or you have since changed, {', '.join(changed)} in {folder}. "
            "Nothing was touched. Choose another --out, or pass --overwrite to replace or remove them."
        )
    return removed


def publish(scratch: Path, report: Mapping[str, Any], destination: Destination, needed: Iterable[Path]) -> Published:
    """Move the files of a scratch folder on the same disk, and the report, into the run's folder. The earlier run's
    other files go, since they may be of someone else."""
    folder, sums = destination.folder, {path.name: file_sha256(path) for path in sorted(scratch.glob("[!.]*"))}
    names, earlier = [*sums, REPORT], written_files(folder) or {}
    removed = check_folder(destination, names, needed)
    left = {name: earlier[name] for name in _earlier_files(folder) if name not in (*names, *removed)}
    content = {**report, "kind": destination.kind, "files": sums, "earlier_files": left}
    (scratch / REPORT).write_bytes(json.dumps(content, indent=1, allow_nan=False).encode() + b"\n")
    for name in removed:
        (folder / name).unlink()
    for name in names:
        move(scratch / name, folder / name)
    return Published([folder / name for name in sorted(names)], [folder / name for name in removed])


def _names_in(folder: Path, paths: Iterable[Path]) -> set[str]:
    """Return the names in `folder` of the files among `paths`, matched by inode so that links are recognised."""
    identities = {(status.st_dev, status.st_ino) for status in (path.stat() for path in set(paths) if path.is_file())}
    files = [path for path in folder.iterdir() if path.is_file()] if folder.is_dir() else []
    return {path.name for path in files if (path.stat().st_dev, path.stat().st_ino) in identities}


def _earlier_files(folder: Path) -> list[str]:
    """List the files that an earlier run wrote. Only files directly in the folder count, whatever the report names."""
    written = written_files(folder)
    return sorted(path.name for path in folder.iterdir() if path.name in written and path.is_file()) if written else []

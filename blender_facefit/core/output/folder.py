"""Puts a result into an output folder, without harming what the user keeps there.

The report lists the SHA-256 of each file that FaceFit wrote. A file is replaced or removed only while it still has
that sum.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..model.morphable import MorphableModel
from ..system.assets import file_sha256
from ..system.written import REPORT, written_files
from ..values.errors import FaceFitError
from ..values.results import Result
from .encode import png
from .wavefront import hair_mtl_text, mtl_text, obj_text

MESH, MATERIAL, PREVIEW = "head.obj", "head.mtl", "preview.png"
HAIR_MESH, HAIR_MATERIAL, HAIR_MAP = "hair.obj", "hair.mtl", "hair.png"
MAPS = {"colour": "texture.png", "normal": "normal.png", "roughness": "roughness.png"}
SHAPE_FILES = (MESH, REPORT)
TEXTURE_FILES = (MATERIAL, *MAPS.values(), PREVIEW)


def write_files(result: Result, maps: Mapping[str, bytes], model: MorphableModel, scratch: Path) -> None:
    """The meshes, and the maps and the preview if the result has them. `maps` are its `encode.maps`."""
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
    if result.preview is not None:
        (scratch / PREVIEW).write_bytes(png(result.preview))


def check_folder(folder: Path, names: Iterable[str], *, overwrite: bool) -> None:
    """Raise FaceFitError unless files of these names can take the place of the earlier run's with nothing lost."""
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise FaceFitError(f"Cannot write to {folder}: {nearest} is not a folder that you may write to.")
    present = [name for name in dict.fromkeys([*names, *_earlier_files(folder)]) if (folder / name).exists()]
    if folders := [name for name in present if (folder / name).is_dir()]:
        raise FaceFitError(f"Cannot write {folder / folders[0]}: a folder has that name.")
    if overwrite:
        return
    written = written_files(folder)
    changed = [
        name
        for name in present
        if written is None or (name != REPORT and written.get(name) != file_sha256(folder / name))
    ]
    if changed:
        raise FaceFitError(
            f"FaceFit did not write, or you have since changed, {', '.join(changed)} in {folder}. "
            "Nothing was touched. Choose another --out, or pass --overwrite to replace or remove them."
        )


def publish(scratch: Path, report: Mapping[str, Any], folder: Path, *, overwrite: bool) -> list[Path]:
    """Move the files of a scratch folder on the same disk, and the report, into `folder`. The earlier run's other
    files go, since they may be of someone else."""
    sums = {path.name: file_sha256(path) for path in sorted(scratch.iterdir())}
    content = {**report, "files": sums, "earlier_files": {}}
    (scratch / REPORT).write_bytes(json.dumps(content, indent=1, allow_nan=False).encode() + b"\n")
    names = [*sums, REPORT]
    check_folder(folder, names, overwrite=overwrite)
    for name in set(_earlier_files(folder)) - set(names):
        (folder / name).unlink()
    for name in names:
        (scratch / name).replace(folder / name)
    return [folder / name for name in sorted(names)]


def _earlier_files(folder: Path) -> list[str]:
    """Only names that are in the folder itself, whatever its report says."""
    written = written_files(folder)
    return sorted(path.name for path in folder.iterdir() if path.name in written and path.is_file()) if written else []

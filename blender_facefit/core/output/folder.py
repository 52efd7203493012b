"""Puts a result into an output folder, without harming what the user keeps there.

The report lists the SHA-256 of each file that FaceFit wrote. A file is replaced only while it still has that sum.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from PIL import Image

from ..model.morphable import MorphableModel
from ..system.assets import file_sha256
from ..system.atomic import replacing
from ..values.errors import FaceFitError
from ..values.results import Result
from .report import REPORT_VERSION
from .wavefront import mtl_text, obj_text

REPORT, MESH, MATERIAL, PREVIEW = "report.json", "head.obj", "head.mtl", "preview.png"
MAPS = {"colour": "texture.png", "normal": "normal.png", "roughness": "roughness.png"}
SHAPE_FILES = (MESH, REPORT)
TEXTURE_FILES = (MATERIAL, *MAPS.values(), PREVIEW)


def write_files(result: Result, model: MorphableModel, scratch: Path) -> None:
    """The mesh, and the maps and the preview if the result has them."""
    mesh = obj_text(model, result.head.vertices, MATERIAL if result.textures else None)
    (scratch / MESH).write_bytes(mesh.encode())
    if result.textures:
        (scratch / MATERIAL).write_bytes(mtl_text(**MAPS).encode())
        for field, name in MAPS.items():
            Image.fromarray(getattr(result.textures, field)).save(scratch / name, compress_level=1)
    if result.preview is not None:
        Image.fromarray(result.preview).save(scratch / PREVIEW, compress_level=1)


def check_folder(folder: Path, names: Iterable[str], *, overwrite: bool) -> None:
    """Raise FaceFitError unless files of these names can go into the folder with nothing lost."""
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise FaceFitError(f"Cannot write to {folder}: {nearest} is not a folder that you may write to.")
    present = [name for name in names if (folder / name).exists()]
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
            "Nothing was touched. Choose another --out, or pass --overwrite."
        )


def publish(scratch: Path, report: Mapping[str, Any], folder: Path, *, overwrite: bool) -> list[Path]:
    """Move the scratch folder's files, and the report, into `folder`: all of them or none."""
    sums = {path.name: file_sha256(path) for path in sorted(scratch.iterdir())}
    earlier = {
        name: old
        for name, old in (written_files(folder) or {}).items()
        if name not in sums and (folder / name).exists()
    }
    content = {**report, "files": sums, "earlier_files": earlier}
    (scratch / REPORT).write_bytes(json.dumps(content, indent=1, allow_nan=False).encode() + b"\n")
    names = [REPORT, *sums]
    check_folder(folder, names, overwrite=overwrite)
    # Every copy is complete before the first rename, so a full disk changes nothing. The report is renamed last.
    with ExitStack() as renames:
        for name in names:
            shutil.copyfile(scratch / name, renames.enter_context(replacing(folder / name)))
    return [folder / name for name in sorted(names)]


def written_files(folder: Path) -> dict[str, str] | None:
    """The sums in the folder's report, or None if it has no report that this release can read."""
    try:
        report = json.loads((folder / REPORT).read_bytes())
        ours = report["generator"] == "FaceFit" and report["version"] <= REPORT_VERSION
        return {**report["earlier_files"], **report["files"]} if ours else None
    except (OSError, ValueError, KeyError, TypeError):
        return None

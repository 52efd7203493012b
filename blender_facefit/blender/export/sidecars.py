"""The files beside an export: its textures, material and buffers.

Whoever agrees to replace an export has agreed to nothing about those. So a list in the folder has the SHA-256 of each
that FaceFit wrote, and a file is replaced only while it still has that sum.
"""

from __future__ import annotations

import json
from hashlib import sha256
from pathlib import Path

from ...core.system.atomic import move, replacing
from ...core.values.errors import FaceFitError

LEDGER = ".facefit-exports.json"
LEDGER_VERSION = 1


def move_in(source: Path, folder: Path) -> None:
    """Move every file under `source` to the same place under `folder`, or none if that would lose anything."""
    ours, new = _read_ledger(folder), {}
    # Windows and macOS take names that differ only in case for one file.
    known = {(name.casefold(), content) for name, content in ours.items()}
    for file in filter(Path.is_file, source.rglob("[!.]*")):  # macOS adds hidden files of its own on some disks
        name, content = file.relative_to(source).as_posix(), _sum(file)
        present = _sum(folder / name) if (folder / name).exists() else None
        if present == content:  # it may be the artist's own file, which the exporter has copied
            continue
        if present and (name.casefold(), present) not in known:
            raise FaceFitError(
                f"it would replace {name}, which FaceFit did not write or you have since changed. "
                "Choose another name or folder."
            )
        new[name] = content
    if not new:
        return
    with replacing(folder / LEDGER) as ledger:
        ledger.write_text(json.dumps({"version": LEDGER_VERSION, "files": ours | new}, indent=1))
        for name in new:
            (folder / name).parent.mkdir(exist_ok=True)
            move(source / name, folder / name)


def _sum(path: Path) -> str:
    return sha256(path.read_bytes()).hexdigest()


def _read_ledger(folder: Path) -> dict[str, str]:
    try:
        ledger = json.loads((folder / LEDGER).read_bytes())
        return dict(ledger["files"]) if ledger["version"] <= LEDGER_VERSION else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}

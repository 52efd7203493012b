"""Builds the extension's zips, with their libraries and default models inside, and has Blender validate them.

uv run python -m tools.build_extension [--platform linux-x64] [--out dist] [--quick]
"""

from __future__ import annotations

import argparse
import importlib.metadata
import re
import subprocess
import sys
import tomllib
import zipfile
from collections.abc import Iterator
from pathlib import Path

from blender_facefit.core.body import face_targets, tailor
from blender_facefit.core.model.library import prepare_model
from blender_facefit.core.system import assets
from blender_facefit.core.system.atomic import replacing
from blender_facefit.core.values.job import Settings
from tools.build.extension_libraries import PLATFORMS, library_archives
from tools.build.notices import notices

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "blender_facefit"
MANIFEST = ROOT / "blender_manifest.toml"
MAX_BYTES = 300e6


def build(platform: str, folder: Path, *, quick: bool = False) -> Path:
    """`quick` packs less tightly, and sooner. Packing more tightly than either would take many minutes."""
    manifest = tomllib.loads(MANIFEST.read_text())
    path = folder / f"{manifest['id']}-{manifest['version']}-{platform}.zip"
    with replacing(path) as draft:
        _write_zip(draft, _files(platform, quick))
        if (size := draft.stat().st_size) > MAX_BYTES:
            raise ValueError(f"{path.name} would be {size / 1e6:.0f} MB, over the limit of {MAX_BYTES / 1e6:.0f}")
        validate(draft)
    return path


def validate(path: Path) -> None:
    tool = next(file for file in importlib.metadata.files("bpy") or () if file.name == "blender_ext.py")
    subprocess.run([sys.executable, str(tool.locate()), "validate", path], check=True, stdout=sys.stderr)


def _write_zip(path: Path, files: Iterator[tuple[str, bytes]]) -> None:
    """The same files give the same bytes: entries carry no date."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_STORED if name.endswith(".txz") else zipfile.ZIP_DEFLATED)


def _files(platform: str, quick: bool) -> Iterator[tuple[str, bytes]]:
    yield MANIFEST.name, re.sub(r"(?m)^platforms = .*", f'platforms = ["{platform}"]', MANIFEST.read_text()).encode()
    yield "LICENSE", (ROOT / "LICENSE").read_bytes()
    yield from notices(platform)
    for path in sorted(PACKAGE.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            yield path.relative_to(PACKAGE).as_posix(), path.read_bytes()
    prepared = prepare_model(Settings().model), tailor.prepare(), face_targets.prepare()
    for path in sorted([*prepared, *map(assets.fetch, assets.BUNDLED_NETS)]):
        yield f"models/{path.name}", path.read_bytes()
    for path in library_archives(platform, 0 if quick else 1):
        yield f"libraries/{path.name}", path.read_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--platform", action="append", choices=PLATFORMS, help="may be repeated; default: all")
    parser.add_argument("--out", type=Path, default=ROOT / "dist")
    parser.add_argument("--quick", action="store_true", help="build sooner, at the cost of a larger zip")
    arguments = parser.parse_args()
    for platform in arguments.platform or PLATFORMS:
        path = build(platform, arguments.out, quick=arguments.quick)
        print(f"{path}  {path.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    main()

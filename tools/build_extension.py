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

from blender_facefit.core.model.library import prepare_model
from blender_facefit.core.system import assets
from blender_facefit.core.system.atomic import replacing
from blender_facefit.core.values.job import Settings
from tools.building.extension_libraries import PLATFORMS, library_archives, write_zip

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "blender_facefit"
MANIFEST = ROOT / "blender_manifest.toml"


def build(platform: str, folder: Path, *, quick: bool = False) -> Path:
    """`quick` trades size for the minutes that packing the libraries tightly takes."""
    manifest = tomllib.loads(MANIFEST.read_text())
    path = folder / f"{manifest['id']}-{manifest['version']}-{platform}.zip"
    with replacing(path) as draft:
        write_zip(draft, _files(platform, quick), zipfile.ZIP_DEFLATED)
        validate(draft)
    return path


def validate(path: Path) -> None:
    tool = next(file for file in importlib.metadata.files("bpy") or () if file.name == "blender_ext.py")
    subprocess.run([sys.executable, str(tool.locate()), "validate", path], check=True, stdout=sys.stderr)


def _files(platform: str, quick: bool) -> Iterator[tuple[str, bytes]]:
    yield MANIFEST.name, re.sub(r"(?m)^platforms = .*", f'platforms = ["{platform}"]', MANIFEST.read_text()).encode()
    yield "LICENSE", (ROOT / "LICENSE").read_bytes()
    yield "models/README.md", (ROOT / "docs" / "models.md").read_bytes()  # their makers and licences
    for path in sorted(PACKAGE.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            yield path.relative_to(PACKAGE).as_posix(), path.read_bytes()
    defaults = Settings()
    for path in sorted([prepare_model(defaults.model), *map(assets.fetch, assets.BUNDLED_NETS)]):
        yield f"models/{path.name}", path.read_bytes()
    for path in library_archives(platform, zipfile.ZIP_DEFLATED if quick else zipfile.ZIP_LZMA):
        yield f"wheels/{path.name}", path.read_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--platform", action="append", choices=PLATFORMS, help="may be repeated; default: all")
    parser.add_argument("--out", type=Path, default=ROOT / "dist")
    parser.add_argument("--quick", action="store_true", help="build in seconds, at the cost of a larger zip")
    arguments = parser.parse_args()
    for platform in arguments.platform or PLATFORMS:
        path = build(platform, arguments.out, quick=arguments.quick)
        print(f"{path}  {path.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    main()

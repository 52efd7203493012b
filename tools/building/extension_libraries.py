"""The libraries that go into an extension zip: the lock file's wheels, less what FaceFit never loads.

They are repacked as three archives, named like wheels: what all of Blender's Pythons share, and the rest for each.
"""

from __future__ import annotations

import hashlib
import re
import subprocess
import sys
import tomllib
import zipfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from packaging import tags
from packaging.utils import parse_wheel_filename

from blender_facefit.core.system import assets
from blender_facefit.core.system.atomic import replacing

ROOT = Path(__file__).resolve().parents[2]
PYTHONS = ((3, 11), (3, 13))
PLATFORMS = {
    "linux-x64": [f"manylinux_2_{minor}_x86_64" for minor in range(28, 16, -1)],  # glibc 2.28, as Blender itself
    "macos-arm64": list(tags.mac_platforms((13, 0), "arm64")),
    "windows-x64": ["win_amd64"],
}
# Blender brings the first two. MediaPipe asks for the others, to draw plots and to record sound.
LEFT_OUT = {"bpy", "numpy", "matplotlib", "sounddevice"}
SWAPPED = {"opencv-contrib-python": "opencv-python-headless"}
RELOCATED = re.compile(r"^[^/]*\.data/(plat|pure)lib/")  # an installer moves these to the top; on Windows, DLLs
UNUSED = re.compile(r"(^|/)tests?/|^cv2/data/.*\.xml$|\.(pyi|pyx|pxd|h|c|a|lib)$")


def library_archives(platform: str, compression: int) -> list[Path]:
    """The archives for a platform, which are made once and kept in the cache."""
    wheels = {python: locked_wheels(platform, python) for python in PYTHONS}
    recipe = repr((wheels, sorted(_scipy_in_use()), compression)).encode() + Path(__file__).read_bytes()
    stem = f"libraries-0+{hashlib.sha256(recipe).hexdigest()[:12]}"
    names = ["py3-none", *(f"cp3{minor}-cp3{minor}" for _, minor in PYTHONS)]
    paths = [assets.cache_folder() / "wheels" / f"{stem}-{name}-{PLATFORMS[platform][0]}.whl" for name in names]
    if all(path.is_file() for path in paths):
        return paths
    contents = [_used_files(wheels[python]) for python in PYTHONS]
    shared = {name: data for name, data in contents[0].items() if all(own.get(name) == data for own in contents)}
    parts = [shared, *({name: data for name, data in own.items() if name not in shared} for own in contents)]

    def pack(path: Path, files: dict[str, bytes]) -> None:
        with replacing(path) as draft:
            write_zip(draft, sorted(files.items()), compression)

    with ThreadPoolExecutor() as pool:
        list(pool.map(pack, paths, parts))
    return paths


def locked_wheels(platform: str, python: tuple[int, int]) -> list[assets.Asset]:
    """The best wheel of each library that FaceFit depends on."""
    packages = {package["name"]: package for package in tomllib.loads((ROOT / "uv.lock").read_text())["package"]}
    abi, platforms = f"cp3{python[1]}", PLATFORMS[platform]
    suitable = [*tags.cpython_tags(python, [abi], platforms), *tags.compatible_tags(python, abi, platforms)]
    wheels = []
    for name in sorted(_needed_by("facefit", packages)):
        offered = {
            tag: wheel
            for wheel in packages[name]["wheels"]
            for tag in parse_wheel_filename(PurePosixPath(wheel["url"]).name)[3]
        }
        best = next((offered[tag] for tag in suitable if tag in offered), None)
        if best is None:
            raise LookupError(f"uv.lock has no wheel of {name} for {abi} on {platform}")
        file_name = PurePosixPath(best["url"]).name
        wheels.append(assets.Asset(f"wheels/{file_name}", best["hash"].removeprefix("sha256:"), best["url"]))
    return wheels


def write_zip(path: Path, files: Iterable[tuple[str, bytes]], compression: int) -> None:
    """The same files give the same bytes: entries carry no date."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_STORED if name.endswith(".whl") else compression)


def _needed_by(name: str, packages: dict[str, Any]) -> set[str]:
    direct = {SWAPPED.get(need["name"], need["name"]) for need in packages[name].get("dependencies", ())} - LEFT_OUT
    return direct.union(*(_needed_by(need, packages) for need in direct))


def _used_files(wheels: list[assets.Asset]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for wheel in wheels:
        with zipfile.ZipFile(assets.fetch(wheel)) as archive:
            files |= {RELOCATED.sub("", name): archive.read(name) for name in archive.namelist() if _is_used(name)}
    return files


def _is_used(name: str) -> bool:
    top, *below = name.split("/")
    if top == "scipy" and len(below) > 1 and below[0].isalpha() and below[0] not in _scipy_in_use():
        return False
    return not (name.endswith("/") or UNUSED.search(name))


@cache
def _scipy_in_use() -> frozenset[str]:
    """The subpackages that get loaded by the source's own import statements."""
    source = "\n".join(path.read_text("utf-8") for path in (ROOT / "blender_facefit").rglob("*.py"))
    imports = re.findall(r"(?m)^\s*((?:from|import) scipy[^(\n]*(?:\([^)]*\))?)", source)
    program = "\n".join([*imports, "import sys", "print(*sys.modules)"])
    loaded = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, text=True).stdout
    return frozenset(name.split(".")[1] for name in loaded.split() if name.startswith("scipy."))

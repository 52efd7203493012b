"""The libraries that go into an extension zip: the files of the lock file's wheels, without OpenSSL 1.1.

Side by side, the wheels of two Pythons would make too large a zip. So they are repacked as three xz archives: the files
that are the same in both, and the rest for each.
"""

from __future__ import annotations

import hashlib
import io
import re
import tarfile
import tomllib
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from packaging import tags
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from blender_facefit.core.system import assets
from blender_facefit.core.system.atomic import replacing
from blender_facefit.worker.libraries import OLDEST_MACOS, SHARED
from tools.build import openssl

ROOT = Path(__file__).resolve().parents[2]
PYTHONS = ((3, 11), (3, 13))
PLATFORMS = {
    "linux-x64": [f"manylinux_2_{minor}_x86_64" for minor in range(28, 16, -1)],  # glibc 2.28, as Blender itself
    "macos-arm64": list(tags.mac_platforms((OLDEST_MACOS, 0), "arm64")),
    "windows-x64": ["win_amd64"],
}
# The child process needs no Blender. MediaPipe asks for the others, to draw plots and to record sound.
LEFT_OUT = {"bpy", "matplotlib", "sounddevice"}
SWAPPED = {"opencv-contrib-python": "opencv-python-headless"}
RELOCATED = re.compile(r"^[^/]*\.data/(plat|pure)lib/")  # an installer moves these to the top; on Windows, DLLs

Files = dict[str, tuple[zipfile.ZipFile, zipfile.ZipInfo]]  # where each installed file comes from


def library_archives(platform: str, preset: Literal[0, 1]) -> list[Path]:
    """The archives for a platform, which are made once and kept in the cache. `preset` is xz's."""
    wheels = [locked_wheels(platform, python) for python in PYTHONS]
    recipe = repr(([wheel.sha256 for own in wheels for wheel in own], preset)).encode()
    recipe += Path(__file__).read_bytes() + Path(openssl.__file__).read_bytes()
    names = [SHARED, *(f"{major}.{minor}" for major, minor in PYTHONS)]
    paths = [assets.cache_folder() / "wheels" / f"{n}-{hashlib.sha256(recipe).hexdigest()[:12]}.txz" for n in names]
    if all(path.is_file() for path in paths):
        return paths

    def pack(path: Path, files: Files) -> None:
        with replacing(path) as draft, tarfile.open(draft, "w:xz", preset=preset) as archive:
            for name, (wheel, entry) in sorted(files.items()):
                member, content = tarfile.TarInfo(name), wheel.read(entry)
                if openssl.IS_ITS_USER.search(name):
                    content = openssl.unlinked(content)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))

    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        contents = [_installed_files(own, stack) for own in wheels]
        shared = {name: source for name, source in contents[0].items() if _is_same_in(contents, name)}
        own_files = ({name: source for name, source in own.items() if name not in shared} for own in contents)
        list(pool.map(pack, paths, [shared, *own_files]))
    return paths


def locked_wheels(platform: str, python: tuple[int, int]) -> list[assets.Asset]:
    """The best wheel of each library that FaceFit depends on, in the newest release that the lock file has."""
    locked = tomllib.loads((ROOT / "uv.lock").read_text("utf-8"))["package"]
    packages = {package["name"]: package for package in sorted(locked, key=lambda entry: Version(entry["version"]))}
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


def _needed_by(name: str, packages: dict[str, Any]) -> set[str]:
    direct = {SWAPPED.get(need["name"], need["name"]) for need in packages[name].get("dependencies", ())} - LEFT_OUT
    return direct.union(*(_needed_by(need, packages) for need in direct))


def _installed_files(wheels: list[assets.Asset], stack: ExitStack) -> Files:
    archives = [stack.enter_context(zipfile.ZipFile(assets.fetch(wheel))) for wheel in wheels]
    entries = [(archive, entry) for archive in archives for entry in archive.infolist() if not entry.is_dir()]
    return {
        RELOCATED.sub("", entry.filename): (archive, entry)
        for archive, entry in entries
        if not openssl.IS_LIBRARY.search(entry.filename)
    }


def _is_same_in(contents: list[Files], name: str) -> bool:
    if not all(name in own for own in contents):
        return False
    return len({wheel.read(entry) for wheel, entry in (own[name] for own in contents)}) == 1

"""A real Blender with a window, for tests and screenshots: Debian's, in a chroot, under Xvfb. Needs root.

    python tools/real_blender.py setup

Inside, Blender has no network and sees one folder of this machine, as /mnt. Its home is in that folder too.
"""

from __future__ import annotations

import os
import shutil
import struct
import subprocess
from argparse import ArgumentParser
from pathlib import Path

from PIL import Image

ROOT = Path(os.environ.get("FACEFIT_BLENDER_ROOT") or Path.home() / ".cache" / "facefit" / "real-blender")
PACKAGES = ("blender", "xvfb", "xauth", "libgl1-mesa-dri", "python3-numpy", "libegl1", "libgles2")
SCREEN = (1600, 1000)
TIMEOUT_S = 900
# In namespaces of their own, so the mounts and every process end with the run.
ENTER = """
mount --bind "$1" "$0/mnt" && mount --rbind /dev "$0/dev" && mount -t proc proc "$0/proc" &&
mount -t tmpfs tmp "$0/tmp" && shift && exec chroot "$0" env -i -C /mnt HOME=/mnt/home PATH=/usr/bin LANG=C.UTF-8 "$@"
"""


def is_ready() -> bool:
    return (ROOT / "ready").exists()


def setup() -> None:
    if is_ready():
        return
    if not (ROOT / "usr/bin/apt-get").exists():
        ROOT.mkdir(parents=True, exist_ok=True)
        subprocess.run(["debootstrap", "--variant=minbase", "trixie", ROOT], check=True)
    apt = ["chroot", str(ROOT), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get"]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "install", "-y", "--no-install-recommends", *PACKAGES], check=True)
    (ROOT / "ready").touch()


def run(folder: Path, *command: str) -> subprocess.CompletedProcess[str]:
    """Run a command in `folder`. Both of its streams come back as `stdout`."""
    (folder / "home").mkdir(exist_ok=True)
    unshare = ["setpriv", "--pdeathsig", "KILL", "unshare", "--mount", "--net", "--pid", "--fork", "--kill-child"]
    return subprocess.run(
        [*unshare, "sh", "-c", ENTER, str(ROOT), str(folder.resolve()), *command],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=TIMEOUT_S,
    )


def install(folder: Path, extension: Path) -> None:
    """Install and enable an extension's zip, for the runs in `folder`."""
    shutil.copy(extension, folder / "extension.zip")
    _check(
        run(folder, "blender", "--command", "extension", "install-file", "-r", "user_default", "-e", "extension.zip")
    )
    (folder / "extension.zip").unlink()


def drive(folder: Path, script: Path) -> str:
    """Run a script that uses `window.py` in a Blender window. Its screenshots end up in `folder` as PNG files."""
    for file in (script, Path(__file__).parent / "driving" / "window.py"):
        shutil.copy(file, folder)
    width, height = map(str, SCREEN)
    screen = ["xvfb-run", "-s", f"-screen 0 {width}x{height}x24 -fbdir /tmp -nocursor"]
    options = ["--enable-event-simulate", "--window-geometry", "0", "0", width, height, "--python-exit-code", "1"]
    # Xvfb signals its parent once it is ready, which it won't do to process 1: so the shell stays.
    blender = ["blender", *options, "--python-use-system-env", "--python", script.name]
    done = run(folder, "PYTHONPATH=/mnt", "sh", "-c", '"$@"; exit', "sh", *screen, *blender)
    for dump in folder.glob("*.xwd"):
        _read_dump(dump.read_bytes()).save(dump.with_suffix(".png"))
        dump.unlink()
    _check(done)
    return done.stdout


def _read_dump(data: bytes) -> Image.Image:
    """Xvfb's frame buffer, in the X Window Dump format."""
    header = struct.unpack_from(">25I", data)
    return Image.frombytes("RGB", header[4:6], data[header[0] + 12 * header[19] :], "raw", "BGRX", header[12])


def _check(done: subprocess.CompletedProcess[str]) -> None:
    if done.returncode:
        raise RuntimeError(f"Blender ended with status {done.returncode}:\n{done.stdout}")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["setup"])
    parser.parse_args()
    setup()

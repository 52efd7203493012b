"""Runs a command in the project's environment, after setting up all that it needs. Needs Python 3.11 or later alone.

    python3 tools/run.py facefit example
    python3 tools/run.py pytest

On Debian and Ubuntu it installs the system packages that are missing, with sudo. Where there is no uv, it installs
one in the checkout's .uv folder. The rest is `uv run`.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
OWN_UV = ROOT / ".uv"
BPY_PYTHONS = ((3, 11), (3, 13))


def installed_packages() -> set[str]:
    """With the names that each stands in for, as libglib2.0-0t64 does for libglib2.0-0."""
    query = ["dpkg-query", "--show", "--showformat", "${db:Status-Status} ${Package} ${Provides}\\n"]
    lines = subprocess.check_output(query, text=True).replace(",", " ").splitlines()
    return {name for line in lines if line.startswith("installed ") for name in line.split()[1:]}


def install_packages(wanted: list[str]) -> None:
    if not (shutil.which("apt-get") and (names := sorted(set(wanted) - installed_packages()))):
        return
    print("Installing system packages:", *names, file=sys.stderr)
    apt = [*(["sudo"] if os.geteuid() else []), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "install", "-y", "--no-install-recommends", *names], check=True)


def main(command: list[str]) -> int:
    sys.path.insert(0, str(ROOT))
    from blender_facefit.core.system.libraries import DEBIAN_PACKAGES

    scripts = OWN_UV / ("Scripts" if os.name == "nt" else "bin")
    # On the path, because the tests call uv too.
    os.environ["PATH"] += os.pathsep + str(scripts)
    has_uv = shutil.which("uv") is not None
    extras = [*([] if has_uv else ["python3-venv", "ca-certificates"]), *(["ffmpeg"] if "pytest" in command else [])]
    install_packages([*DEBIAN_PACKAGES.split(), *extras])
    if not has_uv:
        subprocess.run([sys.executable, "-m", "venv", OWN_UV], check=True)
        subprocess.run([scripts / "python", "-m", "pip", "install", "--quiet", "uv"], check=True)
    # For a new environment, a Python that is here and that bpy is built for saves uv the download of one.
    python = ["--python", sys.executable] if sys.version_info[:2] in BPY_PYTHONS else []
    if (ROOT / ".venv" / scripts.name).is_dir():
        python = ["--python", str(ROOT / ".venv")]
    call = ["uv", "run", "--locked", "--project", str(ROOT), *python, *command]
    if os.name == "posix":
        os.execvp("uv", call)  # so that signals reach the command
    return subprocess.call(call)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    try:
        sys.exit(main(sys.argv[1:]))
    except (subprocess.CalledProcessError, OSError) as error:
        sys.exit(f"The set-up failed: {error}")

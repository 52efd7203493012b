"""Times the Linux zip's job in a Blender whose numpy has no BLAS, as blender.org's has none, and in one with PyPI's.

    uv run python -m tools.benchmark_zip [FOLDER] [--numpy WHEEL] [--zip FILE] [--runs 3]

The job adds the photos in FOLDER, reconstructs and exports; the default is the example portraits. The status is 1 if
it takes more than 1.2 times as long without BLAS. Needs Python 3.11.
"""

from __future__ import annotations

import argparse
import importlib.metadata
import shutil
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from blender_facefit.core.system import assets
from tools.build_extension import build
from tools.driving.bare_bpy import NUMPY_WITHOUT_BLAS, BareBpy

TARGET = 1.2


def timed(blender: BareBpy, photos: Path) -> float:
    with TemporaryDirectory() as out:
        started = time.perf_counter()
        blender.job(photos, Path(out, "head.glb"))
        return time.perf_counter() - started


def compare(blender: BareBpy, photos: Path, wheel: Path, runs: int) -> float:
    builds: dict[str, str | Path] = {"PyPI's": f"numpy=={wheel.name.split('-')[1]}", "without BLAS": wheel.resolve()}
    times: dict[str, list[float]] = {name: [] for name in builds}
    timed(blender, photos)  # unpacks the libraries
    for _ in range(runs):  # in turn, so that a busy machine slows both
        for name, numpy in builds.items():
            blender.install("--reinstall", numpy)
            times[name].append(timed(blender, photos))
    medians = [median(seconds) for seconds in times.values()]
    print("| Blender's numpy | seconds |\n|---|---|")
    for name, seconds in zip(builds, medians):
        print(f"| {name} | {seconds:.1f} |")
    return medians[1] / medians[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--numpy", type=Path, default=NUMPY_WITHOUT_BLAS, help="a wheel built without BLAS")
    parser.add_argument("--zip", type=Path, help="default: build it")
    parser.add_argument("--runs", type=int, default=3, choices=range(1, 10))
    arguments = parser.parse_args()
    if not arguments.numpy.is_file():
        parser.error(f"{arguments.numpy} is missing: docs/speed.md says how to build it")
    with TemporaryDirectory(prefix="facefit-") as scratch:
        examples = Path(scratch, "photos")
        examples.mkdir()
        for asset in () if arguments.folder else assets.EXAMPLE_PHOTOS:
            shutil.copy(assets.fetch(asset), examples)
        extension = arguments.zip or build("linux-x64", Path(scratch), quick=True)
        blender = BareBpy(Path(scratch), extension, f"bpy=={importlib.metadata.version('bpy')}")
        ratio = compare(blender, arguments.folder or examples, arguments.numpy, arguments.runs)
    print(f"\nWithout BLAS the job takes {ratio:.2f} times as long. The target is {TARGET}.")
    sys.exit(ratio > TARGET)


if __name__ == "__main__":
    main()

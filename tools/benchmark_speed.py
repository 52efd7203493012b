"""Times `facefit reconstruct` from process start, and prints each stage's time and peak memory. Needs Linux.

    uv run python -m tools.benchmark_speed [FOLDER] [--case NAME]

FOLDER holds photos of one person; the default is the example portraits. They are shifted, turned and scaled into as
many different photos as a case needs, of the size that it needs.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from PIL import Image

from blender_facefit.core.nets.detector import Detector
from blender_facefit.core.nets.landmarker import locate, refine
from blender_facefit.core.photos.decode import read_photo
from blender_facefit.core.photos.sources import gather
from blender_facefit.core.system import assets
from blender_facefit.core.system.parallel import each
from blender_facefit.core.values.job import Photo, Settings

FIRST_MESSAGE = b"Preparing the face model"  # marks the start of the stages that the report times
POLL_S = 0.02


@dataclass(frozen=True)
class Case:
    photos: int
    megapixels: int
    options: tuple[str, ...] = ()


CASES = {
    "shape": Case(5, 2, ("--shape-only",)),
    "all": Case(5, 2),
    "fifty": Case(50, 2),
    "fifty-large": Case(50, 24),
}


def write_photos(sources: Sequence[Photo], case: Case, folder: Path) -> None:
    width, height = (round(side * np.sqrt(case.megapixels * 1e6 / 12)) for side in (3, 4))

    def write(index: int) -> None:
        random, pixels = np.random.default_rng(index), read_photo(sources[index % len(sources)]).pixels
        centre = np.array(pixels.shape[1::-1]) / 2
        scale = min(width / pixels.shape[1], height / pixels.shape[0]) * random.uniform(0.9, 1.1)
        move = np.array(cv2.getRotationMatrix2D(tuple(centre), random.uniform(-8, 8), scale), float)
        move[:, 2] += np.array([width, height]) * random.uniform(0.46, 0.54, 2) - centre
        photo = cv2.warpAffine(pixels, move, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        Image.fromarray(photo).save(folder / f"{index}.jpg", quality=92)

    each(write, range(case.photos))


def floor(folder: Path) -> float:
    """Seconds to decode the photos and run the landmarker on them, on all cores, with its nets already loaded."""
    landmarker = Settings().landmarker

    def find(photo: Photo) -> None:
        pixels = read_photo(photo).pixels
        for detection in detector.detect(pixels)[:1]:
            if face := locate(pixels, detection.window, landmarker):
                refine(pixels, face, landmarker)

    photos = gather([folder])
    with closing(Detector()) as detector:
        each(find, photos[:2])
        started = time.perf_counter()
        each(find, photos)
        return time.perf_counter() - started


def measure(folder: Path, options: Sequence[str]) -> dict[str, tuple[float, float]]:
    """Seconds and peak megabytes, for each stage and in total."""
    with TemporaryDirectory() as scratch:
        out, log = Path(scratch, "out"), Path(scratch, "log")
        call = [sys.executable, "-m", "blender_facefit", "reconstruct", str(folder), "--out", str(out), *options]
        started, first_stage, trace = time.perf_counter(), 0.0, []
        with log.open("wb") as errors:
            process = subprocess.Popen(call, stderr=errors)
        while process.poll() is None:
            now = time.perf_counter() - started
            trace.append((now, int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])))
            first_stage = first_stage or now * (FIRST_MESSAGE in log.read_bytes())
            time.sleep(POLL_S)
        total = time.perf_counter() - started
        if process.returncode:
            sys.exit(log.read_text())
        report = json.loads((out / "report.json").read_text())
    if unused := [photo["reason"] for photo in report["photos"] if not photo["used"]]:
        print(f"{len(unused)} photos were left out: {unused[0]}")

    times, megabytes = np.transpose(trace) * np.array([[1], [os.sysconf("SC_PAGE_SIZE") / 1e6]])
    stages = {"start": first_stage, **report["timings"]}
    stages["exit"] = max(total - sum(stages.values()), 0)
    ends = np.cumsum(list(stages.values()))
    rows = {}
    for (stage, seconds), end in zip(stages.items(), ends):
        during = (times >= min(end - seconds, times[-1])) & (times <= end + 3 * POLL_S)
        rows[stage] = seconds, float(megabytes[during].max(initial=0))
    return rows | {"total": (total, float(megabytes.max()))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--case", action="append", choices=CASES, help="may be repeated; default: all")
    arguments = parser.parse_args()
    sources = gather([arguments.folder] if arguments.folder else list(map(assets.fetch, assets.EXAMPLE_PHOTOS)))
    for number, name in enumerate(arguments.case or CASES):
        case = CASES[name]
        with TemporaryDirectory() as scratch:
            write_photos(sources, case, Path(scratch))
            if not number:  # downloads, and prepares the model
                measure(Path(scratch, "0.jpg"), ["--method", "merge", "--texture-size", "1024"])
            rows, least = measure(Path(scratch), case.options), floor(Path(scratch))
        print(f"\n{name}: {case.photos} photos of {case.megapixels} megapixels, {os.cpu_count()} cores\n")
        print("| stage | seconds | peak MB |\n|---|---|---|")
        for stage, (seconds, megabytes) in rows.items():
            print(f"| {stage} | {seconds:.2f} | {megabytes:.0f} |")
        print(f"\nThe floor is {least:.2f} s, and the total {rows['total'][0] / least:.0f} times that.", flush=True)


if __name__ == "__main__":
    main()

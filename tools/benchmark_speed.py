"""Times FaceFit against its targets, and prints each stage's time and peak memory. Needs Linux, and a git checkout.

    uv run python -m tools.benchmark_speed [FOLDER] [--case NAME] [--repeats N]

FOLDER holds photos of one person; the default is the example portraits. They are shifted, turned and scaled into as
many different photos as a case needs, of the size that it needs. Each case but `panel` is `facefit reconstruct` from
process start, and the five-photo ones take turns with the same call at the baseline commit.
"""

from __future__ import annotations

import argparse
import io
import json
import os
import subprocess
import sys
import tarfile
import time
import zipfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import median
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
from tools.driving.bare_bpy import NUMPY_WITHOUT_BLAS

ROOT = Path(__file__).resolve().parents[1]
BASELINE = "3b8602a"  # the project's goal is half of its time
FIRST_MESSAGE = b"Preparing the face model"  # marks the start of the stages that the report times
POLL_S = 0.02
# Only the process that stands for Blender gets the folder on its path, and its child has the usual numpy.
PANEL = (
    "import runpy, sys; sys.path.insert(0, sys.argv.pop()); runpy.run_module('tools.benchmark_panel', None, '__main__')"
)


@dataclass(frozen=True)
class Case:
    photos: int
    megapixels: int
    options: tuple[str, ...] = ()
    against_baseline: bool = False


CASES = {
    "shape": Case(5, 2, ("--shape-only",), against_baseline=True),
    "all": Case(5, 2, against_baseline=True),
    "panel": Case(5, 2),
    "fifty": Case(50, 2),
    "three-hundred": Case(300, 2),
    "five-hundred": Case(500, 2),
    "fifty-large": Case(50, 24),
}
USUAL_CASES = [name for name in CASES if name != "fifty-large"]


@dataclass(frozen=True)
class Timing:
    stages: dict[str, tuple[float, float]]  # seconds and peak megabytes
    seconds: float
    megabytes: float
    silence: tuple[float, str]  # the longest time between two lines of progress, and the first of them
    used: int  # photos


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


def measure(tree: Path, photos: Path, options: Sequence[str]) -> Timing:
    """With the code in `tree`."""
    with TemporaryDirectory() as scratch:
        out, log = Path(scratch, "out"), Path(scratch, "log")
        call = [sys.executable, "-m", "blender_facefit", "reconstruct", str(photos), "--out", str(out), *options]
        # In one cache, each tree would replace what the other has derived from the model.
        variables = {} if tree == ROOT else {"FACEFIT_CACHE": str(tree), "FACEFIT_MODELS": str(assets.cache_folder())}
        started, first_stage, trace = time.perf_counter(), 0.0, []
        with log.open("wb") as errors:
            process = subprocess.Popen(call, stderr=errors, cwd=tree, env=os.environ | variables)
        while process.poll() is None:
            now, said = time.perf_counter() - started, log.read_bytes()
            trace.append((now, int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]), len(said)))
            first_stage = first_stage or now * (FIRST_MESSAGE in said)
            time.sleep(POLL_S)
        total = time.perf_counter() - started
        if process.returncode:
            sys.exit(log.read_text())
        report, said = json.loads((out / "report.json").read_text()), log.read_bytes()

    times, megabytes, lengths = np.transpose(trace) * np.array([[1], [os.sysconf("SC_PAGE_SIZE") / 1e6], [1]])
    stages = {"start": first_stage, **report["timings"]}
    stages["exit"] = max(total - sum(stages.values()), 0)
    rows = {}
    for (stage, seconds), end in zip(stages.items(), np.cumsum(list(stages.values()))):
        during = (times >= min(end - seconds, times[-1])) & (times <= end + 3 * POLL_S)
        rows[stage] = seconds, float(megabytes[during].max(initial=0))
    news = np.flatnonzero(np.diff(lengths)) + 1
    waits = np.diff(times[news])
    line = said[: int(lengths[news[waits.argmax()]])].decode(errors="replace").splitlines()[-1]
    used = sum(photo["used"] for photo in report["photos"])
    return Timing(rows, total, float(megabytes.max()), (float(waits.max()), line.partition("%")[2].strip()), used)


def check_out_baseline(folder: Path) -> None:
    archive = subprocess.run(["git", "archive", BASELINE, "blender_facefit"], cwd=ROOT, capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")


def measure_panel(photos: Path, numpy: Path | None) -> dict[str, dict[str, list[float]]]:
    """As `tools.benchmark_panel` gives it, with a wheel of `numpy` in the place of the installed one."""
    with TemporaryDirectory() as scratch:
        file = Path(scratch, "times.json")
        if numpy:
            with zipfile.ZipFile(numpy) as wheel:
                wheel.extractall(scratch)
        subprocess.run([sys.executable, "-c", PANEL, photos, "--json", file, scratch], cwd=ROOT, check=True)
        return dict(json.loads(file.read_text()))


def print_stages(timing: Timing, case: Case, least: float | None) -> None:
    print("| stage | seconds | peak MB |\n|---|---|---|")
    for stage, (seconds, megabytes) in (timing.stages | {"total": (timing.seconds, timing.megabytes)}).items():
        print(f"| {stage} | {seconds:.2f} | {megabytes:.0f} |")
    print(f"\n{timing.used} of the {case.photos} photos were used.")
    if least:
        print(f"The floor is {least:.2f} s, and the total {timing.seconds / least:.0f} times that.")


def print_targets(
    now: dict[str, Timing], before: dict[str, Timing], panel: dict[str, dict[str, list[float]]], blas: str
) -> None:
    def ratio(timing: Timing, other: Timing) -> str:
        return f"{timing.seconds / other.seconds:.2f} ({timing.seconds:.1f} s to {other.seconds:.1f} s)"

    rows = [
        (f"five photos to {what}, against commit {BASELINE}", ratio(now[name], before[name]), target)
        for name, what, target in (("shape", "a shape", "0.65"), ("all", "every file", "0.5"))
        if name in now
    ]
    for name, target in (("fifty", "3"), ("three-hundred", "6, under 2 GB"), ("five-hundred", "6, under 2 GB")):
        if name in now and "all" in now:
            figure = f"{ratio(now[name], now['all'])}, {now[name].megabytes / 1000:.2f} GB"
            rows.append((f"{CASES[name].photos} photos against 5", figure, target))
    if panel:
        pin, texture = (median(panel["awaited"][name]) / 1000 for name in ("a pin's release and refining", "a texture"))
        draft, whole = (panel["awaited"][name][0] / 1000 for name in ("a draft", "a first result"))
        longest, what = max((max(values), name) for name, values in panel["held"].items())
        rows += [
            (
                "from Reconstruct to a textured draft, against the whole job",
                f"{draft / whole:.2f} ({draft:.1f} s to {whole:.1f} s)",
                "0.33",
            ),
            ("from a released pin to the refined head", f"{pin:.1f} s", "1 s"),
            ("Texture again after a sculpt, at 2K", f"{texture:.1f} s", "3 s"),
            (
                f"the longest wait of Blender's window, on numpy {blas} BLAS",
                f"{longest:.0f} ms: {what}",
                "100 ms",
            ),
        ]
    if "all" in now:
        rows.append(("peak memory for five photos", f"{now['all'].megabytes / 1000:.2f} GB", "1 GB"))
    if now:
        seconds, during = max(one.silence for one in now.values())
        rows.append(("the longest wait for progress", f"{seconds:.1f} s: {during}", "2 s"))
    print(f"\n| on {os.cpu_count()} cores | measured | target |\n|---|---|---|")
    for row in rows:
        print(f"| {' | '.join(row)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--case", action="append", choices=CASES, help=f"repeat for several; default: {USUAL_CASES}")
    parser.add_argument("--repeats", type=int, default=2, help="of the five-photo cases; the quickest run counts")
    parser.add_argument(
        "--numpy", type=Path, default=NUMPY_WITHOUT_BLAS, help="a wheel built without BLAS, for `panel`"
    )
    arguments = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every run would compile the libraries again
    numpy = arguments.numpy if arguments.numpy.is_file() else None
    sources = gather([arguments.folder] if arguments.folder else list(map(assets.fetch, assets.EXAMPLE_PHOTOS)))
    names = arguments.case or USUAL_CASES
    now, before, panel = {}, {}, {}
    with TemporaryDirectory() as baseline:
        trees = [ROOT]
        if any(CASES[name].against_baseline for name in names):
            check_out_baseline(Path(baseline))
            trees.append(Path(baseline))
        for tree in trees:  # downloads, prepares the model and compiles the code
            measure(tree, sources[0].path.absolute(), ["--method", "merge", "--texture-size", "1024"])
        for name, case in ((name, CASES[name]) for name in names):
            print(f"\n{name}: {case.photos} photos of {case.megapixels} megapixels\n", flush=True)
            with TemporaryDirectory() as scratch:
                write_photos(sources, case, photos := Path(scratch))
                if name == "panel":
                    panel = measure_panel(photos, numpy)
                elif case.against_baseline:
                    turns = [[measure(tree, photos, case.options) for tree in trees] for _ in range(arguments.repeats)]
                    now[name], before[name] = (min(runs, key=lambda run: run.seconds) for runs in zip(*turns))
                    print_stages(now[name], case, floor(photos))
                else:
                    now[name] = measure(ROOT, photos, case.options)
                    print_stages(now[name], case, None)
    print_targets(now, before, panel, "without" if numpy else "with")


if __name__ == "__main__":
    main()

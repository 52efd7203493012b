"""Times the panel's work: what holds up Blender's window, and how long the artist waits for an answer.

uv run python -m tools.benchmark_panel PHOTO... [--model ict] [--json FILE]
"""

from __future__ import annotations

import json
import time
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import bpy

import blender_facefit
from blender_facefit.__main__ import leave_if_bpy_is_loaded

REPEATS, TEXTURES = 10, 3
LANDMARKS = (4, 199, 50, 280, 61, 291, 9, 105, 334, 2)  # one pin on each
SCULPT_M = 0.001


def measure(photos: list[str], model: str) -> dict[str, dict[str, list[float]]]:
    """Milliseconds by what was done: under "held" the window stands still, and under "awaited" it stays in use."""
    times: dict[str, dict[str, list[float]]] = {"held": defaultdict(list), "awaited": defaultdict(list)}

    @contextmanager
    def timed(name: str, kind: str = "held") -> Iterator[None]:
        started = time.perf_counter()
        yield
        times[kind][name].append(1000 * (time.perf_counter() - started))

    bpy.ops.wm.read_homefile(use_empty=True)
    with timed("enabling the add-on"):
        blender_facefit.register()
    from blender_facefit import api
    from blender_facefit.blender import job_runner, jobs
    from blender_facefit.blender.photos import pins

    def run(name: str, make: Callable[[], job_runner.JobRequest]) -> None:
        with timed(name, "awaited"):
            with timed(f"asking for {name}"):
                request = make()
            asked, child = time.perf_counter(), job_runner.start(request.task, request.arguments)
            for kind, *values in child.wait():
                if kind == "fit" and not times["awaited"]["a draft"]:  # the viewport draws one from the first fit
                    times["awaited"]["a draft"].append(1000 * (time.perf_counter() - asked))
                answer = values[0]
            job_runner.finish(child)
            with timed(f"a step of taking in {name}"):
                steps, more = request.apply(person, answer), True
            while more:
                with timed(f"a step of taking in {name}"):
                    more = next(steps, "done") is None

    person = api.add_person()
    person.model = model
    api.add_photos(person, *photos)
    run("a first result", partial(jobs.reconstruct, person))

    photo = next(photo for photo in person.photos if photo.score)
    for pixel in api.landmarks(photo)[list(LANDMARKS)]:
        with timed("grabbing a pin"):
            drag = pins.grab(photo, pixel)
        assert drag
        for step in range(REPEATS):
            with timed("an update during a drag"):
                drag.move(pixel + step / 3)
        with timed("a pin's release and refining", "awaited"):
            with timed("letting go of a pin"):
                drag.commit(person)
            run("a refined shape", partial(jobs.refine, person))
    for _ in range(TEXTURES):
        for point in person.head.data.shape_keys.reference_key.data[:100]:
            point.co.z += SCULPT_M
        run("a texture", partial(jobs.texture, person))
    for step in range(REPEATS):
        with timed("a move of a strength slider"):
            person.segments["Nose"].strength = 1.1 + step / REPEATS
        with timed("a new merge"):
            person.segments["Nose"].count = 1 - step % 2
    blender_facefit.unregister()
    return times


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="+")
    parser.add_argument("--model", default="makehuman", choices=["makehuman", "ict"])
    parser.add_argument("--json", type=Path, help="also write every time to this file")
    arguments = parser.parse_args()
    times = measure(arguments.photos, arguments.model)
    for kind, rows in times.items():
        print(f"\n{f'milliseconds {kind}':40}{'median':>8}{'longest':>8}")
        for name, values in rows.items():
            print(f"{name:40}{median(values):8.0f}{max(values):8.0f}")
    if arguments.json:
        arguments.json.write_text(json.dumps(times))


if __name__ == "__main__":
    main()
    leave_if_bpy_is_loaded(0)

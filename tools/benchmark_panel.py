"""Times what holds up Blender's window: enabling the add-on, taking in a result, pins and sliders.

uv run python -m tools.benchmark_panel PHOTO... [--model ict]
"""

from __future__ import annotations

import time
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

import bpy

import blender_facefit
from blender_facefit.__main__ import leave_if_bpy_is_loaded

REPEATS = 10
LANDMARKS = (4, 199, 50, 280, 61, 291, 9, 105, 334, 2)  # one pin on each


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="+")
    parser.add_argument("--model", default="makehuman", choices=["makehuman", "ict"])
    arguments = parser.parse_args()
    times = defaultdict(list)

    @contextmanager
    def timed(name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        times[name].append(1000 * (time.perf_counter() - started))

    bpy.ops.wm.read_homefile(use_empty=True)
    with timed("enabling the add-on"):
        blender_facefit.register()
    from blender_facefit import api, errands
    from blender_facefit.scene import pins

    person = api.add_person()
    person.model = arguments.model
    api.add_photos(person, *arguments.photos)
    for name, stop_after in (("a first result", "texture"), ("a refined shape", "shape")):
        errand = errands.reconstruct(person, stop_after)
        steps = errand.apply(person, errands.answer(errand))
        more = True
        while more:
            with timed(f"a step of taking in {name}"):
                more = next(steps, "done") is None

    photo = next(photo for photo in person.photos if photo.score)
    for pixel in api.landmarks(photo)[list(LANDMARKS)]:
        with timed("grabbing a pin"):
            drag = pins.grab(photo, pixel)
        assert drag
        for step in range(REPEATS):
            with timed("an update during a drag"):
                drag.move(pixel + step / 3)
        with timed("letting go of a pin"):
            drag.commit(person)
    for step in range(REPEATS):
        with timed("a move of a strength slider"):
            person.segments["Nose"].strength = 1.1 + step / REPEATS
        with timed("a new merge"):
            person.segments["Nose"].count = 1 - step % 2

    print(f"{'milliseconds':40}{'median':>8}{'longest':>8}")
    for name, values in times.items():
        print(f"{name:40}{median(values):8.0f}{max(values):8.0f}")


if __name__ == "__main__":
    main()
    leave_if_bpy_is_loaded(0)

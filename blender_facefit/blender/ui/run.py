"""A job that runs while the window stays in use."""

from __future__ import annotations

import time
from collections.abc import Iterator

import bpy
from mathutils import Vector

from ...core.values.errors import FaceFitError
from ...core.values.results import PhotoFit
from ...worker.process import Child
from .. import job_runner, project
from ..photos import gallery, originals
from ..project import Person
from .draft import Draft

TICK_S = 0.05
SLICE_S = 0.03  # the time per tick after which no further step of applying the answer is started


class Run:
    def __init__(
        self, context: bpy.types.Context, person: Person | None, request: job_runner.JobRequest, *, gives_way: bool
    ) -> None:
        """A job that `gives_way` ends as soon as the artist does something else."""
        self.gives_way = gives_way
        self.fraction, self.message = 0.0, "Starting"
        self.fits: list[tuple[Vector, PhotoFit]] = []  # the fits received so far, with their locations
        self.draft = Draft(person.origin) if person and not person.shape else None
        self.model = project.chosen_model(person) if person else ""
        self.steps: Iterator[None] | None = None  # the steps that apply the answer, once it has arrived
        # A person can be deleted meanwhile, so no reference to one is kept.
        self._person = person.id_data.session_uid if person else None
        self._child: Child | None = None
        self._start(person, request)
        self._timer = context.window_manager.event_timer_add(TICK_S, window=context.window)

    def advance(self, scene: bpy.types.Scene) -> bool:
        """Poll the job or apply a time slice of its answer, and return whether it is done."""
        if self.steps is None:
            self._listen(scene)
            return False
        started = time.perf_counter()
        return not any(time.perf_counter() - started > SLICE_S for _ in self.steps)

    def close(self) -> None:
        bpy.context.window_manager.event_timer_remove(self._timer)
        self._let_go()

    def _let_go(self) -> None:
        child, self._child = self._child, None
        if child:
            job_runner.finish(child, gently=self.gives_way)

    def _start(self, person: Person | None, request: job_runner.JobRequest) -> None:
        self._request = request
        entries = [person.photos[row] for row in request.rows] if person else []
        self._places = {
            index: gallery.fit_location(entry)
            for index, entry in enumerate(entries)
            if entry.slot < gallery.SHOWN and not entry.fit_object
        }
        self._images = [image.name if (image := originals.shown(entry)) else "" for entry in entries]
        self._child = job_runner.start(request.task, request.arguments)

    def _listen(self, scene: bpy.types.Scene) -> None:
        for kind, *values in self._child.poll() if self._child else ():
            if kind == "progress":
                self.fraction, self.message = values
            elif kind == "fit":
                index, fit = values
                if index in self._places:
                    self.fits.append((self._places[index], fit))
                if self.draft:
                    self.draft.add(self._images[index], fit)
            elif kind == "done":
                person = self._find_person(scene)
                if following := job_runner.follow_up(person, self._request, values[0]):
                    self._let_go()
                    self._start(person, following)
                else:
                    self.steps = job_runner.finishing(person, self._request, values[0])
                    self.fraction, self.message, self.fits, self.draft = 1.0, "Updating the scene", [], None

    def _find_person(self, scene: bpy.types.Scene) -> Person:
        if self._person is None:
            return project.add_person(scene)
        for person in project.people(scene):
            if person.id_data.session_uid == self._person:
                return person
        raise FaceFitError("The person left the scene while FaceFit worked, so its result was not used")

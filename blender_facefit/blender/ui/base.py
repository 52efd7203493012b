"""What all operators share: a reason when disabled, errors as reports, and jobs that don't block the window."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

import bpy

from ...core.values.errors import FaceFitError
from .. import project
from ..project import Person
from . import live

if TYPE_CHECKING:
    from ..job_runner import JobRequest


class Action(bpy.types.Operator):
    """Works on the active person."""

    bl_options: ClassVar[set[str]] = {"UNDO"}
    interrupts = True  # whether it changes what a running job is working on

    @classmethod
    def why_not(cls, context: bpy.types.Context, person: Person | None) -> str:
        return project.why_closed(person) if person else ""

    def act(self, context: bpy.types.Context, person: Person) -> set[str] | None:
        raise NotImplementedError

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        problem = (cls.interrupts and live.why_busy()) or cls.why_not(context, project.active_person(context.scene))
        if problem:
            cls.poll_message_set(problem)
        return not problem

    def execute(self, context: bpy.types.Context) -> set[str]:
        if self.interrupts:
            live.stop()
        try:
            return self.act(context, project.active_person(context.scene)) or {"FINISHED"}  # type: ignore[arg-type]
        except FaceFitError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        finally:
            live.redraw()


class JobAction(Action):
    """Runs a job. From a button it returns at once and shows progress; from a script it blocks."""

    gives_way = False

    def request(self, person: Person) -> JobRequest:
        raise NotImplementedError

    def finished(self, area: bpy.types.Area, person: Person) -> None:
        """Called after a job that was started in a 3D viewport."""

    def act(self, context: bpy.types.Context, person: Person) -> set[str] | None:
        from .. import job_runner
        from .run import Run

        request = self.request(person)
        if bpy.app.background or not self.options.is_invoke:
            if person:
                job_runner.run(person, request)
            else:  # The person is added only once there is an answer.
                answer = job_runner.answer(request)
                list(request.apply(project.add_person(context.scene), answer))
            return None
        self._run = live.now.run = Run(context, person, request, gives_way=self.gives_way)
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        run = self._run
        if live.now.run is not run:
            return {"CANCELLED", "PASS_THROUGH"}
        applying = run.steps is not None  # While the answer is applied, nothing else may touch the scene.
        if event.type == "ESC" and event.value == "PRESS" and not applying:
            live.stop()
            return {"CANCELLED"}
        if event.type == "TIMER" and (outcome := self._advance(context)):
            return outcome
        return {"RUNNING_MODAL"} if applying else {"PASS_THROUGH"}

    def cancel(self, context: bpy.types.Context) -> None:
        if live.now.run is self._run:
            live.stop()

    def _advance(self, context: bpy.types.Context) -> set[str] | None:
        from ..jobs import Outdated

        run, done = self._run, True
        progress, fits = (run.fraction, run.message), len(run.fits)
        try:
            done = run.advance(context.scene)
        except FaceFitError as error:
            live.stop()
            if not (self.gives_way and isinstance(error, Outdated)):
                live.now.error = str(error)
                self.report({"ERROR"}, str(error))
            return {"CANCELLED"} if run.steps is None else {"FINISHED"}  # A half-applied job needs an undo step.
        finally:
            if done and live.now.run is run:  # This also runs after an unexpected exception, which Blender reports.
                live.stop()
        if progress != (run.fraction, run.message):
            live.redraw("UI")
        if fits != len(run.fits):
            live.redraw("WINDOW")
        person = project.active_person(context.scene)
        if done and person and context.area and context.area.type == "VIEW_3D":
            self.finished(context.area, person)
        return {"FINISHED"} if done else None

# mypy: disable-error-code="valid-type"
"""The panel and the operators that give the head a take."""

from typing import TYPE_CHECKING, ClassVar

import bpy
from bpy.props import BoolProperty, StringProperty

from .. import project
from ..animation.take_state import video_camera, why_no_arkit_keys
from ..project import Person
from .base import Action, JobAction
from .widgets import Panel, paragraph

if TYPE_CHECKING:
    from ..job_runner import JobRequest


class FromFile(JobAction):
    filepath: StringProperty(subtype="FILE_PATH", options={"HIDDEN", "SKIP_SAVE"})
    filter_folder: BoolProperty(default=True, options={"HIDDEN"})

    @classmethod
    def why_not(cls, context: bpy.types.Context, person: Person | None) -> str:
        return why_no_arkit_keys(person)

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        if self.filepath:
            return self.execute(context)
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}


class FACEFIT_OT_track(FromFile):
    """Animate the head as the face in a video moves. Earlier Actions are kept in the file"""

    bl_idname, bl_label = "facefit.track", "Track a Video"
    filter_movie: BoolProperty(default=True, options={"HIDDEN"})

    def request(self, person: Person) -> "JobRequest":
        from .. import jobs

        return jobs.track(person, project.absolute(self.filepath))

    def finished(self, area: bpy.types.Area, person: Person) -> None:
        _watch(area, person)


class FACEFIT_OT_import_take(FromFile):
    """Animate the head with a CSV file from Live Link Face. Earlier Actions are kept in the file"""

    bl_idname, bl_label = "facefit.import_take", "Import a Take"
    filter_glob: StringProperty(default="*.csv;*.tsv;*.txt", options={"HIDDEN"})

    def request(self, person: Person) -> "JobRequest":
        from .. import jobs

        return jobs.import_take(person, project.absolute(self.filepath))


class FACEFIT_OT_adjust_take(Action):
    """Key the latest take again with these settings. If you have edited its Actions, those are kept in the file"""

    bl_idname, bl_label = "facefit.adjust_take", "Apply"

    @classmethod
    def why_not(cls, context: bpy.types.Context, person: Person | None) -> str:
        return why_no_arkit_keys(person) or ("" if person and person.take else "Track a video or import a take first")

    def act(self, context: bpy.types.Context, person: Person) -> None:
        from ... import api

        api.adjust_take(person)


class FACEFIT_OT_watch(Action):
    """Look through the video's camera, with the video behind the head"""

    bl_idname, bl_label, interrupts = "facefit.watch", "Look Through the Video", False
    bl_options: ClassVar[set[str]] = set()

    @classmethod
    def why_not(cls, context: bpy.types.Context, person: Person | None) -> str:
        if not (context.area and context.area.type == "VIEW_3D"):
            return "This needs a 3D viewport"
        return "" if person and video_camera(person.head) else "Track a video first"

    def act(self, context: bpy.types.Context, person: Person) -> None:
        _watch(context.area, person)


class FACEFIT_PT_take(Panel):
    bl_label, step, needs_head = "Performance", "ANIMATE", True

    def fill(self, context: bpy.types.Context, layout: bpy.types.UILayout, person: Person) -> None:
        column = layout.column(align=True)
        column.operator("facefit.track", icon="FILE_MOVIE")
        column.operator("facefit.import_take", icon="IMPORT")
        if not video_camera(person.head):
            paragraph(layout, "A take starts at the scene's first frame.")
            return
        row, playing = layout.row(align=True), context.screen.is_animation_playing
        row.operator("facefit.watch", icon="VIEW_CAMERA")
        row.operator("screen.animation_play", text="", icon="PAUSE" if playing else "PLAY")


class FACEFIT_PT_adjust_take(Panel):
    bl_label, bl_parent_id, needs_head = "Adjust the Take", "FACEFIT_PT_take", True
    bl_options: ClassVar[set[str]] = {"DEFAULT_CLOSED"}

    def fill(self, context: bpy.types.Context, layout: bpy.types.UILayout, person: Person) -> None:
        column = layout.column(align=True)
        for name in ("gain", "smoothing", "trim_start", "trim_end", "rotation_only"):
            column.prop(person, f"take_{name}")
        layout.operator("facefit.adjust_take")


def _watch(area: bpy.types.Area, person: Person) -> None:
    from ..animation import take_video

    take_video.watch(area.spaces.active, person)


CLASSES = (
    FACEFIT_OT_track,
    FACEFIT_OT_import_take,
    FACEFIT_OT_adjust_take,
    FACEFIT_OT_watch,
    FACEFIT_PT_take,
    FACEFIT_PT_adjust_take,
)

# mypy: disable-error-code="valid-type"
"""The panel and the operator that put the head on a body."""

from typing import TYPE_CHECKING

import bpy
from bpy.props import EnumProperty

from .. import project
from ..project import Person
from ..project.properties import BODY_KINDS
from .base import Action, JobAction
from .widgets import Panel, paragraph

if TYPE_CHECKING:
    from ..job_runner import JobRequest


class FACEFIT_OT_set_body(JobAction):
    """Put the head on a clothed body, or take that off. The face does not change"""

    bl_idname, bl_label = "facefit.set_body", "Set Body"

    kind: EnumProperty(name="Kind", description="What is under the head", items=BODY_KINDS, default="full")

    @classmethod
    def why_not(cls, context: bpy.types.Context, person: Person | None) -> str:
        return project.why_no_body(person)

    def request(self, person: Person) -> "JobRequest":
        from .. import jobs

        return jobs.set_body(person, self.kind)

    def act(self, context: bpy.types.Context, person: Person) -> set[str] | None:
        from ... import api

        if self.kind != "head":
            return super().act(context, person)
        api.set_body(person, self.kind)
        if context.area and context.area.type == "VIEW_3D":
            self.finished(context.area, person)
        return None

    def finished(self, area: bpy.types.Area, person: Person) -> None:
        from ..photos import viewport

        viewport.face_person(area, person)


class FACEFIT_OT_attach(Action):
    """Put the head on the neck of the selected armature, whose clips then move it"""

    bl_idname, bl_label = "facefit.attach", "Attach to Armature"

    @classmethod
    def why_not(cls, context: bpy.types.Context, person: Person | None) -> str:
        theirs = context.active_object
        return project.why_no_head(person) or (
            "" if theirs and theirs.type == "ARMATURE" else "Select your body's armature"
        )

    def act(self, context: bpy.types.Context, person: Person) -> None:
        from ... import api

        bone = context.active_pose_bone  # In Pose Mode, the artist can point at a head bone with an unusual name.
        api.attach(person, context.active_object, bone.name if bone else "")


class FACEFIT_PT_body(Panel):
    bl_label, step, needs_head = "Body", "BODY", True

    def fill(self, context: bpy.types.Context, layout: bpy.types.UILayout, person: Person) -> None:
        row = layout.row(align=True)
        row.scale_y = 1.4
        for kind, label, *_ in BODY_KINDS:
            row.operator("facefit.set_body", text=label, depress=person.body == kind).kind = kind
        if person.body == "head":
            paragraph(layout, project.why_no_body(person) or "A body is always clothed, and has a humanoid skeleton.")
            layout.separator()
            paragraph(layout, "Or select a body's armature of your own:")
            layout.operator("facefit.attach", icon="ARMATURE_DATA")
            return
        paragraph(layout, "These start as guesses. Set what you know.")
        column = layout.column(align=True)
        for name, text in (("height", "Height (m)"), ("build", "Build"), ("age", "Age"), ("sex", "Female to Male")):
            column.prop(person.figure, name, text=text, slider=True)
        column = layout.column(align=True)
        column.use_property_split = True
        column.prop(person.figure, "top_colour")
        column.prop(person.figure, "trousers_colour")


CLASSES = (FACEFIT_OT_set_body, FACEFIT_OT_attach, FACEFIT_PT_body)

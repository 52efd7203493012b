"""The panels of the second step, in which the artist corrects the head."""

from __future__ import annotations

import math
from typing import ClassVar

import bpy

from ...core.values.figure import FACE_CONTROLS
from .. import project
from ..photos import viewport
from ..project import Entry, Person
from . import widgets
from .gestures import BRUSHES
from .tools import HINTS, SEGMENT_LABELS
from .widgets import Panel, paragraph


class FACEFIT_PT_look(Panel):
    bl_label, step = "Pins and Masks", "REFINE"

    def draw(self, context: bpy.types.Context) -> None:
        layout, tools = self.layout, context.window_manager.facefit
        entry = viewport.looked_at(context.space_data, project.active_person(context.scene))
        row = layout.row(align=True)
        row.scale_y = row.scale_x = 1.25
        row.operator("facefit.look", text="", icon="TRIA_LEFT").step = -1
        if entry:
            row.operator("facefit.overview", depress=True)
        else:
            row.operator("facefit.look", icon="CAMERA_DATA")
        row.operator("facefit.look", text="", icon="TRIA_RIGHT").step = 1
        if not entry:
            return
        row = layout.row(align=True)
        for name in HINTS:
            cell = row.row(align=True)
            cell.ui_units_x = 1 + len(name) / 3
            cell.prop_enum(tools, "tool", name)
        paragraph(layout, _hint(context, entry))
        if tools.tool == "PINS" and not entry.posed and project.owner(entry).shape:
            row = layout.row(align=True)
            row.operator("facefit.turn", text="Turn Left").angle = -math.pi / 6
            row.operator("facefit.turn", text="Turn Right").angle = math.pi / 6
        column = layout.column(align=True)
        if tools.tool in BRUSHES:
            column.prop(tools, "radius")
        column.prop(tools, "opacity")
        if tools.tool == "PINS":
            column.separator()
            column.prop(tools, "show_landmarks")
            column.prop(tools, "auto_refine")
        layout.operator("facefit.clear", text=f"Reset {tools.tool.title()}", icon="TRASH").what = tools.tool
        if tools.tool != "PINS":
            layout.operator("facefit.reconstruct", icon="PLAY")


def _hint(context: bpy.types.Context, entry: Entry) -> str:
    tool = context.window_manager.facefit.tool
    if context.mode != "OBJECT":
        return "Switch to Object Mode to work on the photo."
    if tool != "PINS":
        return f"{HINTS[tool]} Then reconstruct."
    if not project.owner(entry).shape:
        return "Reconstruct first: pins move the head."
    if not entry.posed:
        return "Four pins place this photo. Turn the head to match, then drag its nose, eye, chin and ear into place."
    return HINTS[tool]


class FACEFIT_PT_shape(Panel):
    bl_label, step, needs_head = "Likeness", "REFINE", True

    def fill(self, context: bpy.types.Context, layout: bpy.types.UILayout, person: Person) -> None:
        column = layout.column(align=True)
        for name, part in project.sliders(person).items():
            row = column.row(align=True)
            slider = row.row(align=True)
            slider.active = not part.locked
            slider.prop(part, "strength", text=SEGMENT_LABELS.get(name, name), slider=True)
            row.prop(part, "locked", text="", icon="LOCKED" if part.locked else "UNLOCKED")
        layout.prop(person, "symmetry")
        layout.prop(person, "teeth_size", slider=True)
        row = layout.row(align=True)
        row.operator("facefit.rebuild_hair")
        row.operator("facefit.rebuild_lashes")
        layout.operator("facefit.rebuild_teeth")


class FACEFIT_PT_ranking(Panel):
    bl_label, bl_parent_id = "Which Photos Count", "FACEFIT_PT_shape"
    bl_options: ClassVar[set[str]] = {"DEFAULT_CLOSED"}

    def fill(self, context: bpy.types.Context, layout: bpy.types.UILayout, person: Person) -> None:
        tools = context.window_manager.facefit
        layout.prop(tools, "segment", text="")
        layout.template_list("FACEFIT_UL_ranking", "", person, "photos", person, "active", rows=3)
        segment = person.segments[tools.segment]
        row = layout.row(align=True)
        row.prop(segment, "measure", text="")
        row.prop(segment, "count")
        widgets.optional(layout, segment, "use_threshold", "threshold", "Own Threshold")


class FACEFIT_PT_features(Panel):
    bl_label, step, needs_head = "Features", "REFINE", True

    def fill(self, context: bpy.types.Context, layout: bpy.types.UILayout, person: Person) -> None:
        if problem := project.why_no_face_controls(person):
            paragraph(layout, problem)
            return
        column = layout.column(align=True)
        for name in FACE_CONTROLS:
            column.prop(person.face, name, slider=True)


CLASSES = (FACEFIT_PT_look, FACEFIT_PT_features, FACEFIT_PT_shape, FACEFIT_PT_ranking)

"""The first panels of the tab: from photos to a head."""

from __future__ import annotations

from typing import ClassVar

import bpy

from ...core.values.hairstyle import OPTIONS
from .. import project
from ..photos import viewport
from ..project import Person
from . import live, widgets
from .tools import SEGMENT_LABELS, STEPS
from .widgets import Panel, paragraph

GRADE_ICONS = {"good": "CHECKMARK", "fair": "INFO", "poor": "ERROR"}


class FACEFIT_PT_steps(Panel):
    """Shows one step at a time, so that each fits the sidebar and its progress stays in view."""

    bl_label = "Steps"
    bl_options: ClassVar[set[str]] = {"HIDE_HEADER"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return bool((person := project.active_person(context.scene)) and person.photos)

    def draw(self, context: bpy.types.Context) -> None:
        layout, tools, person = self.layout, context.window_manager.facefit, project.active_person(context.scene)
        assert person
        column, names = layout.column(align=True), list(STEPS)
        column.scale_y = 1.2
        for line in (names[:2], names[2:]):
            row = column.row(align=True)
            for name in line:
                row.prop_enum(tools, "step", name)
        if tools.step == "HEAD":  # That step has these under its own button.
            return
        widgets.progress(layout)
        _messages(layout, person)
        if not person.shape:
            paragraph(layout, "Reconstruct the head first, in step 1.", "INFO")


class FACEFIT_PT_photos(Panel):
    bl_label = "Photos"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return widgets.step_of(context) == "HEAD"

    def draw(self, context: bpy.types.Context) -> None:
        person = project.active_person(context.scene)
        layout = widgets.controls(self.layout, None)
        if len(project.people(context.scene)) > 1:
            layout.prop(context.scene, "facefit_person", text="", icon="USER")
        if person and person.photos:
            self.fill(context, layout, person)
            return
        button = layout.row(align=True)
        button.scale_y = 1.6
        button.operator("facefit.add_photos", icon="ADD")
        button.menu("FACEFIT_MT_more", text="", icon="DOWNARROW_HLT")
        paragraph(
            layout,
            "Or drop them on the viewport. Best are the front, both three-quarter views and a profile of one person, "
            "in soft light. A short video works too.",
        )
        widgets.progress(self.layout)
        _error(self.layout)

    def fill(self, context: bpy.types.Context, layout: bpy.types.UILayout, person: Person) -> None:
        if problem := project.why_closed(person):
            paragraph(layout.box(), problem, "ERROR")
        rows = min(max(len(person.photos), 2), 6)
        widgets.controls(layout, person).template_list(
            "FACEFIT_UL_photos", "", person, "photos", person, "active", rows=rows, maxrows=rows
        )
        row = layout.row(align=True)
        row.operator("facefit.add_photos", icon="ADD")
        row.operator("facefit.remove_photo", text="", icon="REMOVE")
        row.menu("FACEFIT_MT_more", text="", icon="DOWNARROW_HLT")
        if missing := project.missing_photos(person):
            box = layout.box()
            paragraph(box, f"Moved or deleted: {_some([entry.name for entry in missing])}", "ERROR")
            box.operator("facefit.relink", icon="FILE_FOLDER")
        if deleted := project.deleted(person):
            box = layout.box()
            paragraph(box, f"Deleted: {_some(deleted)}", "INFO")
            box.operator("facefit.restore", icon="LOOP_BACK")
        if (entry := project.active_photo(person)) and entry.reason:
            paragraph(layout.box(), f"Skipped: {entry.reason}", "ERROR")
        elif entry and entry.grade:
            paragraph(layout, f"{entry.grade.title()}: {entry.grade_reason}", GRADE_ICONS[entry.grade])


class FACEFIT_MT_more(bpy.types.Menu):
    """Images in this file, and other people"""

    bl_label = "More"

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.operator_context = "INVOKE_DEFAULT"
        self.layout.operator("facefit.add_image", icon="IMAGE_DATA")
        self.layout.operator("facefit.add_person", icon="USER")
        self.layout.operator("facefit.overview", text="Frame the Head", icon="ZOOM_ALL")


class FACEFIT_PT_photo(Panel):
    bl_label, bl_parent_id = "Selected Photo", "FACEFIT_PT_photos"
    bl_options: ClassVar[set[str]] = {"DEFAULT_CLOSED"}

    def fill(self, context: bpy.types.Context, layout: bpy.types.UILayout, person: Person) -> None:
        if not (entry := project.active_photo(person)):
            return
        if entry.image:
            layout.template_icon(widgets.thumbnail(entry), scale=5)
        row = layout.split(factor=0.3)
        row.label(text="Use for")
        row = row.row(align=True)
        row.prop(entry, "for_shape", toggle=True)
        row.prop(entry, "for_texture", toggle=True)
        widgets.optional(layout, entry, "lock_focal", "focal_mm", "Focal Length (mm)")
        if entry.score:
            table = layout.box().column(align=True)
            table.label(text=f"{entry.score:.1f}° from the average face")
            for rating in entry.ratings:
                row = table.split(factor=0.4)
                row.active = rating.rank >= 0
                row.label(text=SEGMENT_LABELS.get(rating.name, rating.name))
                row.label(text=f"gives {rating.weight:.0%} of it" if row.active else "others are better")


class FACEFIT_PT_head(Panel):
    bl_label = "Head"

    def draw(self, context: bpy.types.Context) -> None:
        layout, person = self.layout, project.active_person(context.scene)
        assert person
        column = layout.column(align=True)
        if live.now.run:
            widgets.progress(column)
        else:
            button = column.row(align=True)
            button.scale_y = 1.6
            button.operator("facefit.reconstruct", icon="PLAY")
        steps = column.row(align=True)
        for name in ("fit", "merge", "texture"):
            steps.operator(f"facefit.{name}")
        _messages(layout, person)
        for line in person.advice.splitlines():
            paragraph(layout, line, "LIGHT")
        if any(entry.fit for entry in person.photos) and not viewport.looked_at(context.space_data, person):
            column = widgets.controls(layout, person).column(align=True)
            column.row().prop(person, "heat_map", expand=True)


class FACEFIT_PT_settings(Panel):
    bl_label, bl_parent_id = "Fit Settings", "FACEFIT_PT_head"
    bl_options: ClassVar[set[str]] = {"DEFAULT_CLOSED"}

    def fill(self, context: bpy.types.Context, layout: bpy.types.UILayout, person: Person) -> None:
        column = layout.column()
        column.use_property_split = True
        column.prop(person, "model")
        if person.model == "FILE":
            column.prop(person, "model_file")
        for name in (
            "hair",
            *(OPTIONS if person.hair in ("mesh", "curves") else ()),
            "method",
            "landmarker",
            "matcher",
            "stiffness",
        ):
            column.prop(person, name)
        if person.shape:
            column.prop(person, "head")
        layout.prop(person, "same_expression")
        layout.prop(person, "same_camera")
        widgets.optional(layout, person, "use_eye_distance", "eye_distance_mm", "Eye Distance (mm)")


class FACEFIT_PT_texture(Panel):
    bl_label, bl_parent_id = "Texture Settings", "FACEFIT_PT_head"
    bl_options: ClassVar[set[str]] = {"DEFAULT_CLOSED"}

    def fill(self, context: bpy.types.Context, layout: bpy.types.UILayout, person: Person) -> None:
        layout.row().prop(person, "texture_size", expand=True)
        layout.prop(person, "texture_from_best")
        row = layout.row()
        row.use_property_split, row.active = True, not person.texture_from_best
        row.prop_search(person, "texture_photo", person, "photos", icon="IMAGE_DATA")
        layout.prop(person, "keep_light")
        widgets.optional(layout, person, "use_iris_colour", "iris_colour", "Iris Colour")
        widgets.optional(layout, person, "use_teeth_colour", "teeth_colour", "Teeth Colour")
        widgets.optional(layout, person, "use_hair_colour", "hair_colour", "Hair Colour")


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _messages(layout: bpy.types.UILayout, person: Person) -> None:
    _error(layout)
    if person.shape and not live.now.run:
        _model_problem(layout, person)
    for line in person.notice.splitlines():
        paragraph(layout, line, "INFO")


def _error(layout: bpy.types.UILayout) -> None:
    if live.now.error:
        box = layout.box()
        box.alert = True
        for number, line in enumerate(live.now.error.splitlines()[:8]):
            paragraph(box, line, "BLANK1" if number else "ERROR")


def _model_problem(layout: bpy.types.UILayout, person: Person) -> None:
    from ..project import stored

    if not project.why_closed(person) and (problem := stored.why_no_model(person)):
        box = layout.box()
        paragraph(box, problem, "ERROR")
        if problem == stored.NOT_LOADED:
            box.operator("facefit.load_model")


CLASSES = (
    FACEFIT_PT_steps,
    FACEFIT_PT_photos,
    FACEFIT_MT_more,
    FACEFIT_PT_photo,
    FACEFIT_PT_head,
    FACEFIT_PT_settings,
    FACEFIT_PT_texture,
)

"""Pieces that the panels share."""

from __future__ import annotations

import blf
import bpy

from .. import project
from ..photos import originals
from ..project import Entry, Person
from . import live


class Panel(bpy.types.Panel):
    """A panel of the FaceFit tab. It shows once there is a photo, while its step is chosen."""

    bl_space_type, bl_region_type, bl_category = "VIEW_3D", "UI", "FaceFit"
    step, needs_head = "HEAD", False

    def fill(self, context: bpy.types.Context, layout: bpy.types.UILayout, person: Person) -> None:
        raise NotImplementedError

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        person = project.active_person(context.scene)
        is_wanted = hasattr(cls, "bl_parent_id") or cls.step == step_of(context)
        return bool(is_wanted and person and person.photos and (person.shape or not cls.needs_head))

    def draw(self, context: bpy.types.Context) -> None:
        person = project.active_person(context.scene)
        assert person
        self.layout.use_property_decorate = False
        self.fill(context, controls(self.layout, person), person)


def step_of(context: bpy.types.Context) -> str:
    """The step whose panels are shown. Without photos there is only the first."""
    person = project.active_person(context.scene)
    return context.window_manager.facefit.step if person and person.photos else "HEAD"


def controls(layout: bpy.types.UILayout, person: Person | None) -> bpy.types.UILayout:
    """A column that is greyed out while the project can't be changed. The first panels say why."""
    column = layout.column()
    column.enabled = not (live.why_busy() or (person and project.why_closed(person)))
    return column


def paragraph(layout: bpy.types.UILayout, text: str, icon: str = "NONE") -> None:
    """Draw word-wrapped text, since Blender's labels don't wrap."""
    preferences = bpy.context.preferences
    scale = preferences.system.ui_scale
    room = bpy.context.region.width - (62 if icon == "NONE" else 92) * scale
    blf.size(0, preferences.ui_styles[0].widget.points * scale)
    lines: list[str] = []
    for word in text.split():
        if lines and blf.dimensions(0, f"{lines[-1]} {word}")[0] <= room:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    column = layout.column(align=True)
    column.scale_y = 0.8
    for number, line in enumerate(lines):
        column.label(text=line, icon=icon if number == 0 or icon == "NONE" else "BLANK1", translate=False)


def optional(layout: bpy.types.UILayout, data: bpy.types.PropertyGroup, switch: str, value: str, text: str) -> None:
    """Draw a checkbox and a value that is greyed out unless the box is ticked."""
    row = layout.split(factor=0.62, align=True)
    row.prop(data, switch, text=text)
    field = row.row()
    field.active = getattr(data, switch)
    field.prop(data, value, text="")


def progress(layout: bpy.types.UILayout) -> None:
    if run := live.now.run:
        row = layout.row(align=True)
        row.scale_y = 1.6
        row.progress(factor=run.fraction, text=run.message, translate=False)
        row.operator("facefit.cancel", text="", icon="X")


def thumbnail(entry: Entry) -> int:
    image = originals.shown(entry)
    return image.preview.icon_id if image and image.preview else 0


def status(entry: Entry) -> tuple[str, str]:
    """Return a photo's status text, which is a plain word or a grade, and its icon."""
    if not entry.use:
        return "Off", "BLANK1"
    if project.is_missing(entry):
        return "Missing", "LIBRARY_DATA_BROKEN"
    if entry.reason:
        return "Skipped", "ERROR"
    if entry.score:
        kept = any(rating.rank >= 0 for rating in entry.ratings)
        return (entry.grade.title() or "Used", "CHECKMARK") if kept else ("Outdone", "X")
    return ("Used", "CHECKMARK") if entry.posed or entry.fit else ("New", "BLANK1")

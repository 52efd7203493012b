# mypy: disable-error-code="valid-type"
"""The panel and the operators that give the head an expression."""

from typing import Any, ClassVar

import bpy
from bpy.props import EnumProperty, FloatProperty

from ...core.values.expressions import PRESETS, VISEMES
from .. import project
from ..animation.take_state import why_no_arkit_keys
from ..character import key_names
from ..project import Person
from .base import Action
from .tools import KEY_GROUPS
from .widgets import Panel


class OnArkitKeys(Action):
    interrupts = False

    @classmethod
    def why_not(cls, context: bpy.types.Context, person: Person | None) -> str:
        return why_no_arkit_keys(person)


class FACEFIT_OT_set_expression(OnArkitKeys):
    """Set the shape keys to this expression"""

    bl_idname, bl_label = "facefit.set_expression", "Set Expression"
    bl_options: ClassVar[set[Any]] = {"REGISTER", "UNDO"}

    name: EnumProperty(name="Expression", items=[(name, name.title(), "") for name in PRESETS])
    strength: FloatProperty(name="Strength", description="How far it goes", default=1, min=0, max=2, soft_max=1)

    def act(self, context: bpy.types.Context, person: Person) -> None:
        from ... import api

        api.set_expression(person, self.name, self.strength)


class FACEFIT_OT_add_visemes(OnArkitKeys):
    """Add the 15 Oculus visemes as shape keys, for lip-sync tools and talking avatars"""

    bl_idname, bl_label = "facefit.add_visemes", "Add Visemes"

    def act(self, context: bpy.types.Context, person: Person) -> None:
        from ... import api

        api.add_visemes(person)


class FACEFIT_PT_expression(Panel):
    bl_label, step, needs_head = "Expression and Pose", "ANIMATE", True

    def fill(self, context: bpy.types.Context, layout: bpy.types.UILayout, person: Person) -> None:
        row = layout.row(align=True)
        row.operator("facefit.select_rig", text="Pose", icon="ARMATURE_DATA")
        row.operator("facefit.select_gaze", icon="HIDE_OFF")
        row = layout.split(factor=0.62, align=True)
        row.operator("facefit.use_expression", icon="SHAPEKEY_DATA")
        row.operator("facefit.clear_expression")
        grid, tools = layout.grid_flow(row_major=True, columns=2, align=True), context.window_manager.facefit
        for name in PRESETS:
            grid.operator("facefit.set_expression", text=name.title()).name = name
        if not project.present(person.head):
            return
        layout.prop(tools, "key_group", text="")
        keys, column = key_names.find(person.head, KEY_GROUPS[tools.key_group]), layout.column(align=True)
        for key in keys.values():
            column.prop(key, "value", text=key.name, slider=True, translate=False)
        if tools.key_group == "Speech" and len(keys) < len(VISEMES):
            layout.operator("facefit.add_visemes", icon="ADD")


CLASSES = (FACEFIT_OT_set_expression, FACEFIT_OT_add_visemes, FACEFIT_PT_expression)

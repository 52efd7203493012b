# mypy: disable-error-code="valid-type"
"""The panels and the operators that export the character, or render it."""

from pathlib import Path
from typing import ClassVar

import bpy
from bpy.props import BoolProperty, EnumProperty, StringProperty

from ...core.values.expressions import VISEMES
from .. import project
from ..character import key_names
from ..project import Person
from ..project.destinations import DESTINATIONS
from .head_operators import OnHead
from .widgets import Panel, paragraph

FORMATS = [
    ("glb", "glTF", "One .glb file, with textures, shape keys, bones and animation"),
    ("fbx", "FBX", "One .fbx file, with textures, shape keys, bones and animation"),
    ("obj", "OBJ", "An .obj file, with its material and textures beside it. The format has no shape keys"),
    ("usdz", "USD", "One .usdz file, with textures, shape keys, bones and animation"),
    ("vrm", "VRM", "A VRM 1.0 avatar, which needs the full body"),
    ("stl", "STL", "One watertight bust in millimetres, for a 3D printer"),
]


class FACEFIT_OT_export(OnHead):
    """Write the head to a file, with its textures"""

    bl_idname, bl_label = "facefit.export", "Export Head"
    bl_options: ClassVar[set[str]] = set()

    filepath: StringProperty(subtype="FILE_PATH", options={"HIDDEN", "SKIP_SAVE"})
    check_existing: BoolProperty(default=True, options={"HIDDEN"})
    format: EnumProperty(name="Format", description="The kind of file", items=FORMATS, options={"SKIP_SAVE"})

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        person = project.active_person(context.scene)
        assert person
        self.filepath = f"{bpy.path.clean_name(person.head.name)}.{self.format}"
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def check(self, context: bpy.types.Context) -> bool:
        """The file browser calls this, so that it warns of the file that will really be replaced."""
        before, path = self.filepath, Path(self.filepath)
        if path.suffix.lower()[1:] in (name for name, *_ in FORMATS):
            self.filepath = before.removesuffix(path.suffix)
        self.filepath += f".{self.format}"
        return self.filepath != before

    def act(self, context: bpy.types.Context, person: Person) -> None:
        from ... import api

        project.require("" if self.filepath else "Give the file to write")
        if self.properties.is_property_set("format"):
            self.check(context)
        api.export(person, self.filepath)
        self.report({"INFO"}, f"Wrote {self.filepath}")


class FACEFIT_OT_set_up_studio(OnHead):
    """Add a portrait camera and three lights, and look through the camera. Any that you have moved stay as they are"""

    bl_idname, bl_label = "facefit.set_up_studio", "Set Up Camera and Lights"

    def act(self, context: bpy.types.Context, person: Person) -> None:
        from ... import api

        api.set_up_studio(person)
        if (space := context.space_data) and space.type == "VIEW_3D":
            space.use_local_camera, space.region_3d.view_perspective = False, "CAMERA"
            space.region_3d.view_camera_offset, space.region_3d.view_camera_zoom = (0, 0), 20


class FACEFIT_PT_export(Panel):
    bl_label, step, needs_head = "Export", "EXPORT", True

    def fill(self, context: bpy.types.Context, layout: bpy.types.UILayout, person: Person) -> None:
        layout.grid_flow(row_major=True, columns=2, even_columns=True, align=True).prop(
            person, "destination", expand=True
        )
        destination = DESTINATIONS[person.destination]
        paragraph(layout, destination.about)
        column = layout.column()
        column.use_property_split = True
        if destination.suffix == "stl":
            column.prop(person, "print_height_mm")
        else:
            column.prop(person, "density", text="Detail")
        if destination.suffix == "glb" and person.take:
            layout.prop(person, "all_takes")
        if destination.suffix == "vrm":
            for name in ("title", "author", "users", "use"):
                column.prop(person.avatar, name)
            layout.prop(person.avatar, "redistribution")
            layout.prop(person.avatar, "modification")
        is_ready = destination.suffix != "vrm" or person.body == "full"
        if not is_ready:
            layout.operator("facefit.set_body", text="Add the Full Body First", icon="ADD").kind = "full"
        if person.destination == "WEB" and project.present(person.head) and not key_names.find(person.head, VISEMES):
            layout.operator("facefit.add_visemes", text="Add Visemes, for Speech", icon="ADD")
        button = layout.row()
        button.scale_y, button.enabled = 1.6, is_ready
        button.operator(
            "facefit.export", text=f"Export .{destination.suffix}", icon="EXPORT"
        ).format = destination.suffix


class FACEFIT_PT_render(Panel):
    bl_label, step, needs_head = "Picture", "EXPORT", True

    def fill(self, context: bpy.types.Context, layout: bpy.types.UILayout, person: Person) -> None:
        layout.operator("facefit.set_up_studio", icon="LIGHT_AREA")
        paragraph(layout, "Then press F12 to render.")


CLASSES = (FACEFIT_OT_export, FACEFIT_OT_set_up_studio, FACEFIT_PT_export, FACEFIT_PT_render)

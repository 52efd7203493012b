# mypy: disable-error-code="valid-type"
"""Operators on people and their photos."""

from typing import TYPE_CHECKING, Any, ClassVar

import bpy
from bpy.props import CollectionProperty, IntProperty, StringProperty

from .. import project
from ..photos import viewport
from ..project import Person
from . import live, loader
from .base import Action, JobAction

if TYPE_CHECKING:
    from ..job_runner import JobRequest

SUFFIXES = (
    ".jpg;.jpeg;.jpe;.jfif;.png;.heic;.heif;.hif;.webp;.avif;.tif;.tiff;.bmp;.gif;.tga;"
    ".mp4;.mov;.m4v;.mkv;.webm;.avi;.mts;.m2ts;.3gp;.mpg;.mpeg;.wmv"
)
HIDDEN = {"HIDDEN", "SKIP_SAVE"}


class OnPhoto(Action):
    @classmethod
    def why_not(cls, context: bpy.types.Context, person: Person | None) -> str:
        return super().why_not(context, person) if project.active_photo(person) else "Select a photo first"


class Adding(JobAction):
    def finished(self, area: bpy.types.Area, person: Person) -> None:
        if not person.shape:
            _hide_startup_cube(person)
            viewport.face_person(area, person)


def _hide_startup_cube(person: Person) -> None:
    """Hide an untouched default cube in an unsaved file, since the head would be inside it."""
    cube = bpy.context.view_layer.objects.get("Cube")
    if bpy.data.filepath or not cube or cube.type != "MESH" or cube.modifiers or not cube.visible_get():
        return
    if cube.matrix_world.is_identity and len(cube.data.vertices) == 8 and tuple(cube.dimensions) == (2, 2, 2):
        cube.hide_set(True)
        cube.hide_render = True
        project.tell(person, "The default cube is now hidden: the head would be inside it")


class FACEFIT_OT_add_photos(Adding):
    """Add photos or a video of one person. With no file selected, add the whole folder"""

    bl_idname, bl_label = "facefit.add_photos", "Add Photos"

    directory: StringProperty(subtype="DIR_PATH", options=HIDDEN)
    files: CollectionProperty(type=bpy.types.OperatorFileListElement, options=HIDDEN)
    filter_glob: StringProperty(default=SUFFIXES.replace(".", "*."), options={"HIDDEN"})

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        if self.directory:  # The files were dropped on the viewport.
            return self.execute(context)
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def request(self, person: Person) -> "JobRequest":
        from .. import jobs

        project.require("" if self.directory else "Give the folder that the photos are in")
        folder = project.absolute(self.directory)
        return jobs.add_photos([folder / file.name for file in self.files if file.name] or [folder])


class FACEFIT_FH_photos(bpy.types.FileHandler):
    bl_label, bl_import_operator, bl_file_extensions = "FaceFit Photos", FACEFIT_OT_add_photos.bl_idname, SUFFIXES

    @classmethod
    def poll_drop(cls, context: bpy.types.Context) -> bool:
        return bool(context.area) and context.area.type == "VIEW_3D"


class FACEFIT_OT_add_image(Adding):
    """Add an image that is in this .blend already, packed or not"""

    bl_idname, bl_label = "facefit.add_image", "Add Image from This File"

    image: StringProperty(name="Image", description="The image's name", options={"SKIP_SAVE"})

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        return self.execute(context) if self.image else context.window_manager.invoke_props_dialog(self)

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.prop_search(self, "image", bpy.data, "images")

    def request(self, person: Person) -> "JobRequest":
        from .. import jobs

        project.require("" if self.image in bpy.data.images else "Choose one of this file's images")
        return jobs.add_photos(images=[bpy.data.images[self.image]])


class FACEFIT_OT_remove_photo(OnPhoto):
    """Take the selected photo out of the list, with its pins and its fit. The file stays where it is"""

    bl_idname, bl_label = "facefit.remove_photo", "Remove Photo"

    def act(self, context: bpy.types.Context, person: Person) -> None:
        from ... import api

        entry = person.photos[person.active]
        if viewport.looked_at(context.space_data, person) == entry:
            viewport.face_person(context.area, person)
        api.remove_photo(entry)


class FACEFIT_OT_relink(JobAction):
    """Find the missing photos by name, in a folder and those under it. For a renamed photo, select its file"""

    bl_idname, bl_label = "facefit.relink", "Relink Photos"

    filepath: StringProperty(subtype="FILE_PATH", options=HIDDEN)

    @classmethod
    def why_not(cls, context: bpy.types.Context, person: Person | None) -> str:
        return project.why_closed(person) if person and project.missing_photos(person) else "No photo is missing"

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def request(self, person: Person) -> "JobRequest":
        from .. import jobs

        project.require("" if self.filepath else "Give the folder that the photos are in now")
        return jobs.relink(person, project.absolute(self.filepath))


class FACEFIT_OT_restore(Action):
    """Put back the head, planes, cameras and fits that were deleted"""

    bl_idname, bl_label = "facefit.restore", "Restore"

    @classmethod
    def why_not(cls, context: bpy.types.Context, person: Person | None) -> str:
        return project.why_closed(person) if person and project.deleted(person) else "Nothing was deleted"

    def act(self, context: bpy.types.Context, person: Person) -> None:
        from ... import api

        api.restore(person)


class FACEFIT_OT_add_person(Action):
    """Start another person in this scene, with photos and a head of their own"""

    bl_idname, bl_label = "facefit.add_person", "Add Person"

    @classmethod
    def why_not(cls, context: bpy.types.Context, person: Person | None) -> str:
        return ""

    def act(self, context: bpy.types.Context, person: Person) -> None:
        project.add_person(context.scene)


class InViewport(Action):
    bl_options: ClassVar[set[Any]] = set()
    interrupts = False

    @classmethod
    def why_not(cls, context: bpy.types.Context, person: Person | None) -> str:
        if not (person and any(entry.image for entry in person.photos)):
            return "Add photos first"
        return "" if context.area and context.area.type == "VIEW_3D" else "This needs a 3D viewport"


class FACEFIT_OT_look(InViewport):
    bl_idname, bl_label = "facefit.look", "Look Through"
    bl_description = "Show the selected photo with the mesh over it, to place pins and paint masks"

    step: IntProperty(name="Step", description="How many photos to move on first", options={"SKIP_SAVE"})

    @classmethod
    def description(cls, context: bpy.types.Context, properties: Any) -> str:
        steps = {-1: "Look through the previous photo", 1: "Look through the next photo"}
        return steps.get(properties.step, cls.bl_description)

    def act(self, context: bpy.types.Context, person: Person) -> None:
        from ..photos import gallery

        rows = [row for row, entry in enumerate(person.photos) if entry.image]
        shown = viewport.looked_at(context.space_data, person)
        current = project.row_of(shown) if shown else person.active
        place = next((place for place, row in enumerate(rows) if row >= current), 0)
        person.active = rows[(place + self.step) % len(rows)]
        gallery.look_through(context.area, person)
        loader.load()


class FACEFIT_OT_overview(InViewport):
    """Show the head and the photos from the front"""

    bl_idname, bl_label = "facefit.overview", "Back to the Head"

    def act(self, context: bpy.types.Context, person: Person) -> None:
        viewport.face_person(context.area, person)


class FACEFIT_OT_cancel(bpy.types.Operator):
    """Stop, and leave the scene as it was (Esc)"""

    bl_idname, bl_label = "facefit.cancel", "Cancel"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        cls.poll_message_set("FaceFit is not working on anything")
        return live.now.run is not None

    def execute(self, context: bpy.types.Context) -> set[str]:
        live.stop()
        return {"FINISHED"}


CLASSES = (
    FACEFIT_OT_add_photos,
    FACEFIT_FH_photos,
    FACEFIT_OT_add_image,
    FACEFIT_OT_remove_photo,
    FACEFIT_OT_relink,
    FACEFIT_OT_restore,
    FACEFIT_OT_add_person,
    FACEFIT_OT_look,
    FACEFIT_OT_overview,
    FACEFIT_OT_cancel,
)

# mypy: disable-error-code="valid-type"
"""Operators that make the head and pose it."""

from typing import TYPE_CHECKING, ClassVar

import bpy

from .. import project
from ..project import Person
from .base import Action, JobAction

if TYPE_CHECKING:
    from ..job_runner import JobRequest

PIN_UNDO_STEP = "Edit Pins"


class Fitting(JobAction):
    stop_after = "texture"

    @classmethod
    def why_not(cls, context: bpy.types.Context, person: Person | None) -> str:
        return project.why_no_fit(person)

    def request(self, person: Person) -> "JobRequest":
        from .. import jobs

        return jobs.reconstruct(person, self.stop_after)


class FACEFIT_OT_reconstruct(Fitting):
    """Make the textured head from the photos. Your sculpting, materials and painted textures are kept"""

    bl_idname, bl_label = "facefit.reconstruct", "Reconstruct"


class FACEFIT_OT_fit(Fitting):
    """Fit the model to each photo that is new or has changed, and leave the head as it is"""

    bl_idname, bl_label, stop_after = "facefit.fit", "Fit", "fit"


class FACEFIT_OT_merge(Fitting):
    """Make the head's shape from the fits and your pins, and leave the texture as it is"""

    bl_idname, bl_label, stop_after = "facefit.merge", "Reshape", "shape"


class FACEFIT_OT_refine(Fitting):
    """Fit the head to all photos again after a pin has changed"""

    bl_idname, bl_label, stop_after, gives_way = "facefit.refine", "Refine", "shape", True
    # Its undo step takes the place of the drag's, so that one undo takes back both.
    bl_options: ClassVar[set[str]] = {"UNDO_GROUPED", "INTERNAL"}
    bl_undo_group = PIN_UNDO_STEP

    def request(self, person: Person) -> "JobRequest":
        from .. import jobs

        return jobs.refine(person)


class FACEFIT_OT_texture(JobAction):
    """Project the photos onto the head as it is now, with your sculpting"""

    bl_idname, bl_label = "facefit.texture", "Texture"

    @classmethod
    def why_not(cls, context: bpy.types.Context, person: Person | None) -> str:
        return project.why_no_head(person) or project.why_no_fit(person)

    def request(self, person: Person) -> "JobRequest":
        from .. import jobs

        return jobs.texture(person)


class FACEFIT_OT_load_model(JobAction):
    """Prepare the face model that this head was made with, so that pins and sliders work on this computer"""

    bl_idname, bl_label = "facefit.load_model", "Load the Model"

    @classmethod
    def why_not(cls, context: bpy.types.Context, person: Person | None) -> str:
        return "" if person and person.fitted_model else "Reconstruct the head first"

    def request(self, person: Person) -> "JobRequest":
        from .. import jobs

        return jobs.load_model(project.fitted_model(person))


class OnHead(Action):
    interrupts = False

    @classmethod
    def why_not(cls, context: bpy.types.Context, person: Person | None) -> str:
        return project.why_no_head(person)


class FACEFIT_OT_use_expression(OnHead):
    """Set the head's shape keys to the expression in the selected photo"""

    bl_idname, bl_label = "facefit.use_expression", "Photo's Expression"

    @classmethod
    def why_not(cls, context: bpy.types.Context, person: Person | None) -> str:
        return project.why_no_head(person) or project.why_no_pose(project.active_photo(person))

    def act(self, context: bpy.types.Context, person: Person) -> None:
        from ... import api

        api.use_expression(person, project.active_photo(person))


class FACEFIT_OT_clear_expression(OnHead):
    """Set the expression shape keys back to zero"""

    bl_idname, bl_label = "facefit.clear_expression", "Neutral"

    def act(self, context: bpy.types.Context, person: Person) -> None:
        from ... import api

        api.use_expression(person, None)


class FACEFIT_OT_rebuild_hair(OnHead):
    """Replace hair that you have edited or deleted with the last fit's. The old hair is kept, hidden"""

    bl_idname, bl_label, interrupts = "facefit.rebuild_hair", "Rebuild Hair", True

    @classmethod
    def why_not(cls, context: bpy.types.Context, person: Person | None) -> str:
        return project.why_no_head(person) or ("" if person and person.hair_shape else "The last fit had no hair mesh")

    def act(self, context: bpy.types.Context, person: Person) -> None:
        from ... import api

        api.rebuild_hair(person)


class FACEFIT_OT_rebuild_lashes(OnHead):
    """Replace lashes that you have edited or deleted with new ones. The old lashes are kept, hidden"""

    bl_idname, bl_label, interrupts = "facefit.rebuild_lashes", "Rebuild Lashes", True

    def act(self, context: bpy.types.Context, person: Person) -> None:
        from ... import api

        api.rebuild_lashes(person)


class FACEFIT_OT_rebuild_teeth(OnHead):
    """Replace teeth that you have edited or deleted with new ones. The old teeth are kept, hidden"""

    bl_idname, bl_label, interrupts = "facefit.rebuild_teeth", "Rebuild Teeth", True

    def act(self, context: bpy.types.Context, person: Person) -> None:
        from ... import api

        api.rebuild_teeth(person)


class Selecting(OnHead):
    """Shows and selects one of the objects that are hidden at first."""

    missing = ""

    @staticmethod
    def find(head: bpy.types.Object) -> bpy.types.Object | None:
        raise NotImplementedError

    @classmethod
    def why_not(cls, context: bpy.types.Context, person: Person | None) -> str:
        if problem := project.why_no_head(person):
            return problem
        if not (person and project.present(cls.find(person.head))):
            return cls.missing
        return "" if context.mode == "OBJECT" else "Switch to Object Mode first"

    def act(self, context: bpy.types.Context, person: Person) -> None:
        from ..character import armature

        armature.own(person.head)
        wanted = self.find(person.head)
        in_view = wanted and wanted.name in context.view_layer.objects
        project.require("" if in_view else "The person's collection is excluded from this view layer")
        assert wanted
        for thing in context.selected_objects:
            thing.select_set(False)
        wanted.hide_set(False)
        wanted.select_set(True)
        context.view_layer.objects.active = wanted
        if wanted.type == "ARMATURE" and wanted.visible_get():
            bpy.ops.object.mode_set(mode="POSE")


class FACEFIT_OT_select_gaze(Selecting):
    """Select the target that the eyes follow, to move or animate it"""

    bl_idname, bl_label = "facefit.select_gaze", "Aim the Eyes"
    find, missing = staticmethod(project.gaze_target), "This head has no target for its eyes"


class FACEFIT_OT_select_rig(Selecting):
    """Show the bones of the neck, the head and the jaw in Pose Mode, to turn or animate them"""

    bl_idname, bl_label = "facefit.select_rig", "Pose the Head"
    missing = "This head has no FaceFit rig"

    @staticmethod
    def find(head: bpy.types.Object) -> bpy.types.Object | None:
        return head.get(project.RIG)


CLASSES = (
    FACEFIT_OT_reconstruct,
    FACEFIT_OT_fit,
    FACEFIT_OT_merge,
    FACEFIT_OT_refine,
    FACEFIT_OT_texture,
    FACEFIT_OT_load_model,
    FACEFIT_OT_use_expression,
    FACEFIT_OT_clear_expression,
    FACEFIT_OT_rebuild_hair,
    FACEFIT_OT_rebuild_lashes,
    FACEFIT_OT_rebuild_teeth,
    FACEFIT_OT_select_gaze,
    FACEFIT_OT_select_rig,
)

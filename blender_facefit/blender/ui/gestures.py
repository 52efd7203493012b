# mypy: disable-error-code="valid-type"
"""What the mouse does on a photo. The keys are bound in Object Mode, and act only while looking through a photo."""

import math
from typing import Any, ClassVar

import bpy
from bpy.props import EnumProperty, FloatProperty

from ...core.values.errors import FaceFitError
from .. import project
from ..photos import viewport
from ..project import Entry, Person
from . import live
from .head_operators import PIN_UNDO_STEP
from .photo_operators import OnPhoto

PIN_REACH = 12  # screen pixels, at an interface scale of 1
BRUSHES = ("MASK", "LANDMARKS")

_bound: list[tuple[bpy.types.KeyMap, bpy.types.KeyMapItem]] = []


def _shown(context: bpy.types.Context) -> Entry | None:
    return viewport.looked_at(context.space_data, project.active_person(context.scene))


def _refine(context: bpy.types.Context, entry: Entry) -> None:
    from ..photos import pins

    if context.window_manager.facefit.auto_refine and pins.can_refine(entry) and bpy.ops.facefit.refine.poll():
        bpy.ops.facefit.refine("INVOKE_DEFAULT")


class Gesture(bpy.types.Operator):
    """From a press of either button to its release. Esc takes it back."""

    bl_options: ClassVar[set[str]] = {"UNDO", "INTERNAL"}
    tools: tuple[str, ...] = ()

    def press(self, context: bpy.types.Context, entry: Entry, pixel: tuple[float, float], left: bool) -> set[str]:
        raise NotImplementedError

    def move(self, context: bpy.types.Context, pixel: tuple[float, float]) -> None:
        raise NotImplementedError

    def release(self, context: bpy.types.Context, entry: Entry) -> None:
        raise NotImplementedError

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return context.window_manager.facefit.tool in cls.tools and _shown(context) is not None

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        entry = _shown(context)
        assert entry
        self._canvas, self._button = viewport.canvas(context.area, entry), event.type
        try:
            project.require(live.why_busy() or project.why_closed(project.owner(entry)))
            outcome = self.press(context, entry, self._pixel(event), event.type == "LEFTMOUSE")
        except FaceFitError as error:
            self.report({"WARNING"}, str(error))
            return {"CANCELLED"}
        if "RUNNING_MODAL" in outcome:
            live.stop()
            live.now.gesture = self._gesture
            context.window_manager.modal_handler_add(self)
        live.redraw()
        return outcome

    def modal(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        entry = _shown(context)
        context.area.tag_redraw()
        if event.type == "ESC" or not entry:
            self.cancel(context)
            return {"CANCELLED"}
        if event.type == self._button and event.value == "RELEASE":
            self.cancel(context)
            self.release(context, entry)
            return {"FINISHED"}
        if event.type == "MOUSEMOVE":
            self.move(context, self._pixel(event))
        return {"RUNNING_MODAL"}

    def cancel(self, context: bpy.types.Context) -> None:
        live.now.gesture = None

    def _pixel(self, event: bpy.types.Event) -> tuple[float, float]:
        live.now.mouse = event.mouse_x, event.mouse_y
        return self._canvas.to_photo(event.mouse_region_x + 0.5, event.mouse_region_y + 0.5)


class FACEFIT_OT_pin(Gesture):
    """Add a pin, drag one, or remove one"""

    bl_idname, bl_label, tools = "facefit.pin", PIN_UNDO_STEP, ("PINS",)

    def press(self, context: bpy.types.Context, entry: Entry, pixel: tuple[float, float], left: bool) -> set[str]:
        from ... import api
        from ..photos import pins

        reach = PIN_REACH * context.preferences.system.ui_scale / self._canvas.scale
        if left:
            self._gesture = pins.grab(entry, pixel, reach)
            return {"RUNNING_MODAL"} if self._gesture else {"CANCELLED"}
        if (index := pins.nearest(entry, pixel, reach)) is None:
            return {"CANCELLED"}
        live.stop()
        api.remove_pin(entry, index)
        _refine(context, entry)
        return {"FINISHED"}

    def move(self, context: bpy.types.Context, pixel: tuple[float, float]) -> None:
        assert self._gesture
        self._gesture.move(pixel)

    def release(self, context: bpy.types.Context, entry: Entry) -> None:
        assert self._gesture
        self._gesture.commit(project.owner(entry))
        _refine(context, entry)


class FACEFIT_OT_brush(Gesture):
    """Paint the mask, or switch landmarks off and on"""

    bl_idname, bl_label, tools = "facefit.brush", "Brush on Photo", BRUSHES

    def press(self, context: bpy.types.Context, entry: Entry, pixel: tuple[float, float], left: bool) -> set[str]:
        from ..photos.strokes import LandmarkStroke, MaskStroke

        masking = context.window_manager.facefit.tool == "MASK"
        project.require("" if masking or entry.fit else "This photo has no fit, and so no landmarks")
        self._gesture, self._last = (MaskStroke if masking else LandmarkStroke)(entry, ignore=left), pixel
        self.move(context, pixel)
        return {"RUNNING_MODAL"}

    def move(self, context: bpy.types.Context, pixel: tuple[float, float]) -> None:
        self._gesture.paint(self._last, pixel, context.window_manager.facefit.radius / self._canvas.scale)
        self._last = pixel

    def release(self, context: bpy.types.Context, entry: Entry) -> None:
        self._gesture.commit(entry)


class FACEFIT_OT_pick_face(Gesture):
    """Say which face in a group photo is this person's"""

    bl_idname, bl_label, tools = "facefit.pick_face", "Pick Face", ("FACE",)

    def press(self, context: bpy.types.Context, entry: Entry, pixel: tuple[float, float], left: bool) -> set[str]:
        if left and not all(0 <= value <= side for value, side in zip(pixel, entry.size)):
            return {"CANCELLED"}
        entry.face = pixel if left else (-1, -1)
        return {"FINISHED"}


class FACEFIT_OT_photo_keys(bpy.types.Operator):
    """Follow the mouse with the brush, step through the photos with the arrow keys, and leave with Esc"""

    bl_idname, bl_label = "facefit.photo_keys", "Photo Keys"
    bl_options: ClassVar[set[str]] = {"INTERNAL"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return _shown(context) is not None

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        if event.type == "MOUSEMOVE":
            live.now.mouse = event.mouse_x, event.mouse_y
            if context.window_manager.facefit.tool in BRUSHES:
                context.region.tag_redraw()
            return {"PASS_THROUGH"}
        if event.type == "ESC":
            return bpy.ops.facefit.overview()
        return bpy.ops.facefit.look(step=1 if event.type == "RIGHT_ARROW" else -1)


class FACEFIT_OT_turn(OnPhoto):
    """Turn the head on this photo, to bring the side of it into reach of a pin"""

    bl_idname, bl_label = "facefit.turn", "Turn Head"

    angle: FloatProperty(name="Angle", description="To the right", subtype="ANGLE", default=math.radians(30))

    def act(self, context: bpy.types.Context, person: Person) -> None:
        from ..photos import pins

        entry = _shown(context) or person.photos[person.active]
        project.require(pins.why_not(entry))
        pins.turn(entry, self.angle)


class FACEFIT_OT_clear(OnPhoto):
    """Take back all that this tool has done on this photo"""

    bl_idname, bl_label = "facefit.clear", "Clear"

    what: EnumProperty(
        name="What",
        description="Which tool's work",
        items=[(name, name.title(), "") for name in ("PINS", "MASK", "LANDMARKS", "FACE")],
    )

    def act(self, context: bpy.types.Context, person: Person) -> None:
        from ..project import stored

        entry = _shown(context) or person.photos[person.active]
        if self.what == "PINS":
            stored.set_pins(entry, ())
        elif self.what == "MASK":
            entry.mask = entry.unmask = ""
        else:
            entry.property_unset({"LANDMARKS": "disabled_landmarks", "FACE": "face"}[self.what])


CLASSES = (
    FACEFIT_OT_pin,
    FACEFIT_OT_brush,
    FACEFIT_OT_pick_face,
    FACEFIT_OT_photo_keys,
    FACEFIT_OT_turn,
    FACEFIT_OT_clear,
)


def register() -> None:
    if not (config := bpy.context.window_manager.keyconfigs.addon):
        return
    keymap = config.keymaps.new(name="Object Mode")
    mouse = (FACEFIT_OT_pin, FACEFIT_OT_brush, FACEFIT_OT_pick_face)
    keys: list[tuple[Any, str, str]] = [(kind, key, "PRESS") for kind in mouse for key in ("LEFTMOUSE", "RIGHTMOUSE")]
    keys += [(FACEFIT_OT_photo_keys, key, "PRESS") for key in ("LEFT_ARROW", "RIGHT_ARROW", "ESC")]
    for kind, key, value in [*keys, (FACEFIT_OT_photo_keys, "MOUSEMOVE", "ANY")]:
        _bound.append((keymap, keymap.keymap_items.new(kind.bl_idname, key, value)))


def unregister() -> None:
    while _bound:
        keymap, item = _bound.pop()
        keymap.keymap_items.remove(item)

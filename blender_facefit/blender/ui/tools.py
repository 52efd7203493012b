# mypy: disable-error-code="valid-type"
"""The artist's tool settings. The window manager holds them, so they are not saved or undone."""

import bpy
from bpy.props import BoolProperty, EnumProperty, FloatProperty, IntProperty

from ...core.values.expressions import ARKIT_NAMES, VISEMES
from ..project.properties import SEGMENT_NAMES
from . import live

HINTS = {
    "PINS": "Drag the mesh to where it belongs. Right-click a pin to remove it.",
    "MASK": "Yellow is what FaceFit found in the way. Paint over what it missed. The right button erases both.",
    "LANDMARKS": "Brush over wrong landmarks to switch them off. The right button switches them on.",
    "FACE": "Click this person's face. Right-click to let FaceFit choose.",
}
STEPS = {
    "HEAD": ("1 Photos to Head", "Add photos, and make the head from them"),
    "REFINE": ("2 Refine", "Correct the likeness with pins, masks and sliders"),
    "BODY": ("3 Body", "Put the head on a clothed bust or a full body"),
    "ANIMATE": ("4 Animate", "Track a video, import a take, or pose the face"),
    "EXPORT": ("5 Export", "Write a file for the web, an engine or a printer, or set up a picture"),
}
SEGMENT_LABELS = {"Surround": "Rest of Face"}  # for the segments whose stored name is the method's term
GROUP_PREFIXES = {
    "Brows": ("brow",),
    "Lids": ("eyeBlink", "eyeSquint", "eyeWide"),
    "Gaze": ("eyeLook",),
    "Cheeks and Nose": ("cheek", "nose"),
    "Jaw and Tongue": ("jaw", "mouthClose", "tongue"),
    "Mouth Corners": ("mouthSmile", "mouthFrown", "mouthDimple", "mouthStretch", "mouthLeft", "mouthRight"),
    "Lips": ("mouthFunnel", "mouthPucker", "mouthRoll", "mouthShrug", "mouthPress", "mouthLower", "mouthUpper"),
    "Speech": ("viseme",),
}
KEY_GROUPS = {
    group: [name for name in (*sorted(ARKIT_NAMES), *VISEMES) if name.startswith(prefixes)]
    for group, prefixes in GROUP_PREFIXES.items()
}


def _redraw(tools: bpy.types.PropertyGroup, context: bpy.types.Context) -> None:
    live.redraw()


class FaceFitTools(bpy.types.PropertyGroup):
    step: EnumProperty(
        name="Step",
        description="The step of the work whose panels are shown",
        items=[(name, *texts) for name, texts in STEPS.items()],
        update=_redraw,
    )
    tool: EnumProperty(
        name="Tool",
        description="What the mouse does on the photo",
        items=[(name, name.title(), hint.rstrip(".")) for name, hint in HINTS.items()],
        update=_redraw,
    )
    opacity: FloatProperty(
        name="Wireframe",
        description="How strongly the mesh and its lines are drawn over the photo",
        default=0.3,
        min=0,
        max=1,
        subtype="FACTOR",
        update=_redraw,
    )
    show_landmarks: BoolProperty(
        name="Show Landmarks",
        description="Draw each detected landmark, with a line to where the photo's own fit puts it",
        update=_redraw,
    )
    radius: IntProperty(name="Brush", description="The brush's radius", default=20, min=2, max=300, subtype="PIXEL")
    auto_refine: BoolProperty(
        name="Refine After Each Pin",
        description="When you let go of a pin, fit the head to all photos again, in the background",
        default=True,
    )
    segment: EnumProperty(
        name="Segment",
        description="The part of the face whose fits are listed",
        items=[(name, SEGMENT_LABELS.get(name, name), "List the photos for this part") for name in SEGMENT_NAMES],
        update=_redraw,
    )
    key_group: EnumProperty(
        name="Shape Keys",
        description="The part of the face whose shape keys are listed",
        items=[(name, name, "") for name in KEY_GROUPS],
    )

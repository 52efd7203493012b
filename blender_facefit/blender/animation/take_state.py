"""Whether a head can have a take, and what it has of one. The panel asks on every redraw, so no numpy here."""

from __future__ import annotations

import bpy

from .. import project
from ..character import key_names
from ..project import Person

CAMERA = "facefit_video_camera"  # a property of the head that holds its latest take's camera
SOME_KEYS = ("jawOpen", "eyeBlinkLeft", "mouthSmileLeft")  # A head with any of these counts as having ARKit's keys.


def why_no_arkit_keys(person: Person | None) -> str:
    if not person or project.why_no_head(person):
        return project.why_no_head(person)
    return "" if key_names.find(person.head, SOME_KEYS) else "This needs ARKit's shape keys, which this head lacks"


def video_camera(head: bpy.types.Object | None) -> bpy.types.Object | None:
    camera = head.get(CAMERA) if head else None
    return camera if camera and project.present(camera) and camera.parent == head else None

"""Transient state that is not part of the scene yet: a running job, a drag or a stroke. The overlay draws it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import bpy

from ...worker import standby

if TYPE_CHECKING:
    from ..photos.pins import Drag
    from ..photos.strokes import LandmarkStroke, MaskStroke
    from .run import Run


@dataclass
class Live:
    run: Run | None = None
    gesture: Drag | MaskStroke | LandmarkStroke | None = None
    mouse: tuple[int, int] = (0, 0)  # in the window
    error: str = ""  # the last job's error message


now = Live()


def redraw(only: str = "") -> None:
    """Redraw the 3D viewports, or `only` their regions of one type."""
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            for region in area.regions if area.type == "VIEW_3D" else ():
                if only in ("", region.type):
                    region.tag_redraw()


def why_busy() -> str:
    return "FaceFit is working: wait, or press Esc" if now.run and not now.run.gives_way else ""


@bpy.app.handlers.persistent
def stop(*_: Any) -> None:
    """End the job, if there is one, and forget the last one's error."""
    run, now.run, now.error = now.run, None, ""
    if run:
        run.close()
        redraw()


STOPPED_BY = ("undo_pre", "redo_pre", "load_pre")


def register() -> None:
    for name in STOPPED_BY:
        getattr(bpy.app.handlers, name).append(stop)


def unregister() -> None:
    stop()
    standby.dismiss()
    now.gesture = None
    for name in STOPPED_BY:
        getattr(bpy.app.handlers, name).remove(stop)

"""What is going on right now and is no part of the scene yet: a job, a drag, a stroke. The overlay draws it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import bpy

from ..scene import project, viewport

if TYPE_CHECKING:
    from ..scene.pins import Drag
    from ..scene.strokes import LandmarkStroke, MaskStroke
    from .run import Run


@dataclass
class Live:
    run: Run | None = None
    gesture: Drag | MaskStroke | LandmarkStroke | None = None
    mouse: tuple[int, int] = (0, 0)  # in the window
    error: str = ""  # of the last job


now = Live()
_draw_handlers: list[Any] = []


def redraw(only: str = "") -> None:
    """The 3D viewports, or `only` their regions of one type."""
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


@bpy.app.handlers.persistent
def _before_saving(path: str, *_: Any) -> None:
    if path:  # the startup file has none
        project.remember_paths(path)


def _draw(layer: str) -> None:
    context = bpy.context
    person = project.active_person(context.scene)
    entry = viewport.looked_at(context.space_data, person)
    if entry and layer == "POST_VIEW":
        from .overlay import draw_photo

        draw_photo(context, entry)
    elif not entry and layer == "POST_VIEW" and now.run and now.run.fits:
        from .overlay import draw_fits

        draw_fits(now.run)
    elif not entry and layer == "POST_PIXEL" and person and person.heat_map != "NONE":
        from .overlay import draw_legend

        draw_legend(context, person.heat_map)


HANDLERS = {"undo_pre": stop, "redo_pre": stop, "load_pre": stop, "save_pre": _before_saving}


def register() -> None:
    for name, handler in HANDLERS.items():
        getattr(bpy.app.handlers, name).append(handler)
    for layer in ("POST_VIEW", "POST_PIXEL"):
        _draw_handlers.append(bpy.types.SpaceView3D.draw_handler_add(partial(_draw, layer), (), "WINDOW", layer))


def unregister() -> None:
    stop()
    now.gesture = None
    for name, handler in HANDLERS.items():
        getattr(bpy.app.handlers, name).remove(handler)
    while _draw_handlers:
        bpy.types.SpaceView3D.draw_handler_remove(_draw_handlers.pop(), "WINDOW")

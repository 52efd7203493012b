"""Decides on each redraw which part of the overlay, if any, a viewport needs."""

from __future__ import annotations

from functools import partial
from typing import Any

import bpy

from .. import project
from ..photos import viewport
from .live import now

_handlers: list[Any] = []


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


def register() -> None:
    for layer in ("POST_VIEW", "POST_PIXEL"):
        _handlers.append(bpy.types.SpaceView3D.draw_handler_add(partial(_draw, layer), (), "WINDOW", layer))


def unregister() -> None:
    while _handlers:
        bpy.types.SpaceView3D.draw_handler_remove(_handlers.pop(), "WINDOW")

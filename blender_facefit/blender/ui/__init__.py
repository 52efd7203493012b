"""The sidebar, the operators and what is drawn in the viewport.

Enabling the add-on has to be instant, so whatever needs numpy is imported by the function that uses it.
"""

from __future__ import annotations

import atexit
import os

import bpy

from .. import events
from ..host import ADD_ON, IS_EXTENSION
from . import (
    body,
    command,
    drawing,
    export,
    expressions,
    gestures,
    head_operators,
    lists,
    live,
    loader,
    panels,
    photo_operators,
    preferences,
    refine_panels,
    takes,
    tools,
)

CLASSES = (
    tools.FaceFitTools,
    *photo_operators.CLASSES,
    *head_operators.CLASSES,
    *gestures.CLASSES,
    *lists.CLASSES,
    *panels.CLASSES,
    *refine_panels.CLASSES,
    *body.CLASSES,
    *takes.CLASSES,
    *expressions.CLASSES,
    *export.CLASSES,
    preferences.FaceFitPreferences,
)
HOOKS = (command, drawing, gestures, live, loader)


def register() -> None:
    if IS_EXTENSION:  # an extension writes only to its own folder
        os.environ.setdefault("FACEFIT_CACHE", bpy.utils.extension_path_user(ADD_ON, path="models"))
    events.register()
    atexit.register(unregister)  # for the bpy module, which disables no add-on that a script has registered
    for kind in CLASSES:
        bpy.utils.register_class(kind)
    bpy.types.WindowManager.facefit = bpy.props.PointerProperty(type=tools.FaceFitTools)
    for module in HOOKS:
        module.register()


def unregister() -> None:
    if not hasattr(bpy.types.WindowManager, "facefit"):  # at exit, Blender may call this after atexit has
        return
    atexit.unregister(unregister)
    for module in HOOKS:
        module.unregister()
    del bpy.types.WindowManager.facefit
    for kind in reversed(CLASSES):
        bpy.utils.unregister_class(kind)
    events.unregister()

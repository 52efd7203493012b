"""Works a Blender window with simulated mouse and key events. This runs inside Blender: see `real_blender.drive`.

A script is a generator. Each `yield` gives the window a turn to handle its events and redraw.
"""

from __future__ import annotations

import os
import shutil
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from types import ModuleType

import bpy
from bpy_extras.view3d_utils import location_3d_to_region_2d

Steps = Iterator[None]
Point = Sequence[float]
WAIT_S = 240

_mouse = [0, 0]


def add_on(module: str) -> ModuleType:
    return import_module(f"bl_ext.user_default.facefit.{module}")


def play(script: Steps) -> None:
    """Run the script, then end Blender: with status 1 if it raised."""

    def tick() -> float:
        try:
            next(script)
        except Exception as ending:  # noqa: BLE001
            failed = not isinstance(ending, StopIteration)
            if failed:
                traceback.print_exc()
                shutil.copy("/tmp/Xvfb_screen0", "failure.xwd")
            sys.stdout.flush()
            os._exit(failed)
        return 0.02

    bpy.context.preferences.view.show_splash = False
    bpy.context.preferences.view.smooth_view = 0
    bpy.context.preferences.system.viewport_aa = "FXAA"  # the default draws eight times, and here in software
    bpy.app.timers.register(tick, first_interval=0.5, persistent=True)


def window() -> bpy.types.Window:
    return bpy.context.window_manager.windows[0]


def area() -> bpy.types.Area:
    return next(each for each in window().screen.areas if each.type == "VIEW_3D")


def region(kind: str = "WINDOW") -> bpy.types.Region:
    return next(each for each in area().regions if each.type == kind)


def pause(turns: int = 3) -> Steps:
    yield from [None] * turns


def until(condition: Callable[[], object]) -> Steps:
    deadline = time.monotonic() + WAIT_S
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        yield


def job() -> Steps:
    """Wait for FaceFit's job to end well."""
    now = add_on("blender.ui.live").now
    yield from until(lambda: not now.run)
    assert not now.error, now.error
    yield from pause()


def event(kind: str, value: str, **modifiers: bool) -> Steps:
    window().event_simulate(kind, value, x=_mouse[0], y=_mouse[1], **modifiers)
    yield


def move(to: Point) -> Steps:
    _mouse[:] = map(int, to)
    yield from event("MOUSEMOVE", "NOTHING")


def press(kind: str, **modifiers: bool) -> Steps:
    """Press and release a key or a button."""
    yield from event(kind, "PRESS", **modifiers)
    yield from event(kind, "RELEASE", **modifiers)
    yield from pause()


def drag(*path: Point, button: str = "LEFTMOUSE", **modifiers: bool) -> Steps:
    yield from move(path[0])
    yield from event(button, "PRESS", **modifiers)
    for point in path[1:]:
        yield from move(point)
    yield from event(button, "RELEASE", **modifiers)
    yield from pause()


def open_sidebar() -> Steps:
    area().spaces.active.show_region_ui = True
    yield from pause(20)
    region("UI").active_panel_category = "FaceFit"
    region("UI").tag_redraw()
    yield from pause()


def choose_step(name: str) -> Steps:
    bpy.context.window_manager.facefit.step = name
    yield from pause()


def hover(command: str) -> Steps:
    """Go to the sidebar's button that runs `command`, by moving the mouse down and asking each button."""
    sidebar, manager = region("UI"), bpy.context.window_manager
    for y in range(sidebar.y + sidebar.height - 10, sidebar.y, -16):
        yield from move((sidebar.x + 0.45 * sidebar.width, y))
        with bpy.context.temp_override(window=window(), area=area(), region=sidebar):
            found = bpy.ops.ui.copy_python_command_button.poll() and bpy.ops.ui.copy_python_command_button()
        if found and manager.clipboard.startswith(f"bpy.ops.{command}("):
            return
    raise LookupError(f"No button runs {command}")


def click(command: str, below: int = 0) -> Steps:
    """Click that button, or what lies so many pixels below its top."""
    yield from hover(command)
    yield from move((_mouse[0], _mouse[1] - below))
    yield from press("LEFTMOUSE")


def add_photos(folder: str) -> Steps:
    """Through the button and the file browser's window, with no file selected."""
    yield from click("facefit.add_photos")
    yield from pause(10)
    browser = bpy.context.window_manager.windows[1]
    browser.screen.areas[0].spaces.active.params.directory = folder.encode()
    for kind, value in (("MOUSEMOVE", "NOTHING"), ("RET", "PRESS")):
        yield from pause(5)
        browser.event_simulate(kind, value, x=browser.width // 2, y=browser.height // 2)
    yield from until(lambda: len(bpy.context.window_manager.windows) == 1)
    yield from job()


def on_screen(photo: bpy.types.PropertyGroup, pixel: Point) -> tuple[float, float]:
    """Where in the window a pixel of the photo that is looked through lies."""
    x, y = add_on("blender.photos.viewport").canvas(area(), photo).to_region(*pixel)
    return region().x + x, region().y + y


def over(point: Point) -> tuple[float, float]:
    """Where in the window a point of the scene lies."""
    x, y = location_3d_to_region_2d(region(), region().data, point)
    return region().x + x, region().y + y


def screenshot(name: str) -> Steps:
    yield from pause(8)
    shutil.copy("/tmp/Xvfb_screen0", f"{name}.xwd")

"""The manual's walk through a refinement, played inside a real Blender window by `make_screenshots.py`."""

from __future__ import annotations

import bpy
import numpy as np
import window

EAR_LOBE, JAW, CHIN = 361, 397, 152  # landmarks
FOREHEAD = (103, 67, 109, 10, 338, 297, 332)
UNDER_AN_EYE = (347, 346)


def smooth_screenshot(name: str) -> window.Steps:
    """With Blender's default anti-aliasing: lashes are thinner than a pixel, and would show as specks."""
    system = bpy.context.preferences.system
    quick, system.viewport_aa = system.viewport_aa, "8"
    yield from window.pause(30)
    yield from window.screenshot(name)
    system.viewport_aa = quick


def session() -> window.Steps:
    api, tools = window.add_on("api"), bpy.context.window_manager.facefit
    yield from window.move((600, 500))
    yield from window.press("SPACE", ctrl=True)
    yield from window.open_sidebar()
    yield from window.add_photos("/mnt/photos")
    yield from window.click("facefit.reconstruct")
    yield from window.move((300, 100))
    yield from window.job()
    yield from smooth_screenshot("panel")

    (person,) = api.people()
    person.active = next(row for row, photo in enumerate(person.photos) if photo.score)
    photo = person.photos[person.active]
    yield from window.choose_step("REFINE")
    yield from window.click("facefit.look")
    marks = np.array([window.on_screen(photo, pixel) for pixel in api.landmarks(photo)])
    tools.show_landmarks = True
    for landmark in (EAR_LOBE, JAW, CHIN):
        inside = marks[landmark] + 0.1 * (marks.mean(0) - marks[landmark])
        yield from window.drag(inside, inside + 0.015 * (marks[landmark] - marks.mean(0)))
    yield from window.until(lambda: window.add_on("blender.ui.live").now.run.fraction > 0.4)
    yield from window.screenshot("pins")
    yield from window.job()

    yield from window.press("ESC")
    person.heat_map = "normal_deviation"
    window.area().spaces.active.shading.color_type = "VERTEX"
    yield from window.click("facefit.rebuild_hair", below=36)  # the heading "Which Photos Count"
    tools.segment = "Nose"
    yield from window.pause(20)
    yield from smooth_screenshot("segments")

    person.heat_map = "NONE"
    yield from window.choose_step("BODY")
    api.set_body(person, "full")
    window.add_on("blender.photos.viewport").face_person(window.area(), person)
    yield from smooth_screenshot("body")
    api.set_body(person, "bust")
    person.destination = "VRM"
    yield from window.choose_step("EXPORT")
    yield from window.click("facefit.set_up_studio")
    yield from smooth_screenshot("export")
    api.set_body(person, "head")
    yield from window.choose_step("REFINE")

    api.add_photos(person, "/mnt/glasses.png")
    api.merge(person)
    person.active = len(person.photos) - 1
    yield from window.click("facefit.look")
    photo = person.photos[person.active]
    marks = np.array([window.on_screen(photo, pixel) for pixel in api.landmarks(photo)])
    tools.show_landmarks, tools.tool, tools.radius = False, "MASK", 30
    yield from window.drag(*(marks[list(FOREHEAD)] + (0, 75)))
    yield from window.drag(*marks[list(UNDER_AN_EYE)], button="RIGHTMOUSE")
    yield from window.screenshot("mask")


window.play(session())

"""An artist's session, played inside a real Blender window. It writes what it saw to seen.json."""

import json
import shutil
from pathlib import Path

import bpy
import numpy as np
import window

NOSE_TIP = 4
seen = {}


def person():
    return window.add_on("api").people()[0]


def vertices():
    return window.add_on("blender.character.head").sculpted(person().head)


def pinned_point_on_screen():
    """Of the head object itself, by Blender's own projection."""
    stored, photo = window.add_on("blender.project.stored"), person().photos[0]
    (pin,) = stored.pins(photo)
    model, smile = stored.model(person()), window.add_on("blender.character.shape").own_smile(person())
    posed = window.add_on("core.model.rig").posed(model, vertices(), stored.pose(photo, model).expression, smile)
    point = window.add_on("blender.objects").to_blender(pin.weights @ posed[model.triangles[pin.triangle]])
    return np.array(window.over(point))


def sculpt():
    return vertices() - window.add_on("blender.character.head").given(person().head)


def call(operator, *context, **options):
    with bpy.context.temp_override(window=window.window(), area=window.area(), region=window.region()):
        operator(*context, **options)
    yield from window.pause()


def brush_the_forehead():
    yield from call(bpy.ops.object.mode_set, mode="SCULPT")
    bpy.data.brushes.new("Draw", mode="SCULPT").asset_mark()  # Debian ships none
    yield from window.pause(10)
    yield from call(bpy.ops.brush.asset_activate, asset_library_type="LOCAL", relative_asset_identifier="Brush/Draw")
    yield from window.drag(*(window.over((x, 0, 0.06)) for x in (-0.02, 0, 0.02)))
    yield from call(bpy.ops.object.mode_set, mode="OBJECT")
    yield from call(bpy.ops.ed.undo_push)


def track_and_play():
    scene = bpy.context.scene
    scene.render.fps, scene.frame_end = 30, 10
    yield from call(bpy.ops.facefit.track, "INVOKE_DEFAULT", filepath="/mnt/clip.mp4")
    seen["tracking in the background"] = window.add_on("blender.ui.live").now.run is not None
    yield from window.job()
    camera = window.area().spaces.active.camera
    player, jaw = camera.data.background_images[0], person().head.data.shape_keys.key_blocks["jawOpen"]
    seen["video"], seen["played"] = player.image.filepath, []
    scene.frame_set(45)
    yield from window.screenshot("video")
    seen["beside the head"] = window.over((0.2, 0, 0))
    scene.frame_set(38)
    scene.sync_mode = "NONE"  # drawn in software, it would skip most frames
    yield from call(bpy.ops.screen.animation_play)
    yield from window.until(lambda: seen["played"].append((scene.frame_current, jaw.value)) or scene.frame_current > 46)
    yield from call(bpy.ops.screen.animation_cancel)
    seen["video size"] = player.image.size[:]


def add_a_body():
    """Each button is found by moving the mouse down the sidebar, so it is in view without scrolling."""
    yield from window.choose_step("BODY")
    yield from window.click("facefit.set_body")
    yield from window.job()
    seen["body"] = person().body
    for step, button in (("ANIMATE", "facefit.track"), ("EXPORT", "facefit.set_up_studio")):
        yield from window.choose_step(step)
        yield from window.hover(button)


def draw_the_closed_panels():
    for name in ("photo", "settings", "texture", "ranking", "adjust_take"):
        yield from call(bpy.ops.wm.call_panel, name=f"FACEFIT_PT_{name}")
        yield from window.screenshot(name)
        yield from window.press("ESC")
    bpy.context.window_manager.addon_search = "FaceFit"
    yield from call(bpy.ops.preferences.addon_expand, module=window.add_on("blender.ui.preferences").ADD_ON)
    bpy.context.preferences.active_section, window.area().type = "ADDONS", "PREFERENCES"
    yield from window.screenshot("preferences")


def session():
    live = window.add_on("blender.ui.live").now
    yield from window.open_sidebar()
    yield from window.add_photos("/mnt/photos")
    seen["photos"] = [photo.name for photo in person().photos]

    before = set(bpy.data.objects.keys())
    yield from window.click("facefit.reconstruct")
    yield from window.until(lambda: not live.run or live.run.fits)
    seen["fit shown at"] = live.run.fraction
    yield from window.screenshot("fitting")
    seen["in the head's place"] = window.over((0, 0, -0.03))
    child = live.run._child.process
    yield from window.press("ESC")
    seen["cancelled"] = not live.run and child.poll() is not None and set(bpy.data.objects.keys()) == before

    person().texture_size = "1024"
    yield from window.click("facefit.reconstruct")
    yield from window.job()
    yield from window.screenshot("head")
    seen["packed texture"] = person().colour.packed_file is not None

    yield from brush_the_forehead()
    first, stroke = vertices(), sculpt()

    yield from window.choose_step("REFINE")
    yield from window.click("facefit.look")
    photo, api = person().photos[0], window.add_on("api")
    nose = api.landmarks(photo)[NOSE_TIP]
    unzoomed = window.add_on("blender.photos.viewport").canvas(window.area(), photo)
    yield from window.move(window.on_screen(photo, nose))
    yield from window.press("WHEELUPMOUSE")
    yield from window.drag((400, 400), (420, 420), (440, 430), button="MIDDLEMOUSE", shift=True)
    seen["zoomed"] = window.add_on("blender.photos.viewport").canvas(window.area(), photo).scale > unzoomed.scale
    start = np.floor(window.on_screen(photo, nose))
    end = start + np.array([16, -10])
    yield from window.drag(start, (start + end) / 2, end)
    seen["refining"] = live.run is not None
    misses = seen["pixels off"] = {"on release": np.linalg.norm(pinned_point_on_screen() - end - 0.5)}
    yield from window.job()
    misses["after refining"] = np.linalg.norm(pinned_point_on_screen() - end - 0.5)
    seen["moved mm"] = 1000 * float(np.abs(vertices() - first).max())
    seen["sculpted mm"], seen["sculpt lost mm"] = (1000 * float(np.abs(v).max()) for v in (stroke, sculpt() - stroke))
    yield from window.screenshot("pin")

    yield from window.press("Z", ctrl=True)
    seen["undone"] = len(api.pin_pixels(person().photos[0])) == 0 and np.allclose(vertices(), first, atol=1e-7)
    yield from window.press("Z", ctrl=True, shift=True)
    misses["after redo"] = np.linalg.norm(pinned_point_on_screen() - end - 0.5)

    bpy.ops.wm.save_as_mainfile(filepath="/mnt/session.blend")
    shutil.rmtree(window.add_on("blender.photos.originals").file_of(person().photos[0]).parent)  # as in a new session
    bpy.ops.wm.open_mainfile(filepath="/mnt/session.blend")
    yield from window.pause(10)
    originals = window.add_on("blender.photos.originals")
    yield from window.until(lambda: originals.shown(person().photos[0]) != person().photos[0].image)
    yield from window.screenshot("reopened")
    misses["after reopening"] = np.linalg.norm(pinned_point_on_screen() - end - 0.5)

    tools = bpy.context.window_manager.facefit
    tools.auto_refine = False
    yield from window.drag(end, button="RIGHTMOUSE")
    seen["pins left"] = len(api.pin_pixels(person().photos[0]))
    for tool in ("MASK", "LANDMARKS", "FACE"):
        tools.tool = tool
        yield from window.drag(start, end)
    given = window.add_on("blender.project.stored").photo(person().photos[0])
    column, row = (nose / person().photos[0].size * given.mask.shape[::-1]).astype(int)
    seen["masked"] = bool(given.mask[row, column] and given.mask.mean() < 0.01)
    seen["landmark off"] = NOSE_TIP in given.disabled_landmarks
    seen["face off"] = float(np.linalg.norm(given.face - nose))
    yield from window.press("RIGHT_ARROW")
    seen["next photo"] = window.area().spaces.active.camera == person().photos[1].camera
    yield from window.press("ESC")
    seen["left"] = not window.area().spaces.active.use_local_camera
    yield from track_and_play()
    yield from add_a_body()
    yield from draw_the_closed_panels()
    Path("seen.json").write_text(json.dumps(seen))


window.play(session())

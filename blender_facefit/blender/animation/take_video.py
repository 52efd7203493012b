"""A take's video in the scene: behind the head through a matched camera, and its sound in the sequencer."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import chdir

import bpy
import numpy as np

from ...core.values.take import Footage, Take
from .. import objects
from ..character import head
from ..photos import cameras
from ..project import Person
from . import actions
from .take_state import CAMERA, video_camera

HEAD = "facefit_head"  # on a sound: the head whose take it belongs to
LONGEST = 1_048_574  # frames: Blender's limit


def show(person: Person, take: Take, frames: np.ndarray, name: str) -> Iterator[None]:
    """Show the take's video behind the head and add its sound. `frames` has each video frame's scene frame."""
    footage, scene, movie = take.footage, bpy.context.scene, bpy.data.images.new(f"{name} Video", 1, 1)
    assert footage
    movie.source, movie.filepath = "MOVIE", str(footage.path)
    person.head[CAMERA] = camera = cameras.new(f"{name} Camera", movie, person.head.users_collection[0])
    cameras.place(camera, footage.camera, footage.size, person.head, head.frame(person.head))
    objects.unhide(camera)  # a hidden camera shows no background
    if not scene.camera or (scene.camera.parent == person.head and not cameras.is_adjusted(scene.camera)):
        scene.camera = camera
    player = camera.data.background_images[0].image_user
    player.frame_start, player.frame_duration, player.use_auto_refresh = scene.frame_start, LONGEST, True
    # Blender steps through a video by one of its frames for each of the scene's, so the offset is animated. It finds
    # frame n at the time n / rate, and does not count the frames of a video whose rate varies.
    whole = np.arange(scene.frame_start, np.ceil(frames[-1]) + 1)
    nearest = np.interp(whole, frames, np.arange(len(frames))).round().astype(int)
    skips = ((footage.first_time + take.times[nearest]) * _rate_in_blender(footage)).round() - np.arange(len(whole))
    if skips.any():
        channel = {"background_images[0].image_user.frame_offset": skips[:, None]}
        yield from actions.animate(camera.data, f"{name} Video", whole, channel, actions.CONSTANT)
    if footage.sound_start is not None and bpy.app.build_options.audaspace:  # the bpy 4.2 module has no sound
        _add_sound(person, footage, name)
    elif scene.sync_mode == "NONE":  # a slow viewport would play it in slow motion
        scene.sync_mode = "FRAME_DROP"


def move_camera(person: Person, frames: np.ndarray, offsets: np.ndarray, name: str) -> Iterator[None]:
    """Animate the camera so that the head stays aligned with the video. `offsets` are the head's (N, 3) displacements
    from the person's position, in the core's space."""
    if not (camera := video_camera(person.head)) or cameras.is_adjusted(camera):
        return
    if actions.plays_a_take(camera):
        actions.make_way(camera, {"location"}, discard=True)
    camera.location = cameras.placed_location(camera)
    if offsets.any():
        places = np.array(camera.location) + objects.to_blender(offsets)
        yield from actions.animate(camera, f"{name} Camera", frames, {"location": places})


def _rate_in_blender(footage: Footage) -> float:
    try:
        clip = bpy.data.movieclips.load(str(footage.path))
    except RuntimeError:  # this Blender cannot play it at all
        return footage.rate
    rate = clip.fps
    bpy.data.movieclips.remove(clip)
    return rate or footage.rate


def _add_sound(person: Person, footage: Footage, name: str) -> None:
    scene = bpy.context.scene
    assert footage.sound_start is not None
    rate, channel = scene.render.fps / scene.render.fps_base, max((each.channel for each in strips(scene)), default=0)
    start = math.floor(footage.sound_start * rate + 0.5)
    editor = scene.sequence_editor_create()
    with chdir(footage.path.parent):  # a strip stores the folder that it was given, where no script can change it
        top = editor.strips if bpy.app.version >= (4, 4) else editor.sequences
        strip = top.new_sound(name, footage.path.name, channel + 1, scene.frame_start + start)
    strip.sound.filepath, strip.sound[HEAD], scene.sync_mode = str(footage.path), person.head, "AUDIO_SYNC"
    if bpy.app.version >= (4, 3):
        strip.sound_offset = footage.sound_start - start / rate


def watch(space: bpy.types.SpaceView3D, person: Person) -> None:
    """Look through the video's camera. The photos beside the head would stand in front of the video."""
    camera, view = video_camera(person.head), space.region_3d
    objects.unhide(camera)
    for thing in (thing for entry in person.photos for thing in (entry.plane, entry.fit_object) if thing):
        objects.hide(thing)
    space.use_local_camera, space.camera, space.lock_camera = True, camera, False
    view.view_perspective, view.view_camera_zoom, view.view_camera_offset = "CAMERA", 0, (0, 0)


def put_away(person: Person) -> None:
    """Hide an earlier take's video and mute its sound, since they would not match the next take."""
    if (camera := video_camera(person.head)) and not cameras.is_adjusted(camera):
        objects.hide(camera)
    person.head.pop(CAMERA, None)
    for strip in strips(bpy.context.scene):
        if strip.type == "SOUND" and strip.sound and strip.sound.get(HEAD) == person.head:
            strip.mute = True


def strips(scene: bpy.types.Scene) -> list[bpy.types.bpy_struct]:
    """Return all of the scene's sequencer strips, including those inside meta strips."""
    editor = scene.sequence_editor
    return list(editor.strips_all if bpy.app.version >= (4, 4) else editor.sequences_all) if editor else []

"""A take's video in the scene: behind the head through a matched camera, and its sound in the sequencer."""

from __future__ import annotations

from collections.abc import Iterator

import bpy
import numpy as np

from ..core.values.take import Footage
from . import head, objects, take_curves
from .project import Person
from .take_state import CAMERA, video_camera

HEAD = "facefit_head"  # on a sound strip: the name of the head whose take it belongs to
LONGEST = 1_048_574  # frames: Blender's limit


def show(person: Person, footage: Footage, frames: np.ndarray, name: str) -> Iterator[None]:
    """`frames` has the scene's frame for each of the video's."""
    scene, movie = bpy.context.scene, bpy.data.images.new(f"{name} Video", 1, 1)
    movie.source, movie.filepath = "MOVIE", str(footage.path)
    camera = objects.new_camera(f"{name} Camera", movie, person.head.users_collection[0])
    camera.parent, camera.matrix_parent_inverse = person.head, head.frame(person.head)
    objects.place_camera(camera, footage.camera, footage.size)
    objects.unhide(camera)  # a hidden camera shows no background
    person.head[CAMERA] = camera
    if not scene.camera or scene.camera.parent == person.head:  # one of FaceFit's
        scene.camera = camera
    player = camera.data.background_images[0].image_user
    player.frame_start, player.frame_duration, player.use_auto_refresh = scene.frame_start, LONGEST, True
    # Blender shows one frame of a video to each of the scene's, whatever their rates, so the offset is animated.
    whole = np.arange(scene.frame_start, np.ceil(frames[-1]) + 1)
    offsets = np.interp(whole, frames, np.arange(len(frames))).round() - (whole - scene.frame_start)
    if offsets.any():
        channel = {"background_images[0].image_user.frame_offset": offsets[:, None]}
        yield from take_curves.animate(camera.data, f"{name} Video", whole, channel, take_curves.CONSTANT)
    if footage.has_sound:
        scene.sequence_editor_create()
        channel_number = max((strip.channel for strip in strips(scene)), default=0) + 1
        strip = strips(scene).new_sound(name, str(footage.path), channel_number, scene.frame_start)
        strip[HEAD], scene.sync_mode = person.head.name, "AUDIO_SYNC"
    elif scene.sync_mode == "NONE":  # a slow viewport would play it in slow motion
        scene.sync_mode = "FRAME_DROP"


def watch(space: bpy.types.SpaceView3D, person: Person) -> None:
    """Look through the video's camera. The photos beside the head would stand in front of the video."""
    camera, view = video_camera(person.head), space.region_3d
    objects.unhide(camera)
    for thing in (thing for entry in person.photos for thing in (entry.plane, entry.fit_object) if thing):
        objects.hide(thing)
    space.use_local_camera, space.camera, space.lock_camera = True, camera, False
    view.view_perspective, view.view_camera_zoom, view.view_camera_offset = "CAMERA", 0, (0, 0)


def put_away(person: Person) -> None:
    """The video of an earlier take would not match the next."""
    if camera := video_camera(person.head):
        objects.hide(camera)
    person.head.pop(CAMERA, None)
    for strip in strips(bpy.context.scene) if bpy.context.scene.sequence_editor else ():
        if strip.get(HEAD) == person.head.name:
            strip.mute = True


def strips(scene: bpy.types.Scene) -> bpy.types.bpy_prop_collection:
    return scene.sequence_editor.strips if bpy.app.version >= (4, 4) else scene.sequence_editor.sequences

"""Takes in the scene: what tracking needs of a person, and a take as Actions on their shape keys and rig."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path

import bpy
import numpy as np

from ..core.geometry.camera import focal_in_mm, view_direction
from ..core.values.take import NECK, Likeness, Performer, Take
from . import armature, head, objects, project, schema, shape, sharing, stored, take_curves, take_video
from .project import Person

LIKENESSES = 3


def performer(person: Person, video: Path) -> Performer:
    model = stored.model(person)
    with objects.editable(person.head):
        vertices = head.sculpted(person.head) if head.is_intact(person.head, model) else shape.fitted(person)
    entries = [entry for entry in person.photos if entry.use and entry.posed]
    entries.sort(key=lambda entry: -view_direction(stored.camera(entry))[2])
    likenesses = [
        Likeness(entry.image.packed_file.data, schema.read_landmarks(entry.fit).found / np.array(entry.size))
        for entry in [entry for entry in entries if entry.fit and entry.image and entry.image.packed_file][:LIKENESSES]
    ]
    frames = [entry for entry in entries if project.photo_path(entry).resolve() == video.resolve()]
    lenses = [focal_in_mm(stored.camera(entry).focal, tuple(entry.size)) for entry in frames]
    focal_mm = float(np.median(lenses)) if lenses else None
    return Performer(project.fitted_model(person), vertices, tuple(likenesses), person.landmarker, focal_mm)


def put(person: Person, take: Take, source: Path) -> Iterator[None]:
    """From the scene's first frame, in steps. The scene grows longer if it has to."""
    scene, name = bpy.context.scene, source.stem.encode(errors="replace").decode()
    frames = scene.frame_start + take.times * scene.render.fps / scene.render.fps_base
    sharing.own_mesh(person)
    armature.own(person.head)
    keys, rig = person.head.data.shape_keys, armature.rig_of(person.head)
    person.notice = "" if rig else "This head has no FaceFit rig, so the take moves its face alone"
    holders = [holder for holder in (keys, rig) if holder]
    for animation in (holder.animation_data for holder in holders):
        if animation and animation.action:
            project.tell(person, f"The Action {animation.action.name} is kept in the file")
    # A take from a file says how the head turns, but not where it is.
    shifts = take.shifts if take.footage else NECK - take.rotations @ NECK
    motion = armature.pose_channels(person.head, take.rotations, shifts) if rig else {}
    weights = {
        keys.key_blocks[key].path_from_id("value"): values[:, None]
        for key, values in zip(take.names, take.weights.T)
        if key in keys.key_blocks
    }
    for holder, title, channels in zip(holders, ("Face", "Head"), (weights, motion)):
        yield from take_curves.animate(holder, f"{name} {title}", frames, channels)
    scene.frame_end = max(scene.frame_end, math.floor(frames[-1] + 0.5))
    take_video.put_away(person)
    if take.footage:
        yield from take_video.show(person, take.footage, frames, name)
        if lost := int((~take.footage.found).sum()):
            project.tell(person, f"The face was lost in {lost} of {len(frames)} frames, which are bridged")
    scene.frame_set(scene.frame_current)

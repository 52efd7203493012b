"""Takes in the scene: what tracking needs of a person, and a take as Actions on their shape keys and rig."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path

import bpy
import numpy as np

from ...core.geometry.camera import focal_in_mm, view_direction
from ...core.values.take import Likeness, Performer, Take
from .. import objects, project
from ..character import armature, companions, head, key_names, shape, sharing
from ..project import Person, schema, stored
from . import actions, take_video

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
    for kind in companions.KINDS:
        kind.own(person.head)
    armature.own(person.head)
    copies = armature.borrowers(person.head)
    for copy in copies:
        armature.own(copy)
    person.notice = "\n".join(take.notes)
    yield from _animate_face(person, take, f"{name} Face", frames)
    shifts = take.shifts
    if armature.can_pose(person.head):
        # A take from a file does not say where the head is, and a body does not go along with it.
        stays = not take.footage or armature.is_on_a_body(person.head)
        shifts = armature.anchored_shifts(person.head, take.rotations) if stays else shifts
        channels = armature.pose_channels(person.head, take.rotations, shifts)
        if stays:
            del channels[armature.NECK_LOCATION]
        # A linked duplicate has the head's shape keys, so it performs the whole take too.
        for owner in (person.head, *(copy for copy in copies if copy.data == person.head.data)):
            rig = owner[project.RIG]
            if actions.plays_a_take(rig):  # its last shift would stay, if the new take has none
                rig.path_resolve(armature.NECK_LOCATION)[:] = 0, 0, 0
            project.tell(person, actions.make_way(rig, armature.POSE_PATHS))
            yield from actions.animate(rig, f"{name} Head", frames, channels)
    else:
        project.tell(person, "This head has no FaceFit rig, so the take moves its face alone")
    scene.frame_end = max(scene.frame_end, math.floor(frames[-1] + 0.5))
    take_video.put_away(person)
    if take.footage:
        yield from take_video.show(person, take, frames, shifts - take.shifts, name)
    scene.frame_set(scene.frame_current)


def _animate_face(person: Person, take: Take, name: str, frames: np.ndarray) -> Iterator[None]:
    keys, found = person.head.data.shape_keys, key_names.find(person.head, take.names)
    paths = {each: actions.path_of(key) for each, key in found.items()}
    project.tell(person, actions.make_way(keys, {*paths.values(), *(k.path_from_id("value") for k in found.values())}))
    keyed, channels = actions.animated_paths(keys), {}
    for each, values in zip(take.names, take.weights.T):
        if each in found and (values.any() or paths[each] not in keyed):  # a key that it never moves is the artist's
            key_names.allow(found[each], values.min(), values.max())
            channels[paths[each]] = values[:, None]
    if lacking := [each for each, values in zip(take.names, take.weights.T) if each not in found and values.any()]:
        project.tell(person, f"The head has no shape key for these curves of the take: {', '.join(lacking)}")
    if driven := [key.name for each, key in found.items() if paths[each] != key.path_from_id("value")]:
        project.tell(person, f"These keys follow your driver or the take, whichever is larger: {', '.join(driven)}")
    yield from actions.animate(keys, name, frames, channels)

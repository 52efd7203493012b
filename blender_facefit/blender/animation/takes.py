"""Takes in the scene: what tracking needs of a person, and a take as Actions on their shape keys and rig."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path

import bpy
import numpy as np

from ...core.geometry.camera import focal_in_mm, view_direction
from ...core.track import editing
from ...core.values.take import Likeness, Performer, Take
from .. import project
from ..character import armature, companions, key_names, shape, sharing
from ..project import Person, schema, stored
from . import actions, earlier_takes, take_video

LIKENESSES = 3
# How far a curve may be from the take, once the keyframes that add nothing are left out.
WEIGHT_TOLERANCE = 0.005  # in shape-key weight, where it moves the skin by at most 0.2 mm
MOTION_TOLERANCE = 0.0002  # in metres, or in a quaternion's entries, where it is 0.02 degrees


def performer(person: Person, video: Path) -> Performer:
    vertices = shape.fitted(person) if (sculpted := shape.as_sculpted(person)) is None else sculpted
    entries = [entry for entry in person.photos if entry.use and entry.posed]
    entries.sort(key=lambda entry: -view_direction(stored.camera(entry))[2])
    likenesses = [
        Likeness(entry.image.packed_file.data, schema.read_landmarks(entry.fit).found / np.array(entry.size))
        for entry in [entry for entry in entries if entry.fit and entry.image and entry.image.packed_file][:LIKENESSES]
    ]
    frames = [entry for entry in entries if project.photo_path(entry).resolve() == video.resolve()]
    lenses = [focal_in_mm(stored.camera(entry).focal, tuple(entry.size)) for entry in frames]
    focal_mm = float(np.median(lenses)) if lenses else None
    return Performer(
        project.fitted_model(person), vertices, tuple(likenesses), person.landmarker, focal_mm, shape.own_smile(person)
    )


def put(person: Person, take: Take, source: Path) -> Iterator[None]:
    """Give the head a new take from the scene's first frame, in steps. The scene grows longer if it has to."""
    scene, title = bpy.context.scene, source.stem.encode(errors="replace").decode()
    frames = scene.frame_start + take.times * scene.render.fps / scene.render.fps_base
    earlier_takes.remember(person)
    person.take, person.notice = schema.write_take(take, title, scene.frame_start), "\n".join(take.notes)
    person.take_trim_start = person.take_trim_end = 0
    take_video.put_away(person)
    if take.footage:
        yield from take_video.show(person, take, frames, title)
    scene.frame_end = max(scene.frame_end, math.floor(frames[-1] + 0.5))
    yield from _animate(person, again=False)


def adjust(person: Person) -> Iterator[None]:
    """Key the latest take again, as its controls are now. It stays in time with its video and its sound."""
    person.notice = ""
    return _animate(person, again=True)


def _animate(person: Person, *, again: bool) -> Iterator[None]:
    scene, kept = bpy.context.scene, schema.read_take(person.take)
    times, take = kept.take.times, editing.adjusted(kept.take, person.take_gain, person.take_smoothing)
    rows = (times > person.take_trim_start - 1e-6) & (times < times[-1] - person.take_trim_end + 1e-6)
    project.require("" if rows.any() else f"The take has only {times[-1]:.1f} seconds, and all of them are trimmed")
    take = Take(times[rows], take.names, take.weights[rows], take.rotations[rows], take.shifts[rows])
    frames = kept.first_frame + take.times * scene.render.fps / scene.render.fps_base
    sharing.own_mesh(person)
    for kind in companions.KINDS:
        kind.own(person.head)
    armature.own(person.head)
    for copy in armature.borrowers(person.head):
        armature.own(copy)
    yield from _animate_face(person, take, f"{kept.title} Face", frames, again)
    offsets = 0 * take.shifts
    if not armature.can_pose(person.head):
        project.tell(person, "This head has no FaceFit rig, so the take moves its face alone")
    elif kept.filmed and not (person.take_rotation_only or armature.is_on_a_body(person.head)):
        channels = armature.pose_channels(person.head, take.rotations, take.shifts)
        yield from _animate_rigs(person, channels, f"{kept.title} Head", frames, again)
    else:  # A take from a file does not say where the head is, and a body does not go along with it.
        shifts = armature.anchored_shifts(person.head, take.rotations)
        channels, offsets = armature.pose_channels(person.head, take.rotations, shifts), shifts - take.shifts
        del channels[armature.NECK_LOCATION]
        yield from _animate_rigs(person, channels, f"{kept.title} Head", frames, again)
    yield from take_video.move_camera(person, frames, offsets, kept.title)
    scene.frame_set(scene.frame_current)


def _animate_rigs(
    person: Person, channels: dict[str, np.ndarray], name: str, frames: np.ndarray, again: bool
) -> Iterator[None]:
    """Animate the head's rig, and those of its linked duplicates, which share its shape keys."""
    for rig in {armature.rig_of(thing) for thing in bpy.data.objects if thing.data == person.head.data}:
        if rig:
            if actions.plays_a_take(rig):  # The old translation would stay if the new take has none.
                rig.path_resolve(armature.NECK_LOCATION)[:] = 0, 0, 0
            project.tell(person, actions.make_way(rig, armature.POSE_PATHS, discard=again))
            yield from actions.animate(rig, name, frames, channels, tolerance=MOTION_TOLERANCE)


def _animate_face(person: Person, take: Take, name: str, frames: np.ndarray, again: bool) -> Iterator[None]:
    keys, found = person.head.data.shape_keys, key_names.find(person.head, take.names)
    paths = {each: actions.path_of(key) for each, key in found.items()}
    own_paths = {*paths.values(), *(key.path_from_id("value") for key in found.values())}
    project.tell(person, actions.make_way(keys, own_paths, discard=again))
    keyed, channels = actions.animated_paths(keys), {}
    for each, values in zip(take.names, take.weights.T):
        if each in found and (values.any() or paths[each] not in keyed):  # Unmoved keys stay with the artist's NLA.
            key_names.allow(found[each], values.min(), values.max())
            channels[paths[each]] = values[:, None]
    if lacking := [each for each, values in zip(take.names, take.weights.T) if each not in found and values.any()]:
        project.tell(person, f"The head has no shape key for these curves of the take: {', '.join(lacking)}")
    if driven := [key.name for each, key in found.items() if paths[each] != key.path_from_id("value")]:
        project.tell(person, f"These keys follow your driver or the take, whichever is larger: {', '.join(driven)}")
    yield from actions.animate(keys, name, frames, channels, tolerance=WEIGHT_TOLERANCE)

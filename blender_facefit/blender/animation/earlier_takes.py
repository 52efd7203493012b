"""The takes that a head played before its latest one, which a glTF file can hold as named clips."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import bpy

from ..character import armature
from ..project import Person, schema
from . import actions

EARLIER = "facefit_earlier_takes"  # a head's property: for each take, its title and its Actions by holder


def _holders(head: bpy.types.Object) -> dict[str, bpy.types.ID]:
    holders = {"face": head.data.shape_keys, "rig": armature.rig_of(head)}
    return {name: holder for name, holder in holders.items() if holder}


def remember(person: Person) -> None:
    """Note the take that is playing, since another is about to replace it."""
    head = person.head
    playing = {name: each.animation_data.action for name, each in _holders(head).items() if actions.plays_a_take(each)}
    if playing and person.take:
        listed = head.get(EARLIER) or ()
        head[EARLIER] = [
            *(take.to_dict() for take in listed),
            {"title": schema.read_take(person.take).title, **playing},
        ]


@contextmanager
def in_a_row(person: Person, latest: range) -> Iterator[dict[str, range]]:
    """Play the earlier takes one after another behind the `latest` frames, and yield each take's frames by a name of
    its own. A take whose Actions the artist has deleted is left out."""
    scene, holders = bpy.context.scene, _holders(person.head)
    clips = {schema.read_take(person.take).title if person.take else scene.name: latest} if latest else {}
    start = latest.stop if latest else scene.frame_start
    with ExitStack() as undo:
        undo.callback(setattr, scene, "frame_end", scene.frame_end)
        for take in person.head.get(EARLIER) or ():
            if not (kept := {holder: take[name] for name, holder in holders.items() if take.get(name)}):
                continue
            first, last = (
                extreme(action.frame_range[end] for action in kept.values()) for end, extreme in enumerate((min, max))
            )
            for holder, action in kept.items():
                tracks = (holder.animation_data or holder.animation_data_create()).nla_tracks
                undo.callback(tracks.remove, track := tracks.new())
                strip = track.strips.new(action.name, start + round(action.frame_range[0] - first), action)
                strip.extrapolation = "NOTHING"
            names = (take["title"] + (f" {number}" if number > 1 else "") for number in range(1, len(clips) + 2))
            frames = range(start, start + max(math.floor(last - first), 1) + 1)
            clips[next(name for name in names if name not in clips)], start = frames, frames.stop
            scene.frame_end = max(scene.frame_end, start)
        yield clips

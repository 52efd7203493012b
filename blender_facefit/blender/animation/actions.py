"""A take's values as an ordinary Action, which plays together with the artist's own animation."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping

import bpy
import numpy as np

from ...core.track.editing import keyframes
from .. import objects
from ..project import records

CONSTANT, LINEAR = 0, 1  # Blender's numbers for a keyframe's interpolation
TAKE = "facefit_take"  # marks an Action that FaceFit made, and holds a digest of its original keyframes
TAKE_VALUE, DRIVEN_VALUE = "{} (take)", "{} (driver)"  # properties of the shape keys, which a driven key combines


def active_curves(animation: bpy.types.AnimData) -> list[bpy.types.FCurve]:
    """Return the F-curves of the active Action that animate this data-block."""
    return [curve for curves in _curves(animation.action, animation) for curve in curves]


def plays_a_take(holder: bpy.types.ID) -> bool:
    return bool(holder.animation_data and holder.animation_data.action and TAKE in holder.animation_data.action)


def has_own_animation(holder: bpy.types.ID) -> bool:
    """Return whether anything other than a take animates `holder`."""
    if not (animation := holder.animation_data):
        return False
    return bool(animation.drivers or animation.nla_tracks or (animation.action and TAKE not in animation.action))


def animated_paths(holder: bpy.types.ID) -> set[str]:
    """Return the data paths that the unmuted NLA strips of `holder` animate."""
    strips = [strip for track in holder.animation_data.nla_tracks if not track.mute for strip in track.strips]
    return {curve.data_path for strip in strips if strip.action for curves in _curves(strip.action) for curve in curves}


def make_way(holder: bpy.types.ID, take_paths: Container[str], *, discard: bool = False) -> str:
    """Free the active Action slot for a take, and return a message about the Action that was there.

    The artist's own Action moves to an NLA track and keeps playing, as do curves that they added to an earlier take.
    With `discard`, an earlier take that they have not edited is removed.
    """
    animation = holder.animation_data or holder.animation_data_create()
    animation.use_tweak_mode = False
    for track in animation.nla_tracks:
        # Blender plays no active Action beside a solo track. Muting keeps the others as silent as they were.
        track.mute |= not animation.use_nla or (
            not track.is_solo and any(each.is_solo for each in animation.nla_tracks)
        )
    for track in [track for track in animation.nla_tracks if track.is_solo]:
        track.is_solo = False
    animation.use_nla = True
    if not (old := animation.action):
        return ""
    if discard and old.users == 1 and old.get(TAKE) == _digest(old):
        bpy.data.actions.remove(old)
        return ""
    old.use_fake_user = True
    if TAKE not in old:
        _push_down(animation, old)
        return f"The Action {old.name} is now an NLA strip, and plays wherever the take does not"
    added = old.copy()
    added.name, added.use_fake_user = f"{old.name} Additions", False
    del added[TAKE]
    for curves in _curves(added):
        for curve in [curve for curve in curves if curve.data_path in take_paths]:
            curves.remove(curve)
    if any(_curves(added)):
        _push_down(animation, added)
    else:
        bpy.data.actions.remove(added)
    animation.action = None
    return f"The Action {old.name} is kept in the file"


def path_of(key: bpy.types.ShapeKey) -> str:
    """Return the data path that a take must animate to move this shape key.

    A driver overrides any Action. So the artist's driver moves to a custom property, the take gets another, and the key
    is driven by the larger of the two.
    """
    keys, path = key.id_data, key.path_from_id("value")
    theirs, ours = DRIVEN_VALUE.format(key.name), TAKE_VALUE.format(key.name)
    paths = [f'["{bpy.utils.escape_identifier(name)}"]' for name in (theirs, ours)]
    curve = keys.animation_data.drivers.find(path) if keys.animation_data else None
    if not curve or curve.mute:
        return path
    if taken := curve.driver.variables.get("take"):
        return taken.targets[0].data_path
    keys[theirs], keys[ours], curve.data_path = key.value, 0.0, paths[0]
    driver = key.driver_add("value").driver
    driver.type = "MAX"  # needs no Python, so it also works in a file whose scripts are not trusted
    for name, source in zip(("driver", "take"), paths):
        variable = driver.variables.new()
        variable.name, variable.targets[0].id_type = name, "KEY"
        variable.targets[0].id, variable.targets[0].data_path = keys, source
    return paths[1]


def animate(
    holder: bpy.types.ID,
    name: str,
    frames: np.ndarray,
    channels: Mapping[str, np.ndarray],
    between: int = LINEAR,
    *,
    tolerance: float = 0,
) -> Iterator[None]:
    """Give `holder` a new active Action, yielding after each curve. `channels` has (N, k) values for each data path.

    Keyframes are left out where the curve stays within `tolerance` of them.
    """
    animation = holder.animation_data or holder.animation_data_create()
    animation.action = action = bpy.data.actions.new(name)
    action[TAKE] = True
    # An Action that held its last values would override every later NLA strip.
    animation.action_extrapolation, animation.action_blend_type, animation.action_influence = "NOTHING", "REPLACE", 1
    for path, table in channels.items():
        for index, values in enumerate(table.T):
            if bpy.app.version >= (4, 4):
                curve = action.fcurve_ensure_for_datablock(holder, path, index=index)
            else:
                curve = action.fcurves.new(path, index=index)
            changes = np.diff(values) != 0
            kept = np.r_[True, changes] | np.r_[changes, True]  # a level run needs only its ends
            kept = keyframes(frames, values, tolerance) if tolerance else kept
            curve.keyframe_points.add(int(kept.sum()))
            objects.write(curve.keyframe_points, "co", np.c_[frames, values][kept].astype(float))
            objects.write(curve.keyframe_points, "interpolation", np.full(kept.sum(), between))
            curve.update()
            yield
    action[TAKE] = _digest(action)


def _digest(action: bpy.types.Action) -> str:
    parts = []
    for curve in (curve for curves in _curves(action) for curve in curves):
        points, kinds = (
            np.empty(2 * len(curve.keyframe_points), np.float32),
            np.empty(len(curve.keyframe_points), np.int32),
        )
        curve.keyframe_points.foreach_get("co", points)
        curve.keyframe_points.foreach_get("interpolation", kinds)
        parts += [points.tobytes(), kinds.tobytes(), bytes([curve.mute, len(curve.modifiers)])]
    return records.digest(b"".join(parts))


def _curves(
    action: bpy.types.Action, played_by: bpy.types.AnimData | None = None
) -> list[bpy.types.bpy_prop_collection]:
    """Return the Action's collections of F-curves: one for each slot, or only for the slot that `played_by` uses."""
    if bpy.app.version < (4, 4):
        return [action.fcurves]
    bags = (bag for layer in action.layers for strip in layer.strips for bag in strip.channelbags)
    return [bag.fcurves for bag in bags if played_by is None or bag.slot == played_by.action_slot]


def _push_down(animation: bpy.types.AnimData, action: bpy.types.Action) -> None:
    """Move an Action to a new NLA track. Blender's Push Down operator would need an open NLA Editor."""
    track, start = animation.nla_tracks.new(), action.frame_range[0]
    strip = track.strips.new(action.name, int(start), action)
    track.name, strip.frame_start_ui = action.name, start
    if action == animation.action:
        strip.blend_type, strip.extrapolation = animation.action_blend_type, animation.action_extrapolation
        if bpy.app.version >= (4, 4):
            strip.action_slot = animation.action_slot
        if animation.action_influence < 1:
            strip.influence, strip.use_animated_influence = animation.action_influence, True
    if any(curve.modifiers or curve.extrapolation == "LINEAR" for curves in _curves(action) for curve in curves):
        strip.action_frame_end = max(strip.action_frame_end, bpy.context.scene.frame_end)  # a cycle outlasts its keys

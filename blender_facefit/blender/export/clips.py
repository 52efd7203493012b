"""An export's animation clip: which of the scene's frames it has, their samples, and keyframes that start at zero."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

import bpy
import numpy as np
from bpy.types import ID, Object
from mathutils import Matrix

from ..animation import actions

ENDLESS = (-math.inf, math.inf)


@dataclass
class Motion:
    """One object's samples, with an entry for each frame."""

    world: list[Matrix] = field(default_factory=list)
    # For each bone, its pose times the inverse of its rest matrix. That is the move that it gives to the skin.
    bones: dict[str, list[Matrix]] = field(default_factory=dict)
    keys: dict[str, list[float]] = field(default_factory=dict)


def frames_of(things: Sequence[Object]) -> range:
    """The scene's frames from the first to the last keyframe of anything that moves these objects. The range is empty
    if nothing does. A pose that is held throughout gets two frames, since a clip needs a length."""
    spans = [span for mover in _movers(things) for span in _spans(mover)]
    if not spans:
        return range(0)
    scene = bpy.context.scene
    first, last = np.clip([np.min(spans), np.max(spans)], scene.frame_start, scene.frame_end).round(2)
    # Round inwards: a take does not hold its values outside its keyframes.
    return range(math.ceil(first), max(math.floor(last), math.ceil(first) + 1) + 1)


def sample(things: Sequence[Object], frames: range) -> list[Motion]:
    """The objects' motion over these frames. With no frames, there is one sample of the scene as it stands."""
    motions = [Motion() for _ in things]
    with ExitStack() as undo:
        for thing in (thing for thing in things if thing.type == "MESH"):  # deforming the meshes would be wasted time
            undo.callback(setattr, thing, "show_only_shape_key", thing.show_only_shape_key)
            thing.show_only_shape_key = True
            for modifier in thing.modifiers:
                undo.callback(setattr, modifier, "show_viewport", modifier.show_viewport)
                modifier.show_viewport = False
        for graph in visit(frames):
            for thing, motion in zip(things, motions):
                evaluated = thing.evaluated_get(graph)
                motion.world.append(evaluated.matrix_world.copy())
                for bone in evaluated.pose.bones if evaluated.pose else ():
                    motion.bones.setdefault(bone.name, []).append(bone.matrix @ bone.bone.matrix_local.inverted_safe())
                keys = thing.data.shape_keys if thing.type == "MESH" else None
                for key in keys.evaluated_get(graph).key_blocks if keys else ():
                    motion.keys.setdefault(key.name, []).append(key.value)
    return motions


def visit(frames: Sequence[int]) -> Iterator[bpy.types.Depsgraph]:
    """Evaluate each frame and return to the current one. With no frames, evaluate the scene as it stands."""
    scene = bpy.context.scene
    if not frames:
        yield bpy.context.evaluated_depsgraph_get()
        return
    current, subframe = scene.frame_current, scene.frame_subframe
    try:
        for frame in frames:
            scene.frame_set(frame)
            yield bpy.context.evaluated_depsgraph_get()
    finally:
        scene.frame_set(current, subframe=subframe)


def transform_channels(target: Object | bpy.types.PoseBone, matrices: Sequence[Matrix]) -> dict[str, np.ndarray]:
    """Give the target the first matrix as its basis, and return the (frames, values) table of each data path."""
    parts = [matrix.decompose() for matrix in matrices]
    target.rotation_mode = "QUATERNION"
    target.location, target.rotation_quaternion, target.scale = parts[0]
    names = ("location", "rotation_quaternion", "scale")
    return {target.path_from_id(name): np.array(values) for name, values in zip(names, zip(*parts))}


def bake(holder: ID, channels: Mapping[str, np.ndarray], undo: ExitStack) -> None:
    """Key row `n` of each table at frame `n`, in a temporary Action. A single row needs no keyframes."""
    if (count := max(map(len, channels.values()), default=0)) > 1:
        deque(actions.animate(holder, "FaceFit", np.arange(count), channels), 0)
        undo.callback(bpy.data.actions.remove, holder.animation_data.action)


def play_from_zero(frames: range, undo: ExitStack) -> None:
    """Make the scene's range that of the baked keyframes, since every exporter takes its times from the scene."""
    scene = bpy.context.scene
    undo.callback(scene.frame_set, scene.frame_current, subframe=scene.frame_subframe)
    undo.callback(setattr, scene, "frame_start", scene.frame_start)
    undo.callback(setattr, scene, "frame_end", scene.frame_end)
    scene.frame_start, scene.frame_end = 0, len(frames) - 1
    scene.frame_set(0)


def _movers(things: Sequence[Object]) -> list[ID]:
    """The objects, and every data-block that can move them through parents, constraints, modifiers or drivers."""
    movers: list[ID] = list(things)
    for mover in movers:
        others = [target.id for target in _driver_targets(mover)]
        if isinstance(mover, Object):
            bones = mover.pose.bones if mover.pose else ()
            rules = [*mover.modifiers, *(rule for holder in (mover, *bones) for rule in holder.constraints)]
            rules += [target for rule in rules for target in getattr(rule, "targets", ())]  # an Armature constraint's
            others += [getattr(rule, name, None) for rule in rules for name in ("target", "pole_target", "object")]
            others += [mover.parent, mover.data, getattr(mover.data, "shape_keys", None)]
        movers += [other for other in set(others) if isinstance(other, ID) and other not in movers]
    return movers


def _spans(mover: ID) -> Iterator[tuple[float, float]]:
    """The first and last frame of each thing that animates this data-block."""
    if not (animation := getattr(mover, "animation_data", None)):
        return
    expressions = [curve.driver.expression for curve in animation.drivers]
    if any("frame" in text for text in (*expressions, *(target.data_path for target in _driver_targets(mover)))):
        yield ENDLESS
    for track in animation.nla_tracks if animation.use_nla else ():
        yield from ((strip.frame_start, strip.frame_end) for strip in track.strips if not (track.mute or strip.mute))
    if animation.action and not animation.use_tweak_mode:  # in tweak mode the Action is that of a strip
        for curve in (curve for curve in actions.active_curves(animation) if not curve.mute):
            if curve.modifiers or curve.extrapolation != "CONSTANT":
                yield ENDLESS
            elif curve.keyframe_points or curve.sampled_points:
                yield curve.range()[:]


def _driver_targets(mover: ID) -> list[bpy.types.DriverTarget]:
    drivers = animation.drivers if (animation := getattr(mover, "animation_data", None)) else ()
    return [target for curve in drivers for variable in curve.driver.variables for target in variable.targets]

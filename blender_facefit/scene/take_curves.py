"""Values over time as an ordinary Action."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import bpy
import numpy as np

from . import objects

CONSTANT, LINEAR = 0, 1  # Blender's numbers for a keyframe's interpolation


def animate(
    holder: bpy.types.ID, name: str, frames: np.ndarray, channels: Mapping[str, np.ndarray], between: int = LINEAR
) -> Iterator[None]:
    """Give `holder` a new Action, a curve at each step. `channels` has (N, k) values for each data path. An Action
    that it had stays in the file as it is."""
    animation = holder.animation_data or holder.animation_data_create()
    if animation.action:
        animation.action.use_fake_user = True
    animation.action = action = bpy.data.actions.new(name)
    for path, table in channels.items():
        for index, values in enumerate(table.T):
            if bpy.app.version >= (4, 4):
                curve = action.fcurve_ensure_for_datablock(holder, path, index=index)
            else:
                curve = action.fcurves.new(path, index=index)
            changes = np.diff(values) != 0
            kept = np.r_[True, changes] | np.r_[changes, True]  # of a level run, only its ends
            curve.keyframe_points.add(int(kept.sum()))
            objects.write(curve.keyframe_points, "co", np.c_[frames, values][kept].astype(float))
            objects.write(curve.keyframe_points, "interpolation", np.full(kept.sum(), between))
            curve.update()
            yield

"""Which photos make the texture."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..geometry.mesh import unit
from ..values.errors import FaceFitError
from ..values.observation import Observation
from ..values.results import Pose
from .surface import Surface

Posed = tuple[Observation, Pose]
MAX_PHOTOS = 16  # More photos add time and memory with no visible gain.


def choose_views(surface: Surface, views: Sequence[Posed | None], only: int | None) -> list[Posed]:
    if only is not None:
        if not 0 <= only < len(views) or (view := views[only]) is None:
            raise FaceFitError(
                f"Photo {only + 1} was chosen for the texture, but it is not in use. Choose another, or blend them all."
            )
        return [view]
    usable = [view for view in views if view]
    if len(usable) <= MAX_PHOTOS:
        return usable
    scores = np.array([_promise(surface, *view) for view in usable])
    weights, best = surface.areas * surface.skin * (1 + 3 * surface.bare), 0 * scores[0]
    chosen: list[int] = []
    for _ in range(MAX_PHOTOS):
        # Greedily take the view that improves coverage most; once all is covered, the best views are added.
        gains = ((scores - best).clip(0) + 0.01 * scores) @ weights
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        best = np.maximum(best, scores[chosen[-1]])
    return [usable[index] for index in sorted(chosen)]


def _promise(surface: Surface, observation: Observation, pose: Pose) -> np.ndarray:
    """Return a rough (V,) score of how well a photo shows each vertex."""
    camera = pose.camera
    facing = (surface.rounded_normals * unit(camera.position - surface.vertices)).sum(1).clip(0)
    resolution = camera.focal * observation.crop.scale / np.linalg.norm(camera.position)
    moved = np.linalg.norm(surface.posed(pose.expression) - surface.vertices, axis=1)
    return (facing**2 * np.sqrt(resolution) / (1 + moved / 0.005)).astype(np.float32)

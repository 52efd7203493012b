"""From a head and its photos to the pieces of its hair."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ..geometry.camera import Camera, spread_views
from ..model.morphable import MorphableModel
from ..system.parallel import each
from ..system.progress import Step, quietly
from ..values.hairstyle import AS_SEEN, AUTO, Hairstyle
from ..values.observation import Crop, Observation
from ..values.results import Pose
from .beard import find_beard
from .covering import as_hair, find_covering, hidden_parts
from .rays import Rays
from .sheet import Sheet
from .shell import find_shell
from .view import HairView

CROWN_ABOVE_EYES_M = 0.08  # a model that ends lower is of the face alone


def grow_hair(
    model: MorphableModel,
    vertices: np.ndarray,
    observations: Mapping[int, Observation],
    poses: Sequence[Pose | None],
    progress: Step = quietly,
    style: Hairstyle = AS_SEEN,
) -> tuple[Sheet, ...]:
    """Build the hair's sheets from the posed photos whose view directions differ most."""
    cameras = {key: pose.camera for key in observations if (pose := poses[key])}
    views = [(observations[key].hair_crop, cameras[key]) for key in spread_views(cameras)] if cameras else []
    return grow(model, vertices, views, progress, style)


def grow(
    model: MorphableModel,
    vertices: np.ndarray,
    views: Sequence[tuple[Crop, Camera]],
    progress: Step = quietly,
    style: Hairstyle = AS_SEEN,
) -> tuple[Sheet, ...]:
    """Build the shell or covering, the tail and the beard that the views show. A bald head may get none."""
    if model.mean[:, 1].max() < CROWN_ABOVE_EYES_M or not (model.regions["ears"].any() and views):
        return ()
    rays = Rays(model, vertices)
    on_crown, wraps = hidden_parts(rays, views)
    if covered := {AUTO: wraps, "keep": on_crown, "remove": False}[style.headwear]:
        views = [(as_hair(crop), camera) for crop, camera in views]
    hair_views = each(lambda view: HairView(model, vertices, rays, *view), views, progress)
    shell = (find_covering(rays, hair_views, wraps),) if covered else find_shell(rays, hair_views, style)
    return tuple(filter(None, (*shell, find_beard(model, vertices, hair_views))))

"""The texture of a head that has just been made, or that has since been sculpted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from ..fit.mirrored import find_mirrored, mirror_observation
from ..hair.sheet import Piece, Sheet
from ..model.library import load_model
from ..model.morphable import MorphableModel
from ..system.progress import Progress, part, quietly, saying
from ..values.job import Photo, Settings, TextureSettings
from ..values.observation import Observation
from ..values.results import Pose, Textures
from .memory import Memory, PaintedHair
from .shape import from_files, grow_hair, observe_photos


def paint(
    model: MorphableModel,
    vertices: np.ndarray,
    colours: np.ndarray,
    sheets: tuple[Sheet, ...],
    cropped: bool,
    observations: Sequence[Observation | None],
    poses: Sequence[Pose | None],
    settings: Settings,
    progress: Progress,
) -> Textures:
    from ..texture.bake import make_textures

    views = [
        (seen, pose) if seen and pose and seen.photo.for_texture else None for seen, pose in zip(observations, poses)
    ]
    return make_textures(
        model,
        vertices,
        colours,
        views,
        settings.texture or TextureSettings(),
        progress,
        sheets=sheets if settings.hair == "mesh" else (),
        cropped=cropped,
        shaven=settings.hair == "none",
    )


def is_cropped(sheets: Sequence[Sheet]) -> bool:
    return all(sheet.piece != Piece.SHELL for sheet in sheets)


def retexture(
    photos: Sequence[Photo],
    settings: Settings,
    neutral_vertices: np.ndarray,
    poses: Sequence[Pose | None],
    colours: np.ndarray,
    *,
    memory: Memory | None = None,
    progress: Progress = quietly,
) -> Textures:
    """Project the photos again, onto a head that may have been sculpted. If that is all that has changed since the
    last texture in `memory`, the hair keeps its map."""
    model, settings = load_model(settings.model), replace(settings, texture=settings.texture or TextureSettings())
    step, posed = saying(progress, "Finding faces"), {key: pose for key, pose in enumerate(poses) if pose}
    with threadpool_limits(1, "blas"):
        as_read = observe_photos(model, photos, settings, memory, part(step, 0, 0.15), posed)[1]
        observations = [seen if key in posed else None for key, seen in enumerate(as_read)]
        if memory and memory.solution and memory.solution.is_of(as_read):
            mirrored = [key for key, seen in enumerate(memory.solution.observations) if seen and seen.mirrored]
        else:
            starts = from_files(model, observations, posed)
            views = {key: (seen, starts[key]) for key, seen in enumerate(observations) if seen}
            mirrored = find_mirrored(model, neutral_vertices, views, part(step, 0.15, 0.2))
        observations = [
            mirror_observation(model, seen) if seen and key in mirrored else seen
            for key, seen in enumerate(observations)
        ]
        turned = list(map(from_files(model, observations, posed).get, range(len(photos))))
        kept = memory.hair if memory and memory.hair and memory.hair.holds_for(settings, as_read, poses) else None
        sheets = (
            () if kept else grow_hair(model, neutral_vertices, observations, turned, settings, part(step, 0.2, 0.25))
        )
        cropped = kept.cropped if kept else is_cropped(sheets)
        textures = paint(
            model,
            neutral_vertices,
            colours,
            sheets,
            cropped,
            observations,
            turned,
            settings,
            lambda fraction, message: progress(0.25 + 0.75 * fraction, message),
        )
    if kept:
        return replace(textures, hair=kept.image)
    if memory:
        memory.hair = PaintedHair(settings, as_read, poses, textures.hair, cropped)
    return textures

"""From a head and its photos to its colour, normal and roughness maps."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np

from ..hair.paint import paint_hair
from ..hair.photo import Source
from ..hair.sheet import Sheet
from ..imaging.colour import logarithm, median, without_sheen
from ..imaging.lighting import to_srgb
from ..model.morphable import MorphableModel
from ..system.progress import Progress, part, quietly, saying
from ..values.job import TextureSettings
from ..values.observation import Label
from ..values.results import Textures
from .albedo import Albedo, separate
from .atlas import GRID
from .choose import Posed, choose_views
from .compose import complete, project_photos
from .fill import BROWN, Fill, hair_colour, make_fill, stubble_colour
from .photos import Blend, blend_photos, empty_blend
from .prior import SkinPrior, prior_of
from .relief import make_relief
from .surface import Surface


def _levels(linear: tuple[float, float, float]) -> np.ndarray:
    return to_srgb(np.array(linear, np.float32)) / np.float32(255)


def _without_hair(view: Posed) -> Posed:
    seen, pose = view
    labels = np.where(seen.crop.labels == Label.HAIR, np.uint8(Label.CLOTHES), seen.crop.labels)
    return replace(seen, crop=replace(seen.crop, labels=labels)), pose


def make_textures(
    model: MorphableModel,
    vertices: np.ndarray,
    colours: np.ndarray,
    views: Sequence[Posed | None],
    settings: TextureSettings,
    progress: Progress = quietly,
    *,
    sheets: Sequence[Sheet] = (),
    cropped: bool = False,
    shaven: bool = False,
) -> Textures:
    """Bake the head's maps. `colours` is its (V, 3) linear albedo. `views` are by photo, with None for unused ones. The
    hair's `sheets` get a map of their own. A `cropped` head has stubble at most, and a `shaven` one has no hair painted
    on."""
    surface = Surface(model, vertices)
    prior = prior_of(model)
    chosen = choose_views(surface, views, settings.photo)
    chosen = list(map(_without_hair, chosen)) if shaven else chosen
    blend = blend_photos(surface, chosen, prior, settings.keep_light, progress, cropped=cropped)
    blend = blend or empty_blend(median(logarithm(to_srgb(colours) / np.float32(255)), surface.areas * surface.bare))
    hair = None if shaven else stubble_colour(blend) if cropped else hair_colour(blend)
    dye = np.zeros(3, np.float32)
    if hair is not None and settings.hair_colour:
        dye = logarithm(_levels(settings.hair_colour)) - hair[:3].astype(np.float32)
        dyed = [layer.brightened(dye * layer.share(Label.HAIR)[..., None]) for layer in blend.layers]
        mix = blend.colours * np.exp(dye * blend.cover.hair[..., None])
        blend, hair = replace(blend, layers=dyed, colours=mix), hair + np.r_[dye, 0]
    sources = [
        Source(layer.shot.observation.hair_crop, layer.shot.photo_camera, exposure, np.exp(dye))
        for layer, exposure in blend.in_colour()
    ]
    textures = _skin(surface, prior, blend, hair, cropped, settings, progress)
    if not sheets:
        return textures
    del surface, blend
    usual, step = BROWN if hair is None else hair[:3], part(saying(progress, "Painting the hair"), 0.85, 1)
    image = paint_hair(model, vertices, sheets, sources, usual, settings.size, settings.keep_light, step)
    return replace(textures, hair=image)


def _skin(
    surface: Surface,
    prior: SkinPrior,
    blend: Blend,
    hair: np.ndarray | None,
    cropped: bool,
    settings: TextureSettings,
    progress: Progress,
) -> Textures:
    """Bake the head's own maps. `hair` is as `make_fill` takes it."""
    step = saying(progress, "Painting the texture")

    def fill_in() -> tuple[Albedo, Fill]:
        albedo = separate(surface, prior, blend, settings.keep_light)
        return albedo, make_fill(surface, prior, blend, albedo, hair, cropped=cropped)

    with ThreadPoolExecutor(1) as spare_core:
        filling = spare_core.submit(fill_in)
        photos = project_photos(blend.layers, blend.parts, -(-settings.size // GRID), part(step, 0.55, 0.7))
    iris, enamel = (_levels(chosen) if chosen else None for chosen in (settings.iris_colour, settings.teeth_colour))
    albedo, fill = filling.result()
    colour = complete(surface, photos, albedo, fill, blend, iris, enamel, part(step, 0.7, 0.8))
    step = part(saying(progress, "Making the normal and roughness maps"), 0.8, 0.85)
    maps = (colour if settings.keep_light else without_sheen(colour), *make_relief(surface, colour, fill.hair, step))
    return Textures(*(cv2.resize(image, (settings.size,) * 2, interpolation=cv2.INTER_AREA) for image in maps))

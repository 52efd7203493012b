"""Learn the skin prior from the London set's five-view heads: `python -m tools.learn_skin`."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from blender_facefit.core.geometry.mesh import smoothstep
from blender_facefit.core.geometry.smoothing import FAR_M, NEAR_M
from blender_facefit.core.imaging.colour import logarithm, median
from blender_facefit.core.imaging.kernels import disc
from blender_facefit.core.model import calibration
from blender_facefit.core.model.morphable import MorphableModel
from blender_facefit.core.system.progress import quietly
from blender_facefit.core.texture import pyramid
from blender_facefit.core.texture.atlas import GRID
from blender_facefit.core.texture.choose import Posed
from blender_facefit.core.texture.layer import gathered
from blender_facefit.core.texture.photos import blend_photos
from blender_facefit.core.texture.prior import BROW_MAP_SHAPE, TO_OPPONENT, WARP_LANDMARKS, brow_pixels
from blender_facefit.core.texture.surface import Surface
from blender_facefit.core.values.job import Settings
from tools.bench import london
from tools.measure_texture import fit_person

LEAST_PEOPLE = 4  # Where fewer people show their skin, the statistics lean on those of the surroundings.
HAIRLINE_CELLS = 17
TEMPLES_M = (0.05, 0.066)  # distances from the middle of the head


@dataclass(frozen=True)
class Albedo:
    """One person's maps, with the studio's light taken out."""

    logs: np.ndarray  # (G, G, 3) relative to the tone
    skin: np.ndarray  # (G, G) weights of the bare skin that was seen
    brows: np.ndarray  # (G, G)
    lips: np.ndarray  # (3,) relative to the tone


def albedo_of(model: MorphableModel, vertices: np.ndarray, views: Sequence[Posed | None]) -> Albedo:
    """The light is fitted against skin of one colour, so the result does not depend on the prior that it replaces."""
    blend = blend_photos(Surface(model, vertices), list(filter(None, views)), None, False, quietly)
    assert blend is not None
    logs, cover = logarithm(blend.colours) - blend.tone, blend.cover
    lips = median(logs.reshape(-1, 3), (cover.lips * blend.trust).ravel())
    # Sparse hair beside the hairline is labelled as skin, and would grey the temples and the nape.
    clear = 1 - cv2.dilate(cover.hair * blend.trust, disc(HAIRLINE_CELLS))
    return Albedo(logs, blend.trust**2 * cover.skin**4 * clear**4 / (1 + blend.stray_light), cover.brows, lips)


def _pooled(surface: Surface, maps: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Return the (V, C) mean of weighted maps over the people and both sides of the head, with its gaps filled."""
    means, weights = (np.array(part) for part in zip(*(gathered(surface, *pair) for pair in maps)))
    sums, weights = np.einsum("pvc,pv->vc", means, weights), weights.sum(0)
    sums, weights = (sums + sums[surface.model.mirror]) / 2, (weights + weights[surface.model.mirror]) / 2
    own = sums / (weights[:, None] + 1e-9)
    field = median(own, weights * surface.areas)
    for reach in (FAR_M, NEAR_M):
        field = field + surface.average(own - field, weights, reach, LEAST_PEOPLE)
    return (sums + LEAST_PEOPLE * field) / (weights[:, None] + LEAST_PEOPLE)


def learn(model: MorphableModel, albedos: Sequence[Albedo]) -> dict[str, np.ndarray]:
    surface = Surface(model, model.mean)
    atlas, mean = surface.atlas, _pooled(surface, ((each.logs, each.skin) for each in albedos))
    # The neck, the temples and the scalp have no features. The mean there shows the studio's shadows, and hair.
    temples = smoothstep(*TEMPLES_M, np.abs(model.mean[:, 0]))
    scalp = smoothstep(0.1, 0.4, surface.blur(surface.hairy, FAR_M))
    plain = np.maximum.reduce([surface.off_face, temples, scalp]) * (1 - surface.auricles)
    neck = surface.areas * model.regions["neck"] * (1 - surface.back)
    mean += surface.blur(plain, NEAR_M)[:, None] * (model.regions["neck"][:, None] * median(mean, neck) - mean)

    def amplitudes(albedo: Albedo) -> tuple[np.ndarray, np.ndarray]:
        residual, weights = (albedo.logs - atlas.spread(mean)) @ TO_OPPONENT.T, albedo.skin
        bands = pyramid.decompose(residual, weights)[0]
        fine = (residual - pyramid.collapse(bands, GRID))[..., :1]
        return np.dstack([np.abs(fine), *(pyramid.resized(np.abs(band), GRID) for band in bands)]), weights

    # Mean absolute values are pooled, since a stray hair would swamp a variance.
    sizes = _pooled(surface, map(amplitudes, albedos))
    deviations = np.sqrt(np.pi / 2) * surface.blur(sizes[:, 1:], NEAR_M).reshape(len(sizes), pyramid.LEVELS, 3)

    on_skin = atlas.inside & (atlas.spread(surface.skin) > 0.99)
    x, y = brow_pixels(atlas.spread(model.mean)[on_skin]).T
    totals, counts = (
        cv2.GaussianBlur(np.histogram2d(y, x, [np.arange(n + 1) for n in BROW_MAP_SHAPE], weights=w)[0], (0, 0), 0.6)
        for w in (np.mean([each.brows for each in albedos], 0)[on_skin], None)
    )
    half = (surface.skin > 0) & (model.mean[:, 0] > -1e-5)
    maps = {"mean": mean, "grain": sizes[:, 0], "deviations": deviations}
    return {name: values[half].astype(np.float16) for name, values in maps.items()} | {
        "points": model.mean[half],
        "landmarks": surface.marks[WARP_LANDMARKS].astype(np.float32),
        "brows": (totals / (counts + 1e-6)).astype(np.float16),
        "lips": np.mean([each.lips for each in albedos], 0).astype(np.float32),
    }


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    albedos = []
    for person in london.people(development=False):
        case = fit_person(person, Settings().model)
        albedos.append(albedo_of(case.model, case.head.vertices, case.views))
        print(person.name, flush=True)
    np.savez_compressed(calibration.DATA / "skin.npz", **learn(case.model, albedos))


if __name__ == "__main__":
    with threadpool_limits(1, "blas"):
        main()

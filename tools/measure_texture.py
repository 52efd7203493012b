"""Measure the texture: `python -m tools.measure_texture withheld|cheeks|background|cost`."""

from __future__ import annotations

import argparse
import time
import tracemalloc
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from blender_facefit.core.export.preview import Portrait, cast_shadows, framed, orbit
from blender_facefit.core.geometry.raster import rasterise, render
from blender_facefit.core.imaging.colour import SHEEN
from blender_facefit.core.imaging.lighting import LUMINANCE, to_linear, to_srgb
from blender_facefit.core.imaging.picture import sample
from blender_facefit.core.model import rig
from blender_facefit.core.model.library import load_model
from blender_facefit.core.model.morphable import MorphableModel, Part
from blender_facefit.core.photos.observe import observe
from blender_facefit.core.pipeline import reconstruct
from blender_facefit.core.texture.bake import make_textures
from blender_facefit.core.texture.choose import Posed
from blender_facefit.core.texture.photos import blend_photos
from blender_facefit.core.texture.prior import prior_of
from blender_facefit.core.texture.surface import Surface
from blender_facefit.core.values.job import Photo, Settings, TextureSettings
from blender_facefit.core.values.observation import Crop, Observation
from blender_facefit.core.values.results import Head
from tools.bench import london

SMALL = TextureSettings(size=1024)
SIDE = 500
CHEEKS, CHEEK_RADIUS_M = (50, 280), 0.015
ANGLES = ((0, 0), (50, 0), (-90, 0), (160, 15), (0, -55))


@dataclass(frozen=True)
class Case:
    model: MorphableModel
    head: Head
    views: list[Posed | None]

    def bake(self, settings: TextureSettings = SMALL, views: Sequence[Posed | None] | None = None) -> np.ndarray:
        return make_textures(self.model, self.head.vertices, self.head.colours, views or self.views, settings).colour


def fit(paths: Sequence[Path], model: str) -> Case:
    photos, settings = [Photo(path) for path in paths], Settings(model=model, texture=None)
    head, found = reconstruct(photos, settings).head, observe(photos, settings.landmarker, crop_side=2048)
    views = [(seen, pose) if isinstance(seen, Observation) and pose else None for seen, pose in zip(found, head.poses)]
    return Case(load_model(model), head, views)


def fit_person(folder: Path, model: str) -> Case:
    return fit([folder / f"neutral_{side}.jpg" for side in london.SIDES], model)


def errors_in_photo(case: Case, colours: Sequence[np.ndarray], view: Posed) -> np.ndarray:
    """(textures, 2) RMS sRGB levels between the photo and the textured head: over the whole head, and the face alone.
    Each texture gets the lamps, with cast shadows, that fit the photo best."""
    model, (photo, camera), crop = case.model, framed(*view, SIDE), view[0].crop
    wall = framed(replace(view[0], crop=replace(crop, pixels=255 * _wall(crop).astype(np.uint8))), view[1], SIDE)[0]
    surface = Surface(model, rig.posed(model, case.head.vertices, view[1].expression))
    raster = render(surface.vertices, model.triangles, camera, (SIDE, SIDE))
    zones = np.c_[surface.skin, model.regions["face"], model.regions["neck"] * (surface.from_face > 0.03)]
    skin, face, collar = (raster.interpolate(zones[model.triangles]) > 0.5).T
    head = skin & ~collar & (wall.ravel()[raster.pixels] == 0)
    places = raster.image(raster.interpolate(model.triangle_uvs) * [1, -1] + [0, 1])
    seen, lamps = photo.reshape(-1, 3)[raster.pixels], raster.interpolate(surface.transfer[model.triangles])

    def error(albedo: np.ndarray, rows: np.ndarray) -> float:
        designs = (channel[:, None] * lamps[rows] for channel in albedo[rows].T)
        lit = [
            design @ np.linalg.lstsq(design[::4], target[::4], rcond=1e-3)[0]
            for design, target in zip(designs, to_linear(seen[rows]).T)
        ]
        return float(np.sqrt(np.mean((to_srgb(np.stack(lit, 1)).astype(float) - seen[rows]) ** 2)))

    albedos = (to_linear(sample(colour, places * len(colour)).reshape(-1, 3)[raster.pixels]) for colour in colours)
    return np.array([[error(albedo + SHEEN, rows) for rows in (head, head & face)] for albedo in albedos])


def withheld_errors(case: Case, index: int) -> np.ndarray:
    """(3, 2) for the blend of the other photos, the most frontal of them alone, and whichever does best alone."""
    target, others = case.views[index], [None if row == index else view for row, view in enumerate(case.views)]
    assert target is not None
    singles = [case.bake(replace(SMALL, photo=row), others) for row, view in enumerate(others) if view]
    errors = errors_in_photo(case, [case.bake(SMALL, others), *singles], target)
    return np.array([errors[0], errors[1], errors[1:].min(0)])


def cheek_difference(case: Case, colour: np.ndarray) -> float:
    """Between the two cheeks' mean linear luminance, as a share of their average."""
    model = case.model
    raster = rasterise((model.triangle_uvs * [1, -1] + [0, 1]) * len(colour), (len(colour), len(colour)))
    points, light = raster.interpolate(model.mean[model.triangles]), to_linear(colour).reshape(-1, 3) @ LUMINANCE
    skin = (model.parts[model.triangles] == Part.SKIN).all(1)[raster.triangles]
    right, left = (
        light[raster.pixels[skin & (np.linalg.norm(points - centre, axis=1) < CHEEK_RADIUS_M)]].mean()
        for centre in model.landmarks.at(model.mean, model.triangles)[list(CHEEKS)]
    )
    return float(2 * abs(left - right) / (left + right))


def _wall(crop: Crop) -> np.ndarray:
    """1 on the studio's plain wall, found by flooding from the top corners and not by the bake's own masks."""
    pixels = cv2.GaussianBlur(crop.pixels, (0, 0), 0.7)
    mask = np.pad((np.ptp(pixels, axis=2) > 14) | (pixels[..., 1] < 140), 1).astype(np.uint8)
    for column in (0, pixels.shape[1] - 1):
        cv2.floodFill(pixels, mask, (column, 0), (0,), (2,) * 3, (2,) * 3, 4 | cv2.FLOODFILL_MASK_ONLY | 2 << 8)
    return (mask[1:-1, 1:-1] == 2).astype(np.float32)


def background(case: Case) -> float:
    """The square millimetres of the head whose colour is read from the wall, each by the wall's share in it."""
    surface = Surface(case.model, case.head.vertices)
    blend = blend_photos(
        surface, list(filter(None, case.views)), prior_of(case.model), False, lambda fraction, message: None
    )
    assert blend is not None
    walls = [sample(_wall(layer.shot.observation.crop), layer.shot.in_crop(layer.pixels)) for layer in blend.layers]
    return 1e6 * float(surface.areas @ surface.atlas.gather(blend.own * np.sum(np.multiply(walls, blend.parts), 0)))


def turnaround(case: Case, colour: np.ndarray, side: int = 256) -> np.ndarray:
    shadows = cast_shadows(case.model, case.head.vertices)
    portraits = (Portrait(case.model, case.head.vertices, shadows, orbit(a, side, b), side) for a, b in ANGLES)
    return np.hstack([framed(*next(filter(None, case.views)), side)[0], *(p.textured(colour) for p in portraits)])


def cost(case: Case) -> None:
    for size, copies in ((1024, 1), (2048, 1), (4096, 1), (8192, 1), (2048, 10)):
        settings, views = TextureSettings(size=size), case.views * copies
        wall, processor = time.perf_counter(), time.process_time()
        case.bake(settings, views)
        wall, processor = time.perf_counter() - wall, time.process_time() - processor
        tracemalloc.start()
        case.bake(settings, views)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"{size} px, {len(views)} photos: {wall:.1f} s, {processor:.1f} s of processor time, {peak:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", choices=("withheld", "cheeks", "background", "cost"))
    parser.add_argument("--model", default=Settings().model)
    parser.add_argument("--people", type=int, default=20)
    parser.add_argument("--sheet", type=Path, help="with `background`: write every head from five sides to this image")
    options = parser.parse_args()
    people, rows = (london.people(development=True) + london.people(development=False))[: options.people], []
    if options.figure == "cheeks":
        case = fit(sorted((london.SHARED / "bench/scans/lee-wild/photos").glob("*.jpg")), options.model)
        print(f"all photos: {cheek_difference(case, case.bake(TextureSettings())):.1%}")
        for index in (index for index, view in enumerate(case.views) if view):
            lit, unlit = (case.bake(replace(SMALL, photo=index, keep_light=keep)) for keep in (True, False))
            print(
                f"photo {index}: {cheek_difference(case, unlit):.1%}, with its light {cheek_difference(case, lit):.1%}"
            )
    elif options.figure == "cost":
        cost(fit_person(people[0], options.model))
    elif options.figure == "withheld":
        errors = []
        for turn, person in enumerate(people):
            errors.append(withheld_errors(fit_person(person, options.model), turn % 3))
            print(f"{person.name} without {london.SIDES[turn % 3]}: {errors[-1].round(1).tolist()}")
        for region, (blend, *singles) in zip(("head", "face"), np.transpose(errors)):
            print(f"{region}: blend {blend.mean():.1f}")
            for name, single in zip(("most frontal photo", "best photo"), singles):
                print(f"  {name} {single.mean():.1f}; the blend is better for {(blend < single).sum()} of {len(blend)}")
    else:
        for person in people:
            case = fit_person(person, options.model)
            colour = case.bake()
            print(f"{person.name}: {background(case):.1f} mm2 of background, {(~colour.any(2)).sum()} empty texels")
            rows.append(turnaround(case, colour))
    if options.sheet and rows:
        Image.fromarray(np.vstack(rows)).save(options.sheet)


if __name__ == "__main__":
    with threadpool_limits(1, "blas"):
        main()

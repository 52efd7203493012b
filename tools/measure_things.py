"""How much glasses, a hat or a hand in every photo change the head: `python -m tools.measure_things [--people N]`.

Each prop is put on three photos of a person from the development set, and the head is compared with the clean one. The
rows marked "kept" tell FaceFit that nothing is in the way, which shows what leaving things out gains.
"""

from __future__ import annotations

from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from PIL import Image

from blender_facefit.core.export.preview import Portrait, cast_shadows, orbit
from blender_facefit.core.geometry.mesh import similarity, vertex_areas
from blender_facefit.core.model import rig
from blender_facefit.core.model.library import load_model
from blender_facefit.core.model.morphable import MorphableModel
from blender_facefit.core.photos.decode import read_photo
from blender_facefit.core.pipeline import reconstruct
from blender_facefit.core.texture.atlas import GRID, atlas_of
from blender_facefit.core.values.job import Photo, Settings, TextureSettings
from blender_facefit.core.values.results import Result
from tools.bench import london, props

SETTINGS = Settings(texture=TextureSettings(size=1024))
STAIN_LEVELS = 35  # an RMS difference in sRGB that shows at a glance
SIDE = 256
PROPS: dict[str, Callable[[props.Stage, np.random.Generator], None]] = {
    "glasses": props.put_on_glasses,
    "hat": lambda stage, random: props.put_on_hat(stage, random.uniform(20, 200, 3), random),
    "hand": lambda stage, random: props.raise_hand(stage, stage.colour_at(np.array([0.035, -0.03, 0])), random),
}


def dressed(model: MorphableModel, clean: Result, prop: str, seed: int, folder: Path) -> list[Photo]:
    photos = []
    for photo, pose in zip(clean.photos, clean.head.poses):
        if pose:
            vertices = rig.posed(model, clean.head.vertices, pose.expression)
            stage = props.Stage(model, vertices, pose.camera, read_photo(photo).pixels.astype(np.float32))
            PROPS[prop](stage, np.random.default_rng(seed))
            photos.append(Photo(folder / f"{prop}-{photo.path.stem}.jpg"))
            Image.fromarray(stage.pixels.clip(0, 255).astype(np.uint8)).save(photos[-1].path, quality=95)
    return photos


def differences(model: MorphableModel, clean: Result, other: Result) -> tuple[float, float]:
    """Over the face: the mean distance in millimetres, and the square centimetres whose colour is plainly another."""
    assert clean.textures and other.textures
    areas = vertex_areas(clean.head.vertices, model.triangles) * model.regions["face"]
    scale, rotation, shift = similarity(other.head.vertices, clean.head.vertices, areas)
    apart = np.linalg.norm(scale * other.head.vertices @ rotation.T + shift - clean.head.vertices, axis=1)
    first, second = (
        cv2.resize(maps.colour, (GRID, GRID), interpolation=cv2.INTER_AREA) for maps in (clean.textures, other.textures)
    )
    stained = np.sqrt(((first.astype(np.float32) - second) ** 2).mean(-1)) > STAIN_LEVELS
    return 1000 * float(np.average(apart, weights=areas)), 1e4 * float(
        areas @ atlas_of(model).gather(stained.astype(np.float32))
    )


def _tiles(model: MorphableModel, photos: Sequence[Photo], result: Result) -> list[np.ndarray]:
    assert result.textures
    portrait = Portrait(model, result.head.vertices, cast_shadows(model, result.head.vertices), orbit(15, SIDE), SIDE)
    return [
        cv2.resize(read_photo(photos[0]).pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA),
        portrait.textured(result.textures.colour),
    ]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=4)
    parser.add_argument("--kept", action="store_true", help="add the rows with everything kept")
    parser.add_argument("--sheet", type=Path, help="draw each front photo beside its head here")
    options, model, figures, rows = parser.parse_args(), load_model(SETTINGS.model), defaultdict(list), []
    for seed, person in enumerate(london.people(development=True)[: options.people]):
        clean = reconstruct([Photo(person / f"neutral_{side}.jpg") for side in london.SIDES[:3]], SETTINGS)
        rows.append(_tiles(model, clean.photos, clean))
        for prop in PROPS:
            with TemporaryDirectory() as folder:
                photos = dressed(model, clean, prop, seed, Path(folder))
                figures[prop].append(differences(model, clean, result := reconstruct(photos, SETTINGS)))
                rows[-1] += _tiles(model, photos, result)
                if options.kept:
                    kept = [replace(photo, unmask=np.ones((1, 1), bool)) for photo in photos]
                    figures[f"{prop}, kept"].append(differences(model, clean, reconstruct(kept, SETTINGS)))
    for name, values in figures.items():
        print("{:15}shape {:.2f} mm, stained {:.1f} cm2".format(name, *np.mean(values, axis=0)))
    if options.sheet:
        Image.fromarray(np.vstack([np.hstack(row) for row in rows])).save(options.sheet)


if __name__ == "__main__":
    main()

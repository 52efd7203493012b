"""The hair where no photo holds it: `python -m tools.measure_hair [--people N] [--sheet FILE [PHOTOS...]]`.

The hair is built from the front and the two left views of each person in the development set. Its outline is then
compared with the traced one in those photos, and in the two right views, which only get a camera. With `--sheet`, each
folder of photos is drawn from all round instead.
"""

from __future__ import annotations

import json
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import distance_transform_edt

from blender_facefit.core.export.preview import Painter, framing_of, orbit
from blender_facefit.core.geometry.camera import pixels_per_metre
from blender_facefit.core.model.library import load_model
from blender_facefit.core.pipeline import reconstruct
from blender_facefit.core.values.job import Photo, Settings, TextureSettings
from tools.bench import london
from tools.bench.outlines import rim, silhouette

GIVEN, WITHHELD = ("front", "left", "left_profile"), ("right", "right_profile")
TURNS_AND_TILTS_DEG = ((0, 0), (40, 0), (90, 0), (140, 0), (180, 0), (-100, 0), (200, 60))
SIDE = 240


def outline_errors(person: Path) -> tuple[float, float]:
    """The mean distance in mm from the traced outline: in the photos that the hair is built from, and in the others."""
    sides = (*GIVEN, *WITHHELD)
    photos = [Photo(person / f"neutral_{side}.jpg", for_shape=side in GIVEN) for side in sides]
    result, traced = reconstruct(photos, Settings(texture=None)), json.loads((person / "hair_lines.json").read_text())
    head, errors = result.head, {}
    meshes = [(head.vertices, load_model(result.settings.model).triangles)]
    meshes += [(head.hair.vertices, head.hair.faces)] if head.hair else []
    for side, pose, size in zip(sides, head.poses, result.sizes):
        if pose and size:
            gaps = distance_transform_edt(~rim(silhouette(meshes, pose.camera, size)))
            columns, rows = np.clip(traced[side], 0, np.array(size) - 1).astype(int).T
            errors[side] = 1000 * gaps[rows, columns].mean() / pixels_per_metre(pose.camera)
    given, withheld = (float(np.mean([errors[side] for side in kind if side in errors])) for kind in (GIVEN, WITHHELD))
    return given, withheld


def turntable(folder: Path) -> np.ndarray:
    """The first photo, and the head from all round."""
    paths = sorted(folder.glob("neutral_*.jpg")) or sorted(folder.glob("*.jpg"))
    result = reconstruct([Photo(path) for path in paths], Settings(texture=TextureSettings(size=1024)))
    assert result.textures is not None
    head, photo = result.head, Image.open(paths[0]).convert("RGB").resize((SIDE, SIDE))
    painter, framing = Painter(load_model(result.settings.model), head, result.textures), framing_of(head)
    cameras = (orbit(turn, SIDE, tilt, framing) for turn, tilt in TURNS_AND_TILTS_DEG)
    return np.hstack(
        [np.array(photo), *(painter.draw(head.vertices, camera, SIDE, in_clay=False)[0] for camera in cameras)]
    )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="for the sheet; default: the people")
    parser.add_argument("--people", type=int, default=12)
    parser.add_argument("--sheet", type=Path)
    options = parser.parse_args()
    people = london.people(development=True)[: options.people]
    if options.sheet:
        Image.fromarray(np.vstack([turntable(folder) for folder in options.folders or people])).save(options.sheet)
        return
    errors = np.array([outline_errors(person) for person in people])
    for name, column in zip(("built from", "withheld"), errors.T):
        print(f"{name:12}mean {column.mean():.2f} mm, median {np.median(column):.2f}, worst {column.max():.2f}")


if __name__ == "__main__":
    main()

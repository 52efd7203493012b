"""The prepared model file: one versioned .npz that every source is converted to. Needs numpy alone.

Users keep these files, so each key is spelt out here and none follows a name in the code. docs/models.md lists them.
A change to what a key holds needs a new FORMAT_VERSION, and a reader for the files of the older ones.
"""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from ..system.atomic import replacing
from ..values.errors import FaceFitError
from .morphable import BONES, Dentition, MorphableModel, Part, Segment, Skeleton, SurfacePoints

FORMAT_VERSION = 1
# Each key has its allowed numpy dtype kinds and its shape. A letter is a size that the keys have to agree on.
SCHEMA: dict[str, tuple[str, tuple[int | str, ...]]] = {
    "name": ("U", ()),
    "mean": ("f", ("V", 3)),
    "identity": ("f", ("K", "V", 3)),
    "expressions": ("f", ("E", "V", 3)),
    "expression_names": ("U", ("E",)),
    "faces": ("i", ("F", 4)),
    "uvs": ("f", ("F", 4, 2)),
    "parts": ("iu", ("V",)),
    "segments": ("iu", ("V",)),
    "mirror": ("iu", ("V",)),
    "landmark_triangles": ("iu", ("L",)),
    "landmark_weights": ("f", ("L", 3)),
    "threshold_deg": ("fi", ()),
    "colour_mean": ("f", ("V", 3)),
    "colour_modes": ("f", ("C", "V", 3)),
}
# Only a model with joints of its own has these, with a row for each of the neck, head, jaw, left eye and right eye.
JOINTS: dict[str, tuple[str, tuple[int | str, ...]]] = dict.fromkeys(
    ("joint_regressor", "joint_weights"), ("f", (5, "V"))
)
SMILES: dict[str, tuple[str, tuple[int | str, ...]]] = {"smile_modes": ("f", ("S", "V", 3))}  # This is optional too.
DENTITION: dict[str, tuple[str, tuple[int | str, ...]]] = {  # So are these, which go together.
    "dentition_vertices": ("f", ("N", 3)),
    "dentition_faces": ("i", ("Q", 4)),
    "dentition_uvs": ("f", ("N", 2)),
    "dentition_lower": ("b", ("N",)),
    "dentition_band_places": ("f", ("B", 2)),
}
REGION, REGION_SCHEMA = "region_", ("f", ("V",))
# The numbers stored in `parts` and `segments` are indices into these tuples.
PARTS = (Part.SKIN, Part.EYE_LEFT, Part.EYE_RIGHT, Part.TEETH, Part.TONGUE, Part.MOUTH, Part.SOCKET)
SEGMENTS = (Segment.EYES, Segment.NOSE, Segment.MOUTH, Segment.SURROUND)


class DamagedModel(FaceFitError):
    """The file is truncated, or is not a prepared model."""


def save_model(model: MorphableModel, path: Path) -> None:
    """Write the model file atomically."""
    arrays: dict[str, Any] = {
        "version": FORMAT_VERSION,
        "name": model.name,
        "mean": model.mean,
        "identity": model.identity,
        "expressions": model.expressions,
        "expression_names": np.array(model.expression_names, str),
        "faces": model.faces,
        "uvs": model.uvs,
        "parts": np.argsort(PARTS).astype(model.parts.dtype)[model.parts],
        "segments": np.argsort(SEGMENTS).astype(model.segments.dtype)[model.segments],
        "mirror": model.mirror,
        "landmark_triangles": model.landmarks.triangles,
        "landmark_weights": model.landmarks.weights,
        "threshold_deg": model.threshold_deg,
        "colour_mean": model.colour_mean,
        "colour_modes": model.colour_modes,
        **{REGION + name: weights for name, weights in model.regions.items()},
    }
    if model.skeleton:
        arrays |= {"joint_regressor": model.skeleton.regressor, "joint_weights": model.skeleton.weights}
    if len(model.smile_modes):
        arrays["smile_modes"] = model.smile_modes
    if teeth := model.dentition:
        arrays |= dict(zip(DENTITION, (teeth.vertices, teeth.faces, teeth.uvs, teeth.lower, teeth.band_places)))
    with replacing(path) as draft:
        np.savez(draft, **arrays)


def read_model(path: Path) -> MorphableModel:
    try:
        with path.open("rb") as stream, np.load(stream) as file:
            if file["version"] > FORMAT_VERSION:
                raise FaceFitError(f"{path} was prepared by a newer FaceFit. Update FaceFit to use it.")
            return _from_version_1(dict(file))
    except (OSError, EOFError, ValueError, TypeError, LookupError, BadZipFile, zlib.error) as error:
        raise DamagedModel(f"{path} is not a readable FaceFit model file: {error}") from error


def _from_version_1(arrays: Mapping[str, np.ndarray]) -> MorphableModel:
    regions = [key for key in arrays if key.startswith(REGION)]
    joints, smiles, teeth = (keys if keys.keys() & arrays.keys() else {} for keys in (JOINTS, SMILES, DENTITION))
    _check(arrays, SCHEMA | joints | smiles | teeth | dict.fromkeys(regions, REGION_SCHEMA))
    return MorphableModel(
        name=str(arrays["name"]),
        mean=arrays["mean"],
        identity=arrays["identity"],
        expressions=arrays["expressions"],
        expression_names=tuple(map(str, arrays["expression_names"])),
        faces=arrays["faces"],
        uvs=arrays["uvs"],
        parts=np.array(PARTS, arrays["parts"].dtype)[arrays["parts"]],
        segments=np.array(SEGMENTS, arrays["segments"].dtype)[arrays["segments"]],
        regions={key.removeprefix(REGION): arrays[key] for key in regions},
        mirror=arrays["mirror"],
        landmarks=SurfacePoints(arrays["landmark_triangles"], arrays["landmark_weights"]),
        threshold_deg=float(arrays["threshold_deg"]),
        colour_mean=arrays["colour_mean"],
        colour_modes=arrays["colour_modes"],
        skeleton=Skeleton(BONES, arrays["joint_regressor"], arrays["joint_weights"]) if joints else None,
        smile_modes=arrays.get("smile_modes", arrays["expressions"][:0]),
        dentition=Dentition(*(arrays[key] for key in teeth)) if teeth else None,
    )


def _check(arrays: Mapping[str, np.ndarray], schema: Mapping[str, tuple[str, tuple[int | str, ...]]]) -> None:
    sizes: dict[str, int] = {}
    for key, (kinds, shape) in schema.items():
        if key not in arrays:
            raise ValueError(f"it has no {key}")
        found = arrays[key]
        expected = tuple(sizes.setdefault(s, n) if isinstance(s, str) else s for s, n in zip(shape, found.shape))
        if found.dtype.kind not in kinds or found.ndim != len(shape) or found.shape != expected:
            raise ValueError(f"its {key} is {found.dtype} of shape {found.shape}, which does not fit the rest")

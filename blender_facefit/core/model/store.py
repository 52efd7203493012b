"""The prepared model file: one versioned .npz that every source is converted to. Needs numpy alone."""

from __future__ import annotations

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import BadZipFile

import numpy as np

from ..values.errors import FaceFitError
from .morphable import MorphableModel, SurfacePoints

FORMAT_VERSION = 1
ARRAYS = (
    "mean",
    "identity",
    "expressions",
    "faces",
    "uvs",
    "parts",
    "segments",
    "mirror",
    "colour_mean",
    "colour_modes",
)
REGION = "region_"


def save_model(model: MorphableModel, path: Path) -> None:
    """Write the file whole or not at all."""
    arrays: dict[str, Any] = {name: getattr(model, name) for name in ARRAYS}
    arrays |= {REGION + name: weights for name, weights in model.regions.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, "model.npz")
        np.savez(
            draft,
            version=FORMAT_VERSION,
            name=model.name,
            expression_names=np.array(model.expression_names, str),
            landmark_triangles=model.landmarks.triangles,
            landmark_weights=model.landmarks.weights,
            threshold_deg=model.threshold_deg,
            **arrays,
        )
        os.replace(draft, path)


def read_model(path: Path) -> MorphableModel:
    try:
        with np.load(path) as file:
            if file["version"] > FORMAT_VERSION:
                raise FaceFitError(f"{path} was prepared by a newer FaceFit. Update FaceFit to use it.")
            return MorphableModel(
                name=str(file["name"]),
                expression_names=tuple(map(str, file["expression_names"])),
                regions={key.removeprefix(REGION): file[key] for key in file if key.startswith(REGION)},
                landmarks=SurfacePoints(file["landmark_triangles"], file["landmark_weights"]),
                threshold_deg=float(file["threshold_deg"]),
                **{name: file[name] for name in ARRAYS},
            )
    except (OSError, EOFError, ValueError, KeyError, BadZipFile) as error:
        raise FaceFitError(f"{path} is not a readable FaceFit model file: {error}") from error

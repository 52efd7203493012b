"""The Basel Face Models of 2017 and 2019 (Gerig et al., University of Basel), from their HDF5 files."""

from __future__ import annotations

from pathlib import Path

import h5py
import numpy as np

from ..morphable import Part
from .source import Source

METRES_PER_UNIT = 0.001
COLOUR_MODES = 50
GAMMA = 2.2


def read_source(path: Path, identity_modes: int, expression_modes: int) -> tuple[Source, np.ndarray]:
    """The mesh with no UVs yet, and (1 + C, V, 3) linear colours: the mean, then the modes."""
    with path.open("rb") as stream, h5py.File(stream) as file:
        mean, identity = _pca(file, "shape", identity_modes)
        _, expressions = _pca(file, "expression", expression_modes)  # offsets from the neutral shape
        colour, colour_modes = _pca(file, "color", COLOUR_MODES)
        triangles = np.array(file["shape/representer/cells"], np.int32).T
    if colour.shape != mean.shape:
        raise ValueError("its colours are for another mesh")
    names = tuple(f"expression{index + 1:02}" for index in range(len(expressions)))
    faces = np.pad(triangles, ((0, 0), (0, 1)), constant_values=-1)
    mean, identity, expressions = (np.float32(METRES_PER_UNIT) * values for values in (mean, identity, expressions))
    source = Source(
        mean, identity, expressions, names, faces, np.zeros((len(faces), 4, 2)), np.full(len(mean), Part.SKIN)
    )
    # The file's colours are gamma-encoded. The modes become linear to first order about the mean.
    colour = colour.clip(0.02, 1)
    return source, np.concatenate([colour[None] ** GAMMA, GAMMA * colour ** (GAMMA - 1) * colour_modes])


def _pca(file: h5py.File, name: str, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The (V, 3) mean, and (count, V, 3) modes of one standard deviation."""
    if f"{name}/model" not in file:
        raise KeyError(f"{name}/model")
    model = file[f"{name}/model"]
    basis = np.array(model["pcaBasis"][:, :count], np.float32).T
    # Files of format 0.8 hold columns that are scaled already, and later ones hold unit columns.
    lengths = np.sqrt(np.ravel(model["pcaVariance"])[:count]) / np.linalg.norm(basis, axis=1).clip(1e-20)
    modes = basis * lengths.astype(np.float32)[:, None]
    return np.array(model["mean"], np.float32).reshape(-1, 3), modes.reshape(len(modes), -1, 3)

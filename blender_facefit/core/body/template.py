"""The clothed body in each of MakeHuman's extreme shapes, prepared once and cached. Needs numpy alone."""

from __future__ import annotations

from dataclasses import dataclass, fields
from enum import IntEnum
from functools import lru_cache
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ..model import library
from ..system import assets
from ..values.errors import FaceFitError

MODEL = "makehuman"  # the only head that the body has a neck for
RECIPE = 1  # Raise this when the importer's output changes, so that the cached template is made again.
NOT_PREPARED = "The body is not loaded on this computer yet"
SEXES, AGES, BUILDS = ("female", "male"), {"young": 25, "old": 90}, {"min": -1, "average": 0, "max": 1}


class Surface(IntEnum):
    TOP = 0
    TRIM = 1  # the top's collar, cuffs and waistband
    TROUSERS = 2
    SHOES = 3
    HANDS = 4


@dataclass(frozen=True, eq=False)
class BodyTemplate:
    """Lengths are metres, from the middle of the neckline. S counts SEXES, then AGES, then BUILDS."""

    shapes: np.ndarray  # (S, V, 3)
    bones: np.ndarray  # (S, J, 2, 3) the head and the tail of each of `humanoid.BONES`
    soles: np.ndarray  # (S,) the height of the ground, which is negative
    faces: np.ndarray  # (F, 4); a triangle has -1 in its last column
    uvs: np.ndarray  # (F, 4, 2)
    surfaces: np.ndarray  # (F,) Surface
    weights: np.ndarray  # (J, V) skin weights; each column sums to 1
    collar: np.ndarray  # (R, N) the collar's vertices, ring by ring from the neckline up
    neck: np.ndarray  # (R', N') the head's vertices, ring by ring from its lower rim up


def prepared_path() -> Path:
    """Return the path of the prepared file, which may not exist yet. It is made for one release of the head."""
    name = f"body-{RECIPE}-{library.prepared_path(MODEL).name}"
    return assets.find(name) or assets.cache_folder() / name


def load(kind: str) -> BodyTemplate:
    """Return the "bust" or the "full" template."""
    try:
        return _read(prepared_path(), kind)
    except (OSError, EOFError, ValueError, KeyError, BadZipFile) as error:
        raise FaceFitError(NOT_PREPARED) from error


@lru_cache(maxsize=2)
def _read(path: Path, kind: str) -> BodyTemplate:
    with path.open("rb") as stream:
        arrays = np.load(stream)
        return BodyTemplate(**{field.name: arrays[f"{kind}_{field.name}"] for field in fields(BodyTemplate)})

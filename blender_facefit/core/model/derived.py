"""A disk cache for arrays that are slow to compute and depend only on the model. Needs numpy alone."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from functools import cache, lru_cache, wraps
from pathlib import Path
from typing import Any, TypeVar
from zipfile import BadZipFile
from zlib import crc32

import numpy as np

from ..system import assets
from ..system.atomic import replacing
from .morphable import MorphableModel

Arrays = tuple[np.ndarray, ...]
Derived = TypeVar("Derived", np.ndarray, Arrays)


@cache
def _version() -> str:
    """Return the cache's version key, which changes with the core's code and data and with numpy's version."""
    core, total = Path(__file__).parents[1], 0
    for file in sorted([*core.rglob("*.py"), *core.rglob("*.npz")]):
        total = crc32(file.read_bytes(), total)
    return f"{total:08x} {np.__version__}"


@lru_cache(maxsize=2)
def _fingerprint(model: MorphableModel) -> str:
    values = [getattr(model, field.name) for field in fields(model)]
    values += [*model.regions.values(), model.landmarks.triangles, model.landmarks.weights]
    total = 0
    for array in (value for value in values if isinstance(value, np.ndarray)):
        total = crc32(np.ascontiguousarray(array).data, total)
    return f"{total:08x}"


def kept_on_disk(derive: Callable[[MorphableModel], Derived]) -> Callable[[MorphableModel], Derived]:
    """Cache on disk a function that depends only on a model's arrays and returns one array or several.

    A cache file that is damaged or from another version is recomputed."""

    @wraps(derive)
    def kept(model: MorphableModel) -> Any:
        name = f"{derive.__module__.rpartition('.')[2]}.{derive.__name__}.npz"
        path = assets.cache_folder() / "derived" / _fingerprint(model) / name
        with suppress(OSError, EOFError, ValueError, KeyError, BadZipFile), path.open("rb") as stream:
            file = np.load(stream)
            if file["version"] == _version():
                arrays = tuple(file[key] for key in file.files if key != "version")
                return arrays if len(arrays) > 1 else arrays[0]
        derived = derive(model)
        with suppress(OSError), replacing(path) as draft:  # A full or read-only cache costs only time.
            np.savez(draft, *(derived if isinstance(derived, tuple) else [derived]), version=_version())
        return derived

    return kept

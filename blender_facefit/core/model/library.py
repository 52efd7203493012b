"""Models by name or file, converted once and cached. Needs numpy alone until a model has to be converted."""

from __future__ import annotations

from functools import cache, lru_cache
from hashlib import sha256
from pathlib import Path

from ..system import assets
from ..values.errors import FaceFitError
from .calibration import DATA
from .morphable import MorphableModel
from .store import FORMAT_VERSION, DamagedModel, read_model, save_model

BUILT_IN = ("makehuman", "ict")
# Raise this when an importer's output changes, so that cached models are converted again.
RECIPE = 2
FILE_RECIPE = 2  # Raise this instead if the change affects only models imported from the user's files.
INGREDIENTS = (
    "makehuman_prior.npz",
    "makehuman_expressions.npz",
    "makehuman_teeth.npz",
    "smile_shapes.npz",
    "surface.npz",
    "thresholds.npz",
)


@cache
def _recipe() -> bytes:
    return sha256(
        f"{FORMAT_VERSION}.{RECIPE}".encode() + b"".join((DATA / n).read_bytes() for n in INGREDIENTS)
    ).digest()


def prepared_path(name_or_file: str) -> Path:
    """Return the path of the prepared model file, which may not exist yet."""
    file, origin = Path(name_or_file), name_or_file
    if name_or_file not in BUILT_IN:
        if not file.is_file():
            raise FaceFitError(f"There is no model {name_or_file!r}: give {', '.join(BUILT_IN)}, or a model file.")
        if file.suffix.lower() == ".npz":
            return file
        status = file.stat()
        origin = f"{file.resolve()} {status.st_size} {status.st_mtime_ns} {FILE_RECIPE}"
    key = sha256(_recipe() + origin.encode(errors="replace")).hexdigest()[:12]
    name = f"{file.stem}-{key}.npz"
    return assets.find(name) or assets.cache_folder() / name


def _convert(name_or_file: str) -> MorphableModel:
    from .importers import assemble, ict, makehuman

    if name_or_file in BUILT_IN:
        return assemble.assemble(name_or_file, (ict if name_or_file == "ict" else makehuman).read_source())
    from .importers.foreign import import_model

    return import_model(Path(name_or_file))


def _is_whole(path: Path) -> bool:
    try:
        read_prepared(path)
    except DamagedModel:
        return False
    return True


def prepare_model(name_or_file: str) -> Path:
    """Convert the model unless it is cached intact. The user's files and those shipped in the zip are never written."""
    path = prepared_path(name_or_file)
    is_cached = path != Path(name_or_file) and path.parent == assets.cache_folder()
    if is_cached and not (path.is_file() and _is_whole(path)):
        model = _convert(name_or_file)
        try:
            save_model(model, path)
        except OSError as error:
            raise FaceFitError(f"Could not write to the cache in {path.parent}: {error.strerror}") from error
    return path


@lru_cache(maxsize=2)
def _read_once(path: Path, changed: int) -> MorphableModel:
    return read_model(path)


def read_prepared(path: Path) -> MorphableModel:
    """Return the same model object while the file is unchanged, so that caches keyed on the model stay valid."""
    return _read_once(path, path.stat().st_mtime_ns)


def load_model(name_or_file: str) -> MorphableModel:
    return read_prepared(prepare_model(name_or_file))

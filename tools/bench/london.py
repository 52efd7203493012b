"""The Face Research Lab London Set (DeBruine and Jones 2017, CC BY 4.0), as the accuracy benchmark lays it out."""

from __future__ import annotations

import pickle
from functools import cache
from hashlib import sha256
from pathlib import Path

from blender_facefit.core.model import calibration
from blender_facefit.core.photos.observe import observe
from blender_facefit.core.pipeline import SHAPE_CROP_SIDE
from blender_facefit.core.system import assets
from blender_facefit.core.values.job import Photo
from blender_facefit.core.values.observation import Observation

SHARED = Path(__file__).resolve().parents[3] / "shared"
SIDES = ("front", "left", "right", "left_profile", "right_profile")
OBSERVING = ("photos/*.py", "nets/*.py", "imaging/resample.py", "values/observation.py", "values/job.py", "data/parts*")
MOODS = ("neutral", "smiling")


def people(development: bool | None = None) -> list[Path]:
    """Those with traced profiles. Every third one is in the development set: nothing is learned from them, but they
    guide choices and serve in tests."""
    folders = sorted(path.parent for path in SHARED.glob("photos/london/*/profile_lines.json"))
    if not folders:
        raise SystemExit(f"The London photos are not in {SHARED / 'photos/london'}")
    return [folder for index, folder in enumerate(folders) if development in (None, index % 3 == 1)]


@cache
def _code_version() -> str:
    """A digest of all that an observation comes from."""
    core = calibration.DATA.parent
    files = sorted(file for name in OBSERVING for file in core.glob(name))
    return sha256(b"".join(file.read_bytes() for file in files) + str(SHAPE_CROP_SIDE).encode()).hexdigest()[:12]


def observations(person: Path, landmarker: str) -> dict[str, Observation]:
    """By name, such as "neutral_front". They are kept in FaceFit's cache folder until the code changes."""
    file = assets.cache_folder() / "london" / _code_version() / landmarker / f"{person.name}.pickle"
    if not file.is_file():
        photos = [Photo(person / f"{mood}_{side}.jpg") for mood in MOODS for side in SIDES]
        found = observe(photos, landmarker, crop_side=SHAPE_CROP_SIDE)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(pickle.dumps({seen.photo.path.stem: seen for seen in found if isinstance(seen, Observation)}))
    return dict(pickle.loads(file.read_bytes()))

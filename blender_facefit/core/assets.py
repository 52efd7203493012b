"""Files that FaceFit needs but does not hold: pinned by SHA-256, fetched once, and cached."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

import pooch

PYPI = "https://files.pythonhosted.org/packages/"


@dataclass(frozen=True)
class Asset:
    url: str
    sha256: str

    @property
    def name(self) -> str:
        return self.url.rsplit("/", 1)[1]


ANNY = Asset(
    PYPI + "5d/da/f0c21b55e0880e19dc109fc7f414447e2e78101068ebf6368ede77b1c958/anny-0.6.2-py3-none-any.whl",
    "bad70bdc2be0dfa9880d60129c3a1339678f08f493184f637dc2825c3e27b8d2",
)


def cache_folder() -> Path:
    return Path(pooch.os_cache("facefit"))


def fetch(asset: Asset) -> Path:
    if (folder := os.environ.get("FACEFIT_MODELS")) and Path(folder, asset.name).is_file():
        return Path(folder, asset.name)
    return Path(pooch.retrieve(asset.url, asset.sha256, asset.name, cache_folder(), progressbar=True))

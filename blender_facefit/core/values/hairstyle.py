"""The hairstyle, as the artist asks for it or as FaceFit found it."""

from __future__ import annotations

from dataclasses import dataclass

AUTO = "auto"  # FaceFit tells it from the photos.
LENGTHS = (AUTO, "short", "chin", "shoulder")
CURLS = (AUTO, "straight", "wavy", "curly", "coily")
PARTINGS = (AUTO, "none", "left", "centre", "right", "back")  # on the person's own left or right; or combed back
TIES = (AUTO, "none", "ponytail", "bun")
HEADWEARS = (AUTO, "keep", "remove")


@dataclass(frozen=True)
class Hairstyle:
    length: str = AUTO
    curl: str = AUTO
    parting: str = AUTO
    tie: str = AUTO
    headwear: str = AUTO


AS_SEEN = Hairstyle()
# The name of each field of a `Hairstyle` on the command line and in the panel.
OPTIONS = ("hair_length", "hair_curl", "hair_parting", "hair_tie", "headwear")

"""What a VRM file says about its avatar. The choices are named as in the `meta` of VRM 1.0."""

from __future__ import annotations

from dataclasses import dataclass

USERS = {"author": "onlyAuthor", "licensed": "onlySeparatelyLicensedPerson", "everyone": "everyone"}
USES = {"non-profit": "personalNonProfit", "profit": "personalProfit", "corporate": "corporation"}


@dataclass(frozen=True)
class AvatarTerms:
    """The avatar is a real person's likeness, so the defaults allow as little as VRM can say."""

    title: str = ""  # An empty one stands for the person's name in the scene.
    author: str = ""
    users: str = "author"  # one of USERS: who may perform as the avatar
    use: str = "non-profit"  # one of USES
    redistribution: bool = False
    modification: bool = False

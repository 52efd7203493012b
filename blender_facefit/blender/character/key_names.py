"""Finds a head's shape keys by their ARKit names, however the artist has spelled those. The panel uses it: no numpy."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

import bpy

SIDES = {"l": "left", "r": "right"}


def find(thing: bpy.types.Object, names: Iterable[str]) -> dict[str, bpy.types.ShapeKey]:
    """The object's key for each of these names that it has one for. An exact name outranks another spelling."""
    keys = getattr(thing.data, "shape_keys", None)
    exact = dict(keys.key_blocks.items()) if keys else {}
    respelled = {_plain(name): key for name, key in reversed(exact.items())}
    return {name: key for name in names if (key := exact.get(name) or respelled.get(_plain(name)))}


def allow(key: bpy.types.ShapeKey, low: float, high: float) -> None:
    """Widen the key's slider range to include these values, since Blender clamps the value to that range."""
    key.slider_min, key.slider_max = min(key.slider_min, low), max(key.slider_max, high)


@lru_cache(maxsize=512)
def _plain(name: str) -> str:
    """`eyeBlink_L`, `L_EyeBlink`, `eye_blink.l` and Maya's `blendShape1.eyeBlinkLeft` all give `eyeblinkleft`."""
    words = re.findall(r"[a-z0-9]+", re.sub(r"^.*[.:](?=\D{3})(?!left$|right$)", "", name.lower()))
    if words and words[0] in (*SIDES, *SIDES.values()):
        words.append(words.pop(0))
    return "".join(SIDES.get(word, word) for word in words)

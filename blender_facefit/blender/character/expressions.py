"""Expression presets and visemes, mixed from the shape keys that the head has."""

from __future__ import annotations

import bpy

from ...core.values.expressions import ARKIT_NAMES, PRESETS, VISEMES
from .. import objects, project
from . import head, key_names


def set_preset(thing: bpy.types.Object, name: str, strength: float) -> None:
    """Set the ARKit keys to a preset, and the visemes to zero. The artist's own keys keep their values."""
    project.require("" if name in PRESETS else f"There is no expression {name!r}: give one of {', '.join(PRESETS)}")
    for each, key in key_names.find(thing, (*ARKIT_NAMES, *VISEMES)).items():
        value = strength * PRESETS[name].get(each, 0)
        key_names.allow(key, value, value)
        key.value = value


def add_visemes(thing: bpy.types.Object) -> None:
    """Add those that the head lacks, mixed from its keys as the artist has sculpted them."""
    with objects.editable(thing):
        rest, present = head.rest_positions(thing), key_names.find(thing, VISEMES)
        for name, mixture in VISEMES.items():
            if name not in present:
                parts = key_names.find(thing, mixture).items()
                offsets = sum(mixture[each] * (objects.read_vectors(key.points, "co") - rest) for each, key in parts)
                key = thing.shape_key_add(name=name, from_mix=False)
                key.value = 0
                objects.write(key.points, "co", rest + offsets)

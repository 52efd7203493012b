"""The objects that belong with a head: they are exported with it, and put away with it."""

from __future__ import annotations

import bpy

from . import lashes

FINDERS = (lashes.of,)  # each gives a head's companion of one kind, or None


def with_head(head: bpy.types.Object) -> list[bpy.types.Object]:
    """The head, then those of its companions that are in the scene."""
    return [head, *filter(None, (find(head) for find in FINDERS))]

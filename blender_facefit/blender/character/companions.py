"""The objects that belong with a head: they are exported with it, and put away with it."""

from __future__ import annotations

import bpy

from . import hair, lashes

KINDS = (lashes.KIND, hair.KIND)


def with_head(head: bpy.types.Object) -> list[bpy.types.Object]:
    """The head, then those of its companions that it wears."""
    return [head, *filter(None, (lashes.of(head), hair.of(head)))]

"""The objects that belong to a head, its lashes and hair, which are exported and hidden along with it."""

from __future__ import annotations

import bpy

from . import hair, lashes

KINDS = (lashes.KIND, hair.KIND)


def with_head(head: bpy.types.Object) -> list[bpy.types.Object]:
    """Return the head, followed by whichever of its lashes and hair it has."""
    return [head, *filter(None, (lashes.of(head), hair.of(head)))]

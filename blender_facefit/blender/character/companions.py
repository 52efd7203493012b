"""The objects that belong to a head, its lashes, hair and body, which are exported and hidden along with it."""

from __future__ import annotations

import bpy

from . import body, hair, lashes

KINDS = (lashes.KIND, hair.KIND, *body.KINDS.values())


def with_head(head: bpy.types.Object) -> list[bpy.types.Object]:
    """Return the head, followed by whichever of its lashes, hair and body it has."""
    return [head, *filter(None, (lashes.of(head), hair.of(head), body.of(head)))]

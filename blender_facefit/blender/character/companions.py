"""The objects that belong to a head, its lashes, teeth, hair and body, which are exported and hidden along with it."""

from __future__ import annotations

import bpy

from . import body, hair, lashes, teeth

KINDS = (lashes.KIND, teeth.KIND, hair.KIND, *body.KINDS.values())


def with_head(head: bpy.types.Object) -> list[bpy.types.Object]:
    """Return the head, followed by whichever of its lashes, teeth, hair and body it has."""
    return [head, *filter(None, (lashes.of(head), teeth.of(head), hair.of(head), body.of(head)))]

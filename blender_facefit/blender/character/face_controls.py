"""The plain shape controls. They change the mesh as sculpting does, so fits, locks and textures treat them as that."""

from __future__ import annotations

from ...core.body import face_targets
from ...core.values.figure import FACE_CONTROLS
from .. import objects, project
from ..project import Person, stored
from . import head, shape, sharing

APPLIED = "facefit_face_controls"  # a mesh property: the values that its vertices include


def apply(person: Person) -> None:
    """Move the head by the difference between the controls and what its mesh has of them."""
    owner, model = person.head, stored.model(person)
    with objects.editable(owner):
        project.require("" if head.is_intact(owner, model) else f"{owner.name} has another topology: reconstruct it")
        sharing.own_mesh(person)
        wanted = {name: getattr(person.face, name) for name in FACE_CONTROLS}
        change = face_targets.offsets(wanted) - face_targets.offsets(owner.data.get(APPLIED, {}))
        head.displace(owner, head.frame(owner), change, {})
        owner.data[APPLIED] = wanted
    shape.seat_companions(person)

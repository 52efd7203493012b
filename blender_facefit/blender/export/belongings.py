"""Which objects are exported with a head, and what of them no file can hold."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from bpy.types import Object

from .. import project
from ..character import bones, companions, groom, hair, head

SHAPES = {"MESH", "CURVE", "SURFACE", "FONT", "META", "CURVES"}  # each of these is exported as a mesh
WITHOUT_FACES = {"GPENCIL", "GREASEPENCIL", "POINTCLOUD", "VOLUME"}


def of(owner: Object) -> list[Object]:
    """The head and its companions, the armatures that they are skinned or parented to, and whatever renders among the
    children of any of those. The head comes first."""
    found = dict.fromkeys(companions.with_head(owner))
    ours = {project.gaze_target(owner), hair.of(owner) and groom.of(owner)}  # The cards stand in for the curves.
    for warp in filter(project.is_eye_warp, owner.modifiers):
        ours |= {warp.object_from, warp.object_to}
    waiting = list(found)
    for thing in waiting:
        armatures = [modifier.object for modifier in bones.skins(thing)] + ancestors(thing)
        children = (child for child in thing.children if child not in ours and _is_shown(child))
        for other in (*(each for each in armatures if each.type == "ARMATURE"), *children):
            if other not in found and project.present(other):
                found[other] = None
                waiting.append(other)
    return list(found)


def ancestors(thing: Object) -> list[Object]:
    return [thing.parent, *ancestors(thing.parent)] if thing.parent else []


def skin_of(thing: Object, owner: Object) -> Object | None:
    """The armature that a file binds the mesh to. A file allows only one, and the artist's outranks FaceFit's."""
    armatures = [modifier.object for modifier in bones.skins(thing) if project.present(modifier.object)]
    return min(armatures, key=lambda each: each == owner.get(project.RIG), default=None)


def comb_cards(owner: Object, proxies: Mapping[Object, Object]) -> Iterator[str]:
    """Bend the cards' proxy as the artist has combed the curves that it stands in for, or yield a note on why not."""
    person, curves, cards = project.person_with(owner), groom.of(owner), hair.of(owner)
    if not (person and curves and cards and groom.is_edited(curves)):
        return
    if not groom.is_combable(curves, person.hair_shape):
        yield f"The cards cannot follow your changes to {curves.name}. Delete the cards to export the curves themselves"
        return
    placed = head.frame(cards)
    moves = groom.combing(owner, curves, person.hair_shape, head.sculpted(proxies[cards], placed))
    head.displace(proxies[cards], placed, moves, {})


def losses(things: Sequence[Object]) -> Iterator[str]:
    """A note for the artist on each thing that the scene shows and the file will lack."""
    for thing in things:
        if len({modifier.object for modifier in bones.skins(thing)} & set(things)) > 1:
            kept = skin_of(thing, things[0])
            assert kept
            yield f"A file binds a mesh to one armature, so {thing.name} was exported skinned to {kept.name} alone"
        if any(modifier.type == "PARTICLE_SYSTEM" and modifier.show_render for modifier in thing.modifiers):
            yield f"The particles of {thing.name} were not exported. Convert particle hair to Curves to export it"
        for child in thing.children:
            if child.type in WITHOUT_FACES and not child.hide_render and project.present(child):
                yield f"{child.name} was not exported, since it has no faces. Convert it to a mesh to export it"


def _is_shown(thing: Object) -> bool:
    """Cameras, lamps and photos are left out. Plain empties and armatures are kept, since objects hang from them."""
    is_holder = thing.type == "ARMATURE" or (thing.type == "EMPTY" and not thing.data)
    return is_holder or (thing.type in SHAPES and not thing.hide_render)

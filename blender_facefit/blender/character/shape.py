"""From the stored fits to the head in the scene.

    fitted = the merge of the photos' fits + what refining and pins added
    given  = fitted, through the strengths, the symmetry and the locks
    mesh   = given + what the artist sculpted

Each layer can change while the others stay.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import bpy
import numpy as np

from ...core.fit.drag import PinnedView, PinSolver
from ...core.geometry.camera import is_profile
from ...core.merge import adjust
from ...core.merge.quality import normal_deviation
from ...core.merge.ranking import merge
from ...core.model.morphable import MorphableModel
from ...core.model.skeleton import skeleton_of
from ...core.model.teeth import has_cage, resized, with_rigid_teeth
from ...core.values.results import Merged, Pose
from .. import objects, project
from ..aside import aside
from ..photos import gallery
from ..project import Person, schema, shapes_head, stored
from . import armature, body, companions, expressions, hair, head, heat, keys, lashes, sharing, teeth, textures, uvs
from .followers import Follower, key_moves


def fitted(person: Person) -> np.ndarray:
    return schema.read_head(person.shape).vertices


def own_smile(person: Person) -> np.ndarray | None:
    return schema.read_head(person.shape).smile


def pinned_keys(person: Person) -> np.ndarray:
    """Return the (E, V, 3) shape keys that carry the pins. A head from an earlier release keeps its own."""
    model, owner = stored.model(person), person.head
    offsets = keys.offsets(model, fitted(person), own_smile(person))
    if not (project.present(owner) and head.is_intact(owner, model)) or head.SCANNED_KEYS in owner.data:
        return offsets
    own = key_moves(owner, head.frame(owner), model.expression_names, np.arange(len(model.mean)))
    # The mesh's keys change with its shape, as they will when it is given the fitted one.
    usual = keys.offsets(model, head.given(owner), head.given_smile(owner))
    return offsets + np.array([own.get(name, key) - key for name, key in zip(model.expression_names, usual)])


def rate(person: Person) -> Merged:
    """Merge the stored fits as the controls say, and note each photo's ranks and weights."""
    entries = list(person.photos)
    fits = [stored.fit(entry) if shapes_head(entry) else None for entry in entries]
    project.require("" if any(fits) else "No fitted photo is left for the shape, so the head stays as it is")
    merged = merge(stored.model(person), fits, stored.segments(person, entries))
    for row, entry in enumerate(entries):
        fit = fits[row]
        in_the_running = fit and (merged.weights[row].any() or not is_profile(fit.pose.camera))
        entry.score = merged.quality["normal"][row, -1] if in_the_running else 0
        for column, (segment, rating) in enumerate(zip(person.segments, entry.ratings)):
            rating.rank, rating.weight = int(merged.ranks[row, column]), merged.weights[row, column]
            rating.score = np.nan_to_num(merged.quality[segment.measure][row, column])
    return merged


def remerge(person: Person) -> None:
    """Apply a change of the segment controls without a new fit. What refining added is kept as an offset."""
    merged = rate(person)
    change = merged.vertices - schema.read_vertices(person.merged)
    person.merged, person.notice = schema.write_vertices(merged.vertices), "\n".join(merged.notes)
    if change.any():
        store(person, fitted(person) + with_rigid_teeth(stored.model(person), change))
        meet_pins(person)
        show(person)


def store(person: Person, vertices: np.ndarray, poses: dict[int, Pose] | None = None) -> None:
    person.shape = schema.write_head(replace(schema.read_head(person.shape), vertices=vertices))
    for row, pose in (poses or {}).items():
        stored.set_pose(person.photos[row], pose)


def pin_solver(person: Person, changed: dict[int, PinnedView] | None = None) -> PinSolver:
    model = stored.model(person)
    views = {
        row: PinnedView(stored.pose(entry, model), stored.pins(entry))
        for row, entry in enumerate(person.photos)
        if entry.posed and shapes_head(entry) and project.pin_rows(entry)
    }
    freedom = 1 - adjust.lock_weights(model, _locks(person))
    neutral, views = fitted(person), views | (changed or {})
    return PinSolver(
        model,
        neutral,
        views,
        stiffness=person.stiffness,
        freedom=freedom,
        keys=pinned_keys(person),
    )


def meet_pins(person: Person) -> None:
    """Deform the head so that the pins land exactly on their pixels. A fit treats them only as soft constraints."""
    if any(project.pin_rows(entry) for entry in person.photos):
        store(person, *pin_solver(person).solve())


def lock(person: Person) -> None:
    """Store the head's present shape as the one that locked parts keep."""
    model = stored.model(person)
    if person.head:
        with objects.editable(person.head):
            held = head.given(person.head) if head.is_intact(person.head, model) else fitted(person)
        person.held = schema.write_vertices(held)
    show(person)


def show(person: Person) -> None:
    """Give the head its shape, if it is in the scene."""
    model = stored.model(person)
    if project.present(person.head):
        old = person.head
        _give(person, model, _adjusted(person, model), person.hair_shape)
        if person.head != old:
            deque(_add_companions(person, model), 0)
    gallery.place_cameras(person)


def create(person: Person, grown: str) -> Iterator[None]:
    """Update the head like `show`, but in steps and with the hair record `grown`. A deleted head is made again, and one
    that never had lashes or hair is given some."""
    model = stored.model(person)
    for record in (person.hair_shape, grown):
        yield from hair.prepare(model, record)
    vertices = _adjusted(person, model)
    yield from aside(keys.offsets, model, vertices, own_smile(person))
    old_hair, person.hair_shape = person.hair_shape, grown
    if project.present(person.head):
        _give(person, model, vertices, old_hair)
    else:
        _new_head(person, model, vertices)
        yield
        _describe(person, model, vertices)
    gallery.place_cameras(person)
    yield
    yield from _add_companions(person, model)


def _adjusted(person: Person, model: MorphableModel) -> np.ndarray:
    vertices, strengths = fitted(person), [part.strength for part in project.sliders(person).values()]
    change = adjust.exaggerate(model, vertices, strengths) - vertices
    # The teeth of a head from an earlier release are not the model's, and cannot be blended with those.
    vertices = vertices + (change if has_cage(model, vertices) else with_rigid_teeth(model, change))
    vertices = adjust.symmetrise(model, vertices, person.symmetry)
    vertices = resized(model, vertices, person.teeth_size)
    return adjust.hold(model, vertices, schema.read_vertices(person.held), _locks(person)) if person.held else vertices


def _give(person: Person, model: MorphableModel, vertices: np.ndarray, old_hair: str) -> None:
    with objects.editable(person.head):
        if head.is_intact(person.head, model):
            sharing.own_mesh(person)
            with _followed(person, model, old_hair):
                head.reshape(person.head, model, vertices, own_smile(person))
            armature.place(person.head, model)
            add_rig(person)
        else:
            _new_head(person, model, vertices)
        _describe(person, model, vertices)
        body.follow(person)


def add_rig(person: Person) -> None:
    """Rig a head that has never had a rig, and skin any lashes and hair that were never skinned. An older head also
    gets the model's UVs. Nothing happens while the model is not loaded or the head has another topology."""
    if not project.present(person.head) or person.head.library or stored.why_no_model(person):
        return
    model = stored.model(person)
    with objects.editable(person.head):
        if head.is_intact(person.head, model):
            uvs.remember(person.head, model)
            armature.add(person.head, model)
            lashes.bind(person.head, model)
            teeth.bind(person.head, model)
            hair.bind(person.head, model, person.hair_shape)


def seat_companions(person: Person) -> None:
    """Bring the lashes, the hair and the body onto skin that was sculpted since the shape last changed."""
    model = stored.model(person)
    if project.present(person.head):
        with objects.editable(person.head):
            if head.is_intact(person.head, model):
                with _followed(person, model, person.hair_shape):
                    pass
                body.follow(person)


def rebuild(person: Person, kind: Follower) -> bpy.types.Object:
    """Grow the hair, the lashes or the teeth afresh. The old object stays in the scene, hidden."""
    model, owner = stored.model(person), person.head
    with objects.editable(owner):
        project.require("" if head.is_intact(owner, model) else f"{owner.name} has another topology: reconstruct it")
    has_any = {
        hair.KIND: person.hair_shape,
        lashes.KIND: model.has_eyeballs,
        teeth.KIND: has_cage(model, fitted(person)),
    }[kind]
    project.require("" if has_any else f"The last fit gave this head no {kind.title.lower()} to rebuild")
    old = kind.put_aside(owner)
    person.notice = f"The earlier object is kept, hidden, as {old.name}" if old else ""
    deque(_add_companions(person, model), 0)
    return kind.of(owner)


def add_visemes(person: Person) -> None:
    """Give the head the visemes, and a beard the keys to follow them."""
    sharing.own_mesh(person)
    expressions.add_visemes(person.head)
    if not stored.why_no_model(person):
        seat_companions(person)


def as_sculpted(person: Person) -> np.ndarray | None:
    """Return the neutral head with the artist's sculpting, or None if they have changed its topology."""
    with objects.editable(person.head):
        return head.sculpted(person.head) if head.is_intact(person.head, stored.model(person)) else None


def restore_head(person: Person) -> None:
    if person.head and not project.present(person.head):
        person.id_data.objects.link(person.head)
        for kind in companions.KINDS:
            kind.restore(person.head)
        armature.restore(person.head)
    deque(create(person, person.hair_shape), 0)


def _locks(person: Person) -> list[bool]:
    return [part.locked for part in project.sliders(person).values()]


@contextmanager
def _followed(person: Person, model: MorphableModel, old_hair: str) -> Iterator[None]:
    for kind in companions.KINDS:
        kind.own(person.head)
    armature.own(person.head)
    with (
        lashes.following(person.head, model),
        teeth.following(person.head, model),
        hair.following(person.head, model, old_hair, person.hair_shape),
    ):
        yield
    for kind in companions.KINDS:
        if (own := kind.of(person.head)) and own.type != "MESH":
            project.tell(person, f"{own.name} is no longer a mesh, so it does not follow the head's shape")


def _add_companions(person: Person, model: MorphableModel) -> Iterator[None]:
    if person.head.library:
        return
    yield from aside(skeleton_of, model)
    for add in (lashes.add, teeth.add, partial(hair.add, grown=person.hair_shape), armature.add):
        with objects.editable(person.head):
            add(person.head, model)
        yield
    add_rig(person)
    textures.dress_teeth(person, model)
    body.follow(person)
    if (thing := hair.of(person.head)) and hair.is_grown_from(thing, person.hair_shape):
        hair.dress(thing, person.hair_map)
    elif thing:
        project.tell(person, f"You edited {thing.name}, so it only follows the head. Rebuild Hair gives the new fit's")
    heat.uncover(person)


def _new_head(person: Person, model: MorphableModel, vertices: np.ndarray) -> None:
    old = person.head
    person.head = new = head.build(f"{person.id_data.name} Head", model, vertices, own_smile(person), person.id_data)
    new.location = person.origin
    for kind in companions.KINDS:
        kind.hide_strays(person.id_data)
    if bpy.context.mode == "OBJECT" and new.visible_get():
        bpy.context.view_layer.objects.active = new
    if project.present(old):
        new.matrix_world = old.matrix_world @ head.frame(old)
        for thing in companions.with_head(old):
            objects.retire(thing)
        project.tell(person, f"{old.name} has another topology, so it is kept, hidden, and {new.name} is the new head")
    textures.dress(person, model)


def _describe(person: Person, model: MorphableModel, vertices: np.ndarray) -> None:
    objects.set_attribute(person.head.data, "normal_deviation", normal_deviation(model, vertices))
    objects.set_attribute(person.head.data, "confidence", schema.read_head(person.shape).confidence)
    heat.paint(person.head, person.heat_map)
    heat.uncover(person)
